#include "textflag.h"

#define FLUSH_TO_ZERO 0x8000

// func call(address uintptr, operands *expr.Operand, frame *byte, rows, columns int)
TEXT ·call(SB), NOSPLIT, $8-40
	MOVQ address+0(FP), AX
	MOVQ operands+8(FP), DI
	MOVQ frame+16(FP), SI
	MOVQ rows+24(FP), DX
	MOVQ columns+32(FP), CX

	// Changing the mode is slow, and a pool's workers have it set already.
	STMXCSR saved-8(SP)
	MOVL    saved-8(SP), BX
	TESTL   $FLUSH_TO_ZERO, BX
	JZ      setMode
	CALL    AX
	RET

setMode:
	ORL     $FLUSH_TO_ZERO, BX
	MOVL    BX, mode-4(SP)
	LDMXCSR mode-4(SP)
	CALL    AX
	LDMXCSR saved-8(SP)
	RET
