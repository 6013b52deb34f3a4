package cluster

import (
	"context"
	"fmt"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// bucketBytes is the size from which a bucket takes no more operands. Smaller
// ones start earlier in the backward pass, but each pays the network's latency.
const bucketBytes = 1 << 20

// bucketKey holds all that a bucket's exchange depends on.
type bucketKey struct {
	// number counts a program's buckets, and bytes is the size of one rank's operands.
	number, bytes int
	// dtype is what the bucket sums, or 0 if it gathers.
	dtype tensor.DType
}

// bucket is operands of a collective that travel together.
type bucket struct {
	bucketKey
	device  *device
	members []int
	token   *graph.Value // the result of its start
}

// parts returns how many ranks' operands the buffer holds.
func (b *bucket) parts() int {
	if b.dtype == 0 {
		return b.device.group.size
	}
	return 1
}

// exchange makes the buffer on first use, since compiling must allocate none.
func (b *bucket) exchange() *exchange {
	x, g := b.device.exchanges[b.bucketKey], b.device.group
	if x != nil {
		return x
	}
	if b.dtype == 0 {
		x = g.newGather(g.evenOffsets(b.bytes))
	} else {
		x = g.newSum(b.dtype, b.bytes/b.dtype.Size())
	}
	b.device.exchanges[b.bucketKey] = x
	return x
}

// A device may make the calls once for each replica, in order. Only the first replica's start reaches other ranks.
type (
	// startCall takes the token and the operands, and returns the token.
	startCall struct{ *bucket }
	// waitCall takes the start's token, and returns a receipt and the results.
	waitCall struct{ *bucket }
	// keepCall takes the receipts. Having no result, it is never pruned.
	keepCall struct{}
)

func (c startCall) Key() string { return fmt.Sprint("start bucket ", c.number) }
func (c waitCall) Key() string  { return fmt.Sprint("wait for bucket ", c.number) }
func (keepCall) Key() string    { return "keep buckets" }

func (c startCall) Call(_ context.Context, replica int, inputs, _ []*tensor.Tensor) error {
	g := c.device.group
	if err := g.Err(); err != nil || replica > 0 {
		return err
	}
	x := c.exchange()
	rest := x.data[g.rank%c.parts()*c.bytes:]
	for _, operand := range inputs[1:] {
		rest = rest[copy(rest, operand.Data):]
	}
	x.underWay = true
	g.start(x)
	return nil
}

func (c waitCall) Call(ctx context.Context, _ int, _, outputs []*tensor.Tensor) error {
	x := c.exchange()
	if x.underWay {
		if err := c.device.group.wait(ctx, x); err != nil {
			return err
		}
		x.underWay = false
	}
	rest := x.data
	for part := range c.parts() {
		for _, result := range outputs[1:] {
			size := len(result.Data) / c.parts()
			rest = rest[copy(result.Data[part*size:][:size], rest):]
		}
	}
	return nil
}

func (keepCall) Call(context.Context, int, []*tensor.Tensor, []*tensor.Tensor) error { return nil }
