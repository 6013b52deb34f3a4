package jit

import (
	"encoding/hex"
	"testing"
)

// The bytes are those that GNU objdump reads as the text beside them. Unlike running the code,
// this covers AVX-512 on every machine.
func TestEncodings(t *testing.T) {
	vector := func(in avxInstr) func(*assembler) { return func(a *assembler) { a.Vector(in) } }
	for _, c := range []struct {
		text, bytes string
		emit        func(*assembler)
	}{
		{"mov r9, [r13]", "4d8b4d00", func(a *assembler) { a.Op(opLoad, R9, R13.At(0)) }},
		{"mov [r12+0x100], rax", "4989842400010000", func(a *assembler) { a.Op(opStore, AX, R12.At(256)) }},
		{"and rax, -16", "4883e0f0", func(a *assembler) { a.OpConst(opAndConst, AX.Direct(), -16) }},
		{"prefetchw [r8+0x400]", "410f0d8800040000", func(a *assembler) { a.PrefetchForWriting(R8.At(0), 1024) }},
		{"prefetcht0 [r8+0x800]", "410f188800080000", func(a *assembler) { a.Prefetch(R8.At(0), 2048) }},
		{"vaddps ymm9, ymm2, [r8+r9*4]", "c4016c580c88",
			vector(avxInstr{Op: VADDPS, Width: YMM, Reg: 9, Left: 2, Right: R8.At(0).Indexed(R9, 4)})},
		{"vaddps zmm17, zmm30, zmm25", "62810c4058c9",
			vector(avxInstr{Op: VADDPS, Width: ZMM, Reg: 17, Left: 30, Right: vectorReg(25).Direct()})},
		{"vmovups zmm1{k1}{z}, [rsi+0x80]", "62f17cc9104e02",
			vector(avxInstr{Op: VMOVUPS, Width: ZMM, Reg: 1, Right: SI.At(128), Mask: 1, Zero: true})},
		{"vpmovzxwd zmm1, [rsi+0x40]", "62f27d48338e40000000", vector(avxInstr{Op: VPMOVZXWD, Width: ZMM, Reg: 1, Right: SI.At(64)})},
		{"vmovss [rbx], xmm20", "62e17e081123", vector(avxInstr{Op: VMOVSSStore, Reg: 20, Right: BX.At(0)})},
		{"vpslld zmm18, zmm3, 23", "62f16d4072f317", func(a *assembler) { a.VectorShift(VPSLLD, ZMM, 18, 3, 23) }},
	} {
		var a assembler
		c.emit(&a)
		if got := hex.EncodeToString(a.Code); got != c.bytes {
			t.Errorf("%s is %s, want %s", c.text, got, c.bytes)
		}
	}
}
