//go:build !unix

package cluster

import "os"

func notifyOfContinue(chan<- os.Signal) {}
