// Package onnx writes an inference graph as an ONNX model.
//
// A traced graph has static shapes. Convert compares the traces of several batch sizes, and
// computes whatever follows the size from the input's shape. It then translates op by op.
package onnx

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Opset 17 came with IR version 8 in ONNX 1.12. It is the last in which a maximum's axes are an attribute.
const opset, irVersion = 17, 8

// maxBytes is the largest message that protobuf readers accept.
const maxBytes = math.MaxInt32

// Trace is a model's graph for one batch size.
type Trace struct {
	Graph *graph.Graph
	// Scalars holds the inputs that the host feeds, such as the row count. The others are the model's.
	Scalars map[string]*tensor.Tensor
}

// Source is what a model is made from.
type Source struct {
	// Trace returns the graph of a lone replica for batches of that many rows.
	Trace func(rows int) (Trace, error)
	// Rows is a batch size that the model is known to take. With Fixed it is the only one.
	Rows  int
	Fixed bool
	// Inputs renames the graph's inputs.
	Inputs map[string]string
	// Outputs names the graph's outputs.
	Outputs []string
	// Weights holds the variables' values by name.
	Weights  map[string]*tensor.Tensor
	Metadata map[string]string
}

// Model is a converted model. It shares the weights' memory.
type Model struct{ message }

// Convert translates the source's graph. An error names the layer that cannot be exported.
func Convert(source Source) (*Model, error) {
	g, sizes, err := generalize(source)
	if err != nil {
		return nil, err
	}
	w := newWriter(g, sizes, source)
	for _, node := range g.Nodes {
		if err := w.translate(node); err != nil {
			return nil, node.Failed(err)
		}
	}
	for i, output := range g.Outputs {
		w.output(source.Outputs[i], output)
	}
	m := &Model{modelProto(w.graph, source.Metadata)}
	if m.size > maxBytes {
		return nil, fmt.Errorf("the model takes %d bytes, but an ONNX file holds at most %d; load model.safetensors in the serving framework instead",
			m.size, maxBytes)
	}
	return m, nil
}

// Write writes the model's file.
func (m *Model) Write(w io.Writer) error {
	for _, chunk := range m.chunks {
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

func modelProto(body message, metadata map[string]string) (m message) {
	m.int(modelIRVersion, irVersion)
	m.text(modelProducer, "trainhost")
	body.text(graphName, "trainhost")
	m.embed(modelGraph, body)
	var operators message
	operators.int(opsetVersion, opset)
	m.embed(modelOpsets, operators)
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		var entry message
		entry.text(entryKey, key)
		entry.text(entryValue, metadata[key])
		m.embed(modelMetadata, entry)
	}
	return m
}
