// Package predictions writes a model's outputs to a file, batch by batch.
package predictions

import (
	"errors"
	"io"
	"path/filepath"
	"strings"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/data/npy"
	"github.com/trainhost/trainhost/internal/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Content describes what a file will hold.
type Content struct {
	// Shape is that of all rows' float32 outputs together.
	Shape tensor.Shape
	// Files names each row's file, or is nil.
	Files    []string
	Encoding *data.Encoding
	// Threshold is the output above which a binary label is 1.
	Threshold float64
}

// Format starts a file, and returns the function that writes the outputs of its next rows.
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

func array(writeHeader func(io.Writer, tensor.Type) error) Format {
	return func(w io.Writer, c Content) (func(*tensor.Tensor) error, error) {
		write := func(outputs *tensor.Tensor) error {
			_, err := w.Write(outputs.Data)
			return err
		}
		return write, writeHeader(w, tensor.Type{DType: tensor.Float32, Shape: c.Shape})
	}
}
