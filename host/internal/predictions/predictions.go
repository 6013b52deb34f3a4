// Package predictions writes a model's outputs to a file, batch by batch, and knows such a file when it sees one.
package predictions

import (
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Content describes what a file will hold.
type Content struct {
	Rows    int
	Outputs []model.Output
	// Files names each row's file, or is nil.
	Files []string
	// Blank lists, in order, the rows that have no input. Their outputs are written as NaN.
	Blank []int
}

// Format starts a file, and returns the function that writes its next rows from a float32 tensor for each output.
type Format func(file io.WriterAt, c Content) (write func(outputs []*tensor.Tensor) error, err error)

// FormatOf returns the format that a path's ending asks for, if that can hold the outputs.
func FormatOf(path string, outputs []model.Output) (Format, error) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".npy":
		if len(outputs) > 1 {
			return nil, fmt.Errorf("a .npy file holds one array, but the outputs are %.80q; "+
				"use .safetensors or .csv, or pick one with --output", namesOf(outputs))
		}
		return startNumPy, nil
	case ".safetensors":
		if slices.Contains(namesOf(outputs), reservedName) {
			return nil, fmt.Errorf("a .safetensors file cannot hold an array called %s; use .csv or .npy", reservedName)
		}
		return startSafetensors, nil
	case ".csv":
		return startCSV, nil
	}
	return nil, errors.New("the ending says how predictions are written; use .npy, .csv or .safetensors")
}

func namesOf(outputs []model.Output) []string {
	var names []string
	for _, output := range outputs {
		names = append(names, output.Name)
	}
	return names
}

// isPlain reports whether the file has only the output y, and so needs to tell no outputs apart.
func (c Content) isPlain() bool {
	return len(c.Outputs) == 1 && c.Outputs[0].Name == model.DefaultOutput
}

// eachRow returns a function that hands visit each next row: the values of every output, in its target's unit.
func (c Content) eachRow(visit func(row int, values [][]float64) error) func(outputs []*tensor.Tensor) error {
	values := make([][]float64, len(c.Outputs))
	for i, output := range c.Outputs {
		values[i] = make([]float64, output.Shape.Size())
	}
	row := 0
	return func(outputs []*tensor.Tensor) error {
		for rowInBatch := range outputs[0].Shape[0] {
			_, isBlank := slices.BinarySearch(c.Blank, row)
			for i, output := range c.Outputs {
				raw := tensor.View[float32](outputs[i].Data)[rowInBatch*len(values[i]):]
				restore(values[i], raw, targetOf(output).LabelScale, isBlank)
			}
			if err := visit(row, values); err != nil {
				return err
			}
			row++
		}
		return nil
	}
}

func restore(values []float64, raw []float32, scale *data.LabelScale, isBlank bool) {
	for i := range values {
		switch {
		case isBlank:
			values[i] = math.NaN()
		case scale != nil:
			values[i] = scale.Restore(i, float64(raw[i]))
		default:
			values[i] = float64(raw[i])
		}
	}
}

// plainNumbers stands in for the target of an output that has none.
var plainNumbers = &data.Column{Labels: data.Values}

func targetOf(output model.Output) *data.Column {
	if output.Target == nil {
		return plainNumbers
	}
	return output.Target
}

// dtypeOf is float32, unless that would round away how the labels vary, as with Unix times within one day.
func dtypeOf(output model.Output) tensor.DType {
	// Up to this many deviations from zero, float32 resolves a thousandth of one.
	const mostDeviations = 1 << 13
	scale := targetOf(output).LabelScale
	if scale == nil {
		return tensor.Float32
	}
	for i, mean := range scale.Mean {
		if math.Abs(mean) > mostDeviations*scale.Std[i] {
			return tensor.Float64
		}
	}
	return tensor.Float32
}
