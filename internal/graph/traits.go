package graph

// Traits are what an op promises about its behaviour. A pass asks for a trait and keeps no list of ops,
// so it treats a new op correctly without a change. A trait that an op does not declare promises nothing.
//
// Traits describe the ops that become nodes. A composite op declares only Elementwise and Random.
type Traits struct {
	// Elementwise ops compute each element of their result from the inputs' elements at the same
	// position, and a primitive has that function as Op.Scalar. Inputs broadcast as in NumPy.
	Elementwise bool
	// Reduction ops fold the elements along the axes of the attribute "axes" into one. One element folds to itself.
	Reduction bool
	// AlongAxis ops work along the attribute "axis". They keep the axes before it, and treat each index into those on its own.
	AlongAxis bool
	// Window ops slide a window over NHWC images, and WindowOf gives its geometry. They are the
	// convolutions, which are contractions too, the pools, and the gradients of both.
	Window bool
	// Contraction ops add up products of an element of each of their two inputs.
	Contraction bool
	// Sorts ops put the elements along an axis in order, which takes longer than a pass over them.
	Sorts bool
	// Indices is set for the ops that take indices.
	Indices *Indices
	// Collective ops combine the inputs of all replicas into mirrored results.
	Collective bool
	// Source ops compute nothing: their result exists before the step or the body starts.
	Source bool
	// OnHost ops are linear algebra, which every device runs on the host in float64, through Evaluate or ProblemsOf.
	OnHost bool
	// Random ops draw random numbers.
	Random bool
	// NoGradient ops pass no gradient on, because it is zero, their result is not a float, or that is their purpose.
	// To differentiate through an op that has neither this trait nor a gradient rule is an error.
	NoGradient bool

	// KeepsElements ops give their one input's elements in the same order, and change only the shape or the dtype.
	KeepsElements bool
	// Exact ops only make, move or choose values, and so add no rounding error.
	Exact bool
	// KeepsSign ops give no negative element unless an operand has one.
	KeepsSign bool
	// Positive ops give only elements above zero, short of an underflow.
	Positive bool
}

// Indices describes an op's input of integer indices. The op skips Padding, and fails at run time
// on any other index that is negative or not below the limit.
type Indices struct {
	// Input is the position of the indices among the op's inputs.
	Input int
	// Limit returns the bound on a node's indices.
	Limit func(n *Node) int
	// AreLabels makes an error call them labels.
	AreLabels bool
	// IsOffset makes an error call the one index the offset of a slice.
	IsOffset bool
}

// Indices returns the node's input of indices, or nil if its op takes none.
func (n *Node) Indices() *Value {
	if n.Op.Indices == nil {
		return nil
	}
	return n.Inputs[n.Op.Indices.Input]
}
