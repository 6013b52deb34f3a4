package attention

// Masks are mostly computed from integer positions. Loops compute in float32, which is exact for small integers.
// A block that meets larger ones, such as timestamps, runs its stages one element at a time in float64.

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

// exactIntegers bounds the integers whose quotients float32 still truncates correctly.
const exactIntegers = 1 << 23

// truncates reports whether an Apply term must drop a fraction.
func truncates(term *Term) bool {
	return term.DType.IsInt() && (term.Op.Name == "div" || term.Op.Name == "cast")
}

// truncate rounds toward zero. Integers have no negative zero, which adding 0 removes.
func truncate(p *expr.Program, x expr.Value) expr.Value {
	isNegative := p.Apply(expr.Less, x, p.Const(0))
	return p.Apply(expr.Add, p.Apply(expr.Select, isNegative, p.Apply(expr.Ceil, x), p.Apply(expr.Floor, x)), p.Const(0))
}

// integersFit reports whether float32 computes the block's integers exactly. The range of a product is not known yet.
func (w *worker) integersFit() bool {
	if len(w.integers) == 0 {
		return true
	}
	w.bound(span{0, w.Keys})
	for _, id := range w.integers {
		if fits := w.bounds[id].magnitude() < exactIntegers; !fits || w.terms[id].follows {
			return false
		}
	}
	return true
}

// runScalar does what a stage's engine does, for all keys.
func (w *worker) runScalar(st *stage) {
	for row := range w.count {
		for _, id := range st.writes {
			if term := &w.Terms[id]; term.Kind == Reduce {
				w.scalars[id] = float64(reductions[term.Op.Name].Identity())
			}
		}
		for key := range w.Keys {
			w.computeScalars(st, row, key)
			for _, id := range st.writes {
				if term := &w.Terms[id]; term.Kind == Reduce {
					w.scalars[id] = combine(term.Op.Name, w.scalars[id], w.scalars[term.Args[0]])
				}
				*w.element(id, row, key) = float32(w.scalars[id])
			}
		}
	}
}

func (w *worker) computeScalars(st *stage, row, key int) {
	for _, id := range st.reads {
		if term := &w.Terms[id]; term.Kind == Load {
			view := &term.Views[0]
			input := tensor.Tensor{DType: view.DType, Data: w.in[view.Operand]}
			w.scalars[id] = input.At(w.start(view) + row*view.Query + key*view.Key)
		} else {
			w.scalars[id] = float64(*w.element(id, row, key))
		}
	}
	for _, id := range st.computes {
		term := &w.Terms[id]
		if term.Kind == Constant {
			w.scalars[id] = term.Number
			continue
		}
		var args [3]float64
		for i, arg := range term.Args {
			args[i] = w.scalars[arg]
		}
		w.scalars[id] = term.DType.Convert(term.Op.Scalar(args[0], args[1], args[2]))
	}
}

// element returns a place in a strip, or in a reduction's results.
func (w *worker) element(id, row, key int) *float32 {
	memory := w.terms[id].memory.For(w.id)
	if w.Terms[id].Kind == Reduce {
		return &memory[row]
	}
	return &memory[row*w.stride+key]
}

func combine(reduction string, total, x float64) float64 {
	switch reduction {
	case "max":
		return max(total, x)
	case "min":
		return min(total, x)
	}
	return total + x
}
