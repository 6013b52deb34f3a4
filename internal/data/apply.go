package data

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// apply makes a split of rows that the encoding was not fitted to.
func (e *Encoding) apply(name string, a *arrays, use Use, r request) (_ *Split, err error) {
	switch {
	case a.text != "":
		return e.applyText(name, a.text, use, r)
	case a.table != nil:
		if a, err = e.encodeTable(name, a.table, use, r); err != nil {
			return nil, err
		}
	}
	if err := a.check(use); err != nil {
		return nil, err
	}
	s, err := e.newSplit(name, a, use, r)
	if err != nil {
		return nil, err
	}
	if err := s.x.conform("x", e.X.Shape); err != nil {
		return nil, err
	}
	if e.Standardize != nil {
		s.standardizer = e.Standardize.compile(e.X.Shape)
	}
	if use == WithLabels {
		err = s.y.conform("y", e.Y.Shape)
		s.y.labelScale = e.LabelScale
	}
	return s, err
}

// conform gives a column the training rows' shape, from which its own may differ by axes of length 1.
func (c *column) conform(name string, shape tensor.Shape) error {
	squeeze := func(s tensor.Shape) tensor.Shape {
		return slices.DeleteFunc(slices.Clone(s), func(dim int) bool { return dim == 1 })
	}
	if !squeeze(c.row.Shape).Equal(squeeze(shape)) {
		return fmt.Errorf("a row has %s %v, but a training row has %[1]s %[3]v", name, c.row.Shape, shape)
	}
	c.row.Shape = shape
	return nil
}

func spannedWidth(spans []int) (width int) {
	for _, span := range spans {
		width += max(span, 1)
	}
	return width
}

func (a *arrays) check(use Use) error {
	x := a.x.Shape
	switch {
	case len(x) == 0:
		return errors.New("x is a single value; its first axis must count the rows")
	case x.Size() == 0:
		return fmt.Errorf("it is empty: x has the shape %v", x)
	case use == WithoutLabels:
		return nil
	case a.y == nil:
		return errors.New("it lacks y, the labels, which only predict can do without")
	case len(a.y.Shape) == 0 || a.y.Shape[0] != x[0]:
		return fmt.Errorf("x has the shape %v and y has %v; the first axis of both must count the rows", x, a.y.Shape)
	case a.y.Shape.Size() == 0:
		return fmt.Errorf("it is empty: y has the shape %v", a.y.Shape)
	}
	return nil
}

// dividesBytes reports whether 255 stands for 1 in x. Bytes mean what they meant in training, whichever file holds them.
func (e *Encoding) dividesBytes(a *arrays) bool {
	if e.ByteUnit != 0 && a.x.DType == tensor.Uint8 {
		return e.ByteUnit == whiteByte
	}
	return a.pixels
}

func (e *Encoding) newSplit(name string, a *arrays, use Use, r request) (*Split, error) {
	scale, pixels := e.Scale, e.dividesBytes(a)
	switch {
	case r.Format.IntegerInputs && pixels:
		return nil, errors.New("it holds images in [0, 1], but the model takes integers, such as token ids")
	case r.Format.IntegerInputs && scale != 1:
		return nil, errors.New("the model takes integers, which data.scale cannot multiply; remove it")
	case pixels:
		scale /= 255
	}
	s := &Split{Name: name, Files: a.files, Blank: a.blank, x: newColumn(a.x, r.Format.IntegerInputs, scale)}
	s.x.file = a.xFile
	if len(s.x.row.Shape) == 0 {
		s.x.row.Shape = tensor.Shape{1}
	}
	if s.x.spans = a.spans; a.spans != nil {
		s.x.row.Shape = tensor.Shape{spannedWidth(a.spans)}
	}
	err := cmp.Or(s.x.check("x", "the model"), s.x.resizeTo(e.Resize))
	if err == nil && use == WithLabels {
		s.y, err = e.labelColumn(a, r.Format)
	}
	return s, err
}
