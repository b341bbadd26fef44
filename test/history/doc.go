// Package history checks levee's promises about order against random histories
// of reads and writes, made by four instances on real servers.
//
// Each test runs one short history. With -soak it goes on, a seed after another,
// until it has checked that many operations:
//
//	go test ./test/history -v -timeout 0 -soak 1000000
//
// Some histories have Redis lose confirmed writes, by a restart from a snapshot or by
// a failover. A read may miss those until 3 s after Redis's return, and no longer.
//
// A failure names its seed, which -seed repeats. The seed fixes what each caller
// does and the order of the faults, but not how goroutines are scheduled.
package history
