package loop

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
)

var avx2Kernels = func() tileKernels {
	k := plainKernels
	k.unary[expr.Neg], k.unary[expr.Abs], k.unary[expr.Relu] = negAVX2, absAVX2, reluAVX2
	k.unary[expr.Sqrt], k.unary[expr.Rsqrt] = sqrtAVX2, rsqrtAVX2
	k.binary[expr.Add], k.binary[expr.Sub] = addAVX2, subAVX2
	k.binary[expr.Mul], k.binary[expr.Div] = mulAVX2, divAVX2
	k.binary[expr.Maximum], k.binary[expr.Minimum] = maximumAVX2, minimumAVX2
	k.binary[expr.Equal], k.binary[expr.NotEqual] = equalAVX2, notEqualAVX2
	k.binary[expr.Less], k.binary[expr.LessEqual] = lessAVX2, lessEqualAVX2
	k.binary[expr.And], k.binary[expr.Or] = mulAVX2, maximumAVX2
	k.choose, k.fill = chooseAVX2, fillAVX2
	return k
}()

func kernelsFor(level isa.Level) *tileKernels {
	if level == isa.Go {
		return &plainKernels
	}
	return &avx2Kernels
}
