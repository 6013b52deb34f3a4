package attention

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Small returns a kernel like k that is cheap to try. It keeps what cuDNN chooses its code by: the width, the groups, the
// masks, and how the lengths divide into blocks.
func (k Kernel) Small() Kernel {
	const longest, block = 512, 128
	shorten := func(length int) int { return min(length, longest+length%block) }
	group := k.Heads / k.KeyHeads
	k.Batch, k.KeyHeads = min(k.Batch, 2), min(k.KeyHeads, 2)
	k.Heads = k.KeyHeads * group
	k.BiasBatch = min(k.BiasBatch, k.Batch)
	if k.BiasHeads > 1 {
		k.BiasHeads = k.Heads
	}
	k.Queries, k.Keys = shorten(k.Queries), shorten(k.Keys)
	return k
}

// Runner compiles a graph for a device, runs it that many times, and returns the outputs of each.
type Runner func(g *graph.Graph, feed devices.Feed, times int) ([][]*tensor.Tensor, error)

// Verify runs a kernel and its definition on a device, with the same random operands. It returns an error unless they agree,
// and the kernel gives the same bits twice.
func (k Kernel) Verify(run Runner) error {
	calls, feed, err := k.Trial()
	if err != nil {
		return err
	}
	ofKernel, err := run(calls, feed, 2)
	if err != nil {
		return err
	}
	defined, err := Define(calls)
	if err != nil {
		return err
	}
	ofDefinition, err := run(defined, feed, 1)
	if err != nil {
		return err
	}
	got, again, want := ofKernel[0], ofKernel[1], ofDefinition[0]
	names := []string{"output", "gradient of the queries", "gradient of the keys", "gradient of the values", "gradient of the bias"}
	for i := range want {
		if !isClose(got[i].Float64s(), want[i].Float64s()) {
			return fmt.Errorf("its %s differs from that of plain ops", names[i])
		}
	}
	if !slices.EqualFunc(got, again, func(x, y *tensor.Tensor) bool { return bytes.Equal(x.Data, y.Data) }) {
		return errors.New("it does not give the same bits twice")
	}
	return nil
}

// isClose allows a few roundings to bfloat16, over all elements and in each one. It is false for a NaN.
func isClose(got, want []float64) bool {
	const overAll, inEach = 0x1p-6, 0x1p-4
	var errorSquares, squares, largestError, largest float64
	for i, x := range want {
		difference := math.Abs(got[i] - x)
		errorSquares += difference * difference
		squares += x * x
		largestError = max(largestError, difference)
		largest = max(largest, math.Abs(x))
	}
	return math.Sqrt(errorSquares) <= overAll*math.Sqrt(squares) && largestError <= inEach*largest
}

// Trial returns a graph of nothing but a kernel's calls, and random operands for it. Its outputs are the kernel's, and the gradients.
func (k Kernel) Trial() (*graph.Graph, devices.Feed, error) {
	var b graph.Builder
	feed := devices.Feed{}
	random := rand.New(rand.NewPCG(1, 2))
	input := func(name string, bound float64, shape ...int) *graph.Value {
		t := tensor.New(k.DType, shape)
		for i := range t.Shape.Size() {
			t.Set(i, bound*(2*random.Float64()-1))
		}
		feed[name] = t
		return b.Input(name, t.Type(), true)
	}
	// This gives the scores a deviation of 1, so that the weights are neither even nor all on one key.
	bound := math.Sqrt(3 / (k.Scale * math.Sqrt(float64(k.Width))))
	o := operands{
		q: input("q", bound, k.Batch, k.Queries, k.Heads, k.Width),
		k: input("k", bound, k.Batch, k.Keys, k.KeyHeads, k.Width),
		v: input("v", 1, k.Batch, k.Keys, k.KeyHeads, k.Width),
	}
	if k.HasBias() {
		o.bias = input("bias", 2, k.biasShape()...)
		k.hideKeys(feed["bias"])
	}
	k.forward(&b, &o)
	outputs := []*graph.Value{o.output}
	if k.Gradients {
		outputs = append(outputs, k.backward(&b, &o, input("gradient", 1, o.output.Shape...))...)
	}
	g, err := b.Finish(outputs, nil)
	return g, feed, err
}

// hideKeys pads a third of the rows of a bias on the left, and a third on the right. Whole blocks of keys are then hidden.
func (k Kernel) hideKeys(bias *tensor.Tensor) {
	for i := range bias.Shape.Size() {
		query, key := i/k.Keys%k.Queries, i%k.Keys
		middle := min(query, k.Keys-1)
		if query%3 == 0 && key < middle || query%3 == 1 && key > middle {
			bias.Set(i, hiddenBias)
		}
	}
}
