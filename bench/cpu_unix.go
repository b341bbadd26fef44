//go:build unix

package main

import (
	"syscall"
	"time"
)

// ownCPU returns the processor time that this process has used.
func ownCPU() (time.Duration, bool) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err == nil
}
