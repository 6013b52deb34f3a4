package graphtest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Sample is one well-conditioned use of an op.
type Sample struct {
	Op string
	// DTypes lists the dtypes that Trace takes.
	DTypes []tensor.DType
	// Steered samples have, on purpose, a gradient that is not their derivative.
	Steered bool

	attrs  attrs
	inputs []input
	build  func(c *Case, in []*graph.Value) []*graph.Value // nil applies Op
}

type (
	attrs = graph.Attrs
	shape = tensor.Shape
	input func(c *Case, dtype tensor.DType) *graph.Value
)

var (
	single   = []tensor.DType{tensor.Float32}
	floats   = []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16}
	integers = []tensor.DType{tensor.Int32, tensor.Int64}
	bools    = []tensor.DType{tensor.Bool}
	numbers  = slices.Concat(floats, integers)
	anything = slices.Concat(numbers, bools)
)

// Samples returns at least one sample of each op, but for the primitives that others expand to.
func Samples() []Sample {
	return slices.Concat(unarySamples(), binarySamples(), shapeSamples(), reductionSamples(), indexSamples(),
		productSamples(), windowSamples(), normSamples(), sourceSamples(), hostSamples(),
		sortSamples(), alongSamples(), einsumSamples(), linalgSamples(), bodySamples())
}

// Trace returns a new case that holds the sample in dtype.
func (s Sample) Trace(dtype tensor.DType) (c *Case, inputs, outputs []*graph.Value) {
	c = NewCase(1)
	for _, input := range s.inputs {
		inputs = append(inputs, input(c, dtype))
	}
	if s.build != nil {
		return c, inputs, s.build(c, inputs)
	}
	if graph.Lookup(s.Op).Random {
		return c, inputs, []*graph.Value{c.Draw(s.Op, s.attrs["shape"].(shape))}
	}
	return c, inputs, c.Calls(s.Op, s.attrs, inputs...)
}

// Name describes the sample in dtype, for a subtest.
func (s Sample) Name(dtype tensor.DType) string {
	name := s.Op + "/" + dtype.String()
	for _, input := range s.inputs {
		name += input(NewCase(1), dtype).Shape.String()
	}
	return strings.ReplaceAll(name+s.attrs.Key(), " ", "")
}

func sample(op string, dtypes []tensor.DType, a attrs, inputs ...input) Sample {
	return Sample{Op: op, DTypes: dtypes, attrs: a, inputs: inputs}
}

func random(dims ...int) input {
	return func(c *Case, dtype tensor.DType) *graph.Value { return c.Random(dtype, dims...) }
}

func between(low, high float64, dims ...int) input {
	return func(c *Case, dtype tensor.DType) *graph.Value { return c.Uniform(dtype, dims, low, high) }
}

func values(s shape, elements ...float64) input {
	return func(c *Case, dtype tensor.DType) *graph.Value { return c.Values(dtype, s, elements...) }
}

// as gives the input one dtype, whatever the sample's.
func (in input) as(dtype tensor.DType) input {
	return func(c *Case, _ tensor.DType) *graph.Value { return in(c, dtype) }
}

// HostFunc makes a graph.HostFunc of a function.
type HostFunc func(ctx context.Context, replica int, inputs, outputs []*tensor.Tensor) error

// Key implements graph.HostFunc. Closures of one function literal share it.
func (f HostFunc) Key() string { return fmt.Sprintf("%p", f) }

// Call implements graph.HostFunc.
func (f HostFunc) Call(ctx context.Context, replica int, inputs, outputs []*tensor.Tensor) error {
	return f(ctx, replica, inputs, outputs)
}

// CallHost adds a host_call of f whose results have the types of its inputs.
func (c *Case) CallHost(f HostFunc, inputs ...*graph.Value) []*graph.Value {
	return CallHost(&c.Builder, f, inputs...)
}

// CallHost is Case.CallHost for any builder.
func CallHost(b *graph.Builder, f HostFunc, inputs ...*graph.Value) []*graph.Value {
	var results []tensor.Type
	for _, input := range inputs {
		results = append(results, input.Type)
	}
	return b.Calls("host_call", attrs{"func": f, "results": results, "per_replica": true}, inputs...)
}
