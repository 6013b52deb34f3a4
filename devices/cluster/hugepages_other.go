//go:build unix && !linux

package cluster

func adviseHugePages([]byte) {}
