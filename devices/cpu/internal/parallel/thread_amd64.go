package parallel

// flushBits are FTZ and DAZ in MXCSR.
const flushBits = 1<<15 | 1<<6

func floatMode() uint64
func setFloatMode(mode uint64)
func pause()
