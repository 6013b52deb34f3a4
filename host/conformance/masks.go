package conformance

import (
	"errors"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

var paddingCheck = check{
	name:     "mask",
	expected: "for each padded row the results that it has alone",
	fix: "Leave the padding out of every sum, maximum and softmax over time, and out of every count. " +
		"A recurrence keeps its carry where the mask is false.",
	run: func(s *subject) error {
		if !s.isSequence(0) {
			return inapplicable("its first input's rows are not [time, width]")
		}
		err := s.checkPaddingIsUnread()
		if _, refuses := errors.AsType[*plugin.MisfitError](err); refuses {
			return inapplicable("it takes no mask")
		}
		if err != nil {
			return err
		}
		return s.checkRowsAlone()
	},
}

// isSequence reports whether an input gets a mask.
func (s *subject) isSequence(i int) bool {
	row := s.rowShape(i)
	return s.is(abi.KindLayer) && !s.spanOf(i).isInt && !s.definite && len(row) == 2 && row[0] > 1
}

// padding says where the sequences of a batch end.
type padding struct {
	// Each row lacks its last position if isEven is set. Otherwise the lengths vary, and the last row is all padding.
	isEven bool
	// filler is added to the values of the padding.
	filler float64
}

func (p padding) length(row, time int) int {
	switch {
	case p.isEven:
		return time - 1
	case row == usualRows-1:
		return 0
	}
	return time - row%time
}

// maskInput gives a sequence the mask of the batch's padding.
func (r *rig) maskInput(rec *recording, i int, input *graph.Value) *graph.Value {
	name, of := "mask of "+inputName(i), tensor.Type{DType: tensor.Bool, Shape: input.Shape[:2]}
	time, width := input.Shape[1], input.Shape[2]
	isReal := func(b batch, position int) bool { return position%time < b.padding.length(b.first+position/time, time) }
	rec.feeds[name] = func(b batch) *tensor.Tensor {
		mask := tensor.New(of.DType, of.Shape)
		for position := range of.Shape.Size() {
			if isReal(b, position) {
				mask.Set(position, 1)
			}
		}
		return mask
	}
	rec.feeds[inputName(i)] = func(b batch) *tensor.Tensor {
		values := r.example(i, b)
		for at, x := range values.Float64s() {
			if !isReal(b, at/width) {
				values.Set(at, r.spanOf(i).limit(x+b.padding.filler))
			}
		}
		return values
	}
	return rec.WithMask(input, rec.Input(name, of, true))
}

// clearPadding puts zeros where an output's mask is false, as the loss after it would count nothing there.
func (rec *recording) clearPadding(output *graph.Value) (*graph.Value, error) {
	mask, err := rec.MaskOf(output)
	if mask == nil || err != nil {
		return output, err
	}
	ones := slices.Repeat([]int{1}, len(output.Shape)-len(mask.Shape))
	return rec.Mask(rec.Reshape(mask, slices.Concat(mask.Shape, ones)), rec.WithMask(output, nil)), rec.Err()
}

func (s *subject) checkPaddingIsUnread() error {
	return s.withRig(setup{masked: true}, func(r *rig) error {
		for _, inference := range []bool{false, true} {
			b := batch{rows: usualRows, inference: inference}
			want, err := r.runFromStart(b)
			if err != nil {
				return err
			}
			const fix = "A row may be all padding. Guard the division by its length, and a softmax over none of it."
			if err := want.checkFinite(fix); err != nil {
				return err
			}
			b.padding.filler = 1
			got, err := r.runFromStart(b)
			if err == nil {
				err = got.differsFrom(want, s.tolerance()).against("with other values in the padding", "")
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// checkRowsAlone finds what goes by the padded length, such as a mean's divisor or the last position.
func (s *subject) checkRowsAlone() error {
	b := batch{rows: usualRows, inference: true, padding: padding{isEven: true}}
	padded, err := s.observe(setup{masked: true, forwardOnly: true}, b)
	if err != nil {
		return err
	}
	shorter := s.withRows(func(i int, row tensor.Shape) tensor.Shape {
		if s.isSequence(i) {
			return row.With(0, row[0]-1)
		}
		return row
	})
	alone, err := shorter.observe(setup{forwardOnly: true}, b)
	// Weights or random numbers that follow the length leave nothing to compare.
	if err != nil || s.component.RandomInference || alone.only(variable).differsFrom(padded, sameBits) != nil {
		return nil
	}
	for _, want := range alone.only(output) {
		got := padded.find(want).cropped(want.Shape)
		// An option may ask for zeros in place of the last position's output, as Keras's zero_output_for_mask does.
		if got.values == nil || (s.isVariant && got.extent() == 0) {
			continue
		}
		if err := (history{got}).differsFrom(alone, s.tolerance()).against("for the row without its padding", ""); err != nil {
			return err
		}
	}
	return nil
}

// cropped returns the start of each axis, in the given shape. It has no values if that does not fit.
func (o observation) cropped(shape tensor.Shape) observation {
	whole := o
	o.Shape, o.values = shape, nil
	if len(shape) != len(whole.Shape) {
		return o
	}
	for axis, length := range shape {
		if length > whole.Shape[axis] {
			return o
		}
	}
	strides, wholeStrides := shape.Strides(), whole.Shape.Strides()
	for i := range shape.Size() {
		at := 0
		for axis, length := range shape {
			at += i / strides[axis] % length * wholeStrides[axis]
		}
		o.values = append(o.values, whole.values[at])
	}
	return o
}
