//go:build unix

package main

import (
	"os"
	"os/signal"
	"syscall"
)

// notifyOfPreemption takes the signals by which schedulers announce the end of a job. MPI launchers pass them on and then wait.
func notifyOfPreemption(notices chan<- os.Signal) {
	signal.Notify(notices, syscall.SIGUSR1, syscall.SIGUSR2)
}
