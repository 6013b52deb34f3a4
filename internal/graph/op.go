package graph

import (
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Op is the definition of an operation. A composite op has only expand or sample, and
// never appears in a graph. The others are primitives, which devices implement.
type Op struct {
	Name string
	Doc  string
	// Inputs names the inputs. A last name that ends in "..." stands for one or more.
	Inputs []string
	// Results names the results of a public op that has several, for the SDKs' wrappers.
	Results []string
	Attrs   []Attr
	// Internal ops are the host's own; plugins cannot name them.
	Internal bool
	Traits
	// Scalar computes one element of an Elementwise primitive. The caller converts the result to the output's dtype.
	Scalar func(x, y, z float64) float64
	// Lower, when set, rewrites a node with simpler primitives. A device needs no
	// kernel for such an op.
	Lower func(b *Builder, in []*Value, a Attrs) []*Value

	// infer is the shape rule. It may put attributes in canonical form.
	infer func(in []*Value, a Attrs) ([]tensor.Type, error)
	// gradient maps the gradients of the outputs to those of the inputs. In both
	// lists nil means zero.
	gradient func(b *Builder, n *Node, g []*Value) []*Value
	// partialGradient takes the place of gradient where a rule must know which inputs' gradients are wanted.
	partialGradient func(b *Builder, n *Node, g []*Value, wanted []bool) []*Value
	// reference fills out, which starts as zeros.
	reference func(n *Node, in, out [][]float64) error
	expand    func(b *Builder, in []*Value, a Attrs) ([]*Value, error)
	// sample is the expand of a random op. Each call of uniform gives new values from [0, 1).
	sample func(b *Builder, uniform func() *Value) *Value
	// alias ops return their first inputs unchanged. Finish removes them.
	alias bool
}

var ops = map[string]*Op{}

func define(op Op) { ops[op.Name] = &op }

// Lookup returns the op of that name, or nil.
func Lookup(name string) *Op { return ops[name] }

// Ops returns every op, sorted by name.
func Ops() []*Op {
	return slices.SortedFunc(maps.Values(ops), func(a, b *Op) int { return strings.Compare(a.Name, b.Name) })
}

// Primitive reports whether the op can appear in a finished graph.
func (op *Op) Primitive() bool { return op.expand == nil && op.sample == nil && !op.alias }

func (op *Op) variadic() bool {
	return len(op.Inputs) > 0 && strings.HasSuffix(op.Inputs[len(op.Inputs)-1], "...")
}

func names(list string) []string { return strings.Fields(list) }

func one(dtype tensor.DType, shape tensor.Shape) ([]tensor.Type, error) {
	return []tensor.Type{{DType: dtype, Shape: shape}}, nil
}

func typesOf(values []*Value) []tensor.Type {
	types := make([]tensor.Type, len(values))
	for i, value := range values {
		types[i] = value.Type
	}
	return types
}

func list(values ...*Value) []*Value { return values }
