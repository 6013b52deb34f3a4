package reference_test

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/devicetest"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

func TestSuite(t *testing.T) {
	devicetest.Run(t, func() (devices.Device, error) { return reference.New(), nil })
}

func finish(t *testing.T, c *graphtest.Case, outputs []*graph.Value, updates ...graph.Update) *graph.Graph {
	t.Helper()
	g, err := c.Finish(outputs, updates)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func run(device devices.Device, graphs []*graph.Graph, feeds []devices.Feed) ([][]*tensor.Tensor, error) {
	executable, err := device.Compile(devices.Program{Replicas: graphs})
	if err != nil {
		return nil, err
	}
	return executable.Run(context.Background(), feeds)
}

// sharded runs build on each replica's shard, and joins the replicas' results.
func sharded(t *testing.T, shards [][]float64, build func(c *graphtest.Case, x *graph.Value) *graph.Value) (joined []float64) {
	t.Helper()
	var graphs []*graph.Graph
	var feeds []devices.Feed
	for _, shard := range shards {
		c := graphtest.NewCase(1)
		y := build(c, c.Values(tensor.Float32, tensor.Shape{len(shard)}, shard...))
		graphs, feeds = append(graphs, finish(t, c, []*graph.Value{y})), append(feeds, c.Feed)
	}
	outputs, err := run(reference.New(), graphs, feeds)
	if err != nil {
		t.Fatal(err)
	}
	for _, output := range outputs {
		joined = append(joined, output[0].Float64s()...)
	}
	return joined
}

func TestCollectivesCombineInReplicaOrder(t *testing.T) {
	got := sharded(t, [][]float64{{1, 2}, {10, 20}}, func(c *graphtest.Case, x *graph.Value) *graph.Value {
		return c.Concat(0, c.Op("all_reduce", x), c.Call("all_gather", graph.Attrs{"replicas": 2}, x))
	})
	if want := slices.Repeat([]float64{11, 22, 1, 2, 10, 20}, 2); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAllReduceHasTheGradientOfTheReplicasTotalLoss(t *testing.T) {
	loss := func(c *graphtest.Case, x *graph.Value) *graph.Value {
		sums := c.Calls("all_reduce", nil, c.Sum(x), c.Op("max", x), c.Sum(c.Mul(x, x)))
		return c.Sum(c.Op("sin", c.Add(c.Mul(x, sums[0]), sums[2])))
	}
	x := []float64{0.5, -0.25, 0.75, 0.125}
	shards := [][]float64{x[:3], nil, x[3:]}
	got := sharded(t, shards, func(c *graphtest.Case, x *graph.Value) *graph.Value {
		gradients, err := c.Gradients(loss(c, x), c.Like(x, 1), []*graph.Value{x})
		if err != nil {
			t.Fatal(err)
		}
		return gradients[0]
	})
	for i := range x {
		const h = 0x1p-10 // large, since outputs are float32
		want := 0.0
		for _, sign := range []float64{1, -1} {
			x[i] += sign * h
			for _, part := range sharded(t, shards, loss) {
				want += sign * part / (2 * h)
			}
			x[i] -= sign * h
		}
		if math.Abs(got[i]-want) > 5e-4 {
			t.Errorf("gradient %d is %v, want %v", i, got[i], want)
		}
	}
}

func TestReplicasThatDisagreeAreAnError(t *testing.T) {
	v := &graph.Variable{Name: "v", Type: tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{1}}}
	var writes, reduces []*graph.Graph
	var feeds []devices.Feed
	for replica := range 2 {
		c := graphtest.NewCase(uint64(replica))
		writes = append(writes, finish(t, c, nil, graph.Update{Variable: v, Value: c.Random(v.DType, 1)}))
		c.Op("all_reduce", c.Random(v.DType, replica))
		reduces, feeds = append(reduces, finish(t, c, nil)), append(feeds, c.Feed)
	}
	for want, graphs := range map[string][]*graph.Graph{
		`mirrored variable "v" differs between replicas 0 and 1`:                                             writes,
		"replica 1 has the collectives [all_reduce[float32[1]]], but replica 0 has [all_reduce[float32[0]]]": reduces,
	} {
		if _, err := run(reference.New(), graphs, feeds); err == nil || err.Error() != want {
			t.Errorf("got error: %v\nwant:      %s", err, want)
		}
	}
}

func TestAVariableInPartsReadsWhole(t *testing.T) {
	value := tensor.FromFloat64s(tensor.Int32, tensor.Shape{3}, []float64{1, 2, 3})
	v := &graph.Variable{Type: value.Type(), Parts: []graph.Part{{}, {End: 1}, {Replica: 1, Begin: 1, End: 3}}}
	device := reference.New()
	if err := device.Write(v, []*tensor.Tensor{value, value}); err != nil {
		t.Fatal(err)
	}
	if got, err := device.Read(v, 1); err != nil || !slices.Equal(got.Data, value.Data) {
		t.Errorf("got %v, %v", got, err)
	}
}
