// Package onnxinput writes a table's stored encoding as ONNX ops, so that an exported model takes the table's own columns.
//
// It is the twin of what internal/data and its table package do to a source, and tests hold the two together. A graph cannot stop
// with an error as they do. So it also says which rows it could not read, and gives the model harmless values for those.
package onnxinput

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/format/onnx"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Input is one of the table's columns, as the exported model takes it.
type Input struct {
	Name string
	// DType is float32, float64 or onnx.String.
	DType tensor.DType
}

// Encoder turns the columns of a table into a model's inputs.
type Encoder struct {
	// Inputs are in the order of the training table.
	Inputs []Input

	columns   []*data.Column
	fillsGaps bool
	b         *onnx.Builder
	// unreadable has a vector of bools for each reason why a row may have no prediction.
	unreadable []string
}

// New takes entries of an encoding that was fitted to a table. Unless fillsGaps is set, a row with a gap cannot be read.
func New(columns []*data.Column, fillsGaps bool) (*Encoder, error) {
	e := &Encoder{columns: columns, fillsGaps: fillsGaps}
	positions := map[string]int{}
	for _, c := range columns {
		if err := check(c); err != nil {
			return nil, err
		}
		for i, field := range c.Fields {
			if err := e.addInput(Input{Name: field.Name, DType: dtypeOf(c, i)}); err != nil {
				return nil, err
			}
			positions[field.Name] = field.Position
		}
	}
	slices.SortFunc(e.Inputs, func(a, b Input) int { return positions[a.Name] - positions[b.Name] })
	return e, nil
}

func check(c *data.Column) error {
	if c.Fields[0].Kind == table.Image {
		return fmt.Errorf("the model reads the image files that column %.60q names, which an ONNX model cannot open; "+
			"export it without --columns, and give it the pixels", c.Fields[0].Name)
	}
	width := table.SpannedWidth(table.Spans(c.Fields))
	if takesIntegers(c) {
		width = len(c.Fields)
	}
	if !slices.Equal(c.Shape, []int{width}) || (takesIntegers(c) && slices.ContainsFunc(c.Fields, table.Column.IsDate)) {
		return fmt.Errorf("the input %.60q takes rows of %v, which its columns do not give; "+
			"export the model without --columns", c.Name, c.Type())
	}
	return nil
}

// addInput allows for a column that a job reads twice, by its name and by its position.
func (e *Encoder) addInput(input Input) error {
	at := slices.IndexFunc(e.Inputs, func(other Input) bool { return other.Name == input.Name })
	switch {
	case at < 0:
		e.Inputs = append(e.Inputs, input)
	case (input.DType == onnx.String) != (e.Inputs[at].DType == onnx.String):
		return fmt.Errorf("the model reads %.60q both as text and as numbers, and an ONNX input has one type; export it without --columns",
			input.Name)
	case input.DType == tensor.Float64:
		e.Inputs[at] = input
	}
	return nil
}

// dtypeOf chooses for a number the float in which it loses nothing that the model would notice.
func dtypeOf(c *data.Column, field int) tensor.DType {
	// Up to this many deviations from zero, float32 is exact to a hundred-thousandth of one.
	const mostDeviations = 1 << 7
	switch {
	case c.Fields[field].Kind != table.Number:
		return onnx.String
	case c.Fields[field].Float64 || takesIntegers(c):
		return tensor.Float64
	case !isWide(c) || c.Standardize == nil:
		return tensor.Float32
	}
	at := table.SpannedWidth(table.Spans(c.Fields[:field]))
	if math.Abs(c.Standardize.Mean[at]) > mostDeviations*c.Standardize.Std[at] {
		return tensor.Float64
	}
	return tensor.Float32
}

func takesIntegers(c *data.Column) bool { return c.Type().DType == tensor.Int32 }

// isWide reports whether a file's values stay float64 until they are standardized.
func isWide(c *data.Column) bool {
	return slices.ContainsFunc(c.Fields, func(f table.Column) bool { return f.Float64 })
}

// Write declares the Inputs. It returns the value of each entry by its name, and a vector that is true for the rows
// that could not be read.
func (e *Encoder) Write(b *onnx.Builder) (values map[string]string, unreadable string) {
	e.b = b
	for _, input := range e.Inputs {
		b.Input(input.Name, input.DType)
	}
	values = map[string]string{}
	for _, c := range e.columns {
		if takesIntegers(c) {
			values[c.Name] = e.integers(c)
		} else {
			values[c.Name] = e.floats(c)
		}
	}
	if len(e.unreadable) == 0 { // any text can be read
		return values, b.Op("Expand", b.Scalar(tensor.Bool, 0), b.Op("Shape", e.Inputs[0].Name))
	}
	unreadable = e.unreadable[0]
	for _, other := range e.unreadable[1:] {
		unreadable = b.Op("Or", unreadable, other)
	}
	return values, unreadable
}

// refuse notes that rows cannot be read where a vector is true.
func (e *Encoder) refuse(rows string) { e.unreadable = append(e.unreadable, rows) }

func (e *Encoder) double(x float64) string { return e.b.Scalar(tensor.Float64, x) }

func (e *Encoder) integer(x int) string { return e.b.Scalar(tensor.Int64, float64(x)) }

// integers returns [rows, fields] of int32.
func (e *Encoder) integers(c *data.Column) string {
	b := e.b
	var parts []string
	for _, field := range c.Fields {
		b.Scope = field.Name
		if field.Kind == table.Text {
			parts = append(parts, b.Extend(b.Cast(e.category(field), tensor.Int32), 1, 1))
			continue
		}
		value := e.number(field, math.MaxInt32).value
		whole := b.Cast(value, tensor.Int32)
		e.refuse(b.Op("Not", b.Op("Equal", value, b.Cast(whole, tensor.Float64))))
		parts = append(parts, b.Extend(whole, 1, 1))
	}
	b.Scope = c.Name
	return b.Call("Concat", onnx.Attrs{"axis": 1}, parts...)
}

// floats returns [rows, width] of float32, scaled and standardized.
func (e *Encoder) floats(c *data.Column) string {
	b := e.b
	var parts []string
	for _, field := range c.Fields {
		b.Scope = field.Name
		switch field.Kind {
		case table.Text:
			parts = append(parts, e.oneHot(field))
		case table.Number:
			parts = append(parts, e.spread(e.number(field, math.MaxFloat32), field, c.Scale))
		default:
			parts = append(parts, e.date(field, c.Scale)...)
		}
	}
	b.Scope = c.Name
	x := b.Call("Concat", onnx.Attrs{"axis": 1}, parts...)
	if c.Standardize != nil {
		mean := c.Standardize.Mean
		if !isWide(c) { // the model has learned with this rounding
			mean = c.Affine().Mean.Float64s()
		}
		x = b.Op("Div", b.Op("Sub", x, b.Doubles(mean...)), b.Doubles(c.Standardize.Std...))
	}
	return b.Cast(x, tensor.Float32)
}

// quantity is a vector of float64 whose gaps are filled, and one that is true where they were.
type quantity struct{ value, isGap string }

// number refuses values beyond a limit, and so infinities.
func (e *Encoder) number(field table.Column, limit float64) quantity {
	b := e.b
	value := b.Cast(field.Name, tensor.Float64)
	isGap := b.Op("IsNaN", value)
	isTooLarge := b.Op("Greater", b.Op("Abs", value), e.double(limit))
	e.refuse(isTooLarge)
	fill := 0.0
	if field.Fill != nil {
		fill = *field.Fill
	}
	if field.Fill == nil || !e.fillsGaps {
		e.refuse(isGap)
	}
	return quantity{value: b.Op("Where", b.Op("Or", isGap, isTooLarge), e.double(fill), value), isGap: isGap}
}

// spread returns a matrix with the scaled quantity, and its flag if the field has one.
func (e *Encoder) spread(q quantity, field table.Column, scale float64) string {
	b := e.b
	value := b.Extend(q.value, 1, 1)
	if scale != 1 {
		value = b.Op("Mul", value, e.double(scale))
	}
	if !field.Flagged {
		return value
	}
	return b.Call("Concat", onnx.Attrs{"axis": 1}, value, b.Extend(b.Cast(q.isGap, tensor.Float64), 1, 1))
}

// oneHot gives all zeros for a category beyond the field's.
func (e *Encoder) oneHot(field table.Column) string {
	b := e.b
	numbers := make([]int, field.UnknownCategory())
	for i := range numbers {
		numbers[i] = i
	}
	return b.Cast(b.Op("Equal", b.Extend(e.category(field), 1, 1), b.Ints(numbers...)), tensor.Float64)
}
