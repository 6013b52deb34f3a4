//go:build !purego

#include "textflag.h"

// The 16 bytes from an offset on give the bits of AX from that one on.
#define FIND(offset) MOVOU offset(SI), X1; PCMPEQB X0, X1; PMOVMSKB X1, BX; SHLQ $offset, BX; ORQ BX, AX

// Bit i of the result is set if piece[i] == wanted.
TEXT ·findByte(SB), NOSPLIT, $0-24
	MOVQ    piece+0(FP), SI
	MOVBLZX wanted+8(FP), AX
	IMUL3L  $0x01010101, AX, AX
	MOVQ    AX, X0
	PSHUFD  $0, X0, X0
	XORL    AX, AX
	FIND(0)
	FIND(16)
	FIND(32)
	FIND(48)
	MOVQ    AX, ret+16(FP)
	RET
