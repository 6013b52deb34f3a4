// Package find replaces attention in a simplified graph, however it is spelled in primitives, with nodes of attention.Op.
//
// It runs after the gradients have been taken, and looks for a structure, not a formula. A region starts at a product, the scores.
// Its members are the values of the same size that element-wise ops, reshapes and transposes connect with it: the weights, and in
// the backward pass their gradients. Its sinks are where those get smaller again: products, and reductions over the keys.
// A region that holds a softmax, and whose forward members nothing else reads, is attention.
//
// Each sink becomes a result of a kernel, which computes the members that lead to it again (terms.go). Sinks that can run at the
// same time share a kernel (rewrite.go), so that most often there is one for the forward pass and one for the backward pass.
// Whatever a kernel cannot compute is an input of it, so a spelling that is not understood costs memory, and changes no result.
package find

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/attention"
	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/internal/graph"
)

const (
	// fewestKeys is the length below which whole scores are small, and their products and loops faster.
	fewestKeys = 16
	// widestHead bounds the channels of queries and values, since each thread packs all keys and values of a head.
	widestHead = 512
	// mostMembers bounds the time for a graph whose values all have one size.
	mostMembers = 256
)

// survey is what is known of a graph's nodes, by ID.
type survey struct {
	graph   *graph.Graph
	readers [][]*graph.Node
	// isResult marks what leaves the graph, and taken the members of regions.
	isResult, taken []bool
	// fromProduct marks what comes from a product by steps that keep the size. toSink marks what leads to a product or a reduction so.
	fromProduct, toSink []bool
}

// keepsSize reports whether n could be a member if its input is one. Members are never integers, which a kernel must bound beforehand.
func keepsSize(n *graph.Node, input *graph.Value) bool {
	return (isRearrangement(n) || isComputable(n)) && !n.Outputs[0].DType.IsInt() && n.Outputs[0].Shape.Size() == input.Shape.Size()
}

func isComputable(n *graph.Node) bool {
	_, known := fuse.Instruction(n.Op)
	return known || n.Op.Name == "cast"
}

func newSurvey(g *graph.Graph) *survey {
	count := len(g.Nodes)
	s := &survey{
		graph: g, readers: make([][]*graph.Node, count), isResult: make([]bool, count), taken: make([]bool, count),
		fromProduct: make([]bool, count), toSink: make([]bool, count),
	}
	for _, v := range g.Results() {
		s.isResult[v.Node.ID] = true
	}
	for _, n := range g.Nodes {
		s.fromProduct[n.ID] = n.Op.Name == "dot"
		for i, input := range n.Inputs {
			id := input.Node.ID
			if len(n.Inputs) > 3 || !slices.Contains(n.Inputs[:i], input) {
				s.readers[id] = append(s.readers[id], n)
			}
			s.fromProduct[n.ID] = s.fromProduct[n.ID] || s.fromProduct[id] && keepsSize(n, input)
		}
	}
	for _, n := range slices.Backward(g.Nodes) {
		for _, input := range n.Inputs {
			if n.Op.Name == "dot" || n.Op.Reduction || s.toSink[n.ID] && keepsSize(n, input) {
				s.toSink[input.Node.ID] = true
			}
		}
	}
	return s
}

// regions returns each attention of the graph.
func (s *survey) regions() []*region {
	var regions []*region
	for _, n := range s.graph.Nodes {
		if n.Op.Name != "dot" || n.Origin.Backward || s.taken[n.ID] || !s.leadsToExp(n.Outputs[0]) {
			continue
		}
		for _, keys := range []side{columns, rows} {
			if r := s.grow(n, keys); r != nil {
				for v := range r.members {
					s.taken[v.Node.ID] = true
				}
				regions = append(regions, r)
				break
			}
		}
	}
	arrangeResults(regions)
	return regions
}

// leadsToExp reports whether an exponential of the forward pass follows from v in a few steps that keep its size.
func (s *survey) leadsToExp(v *graph.Value) bool {
	reached := []*graph.Value{v}
	for i := 0; i < min(len(reached), mostMembers/8); i++ {
		for _, n := range s.readers[reached[i].Node.ID] {
			if n.Origin.Backward || !keepsSize(n, v) || slices.Contains(reached, n.Outputs[0]) {
				continue
			}
			if n.Op.Name == "exp" {
				return true
			}
			reached = append(reached, n.Outputs[0])
		}
	}
	return false
}

// region is one attention, with its gradients.
type region struct {
	*survey
	space
	members map[*graph.Value]index
	// pending lists the members in the order in which they were found.
	pending []*graph.Value
	// reductions holds the results of the members' reductions over the keys alone.
	reductions map[*graph.Value]index
	sinks      []*sink
	failed     bool
	program
}

// sink is a value that a kernel can give.
type sink struct {
	region *region
	kind   attention.ResultKind
	// node gives the value from member, but for a Whole sink, where it is the member's own.
	node   *graph.Node
	member *graph.Value
	// matrix is the other operand of a product. One without a value holds ones.
	matrix, out place
	term        int
}

// grow returns the region of a product whose result has the keys on that side, or nil if it is not attention.
func (s *survey) grow(product *graph.Node, keys side) *region {
	p := graph.ProductOf(product)
	lengths, strides := [...]int{rows: p.M, columns: p.N}, [...]int{rows: p.N, columns: 1}
	if lengths[keys] < fewestKeys {
		return nil
	}
	r := &region{survey: s, members: map[*graph.Value]index{}, reductions: map[*graph.Value]index{}}
	r.factors = []factor{
		keyFactor: {length: lengths[keys]}, queryFactor: {length: lengths[keys.other()], ofQueries: true}, batchFactor: {length: p.Batch},
	}
	at := index{strides: []int{keyFactor: strides[keys], queryFactor: strides[keys.other()], batchFactor: p.M * p.N}}
	if _, ok := r.scoreOperands(product, at); !ok {
		return nil
	}
	r.claim(product.Outputs[0], at)
	for i := 0; i < len(r.pending) && !r.failed; i++ {
		r.followInputs(r.pending[i])
		r.followReaders(r.pending[i])
	}
	if r.failed || !r.isAttention() || !r.writeTerms() {
		return nil
	}
	return r
}

func (r *region) claim(v *graph.Value, at index) {
	if known, isMember := r.members[v]; isMember {
		r.failed = r.failed || !r.same(known, at)
		return
	}
	r.failed = r.failed || r.taken[v.Node.ID] || len(r.members) == mostMembers
	r.members[v] = at
	r.pending = append(r.pending, v)
}

// followInputs finds the further products, such as that of the output's gradient with the values.
func (r *region) followInputs(v *graph.Value) {
	if v.Node.Op.Name == "dot" {
		return
	}
	for _, input := range v.Node.Inputs {
		if !keepsSize(v.Node, input) {
			continue
		}
		if at, ok := r.toInput(v.Node, input, r.members[v]); ok && r.comesFromScores(input, at, map[*graph.Value]bool{}) {
			r.claim(input, at)
		}
	}
}

// comesFromScores reports whether v follows from a product of queries and keys. seen holds what is known not to.
func (r *region) comesFromScores(v *graph.Value, at index, seen map[*graph.Value]bool) bool {
	if _, isMember := r.members[v]; isMember {
		return true
	}
	n := v.Node
	if !r.fromProduct[n.ID] || seen[v] || len(seen) > mostMembers {
		return false
	}
	seen[v] = true
	if n.Op.Name == "dot" {
		_, ok := r.scoreOperands(n, at)
		return ok
	}
	return slices.ContainsFunc(n.Inputs, func(input *graph.Value) bool {
		if !keepsSize(n, input) {
			return false
		}
		inputAt, ok := r.toInput(n, input, at)
		return ok && r.comesFromScores(input, inputAt, seen)
	})
}

// roundsOperands holds for a 16-bit product that converts a frozen weight as it reads it.
func roundsOperands(product *graph.Node) bool {
	dtype := product.Outputs[0].DType
	return dtype.IsHalf() && (product.Inputs[0].DType != dtype || product.Inputs[1].DType != dtype)
}

// scoreOperands returns the queries and the keys of a product whose result has that index.
func (r *region) scoreOperands(product *graph.Node, at index) (operands [2]place, ok bool) {
	scores := product.Outputs[0]
	keys, ok := r.keySide(scores, at)
	if !ok || roundsOperands(product) {
		return operands, false
	}
	for i, shared := range []side{keys.other(), keys} {
		matrix := product.Inputs[shared] // the first operand has the result's rows, and the second its columns
		operands[i].value = matrix
		if operands[i].at, ok = r.toMatrix(scores, at, shared, matrix, innerSide(product, int(shared)).other()); !ok {
			return operands, false
		}
	}
	return operands, true
}

func (r *region) followReaders(v *graph.Value) {
	escapes := r.isResult[v.Node.ID]
	for _, n := range r.readers[v.Node.ID] {
		escapes = !r.followReader(v, n) || escapes
	}
	if escapes {
		// A learned bias has a gradient of this size. Weights that are used elsewhere would be stored anyway.
		r.failed = r.failed || !v.Node.Origin.Backward
		r.sinks = append(r.sinks, &sink{region: r, kind: attention.Whole, node: v.Node, member: v, out: place{value: v, at: r.members[v]}})
	}
}

// followReader reports whether a node that reads a member is a member too, or a sink.
func (r *region) followReader(v *graph.Value, n *graph.Node) bool {
	switch {
	case n.Op.Name == "dot":
		return r.addProduct(v, n)
	case n.Op.Reduction:
		return r.addReduction(v, n)
	case !keepsSize(n, v) || !r.toSink[n.ID]:
		return false
	}
	at, ok := r.toResult(n, r.members[v])
	if ok {
		r.claim(n.Outputs[0], at)
	}
	return ok
}

func (r *region) addProduct(v *graph.Value, n *graph.Node) bool {
	at, own := r.members[v], slices.Index(n.Inputs, v)
	keys, ok := r.keySide(v, at)
	if !ok || roundsOperands(n) {
		return false
	}
	inner := innerSide(n, own)
	s := &sink{region: r, kind: attention.ByKey, node: n, member: v}
	if inner == keys {
		s.kind = attention.ByQuery
	}
	s.matrix.value, s.out.value = n.Inputs[1-own], n.Outputs[0]
	if s.matrix.at, ok = r.toMatrix(v, at, inner, s.matrix.value, innerSide(n, 1-own)); !ok {
		return false
	}
	if s.out.at, ok = r.toMatrix(v, at, inner.other(), s.out.value, side(own)); !ok {
		return false
	}
	r.sinks = append(r.sinks, s)
	return true
}

// addReduction takes a reduction over the keys. If it has further axes, they are left to a node after the kernel.
func (r *region) addReduction(v *graph.Value, n *graph.Node) bool {
	result := n.Outputs[0]
	at, ok := r.toResult(n, r.members[v])
	if !ok {
		return false
	}
	if r.stride(at, keyFactor) != 0 {
		return r.addSumOverQueries(v, n, at)
	}
	if result.Shape.Size()*r.keys() == v.Shape.Size() {
		r.reductions[result] = at
	}
	r.sinks = append(r.sinks, &sink{region: r, kind: attention.Reduced, node: n, member: v, out: place{value: result, at: at}})
	return true
}

// addSumOverQueries takes the gradient of a bias of the keys, as a product with ones.
func (r *region) addSumOverQueries(v *graph.Value, n *graph.Node, at index) bool {
	if n.Op.Name != "sum" || !n.Origin.Backward || r.isPairwise(at) {
		return false
	}
	at.channel, at.width = 1, 1
	ones := place{at: index{strides: make([]int, len(r.factors)), width: 1}}
	r.sinks = append(r.sinks, &sink{
		region: r, kind: attention.ByKey, node: n, member: v, matrix: ones, out: place{value: n.Outputs[0], at: at},
	})
	return true
}

// isAttention tells the region from others of its structure, whose products are faster whole: a classifier's softmax mixes no values.
func (r *region) isAttention() bool {
	mixes := false
	for _, s := range r.sinks {
		if _, isMember := r.members[s.matrix.value]; isMember {
			return false
		}
		mixes = mixes || s.kind == attention.ByQuery && !s.node.Origin.Backward
	}
	return mixes && len(r.reductions) > 0
}
