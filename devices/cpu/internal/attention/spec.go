// Package attention computes attention, or its gradient, without ever holding a score for every query and key.
//
// A kernel takes a block of queries at a time. It multiplies them with the keys, runs the graph's own element-wise ops and
// row reductions on those scores, and multiplies the results with the values. So it knows no formula: masks, biases, caps,
// dropout and the softmax are terms of a small program, which gives what the primitives give, with the same roundings.
// The gradient is another such program, which computes the weights again. Memory grows with the number of keys.
//
// Package find makes the programs. Start with Spec, here, then kernel.go. stages.go turns the terms into loops, products*.go
// have the products, and skip.go proves which keys a block can leave out.
package attention

import (
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Op is the op of the nodes that package find makes. Only the cpu device ever sees one.
var Op = &graph.Op{Name: "attention", Internal: true}

// Attrs returns the attributes of a node that runs spec.
func Attrs(spec *Spec) graph.Attrs { return graph.Attrs{"spec": spec} }

// SpecOf returns what a node of Op runs.
func SpecOf(n *graph.Node) *Spec { return n.Attrs["spec"].(*Spec) }

// BlockRows is the number of queries in a block. It is a multiple of the height of every register tile.
const BlockRows = 48

// Spec is a program over pairs of a query and a key, in each of several heads.
type Spec struct {
	// Heads has the lengths of all other axes, such as the batch.
	Heads         []int
	Queries, Keys int
	// Parts is the number of tasks that share the blocks of one head.
	Parts int
	// Terms each come after their arguments.
	Terms []Term
	// Results has one entry for each output of the node.
	Results []Result
}

// View says where the elements of an input or an output lie. Offset and the strides count elements.
// A stride is 0 along an axis that the elements do not vary on.
type View struct {
	// Operand is the position among the node's inputs, or among its outputs.
	Operand int
	DType   tensor.DType
	Offset  int
	// The strides. Only the partial sums of a ByKey result have one for Part.
	Heads                     []int
	Part, Query, Key, Channel int
	// Width is the number of channels of a product's operand or result.
	Width int
}

// TermKind says where a term's value comes from.
type TermKind uint8

const (
	// Constant is Number everywhere.
	Constant TermKind = iota
	// Load reads Views[0].
	Load
	// Noise is the op noise with Stream. Views[0] names its key, and has the strides of its positions.
	Noise
	// Product multiplies the queries' Views[0] with the keys' Views[1], in float32.
	Product
	// Apply is the element-wise Op of Args.
	Apply
	// Reduce folds Args[0] over the keys with Op, in float32.
	Reduce
)

// Term is a value for each pair of a query and a key.
type Term struct {
	Kind   TermKind
	DType  tensor.DType
	Op     *graph.Op
	Args   []int
	Views  []View
	Number float64
	Stream int
}

// ResultKind says how a term leaves the kernel.
type ResultKind uint8

const (
	// ByQuery is the product of the term with a matrix that has a row for each key, as for the weights and the values.
	ByQuery ResultKind = iota
	// ByKey is the product of the term's transpose with a matrix that has a row for each query, as for the keys' gradient.
	ByKey
	// Reduced is a Reduce term.
	Reduced
	// Whole is every element of the term, as for the gradient of a learned bias.
	Whole
)

// Result is an output. No two tasks write the same element of it.
type Result struct {
	Kind   ResultKind
	Term   int
	Matrix View
	Out    View
}
