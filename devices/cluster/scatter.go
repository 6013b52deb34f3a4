package cluster

// A reduce-scatter travels in buckets, as a sum does. A bucket's buffer has a part for each rank, with that rank's share of every member.

import (
	"context"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/shard"
	"github.com/trainhost/trainhost/internal/tensor"
)

// scatterBucket is operands of a reduce-scatter that travel together.
type scatterBucket struct {
	bucketKey
	device  *device
	members []scattered
	parts   []span       // by rank
	token   *graph.Value // the result of its start
}

// scattered is one member of a bucket.
type scattered struct {
	// operand is its position in the collective.
	operand int
	// shares has each rank's bytes of it, and places where those lie in the buffer.
	shares, places []span
}

// positions returns those of the members in the collective.
func (b *scatterBucket) positions() []int {
	var positions []int
	for _, m := range b.members {
		positions = append(positions, m.operand)
	}
	return positions
}

// byteShares returns the bytes that each rank has of a tensor.
func byteShares(t tensor.Type, l shard.Layout, ranks int) []span {
	shares := make([]span, ranks)
	for rank := range shares {
		begin, end := l.Range(rank, t.Shape.Size())
		shares[rank] = span{begin * t.DType.Size(), end * t.DType.Size()}
	}
	return shares
}

// arrange places the members' shares. A large one starts on a cache line, since kernels may work on it in place.
func (b *scatterBucket) arrange() {
	const cacheLine, leastAligned = 64, 1 << 10
	g := b.device.group
	// A large member keeps its own order, so that it is computed in place. That takes more messages, but each is long.
	const leastLongShare = 64 << 10
	if only := b.members[0]; len(b.members) == 1 && b.bytes >= leastLongShare*g.size {
		copy(only.places, only.shares)
		b.parts = only.shares
		return
	}
	b.bytes = 0
	b.parts = make([]span, g.size)
	for _, rank := range newButterfly(g.rank, g.size).scatterOrder() {
		first := b.bytes
		for _, m := range b.members {
			length := m.shares[rank].length()
			if length >= leastAligned {
				b.bytes = (b.bytes + cacheLine - 1) / cacheLine * cacheLine
			}
			m.places[rank] = span{b.bytes, b.bytes + length}
			b.bytes += length
		}
		b.parts[rank] = span{first, b.bytes}
	}
}

// placeOfAll returns where the whole member lies, if its shares follow each other in the buffer.
func (m scattered) placeOfAll() (all span, ok bool) {
	for rank, share := range m.shares {
		place := m.places[rank]
		switch {
		case share.length() == 0:
		case share.begin == 0:
			all = place
		case place.begin == all.end:
			all.end = place.end
		default:
			return all, false
		}
	}
	return all, true
}

// exchange makes the buffer on first use, since compiling must allocate none.
func (b *scatterBucket) exchange() *exchange {
	x, g := b.device.exchanges[b.bucketKey], b.device.group
	if x == nil {
		rounds := newButterfly(g.rank, g.size).scatterRounds(b.parts)
		x = &exchange{data: g.bufferOf(b.bucketKey, b.bytes), rounds: rounds, add: adders[b.dtype], done: make(chan struct{}, 1)}
		b.device.exchanges[b.bucketKey] = x
	}
	return x
}

func (b *scatterBucket) lend(place span) func() []byte {
	if place.length() == 0 {
		return nil
	}
	return func() []byte { return place.of(b.exchange().data) }
}

// These are a startCall and a waitCall for a reduce-scatter.
type (
	startScatterCall struct{ *scatterBucket }
	waitScatterCall  struct{ *scatterBucket }
)

func (c startScatterCall) Key() string { return fmt.Sprint("start bucket ", c.number) }
func (c waitScatterCall) Key() string  { return fmt.Sprint("wait for bucket ", c.number) }

func (startScatterCall) LendOutput(int) func() []byte { return nil }
func (waitScatterCall) LendInput(int) func() []byte   { return nil }

func (c startScatterCall) LendInput(i int) func() []byte {
	if i == 0 {
		return nil
	}
	place, ok := c.members[i-1].placeOfAll()
	if !ok {
		return nil
	}
	return c.lend(place)
}

func (c waitScatterCall) LendOutput(i int) func() []byte {
	if i == 0 {
		return nil
	}
	return c.lend(c.members[i-1].places[c.device.group.rank])
}

func (c startScatterCall) Call(_ context.Context, replica int, inputs, _ []*tensor.Tensor) error {
	g := c.device.group
	if err := g.Err(); err != nil || replica > 0 {
		return err
	}
	x := c.exchange()
	for i, m := range c.members {
		for rank, share := range m.shares {
			move(m.places[rank].of(x.data), share.of(inputs[1+i].Data))
		}
	}
	x.underWay = true
	g.start(x)
	return nil
}

func (c waitScatterCall) Call(ctx context.Context, _ int, _, outputs []*tensor.Tensor) error {
	g, x := c.device.group, c.exchange()
	if err := g.finish(ctx, x); err != nil {
		return err
	}
	for i, m := range c.members {
		move(outputs[1+i].Data, m.places[g.rank].of(x.data))
	}
	return nil
}

// startScatter is start for a reduce-scatter.
func (r *rewriter) startScatter(n *graph.Node) error {
	r.Origin = n.Origin
	local := r.Calls("all_reduce", nil, r.copies.Values(n.Inputs)...)
	r.scattering[n] = r.packScatter(local, shard.LayoutsOf(n))
	for _, b := range r.scattering[n] {
		if adders[b.dtype] == nil {
			return fmt.Errorf("%v values cannot be summed over ranks", b.dtype)
		}
		b.token = r.startBucket(startScatterCall{b}, local, b.positions())
	}
	return r.Err()
}

func (r *rewriter) waitScatter(n *graph.Node) {
	r.Origin = n.Origin
	for _, b := range r.scattering[n] {
		r.waitForBucket(waitScatterCall{b}, b.token, n, b.positions())
	}
}

// packScatter is pack for a reduce-scatter. A large operand has a bucket to itself, where it can be computed in place.
func (r *rewriter) packScatter(operands []*graph.Value, layouts []shard.Layout) (buckets []*scatterBucket) {
	g := r.device.group
	var open *scatterBucket
	for i, operand := range slices.Backward(operands) {
		if open == nil || open.dtype != operand.DType || max(open.bytes, operand.Bytes()) >= bucketBytes {
			open = &scatterBucket{device: r.device, bucketKey: bucketKey{number: r.buckets, dtype: operand.DType}}
			buckets = append(buckets, open)
			r.buckets++
		}
		shares := byteShares(operand.Type, layouts[i], g.size)
		open.members = append(open.members, scattered{operand: i, shares: shares, places: make([]span, g.size)})
		open.bytes += operand.Bytes()
	}
	for _, b := range buckets {
		b.arrange()
		b.division = fmt.Sprint(b.parts)
		g.buffers.reserve(b.bucketKey, b.bytes)
	}
	return buckets
}
