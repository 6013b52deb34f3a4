package devicetest

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

// Scan adds a scan whose body is traced by turn. It returns the last carries, and then the stacked outputs.
func Scan(t testing.TB, b *graph.Builder, s graph.Scan, turn func(*graph.Loop) (carries, outputs []*graph.Value)) []*graph.Value {
	t.Helper()
	loop, err := b.BeginScan(s)
	must(t, err)
	last, stacked, err := loop.EndScan(turn(loop))
	must(t, err)
	return slices.Concat(last, stacked)
}

// While adds a while loop that stops after as many turns as the int32 scalar turns says, and returns its last carries.
func While(
	t testing.TB, b *graph.Builder, turns *graph.Value, maxTurns int, carries []*graph.Value, turn func(*graph.Loop) []*graph.Value,
) []*graph.Value {
	t.Helper()
	loop, err := b.BeginWhile(b.Op("less", b.Like(turns, 0), turns), carries, maxTurns)
	must(t, err)
	next := turn(loop)
	last, err := loop.EndWhile(b.Op("less", b.Add(loop.Turn, b.Like(turns, 1)), turns), next)
	must(t, err)
	return last
}

// If returns what then traces if condition holds, and else otherwise. It is a real branch if then has a costly op, such as a product.
func If(b *graph.Builder, condition, otherwise *graph.Value, then func() *graph.Value) *graph.Value {
	guard := condition
	if outer := b.Guard; outer != nil {
		restore := b.Guarded(nil)
		guard = b.Op("and", outer, condition)
		restore()
	}
	restore := b.Guarded(guard)
	result := then()
	restore()
	return b.Select(condition, result, otherwise)
}

func countOps(g *graph.Graph, op string) (count int) {
	graph.Walk(g.Nodes, func(n *graph.Node, _ float64) {
		if n.Op.Name == op {
			count++
		}
	})
	return count
}

// testLoops makes a loop's turn of each step that tests variables, since a carry invites the same mistakes when it is updated in place.
func testLoops(t *testing.T, device devices.Device) {
	steps := stateSteps()
	steps["product with itself"] = func(c *graphtest.Case, u, v, x *graph.Value) (newU, newV *graph.Value, outputs []*graph.Value) {
		float := func(y *graph.Value) *graph.Value { return c.Cast(c.Op("sign", y), tensor.Float32) }
		return c.Cast(c.Op("matmul", float(u), float(v)), u.DType), c.Add(v, x), nil
	}
	for i, name := range slices.Sorted(maps.Keys(steps)) {
		t.Run(name, func(t *testing.T) { testLoopsOf(t, device, steps[name], tensor.Float32, 1+i%2) })
		if i%2 == 0 {
			dtype := []tensor.DType{tensor.Float16, tensor.Int64, tensor.Int32}[i/2%3]
			t.Run(name+"/"+dtype.String(), func(t *testing.T) { testLoopsOf(t, device, steps[name], dtype, 1) })
		}
	}
	t.Run("alternating", func(t *testing.T) { testAlternatingCarries(t, device) })
	t.Run("spent sequences", func(t *testing.T) { testSpentSequences(t, device) })
	t.Run("nothing to carry", func(t *testing.T) { testBareLoops(t, device) })
}

func testLoopsOf(t *testing.T, device devices.Device, step stateStep, dtype tensor.DType, replicas int) {
	const side, length = 9, 3
	tw, c := newTwins(t, device, replicas), graphtest.NewCase(1)
	square := tensor.Type{DType: dtype, Shape: tensor.Shape{side, side}}
	sequence := tensor.Type{DType: dtype, Shape: tensor.Shape{length, side, side}}
	u, v := tw.declare(graph.Variable{Type: square}), tw.declare(graph.Variable{Type: square})
	state, xs := list(c.Variable(u), c.Variable(v)), c.Input("xs", sequence, false)
	turn := func(loop *graph.Loop, x *graph.Value) (carries, outputs []*graph.Value) {
		newU, newV, outputs := step(c, loop.Carries[0], loop.Carries[1], x)
		if newV == nil {
			newV = loop.Carries[1]
		}
		return list(newU, newV), outputs
	}
	scan := func(turns int, reverse bool) []*graph.Value {
		first := c.Call("slice", graph.Attrs{"axis": 0, "end": turns}, xs)
		s := graph.Scan{Length: turns, Reverse: reverse, Carries: state, Sequences: list(first)}
		return Scan(t, &c.Builder, s, func(loop *graph.Loop) (_, _ []*graph.Value) { return turn(loop, loop.Slices[0]) })
	}
	x := c.Reshape(c.Call("slice", graph.Attrs{"axis": 0, "end": 1}, xs), square.Shape)
	turns := c.Input("turns", tensor.Type{DType: tensor.Int32}, false)
	repeated := While(t, &c.Builder, turns, 2, state, func(loop *graph.Loop) []*graph.Value {
		carries, _ := turn(loop, x)
		return carries
	})
	outputs := slices.Concat(repeated, scan(0, false), scan(2, true))
	updating := scan(length, false)
	updates := []graph.Update{{Variable: u, Value: updating[0]}, {Variable: v, Value: updating[1]}}
	g, err := c.Finish(append(outputs, updating[2:]...), updates)
	must(t, err)

	run := tw.compile(slices.Repeat([]*graph.Graph{g}, replicas)...)
	for _, turns := range []int{1, 0, 5} {
		feed := devices.Feed{"xs": wholeNumbers(sequence, turns), "turns": tensor.Scalar(tensor.Int32, float64(turns))}
		run(slices.Repeat([]devices.Feed{feed}, replicas)...)
		tw.write(u, turns+10) // before the values outgrow what is exact
		tw.write(v, turns+20)
	}
}

// testAlternatingCarries has carries that cannot be updated in place, in loops of odd and even lengths inside another.
func testAlternatingCarries(t *testing.T, device devices.Device) {
	const side = 67
	c := graphtest.NewCase(1)
	shift := tensor.New(tensor.Float32, tensor.Shape{side, side})
	for row := range side {
		shift.Set(row*side+(row+1)%side, 1)
	}
	w := c.Fed(shift)
	shifted := func(x *graph.Value, turns int) *graph.Value {
		return Scan(t, &c.Builder, graph.Scan{Length: turns, Carries: list(x)}, func(loop *graph.Loop) (_, _ []*graph.Value) {
			return list(c.Op("matmul", loop.Carries[0], w)), nil
		})[0]
	}
	first := c.Fed(wholeNumbers(shift.Type(), 1))
	outputs := Scan(t, &c.Builder, graph.Scan{Length: 3, Carries: list(first, first)}, func(loop *graph.Loop) (_, _ []*graph.Value) {
		odd, even := shifted(loop.Carries[0], 3), shifted(loop.Carries[1], 2)
		return list(even, odd), list(shifted(odd, 1))
	})
	newTwins(t, device, 1).compile(finish(t, c, outputs...))(c.Feed)
}

// testSpentSequences has sequences that only their loop reads. A stack may take such memory only if no turn still needs it.
func testSpentSequences(t *testing.T, device devices.Device) {
	type value = *graph.Value
	c := graphtest.NewCase(1)
	flip := func(x value) value { return c.Call("transpose", graph.Attrs{"permutation": []int{1, 0}}, x) }
	sequence := tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{3, 9, 9}}
	var outputs []value
	for i, turn := range []func(h, x value) (next, y value){
		func(h, x value) (next, y value) { return c.Add(h, x), c.Sub(h, x) },
		func(h, x value) (next, y value) { return h, flip(x) },
		func(h, x value) (next, y value) { return c.Add(flip(flip(h)), x), flip(h) },
		func(h, x value) (next, y value) { return c.Add(flip(h), x), h },
		func(h, x value) (next, y value) { return x, c.Op("neg", h) },
		func(h, x value) (next, y value) {
			next = c.Sub(h, x)
			return next, next
		},
	} {
		s := graph.Scan{Length: 3, Reverse: i%2 == 0, Carries: list(c.Values(tensor.Float32, sequence.Shape[1:], 1, 2, 3, 4))}
		s.Sequences = list(c.Op("neg", c.Fed(wholeNumbers(sequence, i))))
		results := Scan(t, &c.Builder, s, func(loop *graph.Loop) (_, _ []value) {
			next, y := turn(loop.Carries[0], loop.Slices[0])
			return list(next), list(y)
		})
		outputs = append(outputs, results[0], c.Op("neg", results[1])) // an output would get memory of its own
	}
	newTwins(t, device, 1).compile(finish(t, c, outputs...))(c.Feed)
}

// testBareLoops has scans without carries, sequences or elements, and one that draws numbers.
func testBareLoops(t *testing.T, device devices.Device) {
	c := graphtest.NewCase(1)
	x, empty := c.Values(tensor.Float32, tensor.Shape{4, 3}, 1, 2, 3, 4, 5), c.Random(tensor.Float32, 4, 0, 2)
	mapped := Scan(t, &c.Builder, graph.Scan{Length: 4, Sequences: list(x, empty)}, func(loop *graph.Loop) (_, _ []*graph.Value) {
		return nil, list(c.Sum(loop.Slices[0]), c.Op("neg", loop.Slices[1]), c.Sum(loop.Slices[1]), x)
	})
	counted := Scan(t, &c.Builder, graph.Scan{Length: 5, Reverse: true}, func(loop *graph.Loop) (_, _ []*graph.Value) {
		return nil, list(c.Mul(loop.Turn, loop.Turn), c.Draw("random_uniform", tensor.Shape{3}))
	})
	s := graph.Scan{Length: 3, Carries: list(empty, c.Values(tensor.Bool, tensor.Shape{2}, 0, 1))}
	carried := Scan(t, &c.Builder, s, func(loop *graph.Loop) (_, _ []*graph.Value) {
		return list(c.Op("neg", loop.Carries[0]), c.Op("not", loop.Carries[1])), loop.Carries
	})
	newTwins(t, device, 1).compile(finish(t, c, slices.Concat(mapped, counted, carried)...))(c.Feed)
}

var flagType = tensor.Type{DType: tensor.Bool}

func flag(holds bool) *tensor.Tensor {
	if holds {
		return tensor.Scalar(tensor.Bool, 1)
	}
	return tensor.Scalar(tensor.Bool, 0)
}

// testBranches takes and skips branches in every order: a result of an earlier run must not show through.
func testBranches(t *testing.T, device devices.Device) {
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float16} {
		t.Run(dtype.String(), func(t *testing.T) {
			tw, c := newTwins(t, device, 1), graphtest.NewCase(1)
			square := tensor.Type{DType: dtype, Shape: tensor.Shape{5, 5}}
			v := tw.declare(graph.Variable{Type: square})
			x, old := c.Input("x", square, true), c.Variable(v)
			outer, inner := c.Input("outer", flagType, true), c.Input("inner", flagType, true)
			var bare *graph.Value
			next := If(&c.Builder, outer, old, func() *graph.Value {
				bare = c.Op("matmul", old, x)
				y := c.Op("sign", bare)
				return If(&c.Builder, inner, y, func() *graph.Value { return c.Op("sign", c.Op("matmul", y, y)) })
			})
			g, err := c.Finish(list(bare, next, old), []graph.Update{{Variable: v, Value: next}})
			must(t, err)
			if countOps(g, "if") < 2 {
				t.Fatalf("the graph lacks its branches:\n%s", listing(g))
			}
			run := tw.compile(g)
			for i, taken := range [][2]bool{{true, true}, {false, true}, {true, false}, {false, false}, {true, true}} {
				run(devices.Feed{"x": wholeNumbers(square, i), "outer": flag(taken[0]), "inner": flag(taken[1])})
			}
		})
	}
}

func testBodiesOnReplicas(t *testing.T, device devices.Device) {
	for _, shards := range [][]int{{4, 4}, {3, 1}, {0, 5}, {2, 3, 2}} {
		t.Run(fmt.Sprint(shards), func(t *testing.T) {
			tw := newTwins(t, device, len(shards))
			weights := tw.declare(graph.Variable{Type: shardType(5)})
			var graphs []*graph.Graph
			byRows := map[int]*graph.Graph{}
			for _, rows := range shards {
				if byRows[rows] == nil {
					byRows[rows] = recurrentStep(t, rows, weights)
				}
				graphs = append(graphs, byRows[rows])
			}
			run := tw.compile(graphs...)
			for seed := range 3 {
				var feeds []devices.Feed
				for replica, rows := range shards {
					feeds = append(feeds, devices.Feed{
						"x": wholeNumbers(shardType(rows), 10*seed+replica), "all": flag(seed != 1), "own": flag((seed+replica)%2 == 0),
						"turns": tensor.Scalar(tensor.Int32, float64(seed+replica)),
					})
				}
				run(feeds...)
			}
		})
	}
}

// recurrentStep is a training step with bodies that all replicas share, bodies that differ only in what they hold
// or in who runs them, and loops and branches that each replica leaves or takes on its own.
func recurrentStep(t *testing.T, rows int, weights *graph.Variable) *graph.Graph {
	c := graphtest.NewCase(1)
	x, w := c.Input("x", shardType(rows), true), c.Variable(weights)
	repeat := func(first *graph.Value, turn func(*graph.Value) *graph.Value) *graph.Value {
		return Scan(t, &c.Builder, graph.Scan{Length: 2, Carries: list(first)}, func(loop *graph.Loop) (_, _ []*graph.Value) {
			return list(turn(loop.Carries[0])), nil
		})[0]
	}
	y := repeat(x, func(h *graph.Value) *graph.Value { return c.Add(c.Op("matmul", h, w), x) })
	loss := c.Sum(y)
	gradients, err := c.Gradients(loss, c.Like(loss, 1), list(w))
	must(t, err)
	direction := c.Op("sign", c.Op("all_reduce", gradients[0]))
	next := If(&c.Builder, c.Input("all", flagType, false), w, func() *graph.Value { return c.Op("sign", c.Op("matmul", w, direction)) })

	numbered := func(v *graph.Value) *graph.Value { return c.CallHost(addReplica, v)[0] }
	turns := c.Input("turns", tensor.Type{DType: tensor.Int32}, true)
	own := list(
		repeat(w, numbered),
		repeat(w, func(h *graph.Value) *graph.Value { return repeat(h, numbered) }),
		repeat(w, func(h *graph.Value) *graph.Value { return c.Add(h, c.Like(h, float64(rows))) }),
		repeat(w, func(h *graph.Value) *graph.Value { return c.Sub(h, c.Like(h, float64(rows))) }),
		If(&c.Builder, c.Input("own", flagType, true), w, func() *graph.Value { return c.Op("matmul", w, w) }),
		While(t, &c.Builder, turns, 3, list(w), func(loop *graph.Loop) []*graph.Value { return list(c.Add(loop.Carries[0], w)) })[0],
	)
	g, err := c.Finish(slices.Concat(list(y), own, c.Calls("all_reduce", nil, own...)), []graph.Update{{Variable: weights, Value: next}})
	must(t, err)
	return g
}
