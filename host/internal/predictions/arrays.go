package predictions

import (
	"bufio"
	"bytes"
	"io"
	"slices"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/format/npy"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// A .safetensors file with named outputs has this metadata, which tells it from a user's own arrays.
	markKey, markValue = "trainhost.content", "predictions"
	// reservedName is where that format keeps its metadata.
	reservedName = "__metadata__"
)

func (c Content) typeOf(output model.Output) tensor.Type {
	return tensor.Type{DType: output.DType(), Shape: slices.Concat(tensor.Shape{c.Rows}, output.Shape)}
}

func startNumPy(file io.WriterAt, c Content) (func([]*tensor.Tensor) error, error) {
	var header bytes.Buffer
	if err := npy.WriteHeader(&header, c.typeOf(c.Outputs[0])); err != nil {
		return nil, err
	}
	return startArrays(file, c, header.Bytes(), namesOf(c.Outputs))
}

func startSafetensors(file io.WriterAt, c Content) (func([]*tensor.Tensor) error, error) {
	types := map[string]tensor.Type{}
	for _, output := range c.Outputs {
		types[output.Name] = c.typeOf(output)
	}
	// The widest elements first keep every array aligned for readers that map the file.
	order := namesOf(c.Outputs)
	slices.SortStableFunc(order, func(a, b string) int { return types[b].DType.Size() - types[a].DType.Size() })
	var metadata map[string]string
	if !c.isPlain() {
		metadata = map[string]string{markKey: markValue}
	}
	var header bytes.Buffer
	if err := safetensors.WriteHeaders(&header, order, types, metadata); err != nil {
		return nil, err
	}
	return startArrays(file, c, header.Bytes(), order)
}

// array is one output's part of a file.
type array struct {
	out *bufio.Writer
	// row is the memory in which a row takes the file's dtype.
	row *tensor.Tensor
}

// startArrays lays the outputs out after the header, in the order of those names. Each is written at its own
// place as the batches come, so none has to wait in memory for the one before it.
func startArrays(file io.WriterAt, c Content, header []byte, order []string) (func([]*tensor.Tensor) error, error) {
	if _, err := file.WriteAt(header, 0); err != nil {
		return nil, err
	}
	names := namesOf(c.Outputs)
	arrays := make([]array, len(names))
	offset := int64(len(header))
	for _, name := range order {
		i := slices.Index(names, name)
		row := tensor.New(c.Outputs[i].DType(), c.Outputs[i].Shape)
		arrays[i] = array{out: bufio.NewWriter(io.NewOffsetWriter(file, offset)), row: row}
		offset += int64(c.Rows) * int64(len(row.Data))
	}
	return c.eachRow(func(row int, predictions []prediction) error {
		for i, a := range arrays {
			if err := a.write(predictions[i].values, row == c.Rows-1); err != nil {
				return err
			}
		}
		return nil
	}), nil
}

func (a array) write(values []float64, isLast bool) error {
	for i, value := range values {
		a.row.Set(i, value)
	}
	_, err := a.out.Write(a.row.Data)
	if err == nil && isLast {
		return a.out.Flush()
	}
	return err
}
