package graph_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

// program traces a random computation on 2 x 3 matrices, either with loops and guards or unrolled and flat.
type program struct {
	*graphtest.Case
	t             *testing.T
	flat          bool
	weight, table *graph.Value
	bias          *graph.Value
}

type turnFunc func(carries, slices []*graph.Value, turn *graph.Value) (next, outputs []*graph.Value)

func scan(t *testing.T, c *graphtest.Case, s graph.Scan, body turnFunc) (last, stacked []*graph.Value) {
	t.Helper()
	loop, err := c.BeginScan(s)
	must(t, err)
	last, stacked, err = loop.EndScan(body(loop.Carries, loop.Slices, loop.Turn))
	must(t, err)
	return last, stacked
}

func (p *program) scan(s graph.Scan, body turnFunc) (last, stacked []*graph.Value) {
	if !p.flat {
		return scan(p.t, p.Case, s, body)
	}
	last = s.Carries
	turns := make([][]*graph.Value, s.Length)
	for i := range s.Length {
		if s.Reverse {
			i = s.Length - 1 - i
		}
		var parts []*graph.Value
		for _, sequence := range s.Sequences {
			parts = append(parts, p.Reshape(p.Call("slice", attrs{"axis": 0, "begin": i, "end": i + 1}, sequence), sequence.Shape[1:]))
		}
		last, turns[i] = body(last, parts, p.Scalar(tensor.Int32, float64(i)))
	}
	for i := range turns[0] {
		var rows []*graph.Value
		for _, outputs := range turns {
			rows = append(rows, p.Reshape(outputs[i], slices.Concat(shape{1}, outputs[i].Shape)))
		}
		stacked = append(stacked, p.Concat(0, rows...))
	}
	return last, stacked
}

// block applies some random steps to values, and returns them with the results. The seed decides the steps.
func (p *program) block(seed uint64, values []*graph.Value, turn *graph.Value, depth int) []*graph.Value {
	random := rand.New(rand.NewPCG(seed, 1))
	values = slices.Clone(values)
	for range 4 {
		x, y := values[random.IntN(len(values))], values[len(values)-1-random.IntN(2)]
		inner := random.Uint64()
		switch kind := random.IntN(11); {
		case kind < 2:
			x = p.Op("tanh", p.Op("matmul", p.Mul(x, p.bias), p.weight))
		case kind == 2:
			x = p.Op("sin", p.Add(p.Mul(x, y), p.bias))
		case kind == 3:
			x = p.Mul(p.Op("softmax", x), p.Op("stop_gradient", y))
		case kind == 4:
			x = p.Mul(x, p.Op("gather", p.table, p.Add(turn, p.Call("iota", attrs{"length": 2}))))
		case kind == 5:
			x = p.custom(x, y)
		case kind == 6:
			gradients, err := p.Gradients(p.Sum(p.Op("sin", y)), p.Scalar(f32, 1), list(y))
			must(p.t, err)
			x = p.Add(x, gradients[0])
		case kind < 9 && depth > 0:
			x = p.branch(inner, x, y, turn, depth-1)
		case depth > 0:
			values = append(values, p.loop(inner, x, y, depth-1)...)
			continue
		}
		values = append(values, x)
	}
	return values
}

func (p *program) custom(x, y *graph.Value) *graph.Value {
	output := p.Op("tanh", p.Op("matmul", x, p.weight))
	upstream := p.Placeholder(output.Type)
	results, err := p.CustomGradient(list(x), list(output), list(upstream), list(p.Mul(upstream, p.Add(output, y))))
	must(p.t, err)
	return results[0]
}

func (p *program) branch(seed uint64, x, y, turn *graph.Value, depth int) *graph.Value {
	condition := p.Op("greater", p.Op("sin", p.Scale(p.Sum(x), 5)), p.Scalar(f32, 0))
	if p.Guard != nil {
		condition = p.Op("and", p.Guard, condition)
	}
	guard := condition
	if p.flat {
		guard = nil
	}
	gated := *p
	gated.weight, gated.table, gated.bias = p.Op("gate", p.weight, condition), p.Op("gate", p.table, condition), p.Op("gate", p.bias, condition)
	restore := p.Guarded(guard)
	values := gated.block(seed, list(p.Op("gate", x, condition), p.Op("gate", y, condition)), turn, depth)
	restore()
	return p.Select(condition, values[len(values)-1], y)
}

func (p *program) loop(seed uint64, x, y *graph.Value, depth int) []*graph.Value {
	length := 1 + int(seed%3)
	ramp := p.Reshape(p.Call("iota", attrs{"length": length, "dtype": f32}), shape{length, 1, 1})
	s := graph.Scan{Length: length, Reverse: seed%5 < 2, Carries: list(x, y), Sequences: list(p.Op("cos", p.Add(y, ramp)))}
	last, stacked := p.scan(s, func(carries, parts []*graph.Value, turn *graph.Value) (next, outputs []*graph.Value) {
		values := p.block(seed, list(x, carries[0], parts[0], carries[1]), turn, depth)
		random := rand.New(rand.NewPCG(seed, 2))
		pick := func() *graph.Value { return values[random.IntN(len(values))] }
		return list(values[len(values)-1], pick()), list(pick())
	})
	return list(last[1], p.Add(last[0], p.Call("mean", attrs{"axes": 0}, p.Mul(stacked[0], ramp))))
}

// derivatives returns a random program's value, and its gradients of the first two orders.
func derivatives(t *testing.T, seed uint64, flat bool) (values [][]float64, g *graph.Graph) {
	p := &program{Case: graphtest.NewCase(seed), t: t, flat: flat}
	x, y := p.Random(f32, 2, 3), p.Random(f32, 2, 3)
	p.weight, p.table, p.bias = p.Random(f32, 3, 3), p.Random(f32, 4, 3), p.Random(f32, 3)
	sources := list(x, y, p.weight, p.table, p.bias)
	results := p.loop(seed, x, y, 2)
	all := results
	for range 2 {
		loss := p.Scalar(f32, 0)
		for _, result := range results {
			loss = p.Add(loss, p.Sum(p.Op("sin", result)))
		}
		gradients, err := p.Gradients(loss, p.Scalar(f32, 1), sources)
		must(t, err)
		for i := range gradients {
			if gradients[i] == nil {
				gradients[i] = p.Fill(sources[i].Type, 0)
			}
		}
		results = gradients
		all = slices.Concat(all, results)
	}
	g, err := p.Finish(all, nil)
	must(t, err)
	return interpret(t, p.Interpreter(), g), g
}

func TestLoopsAndBranchesEqualTheirFlatFormsUpToSecondGradients(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(150) {
		got, g := derivatives(t, seed, false)
		want, _ := derivatives(t, seed, true)
		equalValues(t, got, want)
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
		graph.Walk(g.Nodes, func(n *graph.Node, turns float64) {
			if turns > 1 {
				seen[n.Op.Name]++
			}
		})
	}
	if seen["scan"] < 100 || seen["if"] < 100 {
		t.Errorf("the loops held only %d loops and %d branches", seen["scan"], seen["if"])
	}
}

// recurrence returns the graph of a small RNN's gradients.
func recurrence(t *testing.T, length int) *graph.Graph {
	c := graphtest.NewCase(1)
	xs, kernel, recurrent := c.Random(f32, length, 2, 5), c.Random(f32, 5, 3), c.Random(f32, 3, 3)
	s := graph.Scan{Length: length, Carries: list(c.Random(f32, 2, 3)), Sequences: list(xs)}
	last, _ := scan(t, c, s, func(h, x []*graph.Value, _ *graph.Value) (next, outputs []*graph.Value) {
		state := c.Op("tanh", c.Add(c.Op("matmul", c.Scale(x[0], 2), kernel), c.Op("matmul", h[0], recurrent)))
		return list(state), list(state)
	})
	gradients, err := c.Backward(last, list(xs, kernel, recurrent))
	must(t, err)
	g, err := c.Finish(gradients, nil)
	must(t, err)
	return g
}

func TestOnlyProductsWithTheCarryStayInALoop(t *testing.T) {
	inside, outside, size := 0, 0, 0
	graph.Walk(recurrence(t, 7).Nodes, func(n *graph.Node, turns float64) {
		size++
		if n.Op.Contraction && turns > 1 {
			inside++
		} else if n.Op.Contraction {
			outside++
		}
	})
	if inside != 2 || outside != 4 {
		t.Errorf("%d products are in loops and %d outside, not one each way and the other four", inside, outside)
	}
	graph.Walk(recurrence(t, 700).Nodes, func(*graph.Node, float64) { size-- })
	if size != 0 {
		t.Errorf("a longer sequence changes the number of nodes by %d", -size)
	}
}

func TestALoopOverLargeBlocksStacksNoneOfThem(t *testing.T) {
	const turns, side = 10_000, 500
	c := graphtest.NewCase(1)
	weight := c.Input("weight", tensor.Type{DType: f32, Shape: shape{1, side}}, false)
	columns := c.Input("columns", tensor.Type{DType: f32, Shape: shape{turns, side, 1}}, false)
	s := graph.Scan{Length: turns, Carries: list(c.Scalar(f32, 0)), Sequences: list(columns)}
	last, _ := scan(t, c, s, func(sum, column []*graph.Value, _ *graph.Value) (next, outputs []*graph.Value) {
		return list(c.Add(sum[0], c.Sum(c.Op("exp", c.Op("matmul", column[0], weight))))), nil
	})
	g, err := c.Finish(last, nil)
	must(t, err)
	graph.Walk(g.Nodes, func(n *graph.Node, _ float64) {
		if n.Outputs[0].Shape.Size() > turns*side {
			t.Errorf("%s gives %v", n.Op.Name, n.Outputs[0].Type)
		}
	})
}

func TestAGatherInALoopKeepsItsGradientSparse(t *testing.T) {
	c := graphtest.NewCase(1)
	table, ids := c.Random(f32, 50, 3), c.Values(tensor.Int32, shape{3, 1}, 7, 9, 7)
	s := graph.Scan{Length: 3, Carries: list(c.Random(f32, 1, 3)), Sequences: list(ids)}
	last, _ := scan(t, c, s, func(h, id []*graph.Value, _ *graph.Value) (next, outputs []*graph.Value) {
		return list(c.Add(c.Scale(h[0], 2), c.Op("gather", table, id[0]))), nil
	})
	indices, rows, ok := c.SparseRows(gradientOfSum(t, c, last[0], table))
	if !ok {
		t.Fatal("the gradient is dense")
	}
	equalValues(t, evaluate(t, c, indices, rows), [][]float64{{7, 9, 7}, {4, 4, 4, 2, 2, 2, 1, 1, 1}})
}

func TestALoopKeepsOnlyWhatIsUsed(t *testing.T) {
	c := graphtest.NewCase(1)
	x := vector(c, 1, 2)
	s := graph.Scan{Length: 2, Carries: list(x, x, x), Sequences: list(c.Random(f32, 2, 2))}
	last, _ := scan(t, c, s, func(h, parts []*graph.Value, _ *graph.Value) (next, outputs []*graph.Value) {
		return list(c.Add(h[0], h[1]), c.Scale(h[1], 3), c.Mul(h[2], parts[0])), list(h[0])
	})
	g, err := c.Finish(last[:1], nil)
	must(t, err)
	n := g.Outputs[0].Node
	if got := opNames(n.Body().Nodes); len(n.Inputs) != 2 || len(n.Outputs) != 2 || got != "parameter parameter literal add mul" {
		t.Errorf("the loop has %d inputs, %d results and the body %s", len(n.Inputs), len(n.Outputs), got)
	}
	equalValues(t, interpret(t, c.Interpreter(), g), [][]float64{{5, 10}})
}

func TestALoopWithNoTurnsPassesItsCarriesAndTheirGradients(t *testing.T) {
	c := graphtest.NewCase(1)
	x := vector(c, 1, 2)
	last, stacked := scan(t, c, graph.Scan{Carries: list(x)}, func(h, _ []*graph.Value, _ *graph.Value) (next, outputs []*graph.Value) {
		return list(c.Mul(h[0], x)), h
	})
	equalValues(t, evaluate(t, c, last[0], stacked[0], gradientOfSum(t, c, last[0], x)), [][]float64{{1, 2}, {}, {1, 1}})
}

func TestACopyOfALoopHasTheGradientOfItsOwnInputs(t *testing.T) {
	c := graphtest.NewCase(1)
	factor, other := vector(c, 2), vector(c, 3)
	s := graph.Scan{Length: 2, Carries: list(vector(c, 1))}
	last, _ := scan(t, c, s, func(h, _ []*graph.Value, _ *graph.Value) (next, outputs []*graph.Value) {
		return list(c.Div(h[0], factor)), nil
	})
	inputs := slices.Clone(last[0].Node.Inputs)
	inputs[slices.Index(inputs, factor)] = other
	copied := c.Copy(last[0].Node, inputs)[0]
	equalValues(t, evaluate(t, c, copied, gradientOfSum(t, c, copied, other)), [][]float64{{1.0 / 9}, {-2.0 / 27}})
}

func TestEachTurnDrawsItsOwnRandomNumbersAndItsGradientSeesThem(t *testing.T) {
	c := graphtest.NewCase(1)
	x := vector(c, 1)
	_, stacked := scan(t, c, graph.Scan{Length: 3}, func(_, _ []*graph.Value, _ *graph.Value) (next, outputs []*graph.Value) {
		_, inner := scan(t, c, graph.Scan{Length: 3}, func(_, _ []*graph.Value, _ *graph.Value) (next, outputs []*graph.Value) {
			return nil, list(c.Mul(x, c.Draw("random_uniform", shape{1})))
		})
		return nil, inner
	})
	got := evaluate(t, c, stacked[0], c.Sum(stacked[0]), gradientOfSum(t, c, stacked[0], x))
	if len(slices.Compact(slices.Sorted(slices.Values(got[0])))) != 9 {
		t.Errorf("the turns drew %v", got[0])
	}
	equalValues(t, got[2:], got[1:2])
}

// halve traces a while loop that halves x until it is below 1, and adds up the numbers of its turns.
func halve(t *testing.T, c *graphtest.Case, x *graph.Value, maxTurns int) []*graph.Value {
	large := func(v *graph.Value) *graph.Value { return c.Op("greater_equal", c.Sum(v), c.Scalar(f32, 1)) }
	loop, err := c.BeginWhile(large(x), list(x, c.Scalar(tensor.Int32, 0)), maxTurns)
	must(t, err)
	half := c.Scale(loop.Carries[0], 0.5)
	last, err := loop.EndWhile(large(half), list(half, c.Add(loop.Carries[1], loop.Turn)))
	must(t, err)
	return last
}

func TestAWhileLoopStopsAtItsConditionOrItsBound(t *testing.T) {
	c := graphtest.NewCase(1)
	all := slices.Concat(halve(t, c, vector(c, 12), 100), halve(t, c, vector(c, 12), 2), halve(t, c, vector(c, 0.5), 100))
	equalValues(t, evaluate(t, c, all...), [][]float64{{0.75}, {6}, {3}, {1}, {0.5}, {0}})
}

func TestAGradientMayNotReachAWhileLoop(t *testing.T) {
	c := graphtest.NewCase(1)
	x := vector(c, 12)
	_, err := c.Backward(halve(t, c, x, 5), list(x))
	mustSay(t, err, "a gradient reaches a while loop, which has none; use scan, or put stop_gradient on its results")
}

func TestAGradientThatCannotBeStackedNamesItsLayer(t *testing.T) {
	c := graphtest.NewCase(1)
	x := vector(c, 3)
	c.Origin = graph.Origin{Scope: "layer1", Component: "mine (my.wasm)"}
	s := graph.Scan{Length: 2, Carries: list(c.Reshape(x, slices.Repeat(tensor.Shape{1}, 16)))}
	last, _ := scan(t, c, s, func(h, _ []*graph.Value, _ *graph.Value) (next, outputs []*graph.Value) {
		return list(c.Mul(h[0], h[0])), nil
	})
	_, err := c.Backward(last, list(x))
	mustSay(t, err, `in "layer1", mine (my.wasm): the gradient of a loop: stacking `+s.Carries[0].String()+
		" over a loop's 2 turns: a shape has 17 axes; the limit is 16")
}

func TestACarryThatNoGradientReachesNeedsNoRule(t *testing.T) {
	c := graphtest.NewCase(1)
	x := vector(c, 3)
	s := graph.Scan{Length: 2, Carries: list(x, x)}
	last, _ := scan(t, c, s, func(h, _ []*graph.Value, _ *graph.Value) (next, outputs []*graph.Value) {
		return list(c.Mul(h[0], x), halve(t, c, c.Add(h[0], h[1]), 9)[0]), nil
	})
	equalValues(t, evaluate(t, c, gradientOfSum(t, c, last[0], x)), [][]float64{{27}})
}

func TestLoopsRefuseWhatDoesNotFit(t *testing.T) {
	c := graphtest.NewCase(1)
	x := vector(c, 1, 2)
	_, err := c.BeginScan(graph.Scan{Length: 3, Sequences: list(x)})
	mustSay(t, err, "sequence 0 is float32[2], but its first axis must have the loop's length, 3")
	_, err = c.BeginWhile(x, nil, 1)
	mustSay(t, err, "the condition must be a bool scalar, not float32[2]")

	loop, err := c.BeginScan(graph.Scan{Length: 3, Carries: list(x)})
	must(t, err)
	inside := c.Sum(loop.Carries[0])
	_, _, err = loop.EndScan(list(inside), nil)
	if err == nil || !strings.Contains(err.Error(), "carry 0 starts as float32[2], but the body makes it float32[]") || c.InLoop() {
		t.Errorf("a carry that changes its shape gives: %v", err)
	}
	_, err = c.Finish(list(inside), nil)
	mustSay(t, err, "a value from inside a custom gradient or a loop's body is used outside it")
}

// counter is a host function that counts its calls, and returns zeros.
type counter struct {
	calls int
	after func()
}

func (*counter) Key() string { return "counter" }

func (f *counter) Call(context.Context, int, []*tensor.Tensor, []*tensor.Tensor) error {
	f.calls++
	if f.after != nil {
		f.after()
	}
	return nil
}

func TestAnEffectRunsInTheTurnsWhoseGuardHolds(t *testing.T) {
	c := graphtest.NewCase(1)
	effect := &counter{}
	s := graph.Scan{Length: 5, Sequences: list(c.Values(tensor.Bool, shape{5}, 1, 0, 0, 1, 0))}
	scan(t, c, s, func(_, wanted []*graph.Value, _ *graph.Value) (next, outputs []*graph.Value) {
		defer c.Guarded(wanted[0])()
		c.Calls("host_call", attrs{"func": effect, "results": []tensor.Type{}}, vector(c, 1))
		return nil, nil
	})
	g, err := c.Finish(nil, nil)
	must(t, err)
	interpret(t, c.Interpreter(), g)
	if effect.calls != 2 {
		t.Errorf("the effect ran %d times", effect.calls)
	}
}

func TestCancellingEndsALongLoop(t *testing.T) {
	c := graphtest.NewCase(1)
	ctx, cancel := context.WithCancel(t.Context())
	effect := &counter{after: cancel}
	loop, err := c.BeginWhile(c.Scalar(tensor.Bool, 1), nil, 1<<30)
	must(t, err)
	c.Calls("host_call", attrs{"func": effect, "results": []tensor.Type{}}, loop.Turn)
	_, err = loop.EndWhile(c.Scalar(tensor.Bool, 1), nil)
	must(t, err)
	g, err := c.Finish(nil, nil)
	must(t, err)
	it := c.Interpreter()
	it.Start(g)
	if err := it.Run(ctx, g.Nodes); !errors.Is(err, context.Canceled) || effect.calls != 1 {
		t.Errorf("after %d turns: %v", effect.calls, err)
	}
}

// While the inner loop is traced, nothing says yet that the outer carry will differ between the replicas.
func TestACarryOfAnInnerLoopIsPerReplicaIfTheOuterOneBecomesSo(t *testing.T) {
	c := graphtest.NewCase(1)
	zero, own := c.Scalar(f32, 0), c.Input("own", tensor.Type{DType: f32}, true)
	s := graph.Scan{Length: 2, Carries: list(zero)}
	last, _ := scan(t, c, s, func(outer, _ []*graph.Value, _ *graph.Value) (next, outputs []*graph.Value) {
		sums, _ := scan(t, c, s, func(inner, _ []*graph.Value, _ *graph.Value) (next, outputs []*graph.Value) {
			return list(c.Add(inner[0], outer[0])), nil
		})
		return list(c.Add(sums[0], own)), nil
	})
	g, err := c.Finish(last, nil)
	must(t, err)
	graph.Walk(g.Nodes, func(n *graph.Node, turns float64) {
		if n.Op.Name == "parameter" && !n.Outputs[0].PerReplica {
			t.Errorf("parameter %d of a body with %v turns is mirrored", n.Attrs.Int("index"), turns)
		}
	})
}
