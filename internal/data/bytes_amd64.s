//go:build !purego

#include "textflag.h"

#define STORE(ints, offset) CVTPL2PS ints, ints; MULPS X4, ints; MOVUPS ints, offset(DI)

// to[i] = float32(from[i]) * scale, for a length that is a multiple of 16.
TEXT ·scaleBytesSSE2(SB), NOSPLIT, $0-52
	MOVQ   to_base+0(FP), DI
	MOVQ   from_base+24(FP), SI
	MOVQ   from_len+32(FP), CX
	MOVSS  scale+48(FP), X4
	SHUFPS $0, X4, X4
	PXOR   X5, X5
	SHRQ   $4, CX
	JZ     done

loop:
	// Interleaving with zeros widens bytes to 16 bits, and those to 32.
	MOVOU     (SI), X0
	MOVO      X0, X2
	PUNPCKLBW X5, X0
	PUNPCKHBW X5, X2
	MOVO      X0, X1
	MOVO      X2, X3
	PUNPCKLWL X5, X0
	PUNPCKHWL X5, X1
	PUNPCKLWL X5, X2
	PUNPCKHWL X5, X3
	STORE(X0, 0)
	STORE(X1, 16)
	STORE(X2, 32)
	STORE(X3, 48)
	ADDQ      $16, SI
	ADDQ      $64, DI
	DECQ      CX
	JNZ       loop

done:
	RET
