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
	// division describes the ranks' parts of a reduce-scatter.
	division string
}

// bucket is operands of a collective that travel together.
type bucket struct {
	bucketKey
	device  *device
	members []int
	spans   []span       // of the members, within one rank's part
	token   *graph.Value // the result of its start
}

// add starts each member on a cache line, since kernels may work on it in place.
func (b *bucket) add(member, bytes int) {
	const cacheLine = 64
	b.members, b.spans = append(b.members, member), append(b.spans, span{b.bytes, b.bytes + bytes})
	b.bytes += (bytes + cacheLine - 1) / cacheLine * cacheLine
}

// lend returns the memory of a call's operand, for a sum. The first operand is a token.
func (b *bucket) lend(operand int) func() []byte {
	if operand == 0 || b.dtype == 0 {
		return nil
	}
	return func() []byte { return b.spans[operand-1].of(b.exchange().data) }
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
	data := g.bufferOf(b.bucketKey, b.bytes*b.parts())
	if b.dtype == 0 {
		x = g.newGather(data, g.evenOffsets(b.bytes))
	} else {
		x = g.newSum(data, b.dtype)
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

func (c startCall) LendInput(i int) func() []byte { return c.lend(i) }
func (startCall) LendOutput(int) func() []byte    { return nil }
func (waitCall) LendInput(int) func() []byte      { return nil }
func (c waitCall) LendOutput(i int) func() []byte { return c.lend(i) }

func (c startCall) Call(_ context.Context, replica int, inputs, _ []*tensor.Tensor) error {
	g := c.device.group
	if err := g.Err(); err != nil || replica > 0 {
		return err
	}
	x := c.exchange()
	own := x.data[g.rank%c.parts()*c.bytes:]
	for i, at := range c.spans {
		move(at.of(own), inputs[1+i].Data)
	}
	x.underWay = true
	g.start(x)
	return nil
}

func (c waitCall) Call(ctx context.Context, _ int, _, outputs []*tensor.Tensor) error {
	x := c.exchange()
	if err := c.device.group.finish(ctx, x); err != nil {
		return err
	}
	for part := range c.parts() {
		for i, at := range c.spans {
			move(outputs[1+i].Data[part*(at.end-at.begin):], at.of(x.data[part*c.bytes:]))
		}
	}
	return nil
}

// finish waits for a bucket's exchange, unless another replica has.
func (g *Group) finish(ctx context.Context, x *exchange) error {
	if !x.underWay {
		return nil
	}
	err := g.wait(ctx, x)
	x.underWay = err != nil
	return err
}

// move copies, unless the device has borrowed the memory.
func move(to, from []byte) {
	if len(from) > 0 && &to[0] != &from[0] {
		copy(to, from)
	}
}

func (keepCall) Call(context.Context, int, []*tensor.Tensor, []*tensor.Tensor) error { return nil }
