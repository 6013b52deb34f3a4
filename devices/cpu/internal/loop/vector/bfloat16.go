package vector

// Rounding to bfloat16 takes up to seven instructions, which is more than most loops have besides. So it leaves out what is
// known to be needless.

import (
	"math"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

const upperHalf = 0xffff0000

// width says what the lower half of a value's bits may hold.
type width uint8

const (
	wide width = iota
	// narrowIfNaN has zeros there if it is NaN. Arithmetic keeps the payload of an argument, or makes a NaN without one.
	narrowIfNaN
	// narrow is a bfloat16.
	narrow
)

func widthsOf(body expr.Body) []width {
	widths := make([]width, len(body.Program))
	for i, in := range body.Program {
		first, last := widths[in.Args[0]], widths[in.Args[max(in.Op.Arity()-1, 0)]]
		switch in.Op {
		case expr.Input:
			if dtype := body.Operands[in.Input].DType; dtype == tensor.BFloat16 || dtype == tensor.Bool {
				widths[i] = narrow
			}
		case expr.Const:
			if math.Float32bits(in.Const)&^upperHalf == 0 {
				widths[i] = narrow
			} else if !math.IsNaN(float64(in.Const)) {
				widths[i] = narrowIfNaN
			}
		case expr.RoundBFloat16, expr.Equal, expr.NotEqual, expr.Less, expr.LessEqual:
			widths[i] = narrow
		case expr.Neg, expr.Abs, expr.Relu, expr.Maximum, expr.Minimum:
			widths[i] = min(first, last)
		case expr.Select:
			widths[i] = min(widths[in.Args[1]], last)
		case expr.Add, expr.Sub, expr.Mul, expr.Div, expr.Sqrt, expr.Rsqrt:
			widths[i] = min(first, last, narrowIfNaN)
		default:
			widths[i] = wide
		}
	}
	return widths
}

// bfloat16 returns the bfloat16 nearest to v in the upper half of each lane, and anything in the lower.
func (l *lowering) bfloat16(v expr.Value) Value {
	x := l.value(v)
	if l.widths[v] == narrow {
		return x
	}
	odd := l.op(And, l.with(ShiftRight, x, 16), l.bits(1))
	rounded := l.op(AddInt, l.op(AddInt, x, l.bits(0x7fff)), odd)
	if l.widths[v] == narrowIfNaN {
		return rounded
	}
	// Rounding could carry a NaN into an infinity or a zero.
	return l.choose(x, NotEqual, x, l.bits(infinityBits|quietBit), rounded)
}
