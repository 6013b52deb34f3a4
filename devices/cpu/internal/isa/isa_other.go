//go:build !amd64 && !arm64

package isa

func vectorLevels() []Level { return nil }
