// Package onnx writes an inference graph as an ONNX model.
//
// A traced graph has static shapes. Convert compares the traces of several batch sizes, and
// computes whatever follows the size from the input's shape. It then translates op by op.
package onnx

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// plainOpset is from ONNX 1.12, and is the last in which a maximum's axes are an attribute.
	plainOpset = 17
	// textOpset is from ONNX 1.15, and is the first that can take strings apart. A model with a Wrapper has it.
	textOpset = 20
	// mlDomain has LabelEncoder.
	mlDomain = "ai.onnx.ml"
	mlOpset  = 2
)

// irVersions has the version of the file format that came with each opset.
var irVersions = map[int]int{plainOpset: 8, textOpset: 9}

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
	// Outputs names the graph's outputs, or those of the Wrapper.
	Outputs []string
	// Wrapper may be nil.
	Wrapper Wrapper
	// Weights holds the variables' values by name.
	Weights  map[string]*tensor.Tensor
	Metadata map[string]string
}

// Wrapper puts ops around a graph, so that the model has other inputs and outputs than that.
type Wrapper interface {
	// Before declares the model's inputs, and returns by name the value of each of the graph's.
	Before(b *Builder) map[string]string
	// After takes the graph's outputs, and declares the model's.
	After(b *Builder, outputs []string)
}

// Model is a converted model. It shares the weights' memory.
type Model struct{ message }

// Convert translates the source's graph. An error names the layer that cannot be exported.
func Convert(ctx context.Context, source Source) (*Model, error) {
	g, sizes, err := generalize(ctx, source)
	if err != nil {
		return nil, err
	}
	w := newWriter(g, sizes, source)
	if err := w.translateAll(g.Nodes); err != nil {
		return nil, err
	}
	w.writeOutputs(g.Outputs, source)
	m := &Model{w.modelProto(source.Metadata)}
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

func (w *writer) modelProto(metadata map[string]string) (m message) {
	m.int(modelIRVersion, irVersions[w.opset])
	m.text(modelProducer, "trainhost")
	body := w.nodes
	body.text(graphName, "trainhost")
	body.merge(w.rest)
	m.embed(modelGraph, body)
	m.embed(modelOpsets, opsetProto("", w.opset))
	if w.usesML {
		m.embed(modelOpsets, opsetProto(mlDomain, mlOpset))
	}
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		var entry message
		entry.text(entryKey, key)
		entry.text(entryValue, metadata[key])
		m.embed(modelMetadata, entry)
	}
	return m
}
