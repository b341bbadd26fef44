// Package faults shows what readers and the origin see when Redis or the origin
// fails. Its tests assert counts, or times on a simulated clock. Its benchmarks
// report real times and shares:
//
//	go test ./test/faults -run '^$' -bench . -benchtime 1x
package faults
