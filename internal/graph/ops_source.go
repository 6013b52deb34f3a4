package graph

import (
	"fmt"

	"github.com/trainhost/trainhost/internal/tensor"
)

var (
	shapeAttr   = Attr{Name: "shape", Kind: KindInts}
	dtypeAttr   = Attr{Name: "dtype", Kind: KindDType}
	float32Attr = Attr{Name: "dtype", Kind: KindDType, Default: tensor.Float32}
)

func declaredType(_ []*Value, a Attrs) ([]tensor.Type, error) { return one(a.DType(), a.Ints("shape")) }

func init() {
	define(Op{
		Name: "input", Internal: true, Doc: "A tensor that each run supplies.", Traits: Traits{Source: true, Exact: true},
		Attrs: []Attr{{Name: "name", Kind: KindString}, dtypeAttr, shapeAttr, {Name: "per_replica", Kind: KindBool}},
		infer: declaredType,
	})
	define(Op{
		Name: "variable", Internal: true, Doc: "A variable's value at the start of the step.", Traits: Traits{Source: true, Exact: true},
		Attrs: []Attr{{Name: "variable", Kind: kindOpaque}},
		infer: func(_ []*Value, a Attrs) ([]tensor.Type, error) { return []tensor.Type{a.Variable().Type}, nil },
	})
	define(Op{
		Name: "literal", Internal: true, Doc: "A constant.", Traits: Traits{Source: true, Exact: true},
		Attrs: []Attr{{Name: "value", Kind: kindOpaque}},
		infer: func(_ []*Value, a Attrs) ([]tensor.Type, error) { return []tensor.Type{a.Literal().Type()}, nil },
		reference: func(n *Node, _, out [][]float64) error {
			copy(out[0], n.Attrs.Literal().Float64s())
			return nil
		},
	})
	define(Op{
		Name: "constant", Doc: "A tensor of the given values in row-major order, or filled with one value.",
		Attrs: []Attr{{Name: "values", Kind: KindFloats}, {Name: "shape", Kind: KindInts, Default: []int{}}, float32Attr},
		expand: func(b *Builder, _ []*Value, a Attrs) ([]*Value, error) {
			values, shape := get[[]float64](a, "values"), tensor.Shape(a.Ints("shape"))
			if err := shape.Check(); err != nil {
				return nil, err
			}
			if len(values) == 1 {
				return list(b.Fill(tensor.Type{DType: a.DType(), Shape: shape}, values[0])), nil
			}
			if len(values) != shape.Size() {
				return nil, fmt.Errorf("%d values do not fill shape %v", len(values), shape)
			}
			return list(b.Literal(tensor.FromFloat64s(a.DType(), shape, values))), nil
		},
	})
	define(Op{
		Name: "iota", Doc: "The vector 0, 1, ..., length - 1.", Traits: Traits{Exact: true},
		Attrs: []Attr{{Name: "length", Kind: KindInt}, {Name: "dtype", Kind: KindDType, Default: tensor.Int32}},
		infer: func(_ []*Value, a Attrs) ([]tensor.Type, error) { return one(a.DType(), tensor.Shape{a.Int("length")}) },
		reference: func(_ *Node, _, out [][]float64) error {
			for i := range out[0] {
				out[0][i] = float64(i)
			}
			return nil
		},
	})
	define(Op{
		Name: "host_call", Internal: true, Doc: "Runs a HostFunc outside the device, once on each replica.",
		Inputs: names("x..."),
		Attrs: []Attr{
			{Name: "func", Kind: kindOpaque}, {Name: "results", Kind: kindOpaque},
			{Name: "per_replica", Kind: KindBool, Default: false},
		},
		infer: func(_ []*Value, a Attrs) ([]tensor.Type, error) { return get[[]tensor.Type](a, "results"), nil },
		gradient: func(b *Builder, n *Node, _ []*Value) []*Value {
			b.err = n.Failed(errNoKernelGradient)
			if n.Origin.Backward {
				b.err = n.Failed(errNoSecondKernelGradient)
			}
			return nil
		},
	})
}
