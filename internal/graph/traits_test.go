package graph_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

// specimen is a node of a sample or of its gradient, with the elements of its inputs.
type specimen struct {
	*graph.Node
	t  *testing.T
	in [][]float64
}

// specimens returns the nodes with inputs that the samples and their gradients consist of, in float32 where they can be.
func specimens(t *testing.T) []specimen {
	var all []specimen
	for _, sample := range graphtest.Samples() {
		c, inputs, outputs := sample.Trace(sample.DTypes[0])
		sampled := c.Len()
		gradients, err := c.Backward(outputs, inputs)
		must(t, err)
		g, err := c.Finish(slices.Concat(outputs, gradients), nil)
		must(t, err)
		it := c.Interpreter()
		it.Start(g)
		for _, n := range g.Nodes {
			// Of the gradients, only the internal ops lack samples of their own.
			if len(n.Inputs) > 0 && n.Op.Name != "host_call" && (n.ID < sampled || n.Op.Internal) {
				s := specimen{Node: n, t: t}
				for _, input := range n.Inputs {
					s.in = append(s.in, tensor.FromFloat64s(input.DType, input.Shape, it.Value(input)).Float64s())
				}
				all = append(all, s)
			}
			must(t, it.Run(t.Context(), []*graph.Node{n}))
		}
	}
	return all
}

// try runs the node alone on in, and returns the elements of its first result.
func (s specimen) try(in [][]float64) ([]float64, error) {
	c := graphtest.NewCase(1)
	var inputs []*graph.Value
	for i, input := range s.Inputs {
		inputs = append(inputs, c.Fed(tensor.FromFloat64s(input.DType, input.Shape, in[i])))
	}
	g, err := graph.Extract(c.Copy(s.Node, inputs)[0])
	must(s.t, err)
	it := c.Interpreter()
	it.Start(g)
	err = it.Run(s.t.Context(), g.Nodes)
	return it.Value(g.Outputs[0]), err
}

func (s specimen) run(in [][]float64) []float64 {
	out, err := s.try(in)
	must(s.t, err)
	return out
}

// with returns the inputs with f applied to each element of one.
func (s specimen) with(input int, f func(float64) float64) [][]float64 {
	in := slices.Clone(s.in)
	in[input] = mapped(in[input], f)
	return in
}

func mapped(values []float64, f func(float64) float64) []float64 {
	results := make([]float64, len(values))
	for i, x := range values {
		results[i] = f(x)
	}
	return results
}

func allNear(got, want []float64) bool {
	return slices.EqualFunc(got, want, func(got, want float64) bool { return near(got, want, 1e-5) })
}

// reduces folds the axes one at a time, after a fold over none.
func (s specimen) reduces() bool {
	if _, ok := s.Attrs["axes"]; !ok {
		return false
	}
	c := graphtest.NewCase(1)
	x := c.Fed(tensor.FromFloat64s(s.Inputs[0].DType, s.Inputs[0].Shape, s.in[0]))
	unchanged := c.Call(s.Op.Name, attrs{"axes": []int{}}, x)
	folded := x
	for _, axis := range s.Attrs.Ints("axes") {
		folded = c.Call(s.Op.Name, attrs{"axes": axis, "keep_dims": true}, folded)
	}
	got := evaluate(s.t, c, unchanged, folded)
	return len(s.Outputs) == 1 && slices.Equal(got[0], s.in[0]) && allNear(got[1], s.run(s.in))
}

// keepsEarlierAxesApart changes the first input at the first index into the axes before the op's own, and looks at all other indices.
func (s specimen) keepsEarlierAxesApart() bool {
	axis := s.Attrs.Int("axis")
	earlier, result := s.Inputs[0].Shape[:axis], s.Outputs[0].Shape
	if len(result) < axis || !result[:axis].Equal(earlier) {
		return false
	}
	if earlier.Size() == 0 {
		return true
	}
	in := s.with(0, func(x float64) float64 { return x })
	clear(in[0][:len(in[0])/earlier.Size()])
	changed := result[axis:].Size()
	return allNear(s.run(in)[changed:], s.run(s.in)[changed:])
}

func (s specimen) hasItsWindowsShapes() bool {
	w := graph.WindowOf(s.Node)
	if w.Groups == 0 {
		return false
	}
	shapes := []shape{w.InShape(), w.OutShape(), w.KernelShape()}
	return !slices.ContainsFunc(slices.Concat(s.Inputs, s.Outputs), func(v *graph.Value) bool {
		return !slices.ContainsFunc(shapes, v.Shape.Equal)
	})
}

func (s specimen) isBilinear() bool {
	if len(s.in) != 2 {
		return false
	}
	for input := range s.in {
		ones := s.run(s.with(input, func(float64) float64 { return 1 }))
		want := s.run(s.in)
		for i := range want {
			want[i] = ones[i] - 2*want[i]
		}
		if !allNear(s.run(s.with(input, func(x float64) float64 { return 1 - 2*x })), want) {
			return false
		}
	}
	return true
}

func (s specimen) checksItsIndices() bool {
	trait := s.Op.Indices
	if trait == nil || !s.Indices().DType.IsInt() {
		return false
	}
	limit := trait.Limit(s.Node)
	failure := func(index int) *graph.RangeError {
		_, err := s.try(s.with(trait.Input, func(float64) float64 { return float64(index) }))
		var stray *graph.RangeError
		errors.As(err, &stray)
		return stray
	}
	if failure(graph.Padding) != nil || failure(limit-1) != nil {
		return false
	}
	if s.Indices().Shape.Size() == 0 {
		return true
	}
	want := graph.RangeError{Index: int64(limit), Limit: limit, IsLabel: trait.AreLabels, IsOffset: trait.IsOffset}
	return failure(-1) != nil && failure(limit) != nil && *failure(limit) == want
}

func (s specimen) followsItsKey() bool {
	out := s.run(s.in)
	isKey := s.Inputs[0].Equal(tensor.Type{DType: tensor.Int64})
	return isKey && (len(out) == 0 || !slices.Equal(out, s.run(s.with(0, func(key float64) float64 { return key + 1 }))))
}

func (s specimen) isFlat() bool {
	if !s.Outputs[0].DType.IsFloat() {
		return true
	}
	for i, input := range s.Inputs {
		if input.DType.IsFloat() && !slices.Equal(s.run(s.in), s.run(s.with(i, func(x float64) float64 { return x * (1 + 1e-6) }))) {
			return false
		}
	}
	return true
}

func (s specimen) keepsElements() bool {
	return len(s.in) == 1 && slices.Equal(s.run(s.in), mapped(s.in[0], s.Outputs[0].DType.Convert))
}

// isExact can see a rounding error because the interpreter keeps float32 results in float64.
func (s specimen) isExact() bool {
	out := s.run(s.in)
	return slices.Equal(out, mapped(out, s.Outputs[0].DType.Convert))
}

func (s specimen) keepsSign() bool {
	var in [][]float64
	for _, values := range s.in {
		in = append(in, mapped(values, math.Abs))
	}
	return !slices.ContainsFunc(s.run(in), func(x float64) bool { return x < 0 })
}

func (s specimen) isPositive() bool {
	return !slices.ContainsFunc(s.run(s.in), func(x float64) bool { return x <= 0 })
}

func TestOpsHaveTheTraitsThatTheyDeclare(t *testing.T) {
	all := specimens(t)
	for _, trait := range []struct {
		name     string
		declared func(*graph.Op) bool
		holds    func(specimen) bool
		// lacking is an op without the trait, which shows that the check can fail.
		lacking string
	}{
		{"Reduction", func(op *graph.Op) bool { return op.Reduction }, specimen.reduces, "moments"},
		{"AlongAxis", func(op *graph.Op) bool { return op.AlongAxis }, specimen.keepsEarlierAxesApart, "batch_norm"},
		{"Window", func(op *graph.Op) bool { return op.Window }, specimen.hasItsWindowsShapes, "dot"},
		{"Contraction", func(op *graph.Op) bool { return op.Contraction }, specimen.isBilinear, "max_pool_grad"},
		{"Indices", func(op *graph.Op) bool { return op.Indices != nil }, specimen.checksItsIndices, "argmax"},
		{"Random", func(op *graph.Op) bool { return op.Random }, specimen.followsItsKey, "exp"},
		{"NoGradient", func(op *graph.Op) bool { return op.NoGradient }, specimen.isFlat, "relu"},
		{"KeepsElements", func(op *graph.Op) bool { return op.KeepsElements }, specimen.keepsElements, "transpose"},
		{"Exact", func(op *graph.Op) bool { return op.Exact }, specimen.isExact, "add"},
		{"KeepsSign", func(op *graph.Op) bool { return op.KeepsSign }, specimen.keepsSign, "sub"},
		{"Positive", func(op *graph.Op) bool { return op.Positive }, specimen.isPositive, "relu"},
	} {
		for _, s := range all {
			if trait.declared(s.Op) && !trait.holds(s) {
				t.Errorf("%s%v declares %s, but does not behave so", s.Op.Name, s.Inputs, trait.name)
			}
		}
		if !slices.ContainsFunc(all, func(s specimen) bool { return s.Op.Name == trait.lacking && !trait.holds(s) }) {
			t.Errorf("the check of %s lets %s pass", trait.name, trait.lacking)
		}
	}
}

func TestElementwiseOpsComputeEachElementAlone(t *testing.T) {
	for _, sample := range graphtest.Samples() {
		if !graph.Lookup(sample.Op).Elementwise {
			continue
		}
		dtype := sample.DTypes[0]
		c, inputs, outputs := sample.Trace(dtype)
		whole := outputs[0]
		var given attrs
		if whole.Node.Op.Name == sample.Op {
			given = whole.Node.Attrs
		}
		flat := shape{whole.Shape.Size()}
		elements := list(c.Fill(tensor.Type{DType: whole.DType, Shape: shape{0}}, 0))
		for at := range flat[0] {
			var operands []*graph.Value
			for _, input := range inputs {
				repeated := c.Reshape(c.BroadcastTo(input, whole.Shape), flat)
				operands = append(operands, c.Call("slice", attrs{"axis": 0, "begin": at, "end": at + 1}, repeated))
			}
			elements = append(elements, c.Call(sample.Op, given, operands...))
		}
		got := evaluate(t, c, whole, c.Concat(0, elements...))
		if !slices.Equal(got[0], got[1]) {
			t.Errorf("%s gives %v, but %v element by element", sample.Name(dtype), got[0], got[1])
		}
	}
}

// A trait that an op forgets would make a pass skip a check, so these go the other way.
func TestOpsDeclareTheTraitsThatTheyHave(t *testing.T) {
	for _, op := range graph.Ops() {
		if !op.Primitive() {
			continue
		}
		if op.Elementwise != (op.Scalar != nil) {
			t.Errorf("%s needs both Elementwise and Scalar, or neither", op.Name)
		}
		at := slices.Index(op.Inputs, "indices")
		if at >= 0 && (op.Indices == nil || op.Indices.Input != at) {
			t.Errorf("%s does not declare that input %d holds indices", op.Name, at)
		}
		hasWindow := slices.ContainsFunc(op.Attrs, func(attr graph.Attr) bool { return attr.Name == "window" })
		if op.Window != hasWindow {
			t.Errorf("%s needs both the trait Window and the attribute, or neither", op.Name)
		}
		if op.Source && len(op.Inputs) > 0 {
			t.Errorf("%s is a source, but has inputs", op.Name)
		}
	}
}

func TestPublicOpsNameTheirResults(t *testing.T) {
	for _, sample := range graphtest.Samples() {
		op := graph.Lookup(sample.Op)
		_, _, outputs := sample.Trace(sample.DTypes[0])
		if !op.Internal && len(outputs) != max(1, len(op.Results)) {
			t.Errorf("%s has %d results, but names %v", op.Name, len(outputs), op.Results)
		}
	}
}

func TestARandomOpDrawsFromTheSourceThatItIsGiven(t *testing.T) {
	c := graphtest.NewCase(1)
	draw := func(key float64, stream int) *graph.Value {
		source := func() (*graph.Value, int) { return c.Scalar(tensor.Int64, key), stream }
		outputs, err := c.ApplyRandom(graph.Lookup("random_uniform"), nil, attrs{"shape": 4}, source)
		must(t, err)
		return outputs[0]
	}
	got := evaluate(t, c, draw(1, 0), draw(2, 0), draw(1, 5), draw(1, 0))
	if slices.Equal(got[0], got[1]) || slices.Equal(got[0], got[2]) || !slices.Equal(got[0], got[3]) {
		t.Errorf("a source, another key, another stream and the first source again give %v", got)
	}
}
