//go:build !unix

package main

import "os"

func notifyOfPreemption(chan<- os.Signal) {}
