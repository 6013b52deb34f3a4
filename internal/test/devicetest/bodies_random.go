package devicetest

// A random graph with bodies computes on matrices of one shape, so that any value fits any op, carry or output. That gives many
// chances for a carry to be a parameter, another carry, an invariant or an output too, which is where devices go wrong.

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

const (
	mostDepth = 3 // of loops and branches inside each other
	mostTurns = 4

	randomBodyGraphs = 60 // XLA compiles each for most of a second
)

func testRandomBodies(t *testing.T, device devices.Device) {
	unstable := 0
	for seed := range uint64(randomBodyGraphs) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if seed%6 == 5 {
				testRandomBodiesOnReplicas(t, device, seed)
				return
			}
			n := newNest(t, seed, []int{3, 1, 2, 5, 0, 3, 9}[seed%7])
			if seed%5 == 4 {
				n.dtype = []tensor.DType{tensor.Float16, tensor.BFloat16}[seed/5%2]
			}
			g := finish(t, n.Case, n.build()...)
			if e := expect(t, n.Case, g); e.unstable {
				unstable++
			} else {
				e.check(t, device, n.Case, g)
			}
		})
	}
	if unstable > randomBodyGraphs/10 {
		t.Errorf("%d of %d graphs were too ill-conditioned to compare", unstable, randomBodyGraphs)
	}
}

// testRandomBodiesOnReplicas gives each replica the same program, with its own rows and conditions.
func testRandomBodiesOnReplicas(t *testing.T, device devices.Device, seed uint64) {
	var graphs []*graph.Graph
	var feeds []devices.Feed
	for replica, rows := range [][]int{{3, 2}, {2, 0, 2}, {1, 1}}[seed/6%3] {
		n := newNest(t, seed, rows)
		n.replica = replica
		outputs := n.build()
		total := n.Op("all_reduce", n.Sum(outputs[0]))
		graphs = append(graphs, finish(t, n.Case, append(outputs, total)...))
		feeds = append(feeds, n.Feed)
	}
	got := run(t, compile(t, device, graphs...), feeds...)
	for replica, want := range run(t, compile(t, reference.New(), graphs...), feeds...) {
		for i := range want {
			if err := differ(got[replica][i], want[i], 1e-4*max(1, magnitude(want[i]))); err != nil {
				t.Fatalf("replica %d, output %d: %v\n%s", replica, i, err, listing(graphs[replica]))
			}
		}
	}
}

// nest grows a graph of loops and branches.
type nest struct {
	*graphtest.Case
	t       *testing.T
	seed    uint64
	choices *rand.Rand // apart from the data's, so that the program does not depend on its rows
	dtype   tensor.DType
	rows    int
	width   int
	replica int
	// flat traces each turn of a loop anew and guards nothing, which must compute the same.
	flat bool

	weights []*graph.Value // mirrored, [width, width]
	bias    *graph.Value
	table   *graph.Value // [mostTurns, width]
	// ramp has a factor for each position, so that the order of a sequence matters.
	ramp *graph.Value
}

// scope is what a body can use.
type scope struct {
	values []*graph.Value // [rows, width]
	counts []*graph.Value // int32 scalars from 0 to mostTurns - 1
	depth  int
}

func (s scope) with(values ...*graph.Value) scope {
	s.values = slices.Concat(s.values, values)
	return s
}

func newNest(t *testing.T, seed uint64, rows int) *nest {
	n := &nest{Case: graphtest.NewCase(seed), t: t, seed: seed, choices: rand.New(rand.NewPCG(seed, 1)), dtype: tensor.Float32, rows: rows}
	n.width = []int{1, 3, 4, 8, 17}[n.choices.IntN(5)]
	return n
}

func (n *nest) chance(oneIn int) bool { return n.choices.IntN(oneIn) == 0 }

// recent prefers the last values, so that most work is needed.
func (n *nest) recent(values []*graph.Value) *graph.Value {
	if n.chance(4) {
		return values[n.choices.IntN(len(values))]
	}
	return values[len(values)-1-n.choices.IntN(min(2, len(values)))]
}

func (n *nest) mirrored(limit float64, shape ...int) *graph.Value {
	value := tensor.New(n.dtype, shape)
	for i := range value.Shape.Size() {
		value.Set(i, limit*(2*n.Rand.Float64()-1))
	}
	name := fmt.Sprint("shared", len(n.Feed))
	n.Feed[name] = value
	return n.Input(name, value.Type(), false)
}

// build returns some values, and mostly their gradients too, or the gradients of those.
func (n *nest) build() []*graph.Value {
	limit := 2 / float64(n.width+1)
	n.weights = list(n.mirrored(limit, n.width, n.width), n.mirrored(limit, n.width, n.width))
	n.bias = n.mirrored(1, n.width)
	n.table = n.mirrored(1, mostTurns, n.width)
	n.ramp = n.mirrored(1, mostTurns, 1, 1)
	n.Rand = rand.New(rand.NewPCG(n.seed, uint64(2+n.replica)))
	var s scope
	for range 2 {
		s.values = append(s.values, n.Uniform(n.dtype, tensor.Shape{n.rows, n.width}, -1, 1))
		s.counts = append(s.counts, n.Uniform(tensor.Int32, nil, 0, mostTurns))
	}
	sources := slices.Concat(s.values, n.weights, list(n.bias, n.table))

	s = n.scan(n.grow(s, n.choices.IntN(2)))
	s = n.grow(s, n.choices.IntN(3))
	outputs := list(s.values[len(s.values)-1], n.recent(s.values), n.recent(s.counts))
	last := outputs
	for range []int{0, 1, 1, 2}[n.seed%4] {
		gradients, err := n.Gradients(n.Loss(last...), n.Scalar(tensor.Float32, 1), sources)
		must(n.t, err)
		for i, source := range sources { // whether a gradient is zeros or absent depends on the form of a loop
			if gradients[i] == nil {
				gradients[i] = n.Fill(source.Type, 0)
			}
		}
		last = gradients
		outputs = append(outputs, last...)
	}
	return outputs
}

func (n *nest) grow(s scope, steps int) scope {
	for range steps {
		switch kind := n.choices.IntN(8 + 2*s.depth); {
		case s.depth == mostDepth || kind > 3:
			s = s.with(n.compute(s))
		case kind == 0:
			s = n.scan(s)
		case kind == 1:
			s = n.while(s)
		default:
			s = s.with(n.branch(s))
		}
	}
	return s
}

// compute is smooth, and keeps values near 1.
func (n *nest) compute(s scope) *graph.Value {
	x, y := n.recent(s.values), n.recent(s.values)
	switch n.choices.IntN(10) {
	case 0:
		return n.product(x)
	case 1, 2:
		return n.Op("tanh", n.Add(n.Add(n.product(x), n.bias), y))
	case 3:
		return n.Mul(x, n.Op("sigmoid", y))
	case 4:
		return n.Op("tanh", n.Sub(x, n.Call("mean", graph.Attrs{"axes": 1, "keep_dims": true}, y)))
	case 5:
		return n.Op("sin", n.Add(x, n.Op("gather", n.table, n.recent(s.counts))))
	case 6:
		return n.Concat(1, n.Call("slice", graph.Attrs{"axis": 1, "begin": 1}, x), n.Call("slice", graph.Attrs{"axis": 1, "end": 1}, y))
	case 7:
		return n.Op("tanh", n.Add(x, n.Op("stop_gradient", n.CallHost(addReplica, y)[0])))
	case 8:
		return n.Call("softmax", graph.Attrs{"axis": 1}, n.Add(x, y))
	}
	return n.Scale(n.Sub(x, y), 0.5)
}

func (n *nest) product(x *graph.Value) *graph.Value {
	return n.Call("matmul", graph.Attrs{"transpose_b": n.chance(3)}, x, n.recent(n.weights))
}

func (n *nest) branch(s scope) *graph.Value {
	condition := n.Op("less_equal", n.recent(s.counts), n.Scalar(tensor.Int32, float64(n.choices.IntN(mostTurns-1))))
	otherwise := n.recent(s.values)
	then := func() *graph.Value {
		s.depth++
		s = n.grow(s.with(n.product(n.recent(s.values))), n.choices.IntN(3))
		return s.values[len(s.values)-1]
	}
	if n.flat {
		return n.Select(condition, then(), otherwise)
	}
	return If(&n.Builder, condition, otherwise, then)
}

// firstCarries returns a count, and then one to three matrices.
func (n *nest) firstCarries(s scope) []*graph.Value {
	carries := list(n.recent(s.counts))
	for range 1 + n.choices.IntN(3) {
		first := n.recent(s.values)
		if n.chance(5) {
			first = n.Fill(first.Type, 0.25)
		}
		carries = append(carries, first)
	}
	return carries
}

// body returns a function that traces the same turn whenever it is called.
func (n *nest) body(outer scope, outputs int) func(*graph.Loop) (carries, outputs []*graph.Value) {
	seed := n.choices.Uint64()
	return func(loop *graph.Loop) (carries, stacked []*graph.Value) {
		defer func(choices *rand.Rand) { n.choices = choices }(n.choices)
		n.choices = rand.New(rand.NewPCG(seed, 1))
		s := outer.with(loop.Slices...).with(loop.Carries[1:]...)
		s.counts = slices.Concat(s.counts, list(loop.Carries[0], loop.Turn))
		s.depth++
		s = n.grow(s, 1+n.choices.IntN(3))
		count := n.Add(loop.Carries[0], n.recent(s.counts))
		carries = list(n.Op("mod", count, n.Like(count, mostTurns)), s.values[len(s.values)-1])
		for range loop.Carries[2:] {
			carries = append(carries, n.recent(s.values))
		}
		for range outputs {
			stacked = append(stacked, n.recent(s.values))
		}
		return carries, stacked
	}
}

func (n *nest) scan(s scope) scope {
	length := []int{0, 1, 2, 2, 3, 3, 3, mostTurns}[n.choices.IntN(8)]
	ramp := n.Call("slice", graph.Attrs{"axis": 0, "end": length}, n.ramp)
	loop := graph.Scan{Length: length, Reverse: n.chance(2), Carries: n.firstCarries(s)}
	for range n.choices.IntN(3) {
		loop.Sequences = append(loop.Sequences, n.Mul(ramp, n.recent(s.values)))
	}
	outputs := n.choices.IntN(4)
	var results []*graph.Value
	if turn := n.body(s, outputs); n.flat {
		results = n.unroll(loop, outputs, turn)
	} else {
		results = Scan(n.t, &n.Builder, loop, turn)
	}

	s.counts = slices.Concat(s.counts, results[:1])
	s = s.with(results[1:len(loop.Carries)]...)
	total := results[1]
	for _, stack := range results[len(loop.Carries):] {
		total = n.Add(total, n.Call("sum", graph.Attrs{"axes": 0}, n.Mul(ramp, stack)))
	}
	return s.with(n.Op("tanh", total))
}

func (n *nest) unroll(s graph.Scan, outputs int, turn func(*graph.Loop) (carries, outputs []*graph.Value)) []*graph.Value {
	matrix := tensor.Shape{n.rows, n.width}
	carries := s.Carries
	stacks := slices.Repeat(list(n.Fill(tensor.Type{DType: n.dtype, Shape: tensor.Shape{0, n.rows, n.width}}, 0)), outputs)
	for position := range s.Length {
		if s.Reverse {
			position = s.Length - 1 - position
		}
		loop := &graph.Loop{Carries: carries, Turn: n.Scalar(tensor.Int32, float64(position))}
		for _, sequence := range s.Sequences {
			slice := n.Call("slice", graph.Attrs{"axis": 0, "begin": position, "end": position + 1}, sequence)
			loop.Slices = append(loop.Slices, n.Reshape(slice, matrix))
		}
		var results []*graph.Value
		carries, results = turn(loop)
		for i, result := range results {
			parts := list(stacks[i], n.Reshape(result, tensor.Shape{1, n.rows, n.width}))
			if s.Reverse {
				slices.Reverse(parts)
			}
			stacks[i] = n.Concat(0, parts...)
		}
	}
	return slices.Concat(carries, stacks)
}

func (n *nest) while(s scope) scope {
	turns, maxTurns := n.recent(s.counts), n.choices.IntN(mostTurns)
	carries := n.firstCarries(s)
	body := n.body(s, 0)
	turn := func(loop *graph.Loop) []*graph.Value {
		next, _ := body(loop)
		return next
	}
	if n.flat {
		for number := range maxTurns {
			loop := &graph.Loop{Carries: slices.Clone(carries), Turn: n.Scalar(tensor.Int32, float64(number))}
			for i, next := range turn(loop) {
				carries[i] = n.Select(n.Op("less", loop.Turn, turns), next, carries[i])
			}
		}
	} else {
		carries = While(n.t, &n.Builder, turns, maxTurns, carries, turn)
	}
	s.counts = slices.Concat(s.counts, carries[:1])
	return s.with(n.Op("tanh", n.Add(n.recent(s.values), n.Op("stop_gradient", carries[len(carries)-1]))))
}
