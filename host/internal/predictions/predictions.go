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
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Content describes what a file will hold.
type Content struct {
	Rows    int
	Outputs []model.Output
	// Probabilities says to write those, of each output that has them.
	Probabilities bool
	// Kept are the columns of the source that are copied.
	Kept []table.Written
	// Files names each row's file, or is nil.
	Files []string
	// Blank lists, in order, the rows that have no input. Their outputs are written as NaN.
	Blank []int
}

// Format starts a file, and returns the function that writes its next rows from a float32 tensor for each output.
type Format func(file io.WriterAt, c Content) (write func(outputs []*tensor.Tensor) error, err error)

// FormatOf returns the format that a path's ending asks for, if that can hold the outputs and that many kept columns.
func FormatOf(path string, outputs []model.Output, kept int) (Format, error) {
	ending := strings.ToLower(filepath.Ext(path))
	if kept > 0 && (ending == ".npy" || ending == ".safetensors") {
		return nil, fmt.Errorf("a %s file holds only numbers, and no columns of --keep; use .csv or .parquet", ending)
	}
	switch ending {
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
	case ".parquet":
		values := kept
		for _, output := range outputs {
			values += output.Shape.Size()
		}
		if values > mostParquetColumns {
			return nil, fmt.Errorf("a row has %d values, and a .parquet file of predictions may have %d; use .npy, .safetensors or .csv",
				values, mostParquetColumns)
		}
		return startParquet, nil
	}
	return nil, errors.New("the ending says how predictions are written; use .csv, .parquet, .npy or .safetensors")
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

// prediction is one row of one output.
type prediction struct {
	// raw is what the model gave, which decides the class: probabilities that round to 1 would tie.
	raw []float64
	// values are what is written: in the target's unit, or probabilities.
	values []float64
}

// eachRow returns a function that hands visit each next row of all the outputs.
func (c Content) eachRow(visit func(row int, predictions []prediction) error) func(outputs []*tensor.Tensor) error {
	predictions := make([]prediction, len(c.Outputs))
	for i, output := range c.Outputs {
		predictions[i] = prediction{raw: make([]float64, output.Shape.Size()), values: make([]float64, output.Shape.Size())}
	}
	row := 0
	return func(outputs []*tensor.Tensor) error {
		for rowInBatch := range outputs[0].Shape[0] {
			_, isBlank := slices.BinarySearch(c.Blank, row)
			for i, output := range c.Outputs {
				p := predictions[i]
				p.set(tensor.View[float32](outputs[i].Data)[rowInBatch*len(p.raw):], isBlank)
				output.RestoreUnit(p.values)
				if c.Probabilities {
					output.ToProbabilities(p.values)
				}
			}
			if err := visit(row, predictions); err != nil {
				return err
			}
			row++
		}
		return nil
	}
}

func (p prediction) set(raw []float32, isBlank bool) {
	for i := range p.raw {
		p.raw[i] = float64(raw[i])
		if isBlank {
			p.raw[i] = math.NaN()
		}
	}
	copy(p.values, p.raw)
}

// plainNumbers stands in for the target of an output that has none.
var plainNumbers = &data.Column{Labels: data.Values}

func targetOf(output model.Output) *data.Column {
	if output.Target == nil {
		return plainNumbers
	}
	return output.Target
}
