//go:build unix

package sandbox

import (
	"syscall"
	"time"
)

// processorTime returns how long the process's threads have run.
func processorTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		return time.Since(epoch)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
