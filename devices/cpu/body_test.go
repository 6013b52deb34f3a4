package cpu_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/devicetest"
)

func list(values ...*graph.Value) []*graph.Value { return values }

// gru returns the states of a gated recurrent unit over xs, which is [length, rows, channels].
func (n *network) gru(t testing.TB, xs *graph.Value, units int) *graph.Value {
	first := n.Fill(tensor.Type{DType: xs.DType, Shape: tensor.Shape{xs.Shape[1], units}}, 0)
	gate := func(all *graph.Value, i int) *graph.Value {
		return n.Call("slice", graph.Attrs{"axis": 1, "begin": i * units, "end": (i + 1) * units}, all)
	}
	s := graph.Scan{Length: xs.Shape[0], Carries: list(first), Sequences: list(n.dense(xs, 3*units))}
	return devicetest.Scan(t, &n.Builder, s, func(loop *graph.Loop) (_, _ []*graph.Value) {
		h, x := loop.Carries[0], loop.Slices[0]
		inner := n.dense(h, 3*units)
		update := n.Op("sigmoid", n.Add(gate(x, 0), gate(inner, 0)))
		reset := n.Op("sigmoid", n.Add(gate(x, 1), gate(inner, 1)))
		candidate := n.Op("tanh", n.Add(gate(x, 2), n.Mul(reset, gate(inner, 2))))
		h = n.Add(candidate, n.Mul(update, n.Sub(h, candidate)))
		return list(h), list(h)
	})[1]
}

// repeat applies turn to x that many times.
func (n *network) repeat(t testing.TB, turns int, x *graph.Value, turn func(*graph.Value) *graph.Value) *graph.Value {
	return devicetest.Scan(t, &n.Builder, graph.Scan{Length: turns, Carries: list(x)}, func(loop *graph.Loop) (_, _ []*graph.Value) {
		return list(turn(loop.Carries[0])), nil
	})[0]
}

func TestTurnsCopyNothing(t *testing.T) {
	n := newNetwork()
	xs, w := n.Random(tensor.Float32, 5, 8, 8), n.Random(tensor.Float32, 8, 8)
	s := graph.Scan{Length: 5, Carries: list(w, w, w, w, w), Sequences: list(xs)}
	results := devicetest.Scan(t, &n.Builder, s, func(loop *graph.Loop) (_, _ []*graph.Value) {
		x := loop.Slices[0]
		inPlace := n.Add(loop.Carries[0], x)
		alternating := n.Op("matmul", loop.Carries[1], w)
		stacked := n.Op("matmul", x, loop.Carries[2])
		remembered := n.Op("matmul", loop.Carries[3], x)
		return list(inPlace, alternating, stacked, remembered, loop.Carries[4]), list(stacked, loop.Carries[3], n.Op("exp", x))
	})
	plan := n.plan(t, n.finish(t, results...), 1)
	expectKernels(t, plan, "copies", 0, named("copy"))
	if inside := plan.ActivationBytes - plan.OutputBytes; inside != w.Bytes() {
		t.Errorf("the loop takes %d bytes, but its one spare carry has %d", inside, w.Bytes())
	}
}

func TestStacksOverwriteSpentSequences(t *testing.T) {
	n := newNetwork()
	const length, rows, units = 256, 16, 32
	step := n.train(t, n.Sum(n.gru(t, n.Random(tensor.Float32, length, rows, 4), units)))
	// The gradient needs both products, of three gates each, and the old states. It also gets the new states' gradient.
	const stateBytes = length * rows * units * 4
	if plan := n.plan(t, step, 1); plan.ActivationBytes > 10*stateBytes {
		t.Errorf("a recurrence takes %.1f times the memory of its states", float64(plan.ActivationBytes)/stateBytes)
	}
}

// The search for inputs to overwrite is cubic, so a loop with that many operands must do without it.
func TestALoopWithManyOperandsOverwritesNone(t *testing.T) {
	const count, length, width = 200, 4, 16
	n := newNetwork()
	x, table := n.state(length, width), n.state(width)
	s := graph.Scan{Length: length, Carries: list(table)}
	for i := range count {
		s.Sequences = append(s.Sequences, n.Scale(x, float64(i+2)))
	}
	results := devicetest.Scan(t, &n.Builder, s, func(loop *graph.Loop) (_, outputs []*graph.Value) {
		for _, slice := range loop.Slices {
			outputs = append(outputs, n.Add(slice, loop.Carries[0]))
		}
		return list(n.Op("sin", outputs[0])), outputs
	})
	n.assign(table, results[0])
	var sums []*graph.Value
	for _, stack := range results[1:] {
		sums = append(sums, n.Sum(stack))
	}
	step := n.finish(t, sums...)
	if plan := n.plan(t, step, 1); plan.ActivationBytes-plan.OutputBytes < 2*count*x.Bytes() {
		t.Errorf("the sequences and the stacks take only %d bytes", plan.ActivationBytes)
	}
	if at := n.firstMismatch(t, open(t, cpu.Config{}), step); at >= 0 {
		t.Errorf("element %d differs", at)
	}
}

func TestLoopUpdatesAVariableInPlace(t *testing.T) {
	n := newNetwork()
	table, indices := n.state(1<<12, 8), n.Values(tensor.Int32, tensor.Shape{3}, 7, 9, 7)
	n.assign(table, n.repeat(t, 3, table, func(old *graph.Value) *graph.Value {
		return n.Scatter("add", old, indices, n.Op("gather", old, indices))
	}))
	if plan := n.plan(t, n.finish(t), 1); plan.ActivationBytes > table.Bytes()/64 {
		t.Errorf("three rows take %d bytes", plan.ActivationBytes)
	}
}

func TestBodiesCountInThePlanAndShareMemory(t *testing.T) {
	const wide = 1 << 28 // which no test may allocate
	n := newNetwork()
	large := func(x *graph.Value) *graph.Value {
		return n.Sum(n.Call("transpose", graph.Attrs{"permutation": []int{1, 0}}, n.BroadcastTo(x, tensor.Shape{wide, 2})))
	}
	x := n.Random(tensor.Float32)
	for range 3 {
		x = n.repeat(t, 2, x, func(outer *graph.Value) *graph.Value { return n.repeat(t, 2, outer, large) })
	}
	const bodyBytes = 2 * (wide * 2 * 4)
	if plan := n.plan(t, n.finish(t, x), 1); plan.ActivationBytes < bodyBytes || plan.ActivationBytes > bodyBytes+4096 {
		t.Errorf("three bodies of %d bytes, one after another, take %d", bodyBytes, plan.ActivationBytes)
	}
}

func TestCompilingDoesNotDependOnTheLength(t *testing.T) {
	measure := func(length int) (kernels int, allocations float64) {
		n := newNetwork()
		xs := n.Input("xs", tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{length, 16, 8}}, true)
		program := devices.Program{Replicas: []*graph.Graph{n.train(t, n.Sum(n.gru(t, xs, 128)))}}
		device := open(t, cpu.Config{Threads: 2})
		allocations = testing.AllocsPerRun(1, func() {
			executable, err := device.Compile(program)
			must(t, err)
			kernels = len(executable.Plan().Kernels)
		})
		return kernels, allocations
	}
	shortKernels, short := measure(64)
	longKernels, long := measure(4096)
	if longKernels != shortKernels || long > 1.5*short {
		t.Errorf("64 turns take %d kernels and %v allocations, but 4096 take %d and %v", shortKernels, short, longKernels, long)
	}
}

func TestTurnsAllocateNothing(t *testing.T) {
	n := newNetwork()
	states := n.gru(t, n.Random(tensor.Float32, 20, 4, 3), 8)
	w := n.weight(tensor.Float32, 8, 8)
	product := func(x *graph.Value) *graph.Value { return n.Op("matmul", x, w) }
	y := devicetest.If(&n.Builder, n.Values(tensor.Bool, nil, 1), states, func() *graph.Value { return n.repeat(t, 3, states, product) })
	last := devicetest.While(t, &n.Builder, n.Values(tensor.Int32, nil, 5), 9, list(w), func(loop *graph.Loop) []*graph.Value {
		return list(product(loop.Carries[0]))
	})
	executable, feeds := n.load(t, n.train(t, n.Add(n.Sum(y), n.Sum(n.Op("stop_gradient", last[0])))), 2)
	expectNoAllocations(t, executable, feeds, 8)
}

func TestProfileCountsTurnsAndTimesThemOnce(t *testing.T) {
	n := newNetwork()
	turns, w := n.Values(tensor.Int32, nil, 3), n.Random(tensor.Float32, 64, 64)
	y := n.repeat(t, 4, w, func(x *graph.Value) *graph.Value {
		return devicetest.While(t, &n.Builder, turns, 10, list(x), func(loop *graph.Loop) []*graph.Value {
			return list(n.Op("matmul", loop.Carries[0], w))
		})[0]
	})
	executable, err := open(t, cpu.Config{Profile: true}).Compile(devices.Program{Replicas: []*graph.Graph{n.finish(t, y)}})
	must(t, err)
	start := time.Now()
	for range 2 {
		_, err = executable.Run(t.Context(), []devices.Feed{n.Feed})
		must(t, err)
	}
	unspent := time.Since(start)
	var got []string
	for _, k := range executable.Plan().Kernels {
		unspent -= k.Elapsed
		if op := k.Ops[0]; slices.Contains([]string{"scan", "while", "dot"}, op) {
			got = append(got, fmt.Sprint(op, " ", k.Depth, k.Turns, k.Calls))
		}
	}
	if want := []string{"scan 0 0 2", "while 1 4 8", "dot 2 40 24"}; !slices.Equal(got, want) {
		t.Errorf("got the depths, turns and calls %q, want %q", got, want)
	}
	if unspent < 0 {
		t.Errorf("the kernels took %v more than the runs", -unspent)
	}
}

func TestRecurrenceMatchesReference(t *testing.T) {
	n := newNetwork()
	step := n.train(t, n.Scale(n.Sum(n.gru(t, n.Random(tensor.Float32, 9, 16, 5), 96)), 1/math.Sqrt(9*16*96)))
	if at := n.firstMismatch(t, open(t, cpu.Config{Threads: 2}), step); at >= 0 {
		t.Errorf("element %d differs", at)
	}
}

func BenchmarkRecurrence(b *testing.B) {
	n := newNetwork()
	executable, feeds := n.load(b, n.train(b, n.Sum(n.gru(b, n.Random(tensor.Float32, 512, 16, 32), 128))), 1)
	for b.Loop() {
		_, err := executable.Run(b.Context(), feeds)
		must(b, err)
	}
}
