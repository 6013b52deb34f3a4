package graph_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

type (
	attrs = graph.Attrs
	shape = tensor.Shape
)

const f32 = tensor.Float32

func list(values ...*graph.Value) []*graph.Value { return values }

func vector(c *graphtest.Case, values ...float64) *graph.Value {
	return c.Values(f32, shape{len(values)}, values...)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustSay(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || err.Error() != want {
		t.Errorf("got error: %v\nwant:      %s", err, want)
	}
}

func equalValues(t *testing.T, got, want [][]float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(got, want []float64) bool {
		return slices.EqualFunc(got, want, func(got, want float64) bool { return near(got, want, 1e-6) })
	}) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func interpret(t *testing.T, it *graph.Interpreter, g *graph.Graph) (outputs [][]float64) {
	t.Helper()
	it.Start(g)
	must(t, it.Run(t.Context(), g.Nodes))
	for _, output := range g.Outputs {
		outputs = append(outputs, it.Value(output))
	}
	return outputs
}

func evaluate(t *testing.T, c *graphtest.Case, values ...*graph.Value) [][]float64 {
	t.Helper()
	must(t, c.Err())
	g, err := graph.Extract(values...)
	must(t, err)
	return interpret(t, c.Interpreter(), g)
}

func opNames(nodes []*graph.Node) string {
	var names []string
	for _, node := range nodes {
		names = append(names, node.Op.Name)
	}
	return strings.Join(names, " ")
}

func TestFinishKeepsWhatIsNeededOrHasAnEffect(t *testing.T) {
	c := graphtest.NewCase(1)
	x := vector(c, 1, 2)
	v := &graph.Variable{Name: "v", Type: x.Type}
	c.Op("exp", x)
	c.CallHost(nil, x)
	c.Op("all_reduce", c.Op("neg", x))
	c.Calls("host_call", attrs{"func": graphtest.HostFunc(nil), "results": []tensor.Type(nil)}, c.Op("abs", x))
	c.Op("all_reduce", c.Placeholder(x.Type))
	y := c.Op("stop_gradient", c.Op("gate", c.Op("sin", x), c.Op("is_finite", x)))
	g, err := c.Finish(list(y, y), []graph.Update{{Variable: v, Value: c.Add(c.Variable(v), y)}})
	must(t, err)

	var segments []string
	for _, segment := range g.Segments() {
		segments = append(segments, opNames(segment))
	}
	if want := []string{"input neg all_reduce", "abs host_call sin variable add"}; !slices.Equal(segments, want) {
		t.Fatalf("the segments are %q, want %q", segments, want)
	}
	for id, node := range g.Nodes {
		if node.ID != id || slices.ContainsFunc(node.Inputs, func(v *graph.Value) bool { return g.Nodes[v.Node.ID] != v.Node }) {
			t.Errorf("node %d has ID %d, or an input from another graph", id, node.ID)
		}
	}
	if g.Outputs[0].Node != g.Nodes[5] || g.Outputs[1] != g.Outputs[0] || g.Updates[0] != (graph.Update{Variable: v, Value: g.Nodes[7].Outputs[0]}) {
		t.Errorf("the outputs are %v and the updates %v", g.Outputs, g.Updates)
	}
	if g, err = graph.Extract(c.Op("cos", y)); err != nil || opNames(g.Nodes) != "input sin cos" {
		t.Errorf("Extract gave %v, %v", g, err)
	}
}

func TestFinishRefusesAValueFromInsideACustomGradient(t *testing.T) {
	var b graph.Builder
	_, err := b.Finish(list(b.Op("neg", b.Placeholder(tensor.Type{DType: f32}))), nil)
	mustSay(t, err, "a value from inside a custom gradient or a loop's body is used outside it")
}

func TestPerReplicaTypingSurvivesFinish(t *testing.T) {
	c := graphtest.NewCase(1)
	x, one := vector(c, 1), c.Scalar(f32, 1)
	mirrored, local := c.Variable(&graph.Variable{Type: x.Type}), c.Variable(&graph.Variable{Type: x.Type, Local: true})
	for want, values := range map[bool][]*graph.Value{
		false: list(one, c.Add(mirrored, one), c.Op("all_reduce", x), c.Op("gate", one, c.Op("is_finite", x))),
		true:  list(x, c.Add(x, one), local, c.Op("neg", c.Op("per_replica", one))),
	} {
		g, err := c.Finish(values, nil)
		must(t, err)
		for i, value := range values {
			if value.PerReplica != want || g.Outputs[i].PerReplica != want {
				t.Errorf("value %d of those that should be %v is %v, and %v once finished", i, want, value.PerReplica, g.Outputs[i].PerReplica)
			}
		}
	}
}

func TestABuilderKeepsItsFirstError(t *testing.T) {
	c := graphtest.NewCase(1)
	x, y := vector(c, 1, 2), vector(c, 1, 2, 3)
	if _, err := c.Apply(graph.Lookup("mod"), list(x, y), nil); err == nil || c.Err() != nil {
		t.Fatalf("Apply returned %v and kept %v", err, c.Err())
	}
	z := c.Op("matmul", c.Calls("moments", nil, c.Add(x, y))[1], c.Scalar(f32, 1))
	const want = "add(float32[2], float32[3]): shapes [2] and [3] do not broadcast"
	_, err := c.Gradients(z, z, list(x))
	mustSay(t, err, want)
	_, err = c.Finish(list(z), nil)
	mustSay(t, err, want)
}

func TestGuardIndicesWrapsEveryCheckedIndex(t *testing.T) {
	c := graphtest.NewCase(1)
	c.GuardIndices = func(indices *graph.Value) *graph.Value { return c.Fill(indices.Type, graph.Padding) }
	x, stray := c.Values(f32, shape{1, 2}, 3), c.Values(tensor.Int32, shape{1}, 9)
	got := evaluate(t, c, c.Op("gather", x, stray), c.Op("index_add", x, stray, x), c.Call("one_hot", attrs{"depth": 2}, stray),
		c.Op("softmax_cross_entropy", x, stray))
	equalValues(t, got, [][]float64{{0, 0}, {3, 3}, {0, 0}, {0}})
}

func TestAttrKeysTellMeaningsApart(t *testing.T) {
	c := graphtest.NewCase(1)
	x := c.Random(f32, 2, 3)
	sum := func(axes ...int) string { return c.Call("sum", attrs{"axes": axes}, x).Node.Attrs.Key() }
	if all := c.Sum(x).Node.Attrs.Key(); sum(-1, 0) != all || sum(0) == all || sum() == all {
		t.Errorf("the keys are %q, %q, %q and %q", all, sum(-1, 0), sum(0), sum())
	}
	literal := func(dtype tensor.DType, x float64) string { return c.Scalar(dtype, x).Node.Attrs.Key() }
	if zero := literal(f32, 0); zero != literal(f32, 0) || zero == literal(f32, 1) || zero == literal(tensor.Int32, 0) {
		t.Errorf("the key of a zero is %q", zero)
	}
}
