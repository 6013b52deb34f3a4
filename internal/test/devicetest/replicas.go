package devicetest

import (
	"context"
	"fmt"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

func testReplicas(t *testing.T, device devices.Device) {
	for _, shards := range [][]int{{3}, {4, 4}, {3, 1}, {2, 0}, {0, 5}, {2, 2, 2}, {9, 8, 9}, {1, 0, 0}} {
		t.Run(fmt.Sprint(shards), func(t *testing.T) {
			tw := newTwins(t, device, len(shards))
			weights := tw.declare(graph.Variable{Type: tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{5, 17}}})
			seen := tw.declare(graph.Variable{Type: tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{17}}, Local: true})
			var graphs []*graph.Graph
			byRows := map[int]*graph.Graph{}
			for _, rows := range shards {
				if byRows[rows] == nil {
					byRows[rows] = replicaStep(t, rows, len(shards), weights, seen)
				}
				graphs = append(graphs, byRows[rows])
			}
			step := tw.compile(graphs...)
			for seed := range 3 {
				var feeds []devices.Feed
				for replica, rows := range shards {
					feeds = append(feeds, devices.Feed{"x": wholeNumbers(shardType(rows), 10*seed+replica)})
				}
				step(feeds...)
			}
		})
	}
	t.Run("order", func(t *testing.T) { testReplicaOrder(t, device) })
}

func shardType(rows int) tensor.Type {
	return tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{rows, 5}}
}

// replicaStep is a training step with collectives in its forward pass, its backward pass and its update.
func replicaStep(t *testing.T, rows, replicas int, weights, seen *graph.Variable) *graph.Graph {
	c := graphtest.NewCase(1)
	x, w := c.Input("x", shardType(rows), true), c.Variable(weights)
	y := c.Op("matmul", x, w)
	local := c.Call("sum", graph.Attrs{"axes": 0}, y)
	signs := c.Op("sign", local)
	sums := c.Calls("all_reduce", nil, local, c.Scalar(tensor.Int64, float64(rows)), c.Cast(signs, tensor.Float16),
		c.Cast(signs, tensor.BFloat16), c.Cast(signs, tensor.Int32), local, w, c.Fill(shardType(0), 0))
	loss := c.Sum(c.Op("abs", c.Sub(y, sums[0])))
	gradients, err := c.Gradients(loss, c.Like(loss, 1), list(w))
	must(t, err)
	c.Op("all_reduce", loss) // unused, but every replica meets there
	gathered := c.Calls("all_gather", graph.Attrs{"replicas": replicas},
		c.Reshape(local, tensor.Shape{1, 17}), c.Cast(local, tensor.Int64), c.Cast(local, tensor.Bool))
	numbered := c.CallHost(addReplica, local)[0]
	updates := []graph.Update{{Variable: weights, Value: c.Sub(w, c.Op("sign", c.Op("all_reduce", gradients[0])))}}
	if rows > 0 {
		updates = append(updates, graph.Update{Variable: seen, Value: c.Add(c.Variable(seen), local)})
	}
	g, err := c.Finish(append(append(list(y, loss, local, numbered, w), sums...), gathered...), updates)
	must(t, err)
	return g
}

func addReplica(_ context.Context, replica int, inputs, outputs []*tensor.Tensor) error {
	for i, x := range inputs[0].Float64s() {
		outputs[0].Set(i, x+float64(replica))
	}
	return nil
}

// testReplicaOrder sums values whose float32 total depends on the order. All replicas must get the same bits.
func testReplicaOrder(t *testing.T, device devices.Device) {
	var feeds []devices.Feed
	var g *graph.Graph
	for seed := range uint64(3) {
		c := graphtest.NewCase(seed)
		g = finish(t, c, c.Op("all_reduce", c.Random(tensor.Float32, 70001)))
		feeds = append(feeds, c.Feed)
	}
	outputs := run(t, compile(t, device, g, g, g), feeds...)
	sameBits(t, "replica 1", outputs[1], outputs[0])
	sameBits(t, "replica 2", outputs[2], outputs[0])
	want := feeds[0]["x0"].Clone()
	for i := range want.Shape.Size() {
		want.Set(i, want.At(i)+feeds[1]["x0"].At(i)+feeds[2]["x0"].At(i))
	}
	must(t, differ(outputs[0][0], want, 4*magnitude(want)*roundoff[tensor.Float32]))
}
