package loop

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Window places an operand in wider memory, as a slice lies in the tensor that it is cut from. The operand's elements lie in
// runs of Width, which is the size of some of its last axes. The runs start Stride apart, from Offset on. The zero Window is dense.
type Window struct{ Offset, Width, Stride int }

// HasWindows reports whether any operand is not a dense array of its own.
func (s Spec) HasWindows() bool {
	return len(s.Windows) > 0 || slices.ContainsFunc(s.Outputs, func(out Output) bool { return len(out.Parts) > 0 })
}

// InPlace reports whether an output may be the very memory of an input that has as many bytes.
func (s Spec) InPlace(output, input int) bool {
	out, in, window := s.Outputs[output], s.Inputs[input], s.Windows[input]
	if out.Reduction != Store || in.Shape.Size() != s.Shape.Size() {
		return false
	}
	if len(out.Parts) == 0 {
		return window == Window{}
	}
	// The input must lie exactly where one of the parts goes.
	return window.Width == out.Width && window.Stride == len(out.Parts)*out.Width && window.Offset%out.Width == 0
}

// location says where the caller's buffers hold an operand.
type location struct {
	buffer int // among the inputs, and then the outputs
	Window
}

// splitParts returns s with an output for each part, and the location of every operand of that.
func (s Spec) splitParts() (Spec, []location) {
	var locations []location
	for i := range s.Inputs {
		locations = append(locations, location{i, s.Windows[i]})
	}
	var outputs []Output
	for i, out := range s.Outputs {
		buffer := len(s.Inputs) + i
		if len(out.Parts) == 0 {
			outputs = append(outputs, out)
			locations = append(locations, location{buffer: buffer})
		}
		for at, part := range out.Parts {
			outputs = append(outputs, Output{Value: part, DType: out.DType})
			locations = append(locations, location{buffer, Window{at * out.Width, out.Width, len(out.Parts) * out.Width}})
		}
	}
	s.Outputs = outputs
	return s, locations
}

func (w Window) check(shape tensor.Shape) error {
	if w == (Window{}) {
		return nil
	}
	// Engines take neighbouring columns to be adjacent, which those of a window one element wide are not.
	if w.Width > 1 && w.Offset >= 0 && w.Stride >= w.Width {
		for axis := range shape {
			if shape[axis:].Size() == w.Width {
				return nil
			}
		}
	}
	return fmt.Errorf("the window %+v does not fit the shape %v", w, shape)
}

// extent returns how many elements a buffer needs to hold an operand of that size.
func (w Window) extent(size int) int {
	if w == (Window{}) || size == 0 {
		return size
	}
	return w.Offset + (size/w.Width-1)*w.Stride + w.Width
}
