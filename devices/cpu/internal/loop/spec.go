// Package loop runs a fused chain of element-wise ops and reductions as one pass over memory.
//
// Compile collapses the space to rows and columns under any outer axes, and cuts it into blocks
// that threads share out in a fixed way. Each block goes to an engine: machine code that package jit
// generates, or else the interpreter in interpreter*.go, which TRAINHOST_CPU_JIT=off forces.
// Start with Spec, here, then compile.go and kernel.go. Package expr is the language of the body.
//
// Generated code fuses a product that is used once into the sum that uses it, and flushes denormal
// results to zero, since they take a hundred times as long on many processors. So engines and
// levels may differ in the last bits, but one kernel always repeats its own.
package loop

import (
	"fmt"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Reduction is how an output combines values.
type Reduction = expr.Reduction

// Store keeps every value. Max and Min return NaN if they meet one.
const (
	Store = expr.Store
	Sum   = expr.ReduceSum
	Max   = expr.ReduceMax
	Min   = expr.ReduceMin
)

// Spec describes a loop. Inputs and outputs are dense row-major arrays of float32, float16,
// bfloat16 or bool, whose shapes broadcast to Shape by NumPy's rules.
type Spec struct {
	Shape   tensor.Shape // the iteration space
	Inputs  []tensor.Type
	Program expr.Program
	Outputs []Output
	// Windows holds, by their index, the inputs that are not dense.
	Windows map[int]Window
}

// Output is one result of a loop. Any value but 0 is a true bool.
type Output struct {
	Value     expr.Value
	DType     tensor.DType
	Reduction Reduction
	// Shape is the shape of a reduction's result, with 1 on the reduced axes; leading ones may be
	// left out. A store has the loop's shape and ignores this.
	Shape tensor.Shape
	// Parts, if set, replaces Value. The output is their concatenation: it takes Width elements of each in turn.
	Parts []expr.Value
	Width int
}

// operandTypes lists the inputs, then the outputs.
func (s Spec) operandTypes() []tensor.Type {
	types := append(make([]tensor.Type, 0, len(s.Inputs)+len(s.Outputs)), s.Inputs...)
	for _, out := range s.Outputs {
		if out.Reduction == Store {
			out.Shape = s.Shape
		}
		types = append(types, tensor.Type{DType: out.DType, Shape: out.Shape})
	}
	return types
}

func operandName(operand, inputs int) string {
	if operand < inputs {
		return fmt.Sprintf("input %d", operand)
	}
	return fmt.Sprintf("output %d", operand-inputs)
}

func (s Spec) check(types []tensor.Type, locations []location) error {
	if err := s.Shape.Check(); err != nil {
		return err
	}
	for i, t := range types {
		if t.DType != tensor.Float32 && !t.DType.IsHalf() && t.DType != tensor.Bool {
			return fmt.Errorf("%s is %v; loops take float32, float16, bfloat16 and bool", operandName(i, len(s.Inputs)), t.DType)
		}
		if both, ok := tensor.Broadcast(t.Shape, s.Shape); !ok || !both.Equal(s.Shape) {
			return fmt.Errorf("%s has shape %v, which does not broadcast to %v", operandName(i, len(s.Inputs)), t.Shape, s.Shape)
		}
		if err := locations[i].check(t.Shape); err != nil {
			return fmt.Errorf("%s: %w", operandName(i, len(s.Inputs)), err)
		}
	}
	for i, out := range s.Outputs {
		if out.Value < 0 || int(out.Value) >= len(s.Program) {
			return fmt.Errorf("output %d is value %d of a program that has %d", i, out.Value, len(s.Program))
		}
		if out.Reduction > Min {
			return fmt.Errorf("output %d has the unknown reduction %d", i, out.Reduction)
		}
	}
	return s.Program.Check(len(s.Inputs))
}
