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
	opsetDomain, opsetVersion                                             = 1, 2
	entryKey, entryValue                                                  = 1, 2
	graphNodes, graphName, graphInitializers, graphInputs, graphOutputs   = 1, 2, 5, 11, 12
	nodeInputs, nodeOutputs, nodeName, nodeOp, nodeAttributes, nodeDomain = 1, 2, 3, 4, 5, 7
	attributeName, attributeInt, attributeText, attributeInts             = 1, 3, 4, 8
	attributeGraph, attributeTexts, attributeKind                         = 6, 9, 20
	tensorDims, tensorDType, tensorTexts, tensorName, tensorRaw           = 1, 2, 6, 8, 9
	infoName, infoType                                                    = 1, 2
	typeTensor, typeDType, typeShape                                      = 1, 1, 2
	shapeDims, dimLength, dimName                                         = 1, 1, 2
)

// The values of AttributeProto.AttributeType.
const kindInt, kindText, kindGraph, kindInts, kindTexts = 2, 3, 5, 7, 8

// dtypeCodes holds the values of TensorProto.DataType.
var dtypeCodes = map[tensor.DType]int{
	tensor.Float32: 1, tensor.Int32: 6, tensor.Int64: 7, String: 8, tensor.Bool: 9, tensor.Float16: 10,
	tensor.Float64: 11, tensor.BFloat16: 16,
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
	m.merge(inner)
}

// merge adds the fields of another message of the same type.
func (m *message) merge(other message) {
	m.chunks = append(m.chunks, other.chunks...)
	m.size += other.size
}

// Attrs are a node's attributes, each an int, a string or a slice of either.
type Attrs map[string]any

func nodeProto(op string, a Attrs, inputs []string, outputs ...string) (m message) {
	for _, input := range inputs {
		m.text(nodeInputs, input)
	}
	for _, output := range outputs {
		m.text(nodeOutputs, output)
	}
	m.text(nodeName, outputs[0])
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
		case []string:
			for _, item := range value {
				attribute.text(attributeTexts, item)
			}
			attribute.int(attributeKind, kindTexts)
		case message:
			attribute.embed(attributeGraph, value)
			attribute.int(attributeKind, kindGraph)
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

func textsProto(name string, texts []string) (m message) {
	m.int(tensorDims, len(texts))
	m.int(tensorDType, dtypeCodes[String])
	for _, text := range texts {
		m.text(tensorTexts, text)
	}
	m.text(tensorName, name)
	return m
}

func opsetProto(domain string, version int) (m message) {
	m.text(opsetDomain, domain)
	m.int(opsetVersion, version)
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
