//go:build !amd64

package isa

func vectorLevels() []Level { return nil }
