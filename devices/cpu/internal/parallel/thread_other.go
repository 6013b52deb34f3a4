//go:build !amd64 && !arm64

package parallel

const flushBits = 0

func floatMode() uint64   { return 0 }
func setFloatMode(uint64) {}
func pause()              {}
