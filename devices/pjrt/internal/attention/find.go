package attention

import (
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// mostSteps bounds the ops between a product and the softmax, and each other walk over a graph that a plugin made.
const mostSteps = 16

// match is one attention of a graph.
type match struct {
	Kernel
	// path has the nodes from the product of queries and keys to the product with the values, in order.
	path []*graph.Node
	// shape is that of the softmax, to which all masks and the bias broadcast. Its first batchAxes, 0 or 1, are the kernel's batch.
	shape     tensor.Shape
	batchAxes int
	// queries and keys are the operands of the first product.
	queries, keys widened

	// masks must all hold for a key to be seen. The causal one is not among them.
	masks []condition
	// emptyWeight is the weight of each key in a row that the masks hide whole.
	emptyWeight float64
	// bias is added to the scores, and biased is the sum.
	bias, biased *graph.Value

	gradients gradients
}

func (m *match) scores() *graph.Node { return m.path[0] }
func (m *match) mixing() *graph.Node { return m.path[len(m.path)-1] }

// survey is what is known of the uses of a graph's values.
type survey struct {
	readers  map[*graph.Value][]*graph.Node
	isResult map[*graph.Value]bool
}

func newSurvey(g *graph.Graph) survey {
	s := survey{readers: map[*graph.Value][]*graph.Node{}, isResult: map[*graph.Value]bool{}}
	for _, n := range g.Nodes {
		for _, input := range n.Inputs {
			s.readers[input] = append(s.readers[input], n)
		}
	}
	for _, v := range g.Results() {
		s.isResult[v] = true
	}
	return s
}

func find(g *graph.Graph) []*match {
	var matches []*match
	s := newSurvey(g)
	for _, n := range g.Nodes {
		if n.Op.Name != "dot" || n.Origin.Backward {
			continue
		}
		m := &match{path: s.pathFrom(n)}
		if m.path != nil && m.readShapes() && m.readScores() && s.findGradients(m) {
			m.shapeBias()
			if m.isSupported() {
				matches = append(matches, m)
			}
		}
	}
	return matches
}

// pathFrom follows a product to the next one, if each value on the way has one reader in the forward pass.
func (s survey) pathFrom(product *graph.Node) []*graph.Node {
	path := []*graph.Node{product}
	for range mostSteps {
		v := path[len(path)-1].Outputs[0]
		forward := slices.DeleteFunc(slices.Clone(s.readers[v]), func(n *graph.Node) bool { return n.Origin.Backward })
		if len(forward) != 1 || len(forward[0].Outputs) != 1 || forward[0].Origin.OnHost || v.Node.Origin.OnHost {
			return nil
		}
		n := forward[0]
		path = append(path, n)
		if n.Op.Name == "dot" && n.Inputs[0] == v {
			return path
		}
		if !n.Outputs[0].DType.IsFloat() || n.Outputs[0].Shape.Size() != v.Shape.Size() {
			return nil
		}
	}
	return nil
}

func isSoftmax(n *graph.Node) bool { return n.Op.Name == "softmax" }

// readShapes reads the two products. The heads that share keys may be stacked into the rows of both.
func (m *match) readShapes() bool {
	at := slices.IndexFunc(m.path, isSoftmax)
	if at < 0 {
		return false
	}
	m.shape = m.path[at].Outputs[0].Shape
	rank := len(m.shape)
	if rank < 2 || m.shape.Size() == 0 || m.path[at].Attrs.Int("axis") != rank-1 {
		return false
	}
	first, second := graph.ProductOf(m.scores()), graph.ProductOf(m.mixing())
	m.Queries, m.Keys, m.Width = m.shape[rank-2], m.shape[rank-1], first.K
	fits := first.N == m.Keys && first.M%m.Queries == 0
	if !fits || second.TransposeA || second.M != first.M || second.K != m.Keys || second.N != m.Width {
		return false
	}
	m.Batch = 1
	if rank > 2 && first.Batch%m.shape[0] == 0 {
		m.Batch, m.batchAxes = m.shape[0], 1
	}
	m.KeyHeads = first.Batch / m.Batch
	m.Heads = m.KeyHeads * first.M / m.Queries

	m.DType = m.mixing().Outputs[0].DType
	m.queries, m.keys = unwiden(m.scores().Inputs[0]), unwiden(m.scores().Inputs[1])
	m.Scale = m.queries.factor * m.keys.factor
	return m.DType.IsHalf() && m.queries.source.DType == m.DType && m.keys.source.DType == m.DType
}

// widened is a value that follows from source by a cast to float32, constant factors and views.
type widened struct {
	source *graph.Value
	views  []*graph.Node
	factor float64
}

func unwiden(v *graph.Value) widened {
	w := widened{source: v, factor: 1}
	for range mostSteps {
		if w.source.DType != tensor.Float32 {
			break
		}
		n := w.source.Node
		switch scaled, factor := scalingOf(n); {
		case scaled != nil:
			w.source = scaled
			w.factor *= factor
		case n.Op.Name == "cast":
			w.source = n.Inputs[0]
		case isView(n):
			w.source = n.Inputs[0]
			w.views = slices.Insert(w.views, 0, n)
		default:
			return w
		}
	}
	return w
}

func isView(n *graph.Node) bool {
	return slices.Contains([]string{"reshape", "transpose", "broadcast_to", "slice"}, n.Op.Name)
}

// scalingOf returns the value that a node multiplies by a positive constant, or nil.
func scalingOf(n *graph.Node) (scaled *graph.Value, factor float64) {
	if n.Op.Name != "mul" && n.Op.Name != "div" {
		return nil, 0
	}
	for i, input := range n.Inputs {
		number, isConstant := graph.Constant(n.Inputs[1-i])
		if !isConstant || !(number > 0) || math.IsInf(number, 0) || !input.Shape.Equal(n.Outputs[0].Shape) {
			continue
		}
		if n.Op.Name == "mul" {
			return input, number
		}
		if i == 0 {
			return input, 1 / number
		}
	}
	return nil, 0
}

// scoreReader goes along a path, and keeps what its ops have done to the scores so far.
type scoreReader struct {
	*match
	isPastSoftmax bool
	// selections has the condition of each select before the softmax.
	selections []condition
	// fills has the score that each mask leaves at a hidden key.
	fills []float64
	// addsCausal is set if the causal mask is added, so that a hidden key keeps a trace of its score.
	addsCausal, zeroesHidden bool
}

// readScores reports whether the ops between the products are the kernel's.
func (m *match) readScores() bool {
	r := scoreReader{match: m}
	for i, n := range m.path[1 : len(m.path)-1] {
		if !r.read(n, m.path[i].Outputs[0]) {
			return false
		}
	}
	if slices.ContainsFunc(r.fills, func(fill float64) bool { return !isHiding(fill) }) {
		return false
	}
	if len(m.masks) == 0 {
		return true
	}
	// Only with one fill does a row that is hidden whole have equal weights.
	if r.addsCausal || slices.Min(r.fills) != slices.Max(r.fills) {
		return false
	}
	switch {
	case r.zeroesHidden:
		m.emptyWeight = 0
	case math.IsInf(r.fills[0], -1):
		m.emptyWeight = math.NaN()
	default:
		m.emptyWeight = 1 / float64(m.Keys)
	}
	return true
}

// read takes a node whose operand x is on the path.
func (r *scoreReader) read(n *graph.Node, x *graph.Value) bool {
	result := n.Outputs[0]
	scaled, factor := scalingOf(n)
	switch {
	case n.Op.Name == "reshape":
		return true
	case n.Op.Name == "cast":
		if !r.isPastSoftmax {
			r.scaleFills(1, result.DType)
		}
		return result.DType == tensor.Float32 || result.DType == r.DType
	case r.isPastSoftmax:
		return n.Op.Name == "select" && result.Shape.Equal(r.shape) && r.readZeroing(n, x)
	case isSoftmax(n):
		r.isPastSoftmax = true
		return true
	case scaled == x:
		r.Scale *= factor
		r.scaleFills(factor, result.DType)
		return r.bias == nil
	case !result.Shape.Equal(r.shape):
		return false
	case n.Op.Name == "select":
		return r.readMask(n, x)
	case n.Op.Name == "add":
		return r.readBias(n.Inputs[1-slices.Index(n.Inputs, x)], result)
	}
	return false
}

func (r *scoreReader) scaleFills(factor float64, dtype tensor.DType) {
	for i, fill := range r.fills {
		r.fills[i] = dtype.Convert(fill * factor)
	}
}

func (r *scoreReader) readMask(n *graph.Node, x *graph.Value) bool {
	visible, fill, ok := selectionOf(n, x)
	if !ok {
		return false
	}
	r.selections = append(r.selections, visible)
	r.fills = append(r.fills, fill)
	for _, part := range visible.parts(mostSteps) {
		if part.isCausal(r.shape) {
			r.Causal = true
		} else {
			r.masks = append(r.masks, part)
		}
	}
	return true
}

// readZeroing takes a select that gives the hidden keys a weight of 0, which only changes the rows that are hidden whole.
func (r *scoreReader) readZeroing(n *graph.Node, x *graph.Value) bool {
	visible, fill, ok := selectionOf(n, x)
	r.zeroesHidden = true
	return ok && fill == 0 && len(r.selections) == 1 && visible.equals(r.selections[0])
}

func (r *scoreReader) readBias(bias, sum *graph.Value) bool {
	if fill, isCausal := addedCausalMask(bias, r.shape); isCausal {
		r.Causal, r.addsCausal = true, true
		r.fills = append(r.fills, fill)
		return true
	}
	if r.bias != nil || len(r.masks) > 0 || !fitsIn(bias, r.DType, mostSteps) {
		return false
	}
	r.bias, r.biased = bias, sum
	return true
}

// shapeBias gives the kernel's bias only the axes that a mask or the bias varies on.
func (m *match) shapeBias() {
	var parts []*graph.Value
	for _, mask := range m.masks {
		parts = append(parts, mask.value)
	}
	if m.bias != nil {
		parts = append(parts, m.bias)
	}
	for _, part := range parts {
		shape := withRank(part.Shape, len(m.shape))
		m.BiasBatch = max(m.BiasBatch, shape[:m.batchAxes].Size())
		m.BiasHeads = max(m.BiasHeads, shape[m.batchAxes:len(shape)-2].Size())
	}
	// cuDNN would add up the gradient of a shared bias in any order.
	if m.BiasGradient {
		m.BiasBatch = m.Batch
	}
	if m.BiasGradient || m.BiasHeads > 1 {
		m.BiasHeads = m.Heads
	}
}

// withRank puts axes of length 1 before a shape.
func withRank(shape tensor.Shape, rank int) tensor.Shape {
	return slices.Concat(slices.Repeat(tensor.Shape{1}, rank-len(shape)), shape)
}
