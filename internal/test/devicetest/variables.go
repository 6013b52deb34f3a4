package devicetest

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

// Tests of state compute with small whole numbers, so that every device gets exactly the same.

// twins applies each action to the device under test and to the reference, and compares them.
type twins struct {
	*testing.T
	devices   [2]devices.Device
	replicas  int
	variables []*graph.Variable
}

func newTwins(t *testing.T, device devices.Device, replicas int) *twins {
	return &twins{T: t, devices: [2]devices.Device{device, reference.New()}, replicas: replicas}
}

// wholeNumbers returns a tensor of values from -3 to 3 that follow from seed.
func wholeNumbers(t tensor.Type, seed int) *tensor.Tensor {
	value := tensor.New(t.DType, t.Shape)
	for i := range t.Shape.Size() {
		value.Set(i, float64(graph.Mix(uint64(seed<<32+i))%7)-3)
	}
	return value
}

func (tw *twins) declare(v graph.Variable) *graph.Variable {
	v.Name = fmt.Sprint(tw.Name(), "/", len(tw.variables))
	tw.variables = append(tw.variables, &v)
	tw.write(&v, len(tw.variables))
	return &v
}

func (tw *twins) write(v *graph.Variable, seed int) {
	for _, device := range tw.devices {
		copies := slices.Repeat([]*tensor.Tensor{wholeNumbers(v.Type, seed)}, tw.replicas)
		for replica := 1; v.Local && replica < tw.replicas; replica++ {
			copies[replica] = wholeNumbers(v.Type, seed+100*replica)
		}
		must(tw.T, device.Write(v, copies))
		for _, written := range copies {
			clear(written.Data) // which shows if the device kept it
		}
	}
}

// compile returns a function that runs one step and compares all outputs and variables.
func (tw *twins) compile(replicas ...*graph.Graph) func(feeds ...devices.Feed) {
	tested, oracle := compile(tw.T, tw.devices[0], replicas...), compile(tw.T, tw.devices[1], replicas...)
	steps := 0
	return func(feeds ...devices.Feed) {
		tw.Helper()
		steps++
		got, want := run(tw.T, tested, feeds...), run(tw.T, oracle, feeds...)
		for replica := range want {
			sameValues(tw.T, fmt.Sprintf("step %d, outputs of replica %d", steps, replica), got[replica], want[replica])
		}
		tw.compareVariables(fmt.Sprint("step ", steps))
	}
}

func (tw *twins) compareVariables(when string) {
	tw.Helper()
	for replica := range tw.replicas {
		var read [2][]*tensor.Tensor
		for i, device := range tw.devices {
			for _, v := range tw.variables {
				value, err := device.Read(v, replica)
				must(tw.T, err)
				read[i] = append(read[i], value.Clone())
				clear(value.Data) // which shows if the device shares it
			}
		}
		sameValues(tw.T, fmt.Sprintf("%s, variables of replica %d", when, replica), read[0], read[1])
	}
}

// stateStep maps square variables u and v and an input x to their new values, where nil is no update, and to outputs.
type stateStep func(c *graphtest.Case, u, v, x *graph.Value) (newU, newV *graph.Value, outputs []*graph.Value)

func list(values ...*graph.Value) []*graph.Value { return values }

func stateSteps() map[string]stateStep {
	type value = *graph.Value
	flip := func(c *graphtest.Case, x value) value {
		return c.Call("transpose", graph.Attrs{"permutation": []int{1, 0}}, x)
	}
	firstRow := func(c *graphtest.Case, x value) value { return c.Call("slice", graph.Attrs{"axis": 0, "end": 1}, x) }
	steps := map[string]stateStep{
		"in place": func(c *graphtest.Case, u, v, x value) (value, value, []value) { return c.Sub(u, x), c.Add(v, x), nil },
		"momentum": func(c *graphtest.Case, u, v, x value) (value, value, []value) {
			velocity := c.Sub(x, v)
			return c.Sub(u, velocity), velocity, nil
		},
		"old value read later": func(c *graphtest.Case, u, v, x value) (value, value, []value) {
			next := c.Add(u, x)
			return next, c.Sub(flip(c, next), u), list(c.Mul(firstRow(c, next), u), c.Op("max", c.Add(flip(c, next), v)))
		},
		"old value read through a reshape": func(c *graphtest.Case, u, _, x value) (value, value, []value) {
			flat := tensor.Shape{u.Shape.Size()}
			old, next := c.Reshape(u, flat), c.Add(u, x)
			return next, nil, list(c.Sub(c.Reshape(flip(c, next), flat), old), old)
		},
		"swap":                 func(_ *graphtest.Case, u, v, _ value) (value, value, []value) { return v, u, nil },
		"crossed":              func(c *graphtest.Case, u, v, _ value) (value, value, []value) { return c.Add(u, v), c.Sub(u, v), nil },
		"shift":                func(_ *graphtest.Case, u, v, x value) (value, value, []value) { return x, u, list(v) },
		"copy of an old value": func(c *graphtest.Case, u, _, x value) (value, value, []value) { return c.Add(u, x), u, nil },
		"unchanged":            func(_ *graphtest.Case, u, _, _ value) (value, value, []value) { return u, nil, list(u) },
		"constant":             func(c *graphtest.Case, u, v, _ value) (value, value, []value) { return c.Fill(u.Type, 2), u, list(v) },
		"one value for both": func(c *graphtest.Case, u, _, x value) (value, value, []value) {
			next := c.Add(u, x)
			return next, next, list(next)
		},
		"own transpose and row": func(c *graphtest.Case, u, v, x value) (value, value, []value) {
			return c.Add(flip(c, u), x), c.Add(v, firstRow(c, v)), nil
		},
		"plain outputs": func(c *graphtest.Case, u, v, x value) (value, value, []value) {
			next := c.Add(u, x)
			return next, nil, list(u, v, x, next, next, u, x, c.Like(u, 3))
		},
		"conditional": func(c *graphtest.Case, u, v, x value) (value, value, []value) {
			apply := c.Op("less", c.Op("max", u), c.Like(u, 5))
			return c.Select(apply, c.Add(u, x), u), c.Select(apply, v, x), list(apply)
		},
	}
	for mode := range graph.ScatterModes {
		scatter := func(c *graphtest.Case, x value) value {
			indices := c.Literal(tensor.FromFloat64s(tensor.Int32, tensor.Shape{5}, []float64{2, 0, graph.Padding, 2, 1}))
			shape := x.Shape.With(0, 5)
			updates := tensor.New(x.DType, shape)
			for i := range shape.Size() {
				updates.Set(i, []float64{2, -1, 1, -2}[i%4])
			}
			return c.Scatter(mode, x, indices, c.Literal(updates))
		}
		steps["scatter "+mode] = func(c *graphtest.Case, u, v, _ value) (value, value, []value) {
			next := scatter(c, v)
			return scatter(c, u), next, list(c.Op("maximum", next, v))
		}
	}
	steps["scatter of own rows"] = func(c *graphtest.Case, u, v, _ value) (value, value, []value) {
		backwards := c.Sub(c.Scalar(tensor.Int32, float64(u.Shape[0]-1)), c.Call("iota", graph.Attrs{"length": u.Shape[0]}))
		return c.Scatter("update", u, backwards, u), c.Op("gather", v, backwards), nil
	}
	return steps
}

func testVariables(t *testing.T, device devices.Device) {
	steps := stateSteps()
	for _, layout := range []struct {
		name           string
		dtype          tensor.DType
		side, replicas int
		local          bool
		parts          []graph.Part
	}{
		{name: "float32", dtype: tensor.Float32, side: 67, replicas: 1},
		{name: "float16", dtype: tensor.Float16, side: 9, replicas: 1},
		{name: "int64", dtype: tensor.Int64, side: 3, replicas: 1},
		{name: "mirrored", dtype: tensor.Float32, side: 9, replicas: 3},
		{name: "local", dtype: tensor.Float32, side: 9, replicas: 2, local: true},
		{name: "parts", dtype: tensor.Float32, side: 5, replicas: 2, parts: []graph.Part{{Replica: 1, End: 2}, {Begin: 2, End: 3}, {Replica: 1, Begin: 3, End: 5}}},
	} {
		for _, name := range slices.Sorted(maps.Keys(steps)) {
			t.Run(layout.name+"/"+name, func(t *testing.T) {
				tw, c := newTwins(t, device, layout.replicas), graphtest.NewCase(1)
				square := tensor.Type{DType: layout.dtype, Shape: tensor.Shape{layout.side, layout.side}}
				like := graph.Variable{Type: square, Local: layout.local, Parts: layout.parts}
				u, v := tw.declare(like), tw.declare(like)
				newU, newV, outputs := steps[name](c, c.Variable(u), c.Variable(v), c.Input("x", square, layout.local))
				updates := []graph.Update{{Variable: u, Value: newU}, {Variable: v, Value: newV}}
				g, err := c.Finish(outputs, slices.DeleteFunc(updates, func(u graph.Update) bool { return u.Value == nil }))
				must(t, err)
				step := tw.compile(slices.Repeat([]*graph.Graph{g}, layout.replicas)...)
				for seed := range 3 {
					var feeds []devices.Feed
					for range layout.replicas {
						feeds = append(feeds, devices.Feed{"x": wholeNumbers(square, 10+seed)})
					}
					step(feeds...)
				}
			})
		}
	}
}

// testSharedVariables alternates two programs, compiled before their variable is written, with writes.
func testSharedVariables(t *testing.T, device devices.Device) {
	tw, c := newTwins(t, device, 1), graphtest.NewCase(1)
	w := &graph.Variable{Name: "w", Type: tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{17, 17}}}
	tw.variables = append(tw.variables, w)
	x := c.Fed(wholeNumbers(w.Type, 1))
	y := c.Op("matmul", x, c.Variable(w))
	training, err := c.Finish(nil, []graph.Update{{Variable: w, Value: c.Sub(c.Variable(w), c.Op("sign", y))}})
	must(t, err)
	train, predict := tw.compile(training), tw.compile(finish(t, c, y))
	for seed := range 2 {
		tw.write(w, seed)
		for range 2 {
			predict(c.Feed)
			train(c.Feed)
			train(c.Feed)
		}
	}
}

func testStorage(t *testing.T, device devices.Device) {
	tw := newTwins(t, device, 2)
	for dtype := tensor.Float32; dtype.Computable(); dtype++ {
		for _, shape := range []tensor.Shape{{}, {0, 2}, {3, 5}} {
			tw.declare(graph.Variable{Type: tensor.Type{DType: dtype, Shape: shape}})
			tw.declare(graph.Variable{Type: tensor.Type{DType: dtype, Shape: shape}, Local: true})
		}
		tw.declare(graph.Variable{Type: tensor.Type{DType: dtype}, Parts: []graph.Part{{Replica: 1, End: 1}}})
	}
	tw.declare(graph.Variable{Type: shardType(2), Parts: []graph.Part{{}, {End: 1}, {Replica: 1, Begin: 1, End: 2}}})
	tw.compareVariables("a first read")
	tw.compareVariables("a second read")
	unwritten := &graph.Variable{Name: "unwritten", Type: tensor.Type{DType: tensor.Float32}}
	_, err := device.Read(unwritten, 0)
	mustMention(t, err, `"unwritten"`)
	wrong := tensor.New(tensor.Float32, tensor.Shape{2})
	mustMention(t, device.Write(unwritten, []*tensor.Tensor{wrong, wrong}), `"unwritten"`)
}
