package onnx

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/trainhost/trainhost/internal/tensor"
)

// The numbers of the fields that we write, from onnx.proto.
const (
	modelIRVersion, modelProducer, modelGraph, modelOpsets, modelMetadata = 1, 2, 7, 8, 14
	opsetVersion                                                          = 2
	entryKey, entryValue                                                  = 1, 2
	graphNodes, graphName, graphInitializers, graphInputs, graphOutputs   = 1, 2, 5, 11, 12
	nodeInputs, nodeOutputs, nodeName, nodeOp, nodeAttributes             = 1, 2, 3, 4, 5
	attributeName, attributeInt, attributeText, attributeInts             = 1, 3, 4, 8
	attributeKind                                                         = 20
	tensorDims, tensorDType, tensorName, tensorRaw                        = 1, 2, 8, 9
	infoName, infoType                                                    = 1, 2
	typeTensor, typeDType, typeShape                                      = 1, 1, 2
	shapeDims, dimLength, dimName                                         = 1, 1, 2
)

// The values of AttributeProto.AttributeType.
const kindInt, kindText, kindInts = 2, 3, 7

// dtypeCodes holds the values of TensorProto.DataType.
var dtypeCodes = map[tensor.DType]int{
	tensor.Float32: 1, tensor.Int32: 6, tensor.Int64: 7, tensor.Bool: 9, tensor.Float16: 10, tensor.BFloat16: 16,
}

// message is an encoded protobuf message. It is kept in pieces, so that weights are never copied.
type message struct {
	chunks [][]byte
	size   int
}

func (m *message) add(chunk []byte) { m.chunks, m.size = append(m.chunks, chunk), m.size+len(chunk) }

func (m *message) int(field protowire.Number, value int) {
	m.add(protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), uint64(value)))
}

func (m *message) text(field protowire.Number, text string) {
	m.add(protowire.AppendString(protowire.AppendTag(nil, field, protowire.BytesType), text))
}

func (m *message) embed(field protowire.Number, inner message) {
	m.add(protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.BytesType), uint64(inner.size)))
	m.chunks, m.size = append(m.chunks, inner.chunks...), m.size+inner.size
}

// attrs are a node's attributes, each an int, a []int or a string.
type attrs map[string]any

func nodeProto(op string, a attrs, inputs []string, output string) (m message) {
	for _, input := range inputs {
		m.text(nodeInputs, input)
	}
	m.text(nodeOutputs, output)
	m.text(nodeName, output)
	m.text(nodeOp, op)
	for _, name := range slices.Sorted(maps.Keys(a)) {
		var attribute message
		attribute.text(attributeName, name)
		switch value := a[name].(type) {
		case int:
			attribute.int(attributeInt, value)
			attribute.int(attributeKind, kindInt)
		case string:
			attribute.text(attributeText, value)
			attribute.int(attributeKind, kindText)
		case []int:
			for _, item := range value {
				attribute.int(attributeInts, item)
			}
			attribute.int(attributeKind, kindInts)
		}
		m.embed(nodeAttributes, attribute)
	}
	return m
}

func tensorProto(name string, t *tensor.Tensor) (m message) {
	for _, length := range t.Shape {
		m.int(tensorDims, length)
	}
	m.int(tensorDType, dtypeCodes[t.DType])
	m.text(tensorName, name)
	var raw message
	raw.add(t.Data)
	m.embed(tensorRaw, raw)
	return m
}

func valueInfoProto(name string, dtype tensor.DType, dims []length) (m message) {
	var shape, tensorType, anyType message
	for _, l := range dims {
		var dim message
		if l.fixed() {
			dim.int(dimLength, l.base)
		} else {
			dim.text(dimName, l.String())
		}
		shape.embed(shapeDims, dim)
	}
	tensorType.int(typeDType, dtypeCodes[dtype])
	tensorType.embed(typeShape, shape)
	anyType.embed(typeTensor, tensorType)
	m.text(infoName, name)
	m.embed(infoType, anyType)
	return m
}
