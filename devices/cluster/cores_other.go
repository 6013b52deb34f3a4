//go:build !linux

package cluster

func boundCores() []int { return nil }
