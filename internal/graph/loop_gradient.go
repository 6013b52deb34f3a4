package graph

// The gradient of a scan is a scan in the other direction, whose body is the gradient of one turn. Its carries are the
// gradients of the carries, and it adds up those of the invariants.
//
// That body needs values of the forward turn. The cheap ones it computes again. For each other one, the forward
// scan gains a result that stacks it. A weight's gradient is not summed turn by turn where it is a product or
// a few rows: its operands are stacked, and it is computed once after the loop.

import (
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// backwardScan is the gradient of a scan while it is built.
type backwardScan struct {
	loopDraft
	b       *Builder
	forward *Node
	// first is where the nodes of one turn's gradient start in the builder.
	first int
	// nextCarries and stacked become the draft's outputs.
	nextCarries, stacked []*Value
	// terms holds, for each input of the forward scan, what gives the terms of its gradient once the loop has results.
	terms [][]func(last, stacks []*Value) *Value
}

func scanGradient(b *Builder, n *Node, g []*Value, wanted []bool) []*Value {
	s := &backwardScan{
		b: b, forward: n, first: len(b.nodes), terms: make([][]func(last, stacks []*Value) *Value, len(n.Inputs)),
	}
	s.length = n.Turns()
	s.reverse = !n.Attrs.Bool("reverse")
	s.enclosure = enclosure{guard: n.Body().guard, varying: valueSet{}}
	s.traceTurn(g, wanted)
	if b.err != nil {
		return nil
	}
	s.outputs = slices.Concat(s.nextCarries, s.stacked)
	s.gatherBody()
	results := s.addScan(b)
	if b.err != nil {
		return nil
	}
	gradients := make([]*Value, len(n.Inputs))
	for i, terms := range s.terms {
		for _, term := range terms {
			gradients[i] = b.accumulate(gradients[i], term(results[:len(s.carries)], results[len(s.carries):]))
		}
	}
	return gradients
}

// traceTurn traces the gradient of one turn.
func (s *backwardScan) traceTurn(g []*Value, wanted []bool) {
	b, n, body := s.b, s.forward, s.forward.Body()
	carries, sequences := n.Attrs.Int("carries"), n.Attrs.Int("sequences")
	active, reached := activeInScan(n, wanted), reachedInScan(n, g)
	defer b.Guarded(body.guard)()

	totals := map[*Value]*Value{}
	var flowing []int // the carries that a gradient flows through
	for i, output := range body.Outputs[:len(g)] {
		switch {
		case i < carries && active[body.Parameters[i]] && (g[i] != nil || reached[body.Parameters[i]]):
			flowing = append(flowing, i)
			totals[output] = b.accumulate(totals[output], s.addCarry(b.orZeros(g[i], output.Type)))
		case i >= carries && active[output] && g[i] != nil:
			slice := b.Placeholder(output.Type)
			s.sequences = append(s.sequences, binding{slice, g[i]})
			totals[output] = b.accumulate(totals[output], slice)
		}
	}
	b.backward(body.Nodes, active, totals)
	if b.err != nil {
		return
	}
	for at, i := range flowing {
		parameter := body.Parameters[i]
		s.nextCarries = append(s.nextCarries, b.orZeros(totals[parameter], parameter.Type))
		s.addTerm(i, func(last, _ []*Value) *Value { return last[at] })
	}
	for i := carries; i < len(body.Parameters); i++ {
		gradient := totals[body.Parameters[i]]
		switch {
		case gradient == nil || !wanted[i]:
		case i < carries+sequences:
			at := s.stack(gradient)
			s.addTerm(i, func(_, stacks []*Value) *Value { return stacks[at] })
		default:
			s.sumOverTurns(i, gradient)
		}
	}
}

func (b *Builder) orZeros(gradient *Value, of tensor.Type) *Value {
	if gradient == nil {
		defer b.Guarded(nil)()
		return b.Fill(of, 0)
	}
	return gradient
}

func (s *backwardScan) addCarry(first *Value) (parameter *Value) {
	parameter = s.b.Placeholder(first.Type)
	s.carries = append(s.carries, binding{parameter, first})
	return parameter
}

// stack makes a value an output, unless it is one, and returns its place among the stacks.
func (s *backwardScan) stack(v *Value) int {
	if at := slices.Index(s.stacked, v); at >= 0 {
		return at
	}
	s.stacked = append(s.stacked, v)
	return len(s.stacked) - 1
}

func (s *backwardScan) addTerm(input int, term func(last, stacks []*Value) *Value) {
	s.terms[input] = append(s.terms[input], term)
}

// sumOverTurns makes the sum of each turn's gradient the gradient of an invariant.
func (s *backwardScan) sumOverTurns(input int, gradient *Value) {
	b, of := s.b, gradient.Type
	var rest *Value
	for _, term := range addends(gradient) {
		if isSumOverRows(term.Node) {
			left, right := s.stack(term.Node.Inputs[0]), s.stack(term.Node.Inputs[1])
			s.addTerm(input, func(_, stacks []*Value) *Value {
				return b.Call("dot", term.Node.Attrs, b.joinTurns(stacks[left]), b.joinTurns(stacks[right]))
			})
			continue
		}
		if indices, rows, ok := b.SparseRows(term); ok {
			indicesAt, rowsAt := s.stack(indices), s.stack(rows)
			s.addTerm(input, func(_, stacks []*Value) *Value {
				return b.Scatter("add", b.Fill(of, 0), b.joinTurns(stacks[indicesAt]), b.joinTurns(stacks[rowsAt]))
			})
			continue
		}
		if sum := reductionOfRows(term); sum != nil {
			at := s.addTotal(b.Cast(sum.Inputs[0], tensor.Float32))
			s.addTerm(input, func(last, _ []*Value) *Value {
				return b.Cast(b.Reshape(b.Call("sum", sum.Attrs, last[at]), of.Shape), of.DType)
			})
			continue
		}
		rest = b.accumulate(rest, b.Cast(term, tensor.Float32)) // a 16-bit total would stop growing
	}
	if rest != nil {
		at := s.addTotal(rest)
		s.addTerm(input, func(last, _ []*Value) *Value { return b.Cast(last[at], of.DType) })
	}
}

// addTotal adds a carry that sums a term over the turns, and returns its place.
func (s *backwardScan) addTotal(term *Value) int {
	total := s.addCarry(s.b.orZeros(nil, term.Type))
	s.nextCarries = append(s.nextCarries, s.b.Add(total, term))
	return len(s.carries) - 1
}

// reductionOfRows returns the node that sums over a turn's rows for term, as for a bias, or nil. Each row then gets a total of
// its own, and those are added up after the loop. So the rows do not meet in it, and a device can give them to different threads.
func reductionOfRows(term *Value) *Node {
	n := term.Node
	if n.Op.Name == "reshape" {
		n = n.Inputs[0].Node
	}
	const mostElements = 1 << 18
	if n.Op.Name != "sum" || !slices.Contains(n.Attrs.Ints("axes"), 0) || n.Inputs[0].Shape.Size() > mostElements {
		return nil
	}
	return n
}

// addends takes a sum apart.
func addends(sum *Value) []*Value {
	const most = 64 // shared terms could make their number exponential
	terms := list(sum)
	for i := 0; i < len(terms) && len(terms) < most; {
		n := terms[i].Node
		if n.Op.Name != "add" || !n.Inputs[0].Equal(sum.Type) || !n.Inputs[1].Equal(sum.Type) {
			i++
			continue
		}
		terms = slices.Replace(terms, i, i+1, n.Inputs...)
	}
	return terms
}

// isSumOverRows reports whether a node is a product that adds up a term for each row of its operands.
func isSumOverRows(n *Node) bool {
	return n.Op.Name == "dot" && len(n.Outputs[0].Shape) == 2 && n.Attrs.Bool("transpose_a") && !n.Attrs.Bool("transpose_b")
}

// gatherBody chooses the body's nodes, and finds an input for all that they need of the forward scan.
func (s *backwardScan) gatherBody() {
	n, forward := s.forward, s.forward.Body()
	carries, sequences := n.Attrs.Int("carries"), n.Attrs.Int("sequences")
	for _, bound := range slices.Concat(s.carries, s.sequences) {
		s.varying.add(bound.parameter)
	}
	s.varying.add(forward.Parameters[:carries+sequences]...)
	for _, node := range forward.Nodes {
		s.varying.add(node.Outputs...)
	}
	traced := s.b.nodes[s.first:]
	candidates := slices.Concat(forward.Nodes, s.dependents(traced))

	needed := valueSet{}
	needed.add(s.outputs...)
	var residuals []*Value
	kept := sumsWorthKeeping(forward, carries, sequences)
	for at, node := range slices.Backward(candidates) {
		isForward := at < len(forward.Nodes)
		switch {
		case isForward && (!isCheapToRepeat(node) || kept[node]):
			residuals = append(residuals, node.Outputs...)
		case needed.hasAny(node.Outputs) || (!isForward && node.HasEffect()):
			needed.add(node.dependencies(s.guard)...)
			s.nodes = append(s.nodes, node)
		}
	}
	slices.Reverse(s.nodes)
	residuals = append(residuals, forward.Parameters[:carries]...)
	residuals = slices.DeleteFunc(residuals, func(v *Value) bool { return !needed[v] })
	for i, stack := range s.b.stackInScan(n, residuals) {
		s.sequences = append(s.sequences, binding{residuals[i], stack})
	}
	for i := carries; i < carries+sequences; i++ {
		if needed[forward.Parameters[i]] {
			s.sequences = append(s.sequences, binding{forward.Parameters[i], n.Inputs[i]})
		}
	}
	s.captureInvariants()
	s.rebindInvariants(traced)
}

// rebindInvariants serves a scan that was copied with other inputs, and whose body still points at those of the original.
func (s *backwardScan) rebindInvariants(traced []*Node) {
	n := s.forward
	var r Rewriter
	r.Rule = func(node *Node, inputs []*Value) []*Value {
		if len(node.Outputs) == 0 || s.varying[node.Outputs[0]] || !slices.ContainsFunc(node.Inputs, r.Replaced) {
			return nil
		}
		return s.b.Copy(node, inputs)
	}
	for i := n.Attrs.Int("carries") + n.Attrs.Int("sequences"); i < len(n.Inputs); i++ {
		if parameter := n.Body().Parameters[i]; parameter != n.Inputs[i] {
			r.Replace(parameter, n.Inputs[i])
		}
	}
	r.Rewrite(traced...)
	for i, invariant := range s.invariants {
		s.invariants[i].input = r.Value(invariant.parameter)
	}
}

// isCheapToRepeat holds for the nodes that a device fuses with their users. A custom gradient's rule belongs to the forward body.
func isCheapToRepeat(n *Node) bool {
	if n.Op.alias {
		return n.Op.Name != "custom_gradient"
	}
	return n.Op.Elementwise || n.Op.Random || isLayout(n)
}

// sumsWorthKeeping finds the additions to products that nothing else reads, such as a cell's gates before their activations.
// To stack such a sum takes no more memory than to keep its terms, and a device adds as it multiplies.
func sumsWorthKeeping(body *Graph, carries, sequences int) map[*Node]bool {
	reads := map[*Value]int{}
	for _, v := range body.Outputs {
		reads[Resolve(v)]++
	}
	isRead := func(v *Value) bool { return reads[v] > 0 }
	for _, n := range slices.Backward(body.Nodes) {
		if slices.ContainsFunc(n.Outputs, isRead) { // which leaves out aliases, and nodes that were traced in vain
			for _, v := range n.Inputs {
				reads[Resolve(v)]++
			}
		}
	}
	// held is the bytes that must be kept only to have a value again. The gradients of these ops need none of their operands.
	held := map[*Value]int{}
	for _, v := range body.Parameters[carries:][:sequences] {
		held[v] = v.Bytes()
	}
	kept, hasProduct := map[*Node]bool{}, valueSet{}
	for _, n := range body.Nodes {
		switch n.Op.Name {
		case "dot":
			held[n.Outputs[0]], hasProduct[n.Outputs[0]] = n.Outputs[0].Bytes(), true
		case "add", "sub", "cast", "reshape":
			result := n.Outputs[0]
			for _, v := range n.Inputs {
				if term := Resolve(v); reads[term] == 1 {
					held[result] += held[term]
					hasProduct[result] = hasProduct[result] || hasProduct[term]
				}
			}
			if len(n.Inputs) == 2 && hasProduct[result] && held[result] >= result.Bytes() {
				kept[n], held[result] = true, result.Bytes()
			}
		}
	}
	return kept
}

func isLayout(n *Node) bool {
	return slices.Contains([]string{"reshape", "broadcast_to", "transpose", "slice", "concat"}, n.Op.Name)
}

// stackInScan returns results of a scan that stack those values of its body, and gives it those that it lacks.
func (b *Builder) stackInScan(n *Node, values []*Value) []*Value {
	carries := n.Attrs.Int("carries")
	wider := *n.Body() // copies of the node share the body
	wider.Outputs = slices.Clip(wider.Outputs)
	n.Outputs = slices.Clip(n.Outputs)
	stackedAt := placesOf(wider.Outputs[carries:])
	perReplica := slices.ContainsFunc(n.Inputs, func(v *Value) bool { return v.PerReplica })
	stacks := make([]*Value, len(values))
	for i, v := range values {
		if at, ok := stackedAt[v]; ok {
			stacks[i] = n.Outputs[carries+at]
			continue
		}
		stacks[i] = &Value{Type: b.stackedType(v.Type, n.Turns()), Node: n, Index: len(n.Outputs), PerReplica: perReplica}
		n.Outputs = append(n.Outputs, stacks[i])
		wider.Outputs = append(wider.Outputs, v)
		b.weight++
	}
	n.Attrs = n.WithBody(&wider).Attrs
	return stacks
}

// activeInScan finds the values of a scan's body that a gradient can flow through to a wanted input, in any later turn.
func activeInScan(n *Node, wanted []bool) valueSet {
	body := n.Body()
	next := map[*Value][]*Value{}
	for _, node := range body.Nodes {
		if node.Op.NoGradient {
			continue
		}
		junction := &Value{Type: tensor.Type{DType: tensor.Float32}} // spares an edge for each pair of input and result
		next[junction] = node.Outputs
		for _, input := range node.Inputs {
			next[input] = append(next[input], junction)
		}
	}
	for i := range n.Attrs.Int("carries") {
		next[body.Outputs[i]] = append(next[body.Outputs[i]], body.Parameters[i])
	}
	var sources []*Value
	for i, parameter := range body.Parameters {
		if wanted[i] {
			sources = append(sources, parameter)
		}
	}
	return reachableFloats(sources, func(v *Value) []*Value { return next[v] })
}

// reachedInScan finds the values of a scan's body that the gradients of its results reach, in any earlier turn.
func reachedInScan(n *Node, g []*Value) valueSet {
	body := n.Body()
	var outputs []*Value
	for i, gradient := range g {
		if gradient != nil {
			outputs = append(outputs, body.Outputs[i])
		}
	}
	parameterAt := placesOf(body.Parameters)
	return reachableFloats(outputs, func(v *Value) []*Value {
		at, isParameter := parameterAt[v]
		switch {
		case isParameter && at < n.Attrs.Int("carries"):
			return list(body.Outputs[at])
		case isParameter || v.Node.Op.NoGradient:
			return nil
		}
		return v.Node.Inputs
	})
}

func reachableFloats(from []*Value, next func(*Value) []*Value) valueSet {
	reached := valueSet{}
	for pending := slices.Clone(from); len(pending) > 0; {
		v := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if !reached[v] && v.DType.IsFloat() {
			reached.add(v)
			pending = append(pending, next(v)...)
		}
	}
	return reached
}
