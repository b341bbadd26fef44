// Package history checks levee's promises about order against random histories
// of reads and writes, made by four instances on real servers.
//
// Each test runs one short history. With -soak it goes on, a seed after another,
// until it has checked that many operations:
//
//	go test ./test/history -v -timeout 0 -soak 1000000
//
// A failure names its seed, which -seed repeats. The seed fixes what each caller
// does and the order of the faults, but not how goroutines are scheduled.
package history
