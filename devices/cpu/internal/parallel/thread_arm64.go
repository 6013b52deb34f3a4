package parallel

// flushBits is FZ in FPCR.
const flushBits = 1 << 24

func floatMode() uint64
func setFloatMode(mode uint64)
func pause()
