package export

import (
	"bytes"
	"context"
	"io"
	"path"
	"slices"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/gguf"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// FormatGGUF names llama.cpp's file.
const FormatGGUF = "gguf"

// GGUFKind is what WriteGGUF writes.
var GGUFKind = files.Kind{
	Name: "a GGUF file", Extension: ".gguf", Matches: func(head []byte) bool { return bytes.HasPrefix(head, []byte("GGUF")) },
}

// fileTypes has llama.cpp's number for a file whose matrices are of a dtype.
var fileTypes = map[tensor.DType]uint32{tensor.Float32: 0, tensor.Float16: 1, tensor.BFloat16: 32}

// WriteGGUF writes a language model as its architecture has laid it out, with the adapters merged and with its tokenizer.
func (m *Model) WriteGGUF(ctx context.Context, file string, layout trace.GGUFLayout) error {
	words, err := m.Base.Tokenizer.GGUF(m.Vocabulary, m.Stops...)
	if err != nil {
		return job.Position{}.Errorf("%w", err)
	}
	name, _ := m.BaseName()
	general := []gguf.Entry{{Key: "general.name", Value: path.Base(name)}, {Key: "general.file_type", Value: fileTypes[m.DType]}}
	var tensors []gguf.Tensor
	for _, t := range layout.Tensors {
		dtype := m.DType
		if len(t.Shape) == 1 { // llama.cpp adds and scales only by float32
			dtype = tensor.Float32
		}
		read := func() (*tensor.Tensor, error) { return m.arranged(ctx, t, dtype) }
		tensors = append(tensors, gguf.Tensor{Name: t.Name, DType: dtype, Shape: t.Shape, Read: read})
	}
	return files.Replace(file, func(w io.Writer) error { return gguf.Write(w, slices.Concat(layout.Metadata, general, words), tensors) })
}

func (m *Model) arranged(ctx context.Context, t trace.GGUFTensor, dtype tensor.DType) (*tensor.Tensor, error) {
	if t.Variable == nil {
		return tensor.FromFloat64s(dtype, t.Shape, t.Values), nil
	}
	value, err := m.merged(ctx, t.Variable)
	if err == nil {
		value, err = convert(t.Variable.Name, value, dtype)
	}
	if err != nil {
		return nil, err
	}
	if t.Transpose {
		value = transposed(value)
	}
	if t.Rows == nil {
		return value, nil
	}
	picked := tensor.New(dtype, t.Shape)
	for i, row := range t.Rows {
		copy(picked.Rows(i, i+1).Data, value.Rows(row, row+1).Data)
	}
	return picked, nil
}

func transposed(matrix *tensor.Tensor) *tensor.Tensor {
	rows, columns, size := matrix.Shape[0], matrix.Shape[1], matrix.DType.Size()
	result := tensor.New(matrix.DType, tensor.Shape{columns, rows})
	for row := range rows {
		for column := range columns {
			copy(result.Data[(column*rows+row)*size:][:size], matrix.Data[(row*columns+column)*size:])
		}
	}
	return result
}
