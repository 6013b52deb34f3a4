package cpu_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

// network builds training steps like those that the stock plugins trace.
type network struct {
	*graphtest.Case
	weights []*graph.Value
	updates []graph.Update
}

func newNetwork() *network { return &network{Case: graphtest.NewCase(1)} }

func (n *network) state(shape ...int) *graph.Value {
	v := &graph.Variable{Type: tensor.Type{DType: tensor.Float32, Shape: shape}, Name: fmt.Sprint("v", len(n.Variables))}
	value := tensor.New(v.DType, v.Shape)
	for i := range v.Shape.Size() {
		value.Set(i, n.Rand.Float64()/8)
	}
	n.Variables[v] = value
	return n.Variable(v)
}

func (n *network) weight(dtype tensor.DType, shape ...int) *graph.Value {
	n.weights = append(n.weights, n.state(shape...))
	return n.Cast(n.weights[len(n.weights)-1], dtype)
}

func (n *network) assign(old, value *graph.Value) {
	n.updates = append(n.updates, graph.Update{Variable: old.Node.Attrs.Variable(), Value: value})
}

func (n *network) dense(x *graph.Value, units int) *graph.Value {
	return n.Add(n.Op("matmul", x, n.weight(x.DType, x.Shape[len(x.Shape)-1], units)), n.weight(x.DType, units))
}

func (n *network) convolve(x *graph.Value, filters int) *graph.Value {
	return n.Call("conv2d", graph.Attrs{"padding": "same"}, x, n.weight(x.DType, 3, 3, x.Shape[3], filters))
}

func (n *network) normalize(x *graph.Value) *graph.Value {
	channels := x.Shape[len(x.Shape)-1]
	return n.Op("batch_norm", x, n.weight(tensor.Float32, channels), n.weight(tensor.Float32, channels))
}

// classifier is a convolutional network with a residual block, dropout and pools. It returns its loss.
func (n *network) classifier(dtype tensor.DType, rows int) *graph.Value {
	x := n.Op("relu", n.normalize(n.convolve(n.Random(dtype, rows, 16, 16, 3), 16)))
	block := n.Op("relu", n.normalize(n.convolve(x, 16)))
	x = n.Op("relu", n.Add(n.normalize(n.convolve(block, 16)), x))
	x = n.Call("avg_pool2d", graph.Attrs{"size": 2}, n.Call("max_pool2d", graph.Attrs{"size": 2}, x))
	x = n.Reshape(x, tensor.Shape{rows, 4 * 4 * 16})
	noise := n.Draw("random_uniform", x.Shape)
	logits := n.dense(n.Mask(n.Op("less", noise, n.Like(noise, 0.9)), x), 10)
	return n.Sum(n.Op("softmax_cross_entropy", n.Cast(logits, tensor.Float32), n.Uniform(tensor.Int32, tensor.Shape{rows}, 0, 10)))
}

// adam updates w and two slots, if apply is nil or true.
func (n *network) adam(w, gradient, apply *graph.Value) {
	m, v := n.state(w.Shape...), n.state(w.Shape...)
	newM := n.Add(m, n.Scale(n.Sub(gradient, m), 0.1))
	newV := n.Add(v, n.Scale(n.Sub(n.Mul(gradient, gradient), v), 0.001))
	newW := n.Sub(w, n.Div(n.Scale(newM, 0.001), n.Add(n.Op("sqrt", newV), n.Like(v, 1e-7))))
	for _, pair := range [][2]*graph.Value{{m, newM}, {v, newV}, {w, newW}} {
		if apply != nil {
			pair[1] = n.Select(apply, pair[1], pair[0])
		}
		n.assign(pair[0], pair[1])
	}
}

func (n *network) train(t testing.TB, loss *graph.Value) *graph.Graph {
	gradients, err := n.Gradients(loss, n.Like(loss, 1), n.weights)
	must(t, err)
	for i, gradient := range n.Calls("all_reduce", nil, gradients...) {
		n.adam(n.weights[i], gradient, nil)
	}
	return n.finish(t, loss)
}

func (n *network) finish(t testing.TB, outputs ...*graph.Value) *graph.Graph {
	g, err := n.Finish(outputs, n.updates)
	must(t, err)
	return g
}

// load compiles g for that many replicas on a new device, and returns their feeds too.
func (n *network) load(t testing.TB, g *graph.Graph, replicas int) (devices.Executable, []devices.Feed) {
	device := open(t, cpu.Config{Threads: 2})
	for v, value := range n.Variables {
		must(t, device.Write(v, []*tensor.Tensor{value}))
	}
	executable, err := device.Compile(devices.Program{Replicas: slices.Repeat([]*graph.Graph{g}, replicas)})
	must(t, err)
	return executable, slices.Repeat([]devices.Feed{n.Feed}, replicas)
}

func (n *network) plan(t testing.TB, g *graph.Graph, replicas int) devices.Plan {
	executable, _ := n.load(t, g, replicas)
	return executable.Plan()
}

func open(t testing.TB, config cpu.Config) devices.Device {
	device, err := cpu.New(config)
	must(t, err)
	t.Cleanup(func() { must(t, device.Close()) })
	return device
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
