#include "textflag.h"

// func floatMode() uint64
TEXT ·floatMode(SB), NOSPLIT, $0-8
	MOVQ    $0, ret+0(FP)
	LEAQ    ret+0(FP), AX
	STMXCSR (AX)
	RET

// func setFloatMode(mode uint64)
TEXT ·setFloatMode(SB), NOSPLIT, $0-8
	LEAQ    mode+0(FP), AX
	LDMXCSR (AX)
	RET

// func pause()
TEXT ·pause(SB), NOSPLIT, $0-0
	PAUSE
	RET
