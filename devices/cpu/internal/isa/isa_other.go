//go:build !amd64 && !arm64

package isa

func vectorLevels() []Level { return nil }

func machineFeatures() (present, fast Features) { return 0, 0 }
