package find

// The terms of a region are its members, and what else has a value for each query and key: masks, biases and noise.
// Those are followed back through element-wise ops and views until they vary along one axis only, so that none is stored whole.

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/attention"
	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// mostTerms is the length of a program from which only members are added to it. Other values are then loaded.
const mostTerms = 256

// place is memory that a kernel reads or writes.
type place struct {
	value *graph.Value
	at    index
	// steps are element-wise nodes of one tensor, such as the queries' scale, which run outside the kernel: on value before
	// it is read, or on what is written to give value. They have changed places with views, which then cost no copy.
	steps []*graph.Node
}

// term is an attention.Term whose views are not yet known, since the space can still be cut.
type term struct {
	attention.Term
	places []place
}

// program holds the terms of all of a region's kernels.
type program struct {
	terms []term
	known map[*graph.Value][]knownTerm
	// afterReduction holds the answers of followsReduction.
	afterReduction map[*graph.Value]bool
}

type knownTerm struct {
	at index
	id int
}

// writeTerms gives each sink its term and its places, and reports whether that worked.
func (r *region) writeTerms() bool {
	r.known, r.afterReduction = map[*graph.Value][]knownTerm{}, map[*graph.Value]bool{}
	for _, s := range r.sinks {
		switch s.kind {
		case attention.Reduced:
			s.term = r.reduce(s.node)
		case attention.Whole:
			s.term = r.termOf(s.member, r.members[s.member])
		default:
			s.term = r.termOf(s.member, r.members[s.member])
			s.matrix = r.readThroughViews(s.matrix)
		}
	}
	return !r.failed
}

func (r *region) add(t attention.Term, places ...place) int {
	r.terms = append(r.terms, term{t, places})
	return len(r.terms) - 1
}

// rounded returns a float32 term in a dtype.
func (r *region) rounded(id int, dtype tensor.DType) int {
	if dtype == tensor.Float32 {
		return id
	}
	return r.add(attention.Term{Kind: attention.Apply, DType: dtype, Op: graph.Lookup("cast"), Args: []int{id}})
}

// reduce returns the term of a member's reduction over the keys.
func (r *region) reduce(n *graph.Node) int {
	arg := r.termOf(n.Inputs[0], r.members[n.Inputs[0]])
	id := slices.IndexFunc(r.terms, func(t term) bool { return t.Op == n.Op && t.Args[0] == arg })
	if id >= 0 {
		return id
	}
	return r.add(attention.Term{Kind: attention.Reduce, DType: tensor.Float32, Op: n.Op, Args: []int{arg}})
}

func (r *region) termOf(v *graph.Value, at index) int {
	for _, known := range r.known[v] {
		if r.same(known.at, at) {
			return known.id
		}
	}
	id := r.newTerm(v, at)
	r.known[v] = append(r.known[v], knownTerm{at, id})
	return id
}

func (r *region) newTerm(v *graph.Value, at index) int {
	n := v.Node
	own, isMember := r.members[v]
	if isMember && !r.same(own, at) {
		r.failed = true
	}
	reduced, isReduction := r.reductions[v]
	switch {
	case isScalarLiteral(v):
		return r.add(attention.Term{Kind: attention.Constant, DType: v.DType, Number: n.Attrs.Literal().At(0)})
	case isReduction && r.same(reduced, at):
		return r.rounded(r.reduce(n), v.DType)
	case isMember && n.Op.Name == "dot":
		operands, ok := r.scoreOperands(n, at)
		if !ok {
			r.failed = true
			break
		}
		product := attention.Term{Kind: attention.Product, DType: tensor.Float32}
		return r.rounded(r.add(product, r.readThroughViews(operands[0]), r.readThroughViews(operands[1])), v.DType)
	case n.Op.Name == "noise" && r.isPairwise(at) && r.stride(at, keyFactor) == 1:
		noise := attention.Term{Kind: attention.Noise, DType: tensor.Float32, Stream: n.Attrs.Int("stream")}
		return r.add(noise, place{value: n.Inputs[0], at: at})
	case isMember || r.isWorthComputing(v, at):
		if id, ok := r.compute(n, at); ok {
			return id
		}
		r.failed = r.failed || isMember
	}
	return r.add(attention.Term{Kind: attention.Load, DType: v.DType}, place{value: v, at: at})
}

func isScalarLiteral(v *graph.Value) bool { return v.Node.Op.Name == "literal" && v.Shape.Size() == 1 }

// isWorthComputing reports whether the kernel should compute a value that is not a member.
func (r *region) isWorthComputing(v *graph.Value, at index) bool {
	n := v.Node
	if len(r.terms) >= mostTerms || !isView(n) && !isComputable(n) {
		return false
	}
	if r.followsReduction(v) {
		return !v.DType.IsInt()
	}
	if instruction, _ := fuse.Instruction(n.Op); instruction.Slow() || !r.isPairwise(at) {
		return false
	}
	// Loops need the keys side by side. What is stored the other way round is better transposed once, for all heads.
	if source := unshaped(n.Inputs[0]).Node; n.Op.Name == "transpose" && !isComputable(source) && !isView(source) {
		inputAt, ok := r.toInput(n, n.Inputs[0], at)
		return ok && r.stride(inputAt, keyFactor) <= 1
	}
	return true
}

func unshaped(v *graph.Value) *graph.Value {
	for v.Node.Op.Name == "reshape" {
		v = v.Node.Inputs[0]
	}
	return v
}

// followsReduction reports whether v comes from one of the region's reductions by element-wise ops and views.
func (r *region) followsReduction(v *graph.Value) bool {
	if _, isReduction := r.reductions[v]; isReduction {
		return true
	}
	n := v.Node
	follows, known := r.afterReduction[v]
	if !known && (isView(n) || isComputable(n)) {
		follows = slices.ContainsFunc(n.Inputs, r.followsReduction)
		r.afterReduction[v] = follows
	}
	return follows
}

// compute returns the term of a view or an element-wise node, unless an input has no index.
func (r *region) compute(n *graph.Node, at index) (id int, ok bool) {
	indices := make([]index, len(n.Inputs))
	for i, input := range n.Inputs {
		if indices[i], ok = r.toInput(n, input, at); !ok {
			return 0, false
		}
	}
	args := make([]int, len(n.Inputs))
	for i, input := range n.Inputs {
		args[i] = r.termOf(input, indices[i])
	}
	if isView(n) {
		return args[0], true
	}
	return r.add(attention.Term{Kind: attention.Apply, DType: n.Outputs[0].DType, Op: n.Op, Args: args}), true
}

// soleTensor returns the input of an element-wise node of floats whose other inputs are constants, or nil.
func soleTensor(n *graph.Node) *graph.Value {
	if !isComputable(n) {
		return nil
	}
	tensors := slices.DeleteFunc(slices.Clone(n.Inputs), isScalarLiteral)
	if len(tensors) != 1 || !tensors[0].DType.IsFloat() || !n.Outputs[0].DType.IsFloat() {
		return nil
	}
	return tensors[0]
}

// readThroughViews returns where a product's operand can be read without the copies that arranged it.
func (r *region) readThroughViews(operand place) place {
	best := operand
	for p, ok := operand, operand.value != nil; ok; {
		n := p.value.Node
		switch input := soleTensor(n); {
		case input != nil && n.Op.Name == "cast" && p.value.DType == tensor.Float32 && len(p.steps) == 0:
			p.value = input // packing widens it
		case input != nil && len(r.readers[input.Node.ID]) == 1:
			p.value, p.steps = input, slices.Concat([]*graph.Node{n}, p.steps)
			continue
		case isView(n) && (n.Op.Name != "slice" || len(p.steps) == 0):
			p.value = n.Inputs[0]
			p.at, ok = r.toInput(n, p.value, p.at)
		default:
			return best
		}
		if ok && r.isDense(p.at) && (n.Op.Name != "reshape" || len(p.steps) == 0) {
			best = p
		}
	}
	return best
}

// arrangeResults has kernels write their products' results in the order in which they are needed.
func arrangeResults(regions []*region) {
	read := map[*graph.Value]bool{}
	for _, r := range regions {
		for _, t := range r.terms {
			for _, p := range t.places {
				read[p.value] = true
			}
		}
		for _, s := range r.sinks {
			read[s.matrix.value] = true
		}
	}
	for _, r := range regions {
		for _, s := range r.sinks {
			if s.kind == attention.ByQuery || s.kind == attention.ByKey {
				s.out = r.writeThroughViews(s.out, read)
			}
		}
	}
}

// writeThroughViews returns where a result can be written without the copies that arrange it. It stops at what kernels read.
func (r *region) writeThroughViews(result place, read map[*graph.Value]bool) place {
	best := result
	for p, ok := result, true; ok; {
		id := p.value.Node.ID
		if len(r.readers[id]) != 1 || r.isResult[id] || read[p.value] {
			break
		}
		n := r.readers[id][0]
		switch {
		case soleTensor(n) != nil:
			p.steps = slices.Concat(p.steps, []*graph.Node{n})
		case isRearrangement(n):
			p.at, ok = r.toResult(n, p.at)
		default:
			return best
		}
		p.value = n.Outputs[0]
		if ok && n.Op.Name == "transpose" && p.at.channel == 1 {
			best = p
		}
	}
	return best
}

// isDense reports whether a matrix can be packed a vector at a time.
func (r *region) isDense(at index) bool { return at.channel == 1 || r.stride(at, keyFactor) == 1 }
