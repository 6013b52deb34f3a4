//go:build !linux

package cluster

import "os"

func thisProcess() process { return process{getenv: os.Getenv, group: os.Getpid()} }
