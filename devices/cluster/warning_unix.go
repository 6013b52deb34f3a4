//go:build unix

package cluster

import (
	"os"
	"os/signal"
	"syscall"
)

func notifyOfContinue(continued chan<- os.Signal) { signal.Notify(continued, syscall.SIGCONT) }
