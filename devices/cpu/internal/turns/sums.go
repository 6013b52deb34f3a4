package turns

// The gradient of a value that is used many times is a long sum. Two kinds of term are far cheaper together than apart:
//   - The gradient of a slice is padded with zeros to the size of the whole. Those of disjoint slices are one concatenation.
//   - The gradient of a weight or a bias is a reduction over the rows of each use. Those of all turns are one over all their rows.
//
// Only sums of the backward pass are changed, since a concatenation keeps a -0 that adding 0 would lose.

import (
	"cmp"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// minJoinedReductions is the fewest reductions that repay copying their operands together.
	minJoinedReductions = 4
	// maxJoinedRows is the most rows of one such reduction. With more it runs at full speed alone.
	maxJoinedRows = 128
)

// JoinSums returns one replica's graph with those terms joined, in bodies too. It returns g itself if there are none.
func JoinSums(g *graph.Graph) (*graph.Graph, error) {
	s := newSums(g)
	joined := map[*graph.Node][]*graph.Value{}
	bodies := map[*graph.Node]*graph.Graph{}
	for _, n := range g.Nodes {
		if n.Body() != nil {
			body, err := JoinSums(n.Body())
			if err != nil {
				return nil, err
			}
			if body != n.Body() {
				bodies[n] = body
			}
		}
		if isAddition(n) && !s.isPartial(n.Outputs[0]) {
			if terms := s.termsOf(n.Inputs); s.paysToJoin(terms) {
				joined[n] = terms
			}
		}
	}
	if len(joined) == 0 && len(bodies) == 0 {
		return g, nil
	}
	s.copies.Rule = func(n *graph.Node, inputs []*graph.Value) []*graph.Value {
		s.Origin = n.Origin
		if terms := joined[n]; terms != nil {
			return []*graph.Value{s.sum(terms)}
		}
		if body := bodies[n]; body != nil {
			n = n.WithBody(body)
		}
		return s.Clone(n, inputs)
	}
	s.copies.Rewrite(g.Nodes...)
	return s.Finish(s.copies.Values(g.Outputs), s.copies.Updates(g.Updates))
}

// sums builds the new graph. Its methods take values of the old one.
type sums struct {
	graph.Builder
	copies graph.Rewriter
	// onlyReader holds, by node ID, the node that reads its result, or nil if several do or the result leaves the graph.
	onlyReader []*graph.Node
	// positions holds where each value that is padded lies along the padded axis.
	positions map[*graph.Value]int
}

func newSums(g *graph.Graph) *sums {
	s := &sums{onlyReader: make([]*graph.Node, len(g.Nodes)), positions: map[*graph.Value]int{}}
	reads := make([]int, len(g.Nodes))
	for _, n := range g.Nodes {
		for _, v := range n.Inputs {
			reads[v.Node.ID]++
			s.onlyReader[v.Node.ID] = nil
			if reads[v.Node.ID] == 1 {
				s.onlyReader[v.Node.ID] = n
			}
		}
		if p, ok := paddingOf(n); ok {
			s.positions[beforeReshape(p.content)] = p.begin
		}
	}
	for _, v := range g.Results() {
		s.onlyReader[v.Node.ID] = nil
	}
	return s
}

func beforeReshape(v *graph.Value) *graph.Value {
	for v.Node.Op.Name == "reshape" {
		v = v.Node.Inputs[0]
	}
	return v
}

// isAddition reports whether n adds two gradients without broadcasting.
func isAddition(n *graph.Node) bool {
	return n.Op.Name == "add" && n.Origin.Backward && n.Inputs[0].Shape.Equal(n.Inputs[1].Shape)
}

// isPartial reports whether v is a sum that only a longer one reads.
func (s *sums) isPartial(v *graph.Value) bool {
	reader := s.onlyReader[v.Node.ID]
	return isAddition(v.Node) && reader != nil && isAddition(reader)
}

// termsOf takes the partial sums among values apart.
func (s *sums) termsOf(values []*graph.Value) []*graph.Value {
	var terms []*graph.Value
	for pending := slices.Clone(values); len(pending) > 0; {
		v := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if s.isPartial(v) {
			pending = append(pending, v.Node.Inputs...)
		} else {
			terms = append(terms, v)
		}
	}
	slices.Reverse(terms)
	return terms
}

func (s *sums) paysToJoin(terms []*graph.Value) bool {
	padded, reductions := 0, 0
	for _, v := range terms {
		if _, ok := paddingOf(v.Node); ok {
			padded++
		}
		if s.reductionOf(v) != nil {
			reductions++
		}
	}
	return padded > 1 || reductions >= minJoinedReductions
}

// sum returns the sum of terms in the new graph.
func (s *sums) sum(terms []*graph.Value) *graph.Value {
	concatenations, terms := s.joinPadded(terms)
	reductions, terms := s.joinReductions(terms)
	all := slices.Concat(concatenations, reductions, s.copies.Values(terms))
	total := all[0]
	for _, term := range all[1:] {
		total = s.Add(total, term)
	}
	return total
}

// padding is a value that is zero but from begin to end of one axis.
type padding struct {
	whole, content   *graph.Value
	axis, begin, end int
}

func paddingOf(n *graph.Node) (p padding, ok bool) {
	if n.Op.Name != "concat" {
		return p, false
	}
	p.whole, p.axis = n.Outputs[0], n.Attrs.Int("axis")
	at := 0
	for _, part := range n.Inputs {
		if !isZeros(part) {
			if p.content != nil {
				return p, false
			}
			p.content, p.begin, p.end = part, at, at+part.Shape[p.axis]
		}
		at += part.Shape[p.axis]
	}
	return p, p.begin < p.end
}

func isZeros(v *graph.Value) bool {
	if v.Node.Op.Name != "broadcast_to" {
		return false
	}
	literal := v.Node.Inputs[0].Node.Attrs.Literal()
	return literal != nil && len(literal.Shape) == 0 && literal.At(0) == 0
}

// joinPadded makes a concatenation of the padded terms along each axis. It leaves those that overlap an earlier one in part.
func (s *sums) joinPadded(terms []*graph.Value) (joined, rest []*graph.Value) {
	var byAxis [tensor.MaxRank][]padding
	for _, v := range terms {
		if p, ok := paddingOf(v.Node); ok {
			byAxis[p.axis] = append(byAxis[p.axis], p)
		} else {
			rest = append(rest, v)
		}
	}
	for axis, padded := range byAxis {
		if len(padded) == 0 {
			continue
		}
		slices.SortStableFunc(padded, func(a, b padding) int { return cmp.Or(a.begin-b.begin, a.end-b.end) })
		whole, filled := padded[0].whole, 0
		var parts []*graph.Value
		addZeros := func(end int) {
			if end > filled {
				parts = append(parts, s.Fill(tensor.Type{DType: whole.DType, Shape: whole.Shape.With(axis, end-filled)}, 0))
			}
		}
		for len(padded) > 0 {
			first := padded[0]
			if first.begin < filled {
				rest = append(rest, first.whole)
				padded = padded[1:]
				continue
			}
			var contents []*graph.Value
			for ; len(padded) > 0 && padded[0].begin == first.begin && padded[0].end == first.end; padded = padded[1:] {
				contents = append(contents, padded[0].content)
			}
			addZeros(first.begin)
			parts = append(parts, s.sumReshaped(contents))
			filled = first.end
		}
		addZeros(whole.Shape[axis])
		joined = append(joined, s.Concat(axis, parts...))
	}
	return joined, rest
}

// sumReshaped is sum, and looks through a reshape that all terms have.
func (s *sums) sumReshaped(terms []*graph.Value) *graph.Value {
	if len(terms) == 1 {
		return s.copies.Value(terms[0])
	}
	originals := make([]*graph.Value, len(terms))
	for i, v := range terms {
		originals[i] = beforeReshape(v)
		if !originals[i].Shape.Equal(originals[0].Shape) {
			return s.sum(terms)
		}
	}
	return s.Reshape(s.sum(originals), terms[0].Shape)
}

// reductionOf returns the node that sums over a few rows for the term v alone, perhaps through a cast or a reshape, or nil.
// It is a product for a weight, and a plain sum for a bias.
func (s *sums) reductionOf(v *graph.Value) *graph.Node {
	n := v.Node
	for n.Op.KeepsElements && n.Outputs[0].DType.IsFloat() && s.onlyReader[n.ID] != nil {
		n = n.Inputs[0].Node
	}
	isProduct := n.Op.Name == "dot" && n.Attrs.Bool("transpose_a") && !n.Attrs.Bool("transpose_b")
	isSum := n.Op.Name == "sum" && slices.Equal(n.Attrs.Ints("axes"), []int{0})
	if (!isProduct && !isSum) || s.onlyReader[n.ID] == nil || !n.Outputs[0].DType.IsFloat() {
		return nil
	}
	if shape := n.Inputs[0].Shape; len(shape) != 2 || shape[0] == 0 || shape[0] > maxJoinedRows {
		return nil
	}
	return n
}

// joinReductions makes one reduction of the terms that are like the first.
func (s *sums) joinReductions(terms []*graph.Value) (joined, rest []*graph.Value) {
	var reductions []*graph.Node
	areAlike := func(a, b *graph.Node) bool { return a.Op == b.Op && a.Inputs[0].Equal(b.Inputs[0].Type) }
	for _, v := range terms {
		n := s.reductionOf(v)
		if n != nil && (len(reductions) == 0 || areAlike(n, reductions[0])) {
			reductions = append(reductions, n)
		} else {
			rest = append(rest, v)
		}
	}
	if len(reductions) < minJoinedReductions {
		return nil, terms
	}
	// If the turns' gradients are also the parts of a sequence's, then in that order and layout one copy serves both.
	position := func(n *graph.Node) int {
		return max(s.positions[beforeReshape(n.Inputs[0])], s.positions[beforeReshape(n.Inputs[len(n.Inputs)-1])])
	}
	slices.SortStableFunc(reductions, func(a, b *graph.Node) int { return position(a) - position(b) })
	first := reductions[0]
	operands := make([]*graph.Value, len(first.Inputs))
	for input, like := range first.Inputs {
		parts := make([]*graph.Value, len(reductions))
		for i, n := range reductions {
			parts[i] = s.copies.Value(n.Inputs[input])
		}
		operands[input] = s.Reshape(s.Concat(1, parts...), like.Shape.With(0, like.Shape[0]*len(parts)))
	}
	total := s.Call(first.Op.Name, first.Attrs, operands...)
	return []*graph.Value{s.Reshape(s.Cast(total, terms[0].DType), terms[0].Shape)}, rest
}
