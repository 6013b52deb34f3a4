package cpu_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/devicetest"
	"github.com/trainhost/trainhost/internal/test/graphtest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// cell maps a state and one turn's input [rows, 4 units] to the next state, whose first part is the output.
type cell func(state []*graph.Value, x *graph.Value) []*graph.Value

// centred returns a weight whose products neither vanish nor saturate a gate.
func (n *network) centred(dtype tensor.DType, shape ...int) *graph.Value {
	w := n.weight(tensor.Float32, shape...)
	return n.Cast(n.Scale(n.Sub(w, n.Like(w, 1.0/16)), 4), dtype)
}

// lstm returns a cell with products in dtype. adjust sees the gates before their activations.
func (n *network) lstm(dtype tensor.DType, units int, adjust func(z *graph.Value) *graph.Value) cell {
	w := n.centred(tensor.Float32, units, 4*units)
	return func(state []*graph.Value, x *graph.Value) []*graph.Value {
		z := adjust(n.Add(x, n.Cast(n.Op("matmul", n.Cast(state[0], dtype), n.Cast(w, dtype)), x.DType)))
		gate := func(i int, activation string) *graph.Value {
			return n.Op(activation, n.slice(z, 1, i*units, (i+1)*units))
		}
		c := n.Add(n.Mul(gate(1, "sigmoid"), state[1]), n.Mul(gate(0, "sigmoid"), gate(2, "tanh")))
		return list(n.Mul(gate(3, "sigmoid"), n.Op("tanh", c)), c)
	}
}

func unchanged(z *graph.Value) *graph.Value { return z }

// recurrenceCells returns cells that differ in what becomes of their rows.
func recurrenceCells(units int) map[string]func(n *network) cell {
	return map[string]func(n *network) cell{
		"plain": func(n *network) cell { return n.lstm(tensor.Float32, units, unchanged) },
		"normalized": func(n *network) cell {
			gain := n.centred(tensor.Float32, 4*units)
			return n.lstm(tensor.Float32, units, func(z *graph.Value) *graph.Value {
				return n.Mul(gain, n.Sub(z, n.Call("mean", graph.Attrs{"axes": 1, "keep_dims": true}, z)))
			})
		},
		"rows meet": func(n *network) cell {
			return n.lstm(tensor.Float32, units, func(z *graph.Value) *graph.Value {
				return n.Sub(z, n.Call("mean", graph.Attrs{"axes": 0}, z))
			})
		},
		"masked with dropout": func(n *network) cell {
			inner := n.lstm(tensor.Float32, units, func(z *graph.Value) *graph.Value {
				return n.Mul(z, n.Draw("random_uniform", z.Shape))
			})
			return func(state []*graph.Value, x *graph.Value) []*graph.Value {
				next, isReal := inner(state, x), n.Op("less", n.slice(x, 1, 0, 1), n.Like(x, 0))
				return list(n.Select(isReal, next[0], state[0]), n.Select(isReal, next[1], state[1]))
			}
		},
		"two weights and a bias": func(n *network) cell {
			first, second := n.centred(tensor.Float32, units, units), n.centred(tensor.Float32, units, units)
			bias := n.weight(tensor.Float32, units)
			return func(state []*graph.Value, x *graph.Value) []*graph.Value {
				reset := n.Op("sigmoid", n.Mul(n.slice(x, 1, 0, units), n.Add(n.Op("matmul", state[0], first), bias)))
				remembered := n.Call("matmul", graph.Attrs{"transpose_b": true}, n.Mul(reset, state[1]), second)
				return list(n.Op("tanh", n.Add(remembered, n.slice(x, 1, units, 2*units))), state[0])
			}
		},
	}
}

// recur takes a cell over x [rows, length, features], in a scan or with the turns written out, and returns [rows, length, units].
func (n *network) recur(t *testing.T, step cell, scanned bool, x *graph.Value, units int) *graph.Value {
	rows, length := x.Shape[0], x.Shape[1]
	xs := n.Op("matmul", x, n.centred(tensor.Float32, x.Shape[2], 4*units))
	state := list(n.Random(tensor.Float32, rows, units), n.Fill(tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{rows, units}}, 0))
	if scanned {
		swap := func(v *graph.Value) *graph.Value {
			return n.Call("transpose", graph.Attrs{"permutation": []int{1, 0, 2}}, v)
		}
		s := graph.Scan{Length: length, Reverse: rows%2 == 1, Carries: state, Sequences: list(swap(xs))}
		return swap(devicetest.Scan(t, &n.Builder, s, func(loop *graph.Loop) (_, _ []*graph.Value) {
			next := step(loop.Carries, loop.Slices[0])
			return next, next[:1]
		})[len(state)])
	}
	var outputs []*graph.Value
	for turn := range length {
		state = step(state, n.Reshape(n.slice(xs, 1, turn, turn+1), tensor.Shape{rows, 4 * units}))
		outputs = append(outputs, n.Reshape(state[0], tensor.Shape{rows, 1, units}))
	}
	return n.Concat(1, outputs...)
}

func (n *network) recurrenceStep(t *testing.T, step cell, scanned bool, rows, length, units int) *graph.Graph {
	return n.gradientStep(t, n.recur(t, step, scanned, n.Random(tensor.Float32, rows, length, 3), units))
}

// gradientStep returns a step that gives the gradients of a loss of all, and all itself.
func (n *network) gradientStep(t *testing.T, all *graph.Value) *graph.Graph {
	loss := n.Scale(n.Sum(n.Mul(all, n.Random(tensor.Float32, all.Shape...))), 1.0/8)
	gradients, err := n.Gradients(loss, n.Like(loss, 1), n.weights)
	must(t, err)
	return n.finish(t, append(gradients, all)...)
}

func isPacked(k devices.Kernel) bool { return strings.HasPrefix(k.Name, "matmul/packed") }

func eachSpelling(t *testing.T, test func(t *testing.T, scanned bool)) {
	t.Run("scan", func(t *testing.T) { test(t, true) })
	t.Run("unrolled", func(t *testing.T) { test(t, false) })
}

func TestRecurrencesMatchReference(t *testing.T) {
	const rows, length, units = 13, 7, 36
	for name, newCell := range recurrenceCells(units) {
		t.Run(name, func(t *testing.T) {
			eachSpelling(t, func(t *testing.T, scanned bool) {
				n := newNetwork()
				step := n.recurrenceStep(t, newCell(n), scanned, rows, length, units)
				n.expectReference(t, 3, step)
				if !slices.ContainsFunc(n.plan(t, step, 1).Kernels, isPacked) {
					t.Error("no weight is packed once")
				}
			})
		})
	}
}

func TestLanesTakeRowsThatNeverMeet(t *testing.T) {
	const rows, length, units = 16, 8, 64
	for name, newCell := range recurrenceCells(units) {
		t.Run(name, func(t *testing.T) {
			eachSpelling(t, func(t *testing.T, scanned bool) {
				n := newNetwork()
				want := rows / 2
				if name == "rows meet" {
					want = rows
				}
				for _, k := range n.plan(t, n.recurrenceStep(t, newCell(n), scanned, rows, length, units), 1).Kernels {
					if isPacked(k) && k.Shape[0] != want {
						t.Fatalf("a product %v has %d rows, want %d", k.Origins, k.Shape[0], want)
					}
				}
			})
		})
	}
}

func TestWrittenOutTurnsShareTheirLargeProducts(t *testing.T) {
	const rows, length, units = 8, 12, 16
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
		n := newNetwork()
		plan := n.plan(t, n.recurrenceStep(t, n.lstm(dtype, units, unchanged), false, rows, length, units), 1)
		expectKernels(t, plan, "products for the weight's gradient", 1, func(k devices.Kernel) bool {
			return slices.Equal(k.Ops, []string{"dot"}) && k.Shape.Equal(tensor.Shape{units, 4 * units})
		})
		copies := 1
		if dtype.IsHalf() { // the sequence's gradient is in float32
			copies = 2
		}
		expectKernels(t, plan, "copies of the gates' gradients", copies, func(k devices.Kernel) bool {
			return k.Name == "concat" && k.Shape.Size() == rows*length*4*units
		})
	}
}

func TestMixedRecurrencesStayNearFloat32(t *testing.T) {
	const rows, length, units = 9, 6, 24
	eachSpelling(t, func(t *testing.T, scanned bool) {
		outcome := func(dtype tensor.DType) []float64 {
			n := newNetwork()
			step := n.recurrenceStep(t, n.lstm(dtype, units, unchanged), scanned, rows, length, units)
			return n.outcome(t, open(t, cpu.Config{Threads: 2}), step)
		}
		got := outcome(tensor.Float16)
		for i, want := range outcome(tensor.Float32) {
			if near := max(got[i]-want, want-got[i]) < 2e-3; !near {
				t.Fatalf("element %d is %v, want %v", i, got[i], want)
			}
		}
	})
}

func TestRecomputedRecurrencesKeepTheirBits(t *testing.T) {
	const rows, length, units, layers = 16, 16, 32, 4
	eachSpelling(t, func(t *testing.T, scanned bool) {
		n := newNetwork()
		x := n.Random(tensor.Float32, rows, length, 3)
		for range layers {
			x = n.recur(t, n.lstm(tensor.Float32, units, unchanged), scanned, x, units)
		}
		step, device := n.gradientStep(t, x), open(t, cpu.Config{Threads: 2})
		for v, value := range n.Variables {
			must(t, device.Write(v, []*tensor.Tensor{value}))
		}
		run := func(recompute float64) (bits []byte, activationBytes int) {
			executable, err := device.Compile(devices.Program{Replicas: []*graph.Graph{step}, Recompute: recompute})
			must(t, err)
			outputs, err := executable.Run(t.Context(), []devices.Feed{n.Feed})
			must(t, err)
			for _, output := range outputs[0] {
				bits = append(bits, output.Data...)
			}
			return bits, executable.Plan().ActivationBytes
		}
		want, before := run(0)
		if got, after := run(1); !slices.Equal(got, want) || after >= before {
			t.Errorf("recomputing takes %d bytes for %d; the bits are the same: %v", after, before, slices.Equal(got, want))
		}
	})
}

func TestLanesAllocateNothing(t *testing.T) {
	eachSpelling(t, func(t *testing.T, scanned bool) {
		n := newNetwork()
		executable, feeds := n.load(t, n.recurrenceStep(t, n.lstm(tensor.Float32, 64, unchanged), scanned, 16, 8, 64), 1)
		expectNoAllocations(t, executable, feeds, 8)
	})
}

func TestLanesStopWhenCancelled(t *testing.T) {
	n := newNetwork()
	w := n.Random(tensor.Float32, 64, 64)
	last := n.repeat(t, 1<<30, n.Random(tensor.Float32, 16, 64), func(h *graph.Value) *graph.Value {
		return n.Op("tanh", n.Op("matmul", h, w))
	})
	executable, feeds := n.load(t, n.finish(t, last), 1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if _, err := executable.Run(ctx, feeds); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got the error %v, want that of the context", err)
	}
}

// randomCell returns a cell whose states are square, so that any axis could be taken for that of the rows.
func (n *network) randomCell(side int) cell {
	weights := list(n.centred(tensor.Float32, side, side), n.centred(tensor.Float32, side, side), n.centred(tensor.Float32, side))
	seed := n.Rand.Uint64()
	return func(state []*graph.Value, x *graph.Value) []*graph.Value {
		r := rand.New(rand.NewPCG(seed, 0)) // every turn is the same
		values := list(n.slice(x, 1, side, 2*side), state[1], n.Op("matmul", state[0], weights[0]))
		for range 2 + r.IntN(8) {
			last, other, axis := values[len(values)-1], values[r.IntN(len(values))], min(1, r.IntN(6))
			switch r.IntN(7) {
			case 0:
				last = n.Call("matmul", graph.Attrs{"transpose_a": axis == 0, "transpose_b": r.IntN(2) == 0}, last, weights[r.IntN(2)])
			case 1:
				last = n.Sub(last, n.Call("mean", graph.Attrs{"axes": axis, "keep_dims": r.IntN(6) > 0}, other))
			case 2:
				last = n.slice(n.Concat(axis, last, other), axis, side/2, side/2+side)
			case 3:
				last = n.Add(last, weights[r.IntN(3)])
			case 4:
				last = n.Call("reverse", graph.Attrs{"axis": axis}, last)
			default:
				last = n.Mul(last, n.Op("sigmoid", other))
			}
			values = append(values, last)
		}
		sum := n.Add(n.Add(values[0], values[len(values)-1]), n.Mul(weights[1], weights[2]))
		return list(n.Op("tanh", sum), n.Op("tanh", values[r.IntN(len(values))]))
	}
}

func TestRandomCellsMatchReference(t *testing.T) {
	const side, length = 18, 6
	seeds := uint64(4)
	if tooltest.Thorough() {
		seeds = 40
	}
	device := open(t, cpu.Config{Threads: 3})
	for seed := range seeds {
		n := &network{Case: graphtest.NewCase(seed)}
		if at := n.firstMismatch(t, device, n.recurrenceStep(t, n.randomCell(side), seed%2 == 0, side, length, side)); at >= 0 {
			t.Errorf("seed %d: element %d differs", seed, at)
		}
	}
}
