// Package predictions writes a model's outputs to a file, batch by batch.
package predictions

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/npy"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Content describes what a file will hold.
type Content struct {
	// Shape is that of all rows' outputs together.
	Shape tensor.Shape
	// Files names each row's file, or is nil.
	Files []string
	// Blank lists, in order, the rows that have no input. Their outputs are written as NaN.
	Blank  []int
	Target *data.Column
	// Threshold is the output above which a binary label is 1.
	Threshold float64
}

// Format starts a file, and returns the function that writes its next rows from the last layer's float32 outputs.
type Format func(w io.Writer, c Content) (write func(outputs *tensor.Tensor) error, err error)

// FormatOf returns the format that a path's ending asks for.
func FormatOf(path string) (Format, error) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".npy":
		return array(npy.WriteHeader), nil
	case ".safetensors":
		return array(func(w io.Writer, t tensor.Type) error { return safetensors.WriteHeader(w, "y", t) }), nil
	case ".csv":
		return startCSV, nil
	}
	return nil, errors.New("the ending says how predictions are written; use .npy, .csv or .safetensors")
}

// eachRow returns a function that hands visit the outputs of each next row, in the labels' unit.
func (c Content) eachRow(visit func(row int, values []float64) error) func(outputs *tensor.Tensor) error {
	values, row := make([]float64, c.Shape[1:].Size()), 0
	return func(outputs *tensor.Tensor) error {
		for raw := range slices.Chunk(tensor.View[float32](outputs.Data), len(values)) {
			_, blank := slices.BinarySearch(c.Blank, row)
			for i, output := range raw {
				switch scale := c.Target.LabelScale; {
				case blank:
					values[i] = math.NaN()
				case scale != nil:
					values[i] = scale.Restore(i, float64(output))
				default:
					values[i] = float64(output)
				}
			}
			if err := visit(row, values); err != nil {
				return err
			}
			row++
		}
		return nil
	}
}

// dtype is float32, unless that would round away how the labels vary, as with Unix times within one day.
func (c Content) dtype() tensor.DType {
	// Up to this many deviations from zero, float32 resolves a thousandth of one.
	const mostDeviations = 1 << 13
	if scale := c.Target.LabelScale; scale != nil {
		for i, mean := range scale.Mean {
			if math.Abs(mean) > mostDeviations*scale.Std[i] {
				return tensor.Float64
			}
		}
	}
	return tensor.Float32
}

func array(writeHeader func(io.Writer, tensor.Type) error) Format {
	return func(w io.Writer, c Content) (func(*tensor.Tensor) error, error) {
		out, row := bufio.NewWriter(w), tensor.New(c.dtype(), c.Shape[1:])
		writeRows := c.eachRow(func(_ int, values []float64) error {
			for i, value := range values {
				row.Set(i, value)
			}
			_, err := out.Write(row.Data)
			return err
		})
		write := func(outputs *tensor.Tensor) error { return cmp.Or(writeRows(outputs), out.Flush()) }
		return write, writeHeader(w, tensor.Type{DType: row.DType, Shape: c.Shape})
	}
}
