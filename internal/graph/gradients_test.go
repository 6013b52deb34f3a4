package graph_test

import (
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	for _, sample := range graphtest.Samples() {
		if sample.Steered || !slices.Contains(sample.DTypes, f32) {
			continue
		}
		t.Run(sample.Name(f32), func(t *testing.T) {
			c, inputs, outputs := sample.Trace(f32)
			if outputs[0].DType.IsHalf() {
				return // a staircase; see TestGradientsByConvention
			}
			checkDerivatives(t, c, inputs, c.Loss(outputs...))
			for i := 0; i < len(outputs) && len(outputs) > 1; i++ {
				checkDerivatives(t, c, inputs, c.Loss(outputs[i]))
			}
		})
	}
}

func TestGradientsAddUpOverPaths(t *testing.T) {
	c := graphtest.NewCase(1)
	x, w := c.Random(f32, 3, 3), c.Random(f32, 3)
	hidden := c.Op("tanh", c.Mul(x, w))
	checkDerivatives(t, c, list(x, w), c.Loss(c.Op("matmul", hidden, c.Add(hidden, x)), c.Mul(w, w), x))
}

// checkDerivatives compares each element of each gradient of loss with a central difference.
func checkDerivatives(t *testing.T, c *graphtest.Case, sources []*graph.Value, loss *graph.Value) {
	t.Helper()
	gradients, err := c.Gradients(loss, c.Like(loss, 1), sources)
	must(t, err)
	forward, err := graph.Extract(loss)
	must(t, err)
	for i, source := range sources {
		if !source.DType.IsFloat() {
			continue
		}
		got := make([]float64, source.Shape.Size())
		if gradients[i] != nil {
			got = evaluate(t, c, gradients[i])[0]
		}
		shifted := func(at int, shift float64) float64 {
			it := c.Interpreter()
			read := it.Source
			it.Source = func(n *graph.Node) ([]float64, error) {
				values, err := read(n)
				if n.Attrs.Text("name") == source.Node.Attrs.Text("name") {
					values[at] += shift
				}
				return values, err
			}
			return interpret(t, it, forward)[0][0]
		}
		for at := range source.Shape.Size() {
			const h = 1e-6
			want := (shifted(at, h) - shifted(at, -h)) / (2 * h)
			if !near(got[at], want, 1e-6) { // constants such as 1/n are float32
				t.Fatalf("the gradient of input %d, element %d, is %v, want %v", i, at, got[at], want)
			}
		}
	}
}

func TestGradientsHaveTheirSourcesTypes(t *testing.T) {
	for _, sample := range graphtest.Samples() {
		for _, dtype := range sample.DTypes {
			c, inputs, outputs := sample.Trace(dtype)
			gradients, err := c.Gradients(c.Loss(outputs...), c.Scalar(f32, 1), inputs)
			must(t, err)
			for i, gradient := range gradients {
				if gradient != nil && (!gradient.Equal(inputs[i].Type) || !gradient.DType.IsFloat()) {
					t.Errorf("%s: input %d has a gradient of %v", sample.Name(dtype), i, gradient.Type)
				}
			}
		}
	}
}

// gradientOfSum returns the gradient of the sum of y's elements, or nil.
func gradientOfSum(t *testing.T, c *graphtest.Case, y, x *graph.Value) *graph.Value {
	t.Helper()
	gradients, err := c.Gradients(y, c.Fill(y.Type, 1), list(x))
	must(t, err)
	return gradients[0]
}

func TestGradientsByConvention(t *testing.T) {
	c := graphtest.NewCase(1)
	x := vector(c, 0, 2, 2, -1)
	two, closed := c.Like(x, 2), c.Scalar(tensor.Bool, 0)
	for name, test := range map[string]struct {
		y    *graph.Value
		want []float64
	}{
		"relu":           {c.Op("relu", x), []float64{0, 1, 1, 0}},
		"abs":            {c.Op("abs", x), []float64{0, 1, 1, -1}},
		"max":            {c.Op("max", x), []float64{0, 0.5, 0.5, 0}},
		"maximum first":  {c.Op("maximum", x, two), []float64{0, 1, 1, 0}},
		"maximum second": {c.Op("maximum", two, x), []float64{0, 0, 0, 0}},
		"clip":           {c.Op("clip", x, c.Like(x, 0), two), []float64{1, 1, 1, 0}},
		"max_pool2d":     {c.Call("max_pool2d", attrs{"size": 2}, c.Reshape(x, shape{1, 2, 2, 1})), []float64{0, 1, 0, 0}},
		"square by pow":  {c.Op("pow", x, two), []float64{0, 4, 4, -2}},
		"zeroth power":   {c.Op("pow", x, c.Like(x, 0)), []float64{0, 0, 0, 0}},
		"power of zero":  {c.Op("pow", c.Like(x, 0), c.Op("abs", x)), []float64{0, 0, 0, 0}},
		"16-bit cast":    {c.Scale(c.Cast(x, tensor.Float16), 3), []float64{3, 3, 3, 3}},
		"stop_gradient":  {c.Mul(x, c.Op("stop_gradient", x)), []float64{0, 2, 2, -1}},
		"closed gate":    {c.Select(closed, c.Op("sqrt", c.Op("gate", x, closed)), x), []float64{1, 1, 1, 1}},
	} {
		if got := evaluate(t, c, gradientOfSum(t, c, test.y, x))[0]; !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
	for _, y := range list(c.Op("stop_gradient", x), c.Op("floor", x), c.Cast(c.Cast(x, tensor.Int32), f32), two) {
		if gradientOfSum(t, c, y, x) != nil {
			t.Errorf("a gradient passed through %s", y.Node.Op.Name)
		}
	}
}

func TestMoreTiesThanFloat16CanCountShareTheGradient(t *testing.T) {
	c := graphtest.NewCase(1)
	x := c.Values(tensor.Float16, shape{1 << 16}, 1)
	if got := evaluate(t, c, gradientOfSum(t, c, c.Op("max", x), x))[0][0]; got != 0x1p-16 {
		t.Errorf("each gets %v", got)
	}
}

func TestCustomGradientReplacesTheDerivative(t *testing.T) {
	c := graphtest.NewCase(1)
	x, hidden := vector(c, 1, 2), vector(c, 5, 7)
	second := c.Placeholder(x.Type)
	tripled := c.Scale(second, 3)
	first := c.Placeholder(x.Type)
	y, err := c.CustomGradient(list(x), list(c.Mul(x, hidden), x), list(first, second), list(c.Add(c.Mul(first, x), tripled)))
	must(t, err)
	got := evaluate(t, c, y[0], gradientOfSum(t, c, y[0], x), gradientOfSum(t, c, y[1], x), gradientOfSum(t, c, c.Mul(y[0], y[1]), x))
	equalValues(t, got, [][]float64{{5, 14}, {1, 2}, {3, 3}, {16, 46}})
	if gradientOfSum(t, c, y[0], hidden) != nil {
		t.Error("a value that is not an input of the rule got a gradient")
	}
}

func TestCustomGradientRefusesARuleThatDoesNotFit(t *testing.T) {
	c := graphtest.NewCase(1)
	x, other := vector(c, 1, 2), vector(c, 1)
	g := c.Placeholder(x.Type)
	for want, rule := range map[string][3][]*graph.Value{
		"a custom gradient needs at least one output and a placeholder for each, not 0 and 0": {nil, nil, list(x)},
		"a custom gradient needs at least one output and a placeholder for each, not 1 and 2": {list(x), list(g, g), list(g)},
		"a custom gradient of 1 inputs gave 2 gradients":                                      {list(x), list(g), list(g, g)},
		"the gradient of output 0 must be a placeholder of float32[1]":                        {list(other), list(g), list(g)},
		"the gradient of output 0 must be a placeholder of float32[2]":                        {list(x), list(x), list(g)},
		"the gradient of input 0 is float32[1], but the input is float32[2]":                  {list(x), list(g), list(other)},
	} {
		_, err := c.CustomGradient(list(x), rule[0], rule[1], rule[2])
		mustSay(t, err, want)
	}
}

func TestAGradientThatReachesAHostCallIsAnError(t *testing.T) {
	c := graphtest.NewCase(1)
	c.Origin = graph.Origin{Scope: "layer1", Component: "sort (my.wasm)"}
	x := vector(c, 1)
	y := c.CallHost(nil, x)[0]
	c.Origin = graph.Origin{}
	_, err := c.Gradients(y, x, list(x))
	mustSay(t, err, `in "layer1", sort (my.wasm): a gradient reaches a kernel that has none; give it one, or put stop_gradient on its results`)
}

func TestAGradientThatReachesAnOpWithoutARuleIsAnError(t *testing.T) {
	c := graphtest.NewCase(1)
	x := vector(c, 1, 2)
	ruleless := &graph.Node{
		Op: &graph.Op{Name: "ruleless"}, Outputs: list(x), GradientOf: graph.Lookup("conv"),
		Origin: graph.Origin{Scope: "layer1", Component: "mine (my.wasm)"},
	}
	y := c.Copy(ruleless, list(x))[0]

	// Both ways out work, and an op that leads to no source needs neither.
	custom, err := c.CustomGradient(list(x), list(y), list(c.Placeholder(y.Type)), list(x))
	must(t, err)
	stopped := gradientOfSum(t, c, c.Op("stop_gradient", y), x)
	unrelated := gradientOfSum(t, c, y, vector(c, 1))
	if stopped != nil || unrelated != nil || gradientOfSum(t, c, custom[0], x) != x {
		t.Error("a gradient went through the op")
	}

	_, err = c.Gradients(y, c.Fill(y.Type, 1), list(x))
	mustSay(t, err, `in "layer1", mine (my.wasm): there is no gradient rule for ruleless, a part of the gradient of conv; `+
		"put stop_gradient on its results, or give it a custom gradient")
}

func TestGradientNodesKeepTheOriginOfTheirOp(t *testing.T) {
	c := graphtest.NewCase(1)
	x := vector(c, 1)
	c.Origin.Scope = "layer1"
	y := c.Op("exp", x)
	c.Origin.Scope = "loss"
	if got := gradientOfSum(t, c, y, x).Node.Origin; got != (graph.Origin{Scope: "layer1", Backward: true}) || c.Origin != (graph.Origin{Scope: "loss"}) {
		t.Errorf("the gradient is from %+v, and the builder is at %+v", got, c.Origin)
	}
}

func TestSparseRows(t *testing.T) {
	c := graphtest.NewCase(1)
	table := c.Random(f32, 4, 4)
	some, others := c.Values(tensor.Int32, shape{2, 2}, 3, 0, graph.Padding, 3), c.Values(tensor.Int64, nil, 1)
	rows := c.Op("gather", table, some)
	g := c.Placeholder(table.Type)
	truncated := c.Cast(c.Scatter("add", c.Fill(tensor.Type{DType: tensor.Int32, Shape: table.Shape}, 0), others, c.Random(tensor.Int32, 4)), f32)
	custom, err := c.CustomGradient(list(table), list(table), list(g), list(truncated))
	must(t, err)
	for name, test := range map[string]struct {
		outputs []*graph.Value
		rows    int // or 0 for a dense gradient
	}{
		"one gather":         {list(rows), 4},
		"two gathers":        {list(rows, c.Op("gather", table, others)), 5},
		"of a cast":          {list(c.Op("gather", c.Cast(table, tensor.BFloat16), others)), 1},
		"along columns":      {list(c.Call("gather", attrs{"axis": 1}, table, some)), 0},
		"with a dense use":   {list(rows, table), 0},
		"of a changed table": {list(c.Op("gather", c.Op("exp", table), some)), 0},
		"through integers":   {custom, 0},
	} {
		dense := gradientOfSum(t, c, c.Loss(test.outputs...), table)
		indices, values, sparse := c.SparseRows(dense)
		if sparse != (test.rows > 0) {
			t.Errorf("%s: sparse is %v", name, sparse)
		} else if sparse {
			if want := (tensor.Type{DType: tensor.Int64, Shape: shape{test.rows}}); !indices.Equal(want) {
				t.Errorf("%s: the indices are %v, want %v", name, indices.Type, want)
			}
			got := evaluate(t, c, c.Op("index_add", c.Fill(table.Type, 0), indices, values), dense)
			equalValues(t, got[:1], got[1:])
		}
	}
}

func TestSparseRowsGivesUpOnExponentiallyManyTerms(t *testing.T) {
	c := graphtest.NewCase(1)
	table := c.Random(f32, 4, 2)
	gradient := gradientOfSum(t, c, c.Op("gather", table, c.Values(tensor.Int32, nil, 1)), table)
	for range 60 {
		gradient = c.Add(gradient, gradient)
	}
	if _, _, sparse := c.SparseRows(gradient); sparse {
		t.Error("2^60 terms came back as rows")
	}
}

// near compares relative to want, or to 1 if want is smaller.
func near(got, want, tolerance float64) bool {
	return got == want || !math.IsInf(want, 0) && math.Abs(got-want) <= tolerance*max(math.Abs(want), 1)
}
