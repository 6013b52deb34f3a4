package cluster

// The ranks' shares of the new weights are as large as the model. A buffer for all of them would take back what sharding the optimizer
// has saved, so they pass through a small one. Each rank's shares, end to end, are its stream, and a turn gathers
// a stretch of every stream.

import (
	"context"
	"fmt"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/shard"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// turnBytes is the size of all ranks' stretches in one turn, unless that leaves each less than leastStretch.
	turnBytes    = 2 << 20
	leastStretch = 32 << 10
	// sharesNumber is the bucket number of the buffer. No call leaves anything in it, so one serves all.
	sharesNumber = -1
)

// gatherSharesCall takes the token and this rank's shares, and returns the token and the whole tensors.
type gatherSharesCall struct {
	device *device
	// number counts a program's buckets, and buffer is the key of the memory.
	number   int
	buffer   bucketKey
	replicas int
	turns    []*turn
}

// turn is one exchange of a gatherSharesCall.
type turn struct {
	// stretches has each rank's place in the buffer.
	stretches []span
	bytes     int
	pieces    []sharePiece
	exchange  *exchange
}

// sharePiece is a part of one rank's share of a tensor.
type sharePiece struct {
	rank, operand int
	// bytes counts from the start of the whole tensor, and inShare from that of the share. at is where it lies in the buffer.
	bytes       span
	inShare, at int
}

// gatherShares adds the calls for a GatherShares node. A large tensor that is split has its own, so that a device can free its share
// before it computes the next. The others share the last: between owners, an earlier call would keep one waiting for the other's work.
func (r *rewriter) gatherShares(n *graph.Node) {
	r.Origin = n.Origin
	var rest []int
	for i, layout := range shard.LayoutsOf(n) {
		if layout.IsSplit() && n.Outputs[i].Bytes() >= turnBytes {
			r.gatherSome(n, []int{i})
		} else {
			rest = append(rest, i)
		}
	}
	if len(rest) > 0 {
		r.gatherSome(n, rest)
	}
}

// gatherSome adds one call, which returns only when its exchange has ended.
func (r *rewriter) gatherSome(n *graph.Node, members []int) {
	g := r.device.group
	c := &gatherSharesCall{device: r.device, number: r.buckets, buffer: bucketKey{number: sharesNumber}, replicas: r.replicas}
	r.buckets++
	operands := []*graph.Value{r.token}
	types := []tensor.Type{tokenType}
	var shares [][]span
	for _, i := range members {
		operands = append(operands, r.copies.Value(n.Inputs[i]))
		types = append(types, n.Outputs[i].Type)
		shares = append(shares, byteShares(n.Outputs[i].Type, shard.LayoutsOf(n)[i], g.size))
	}
	c.turns = planTurns(shares, newButterfly(g.rank, g.size).scatterOrder())
	for _, t := range c.turns {
		c.buffer.bytes = max(c.buffer.bytes, t.bytes)
	}
	g.buffers.reserve(c.buffer, c.buffer.bytes)

	outputs := r.call(c, types, operands...)
	r.token = outputs[0]
	r.receipts = append(r.receipts, r.token)
	for at, i := range members {
		r.copies.Replace(n.Outputs[i], outputs[1+at])
	}
}

// planTurns takes each rank's bytes of each tensor, and the order of the ranks in the buffer.
func planTurns(shares [][]span, ranks []int) (turns []*turn) {
	stretch := max(turnBytes/len(ranks), leastStretch)
	for _, rank := range ranks {
		streamed := 0
		for operand, ofTensor := range shares {
			share := ofTensor[rank]
			for begin := share.begin; begin < share.end; {
				if streamed/stretch == len(turns) {
					turns = append(turns, &turn{stretches: make([]span, len(ranks))})
				}
				end := min(share.end, begin+stretch-streamed%stretch)
				turns[streamed/stretch].add(sharePiece{rank: rank, operand: operand, bytes: span{begin, end}, inShare: begin - share.begin})
				streamed += end - begin
				begin = end
			}
		}
	}
	return turns
}

func (t *turn) add(piece sharePiece) {
	stretch := &t.stretches[piece.rank]
	if stretch.length() == 0 {
		stretch.begin = t.bytes
	}
	piece.at = t.bytes
	t.pieces = append(t.pieces, piece)
	t.bytes += piece.bytes.length()
	stretch.end = t.bytes
}

func (c *gatherSharesCall) Key() string { return fmt.Sprint("gather shares ", c.number) }

func (c *gatherSharesCall) Call(ctx context.Context, replica int, inputs, outputs []*tensor.Tensor) error {
	shares, wholes := inputs[1:], outputs[1:]
	if replica > 0 {
		for i, first := range c.device.gathered[c.number] {
			copy(wholes[i].Data, first)
		}
		return nil
	}
	for _, t := range c.turns {
		if err := c.take(ctx, t, shares, wholes); err != nil {
			return err
		}
	}
	if c.replicas > 1 {
		kept := c.device.gathered[c.number][:0]
		for _, whole := range wholes {
			kept = append(kept, whole.Data)
		}
		c.device.gathered[c.number] = kept
	}
	return nil
}

func (c *gatherSharesCall) take(ctx context.Context, t *turn, shares, wholes []*tensor.Tensor) error {
	g := c.device.group
	if t.exchange == nil {
		rounds := newButterfly(g.rank, g.size).spreadRounds(t.stretches)
		t.exchange = &exchange{data: g.bufferOf(c.buffer, c.buffer.bytes), rounds: rounds, done: make(chan struct{}, 1)}
	}
	if err := g.Err(); err != nil { // the engine may still hold the buffer
		return err
	}
	data := t.exchange.data
	for _, piece := range t.pieces {
		if piece.rank == g.rank {
			copy(data[piece.at:][:piece.bytes.length()], shares[piece.operand].Data[piece.inShare:])
		}
	}
	if err := g.run(ctx, t.exchange); err != nil {
		return err
	}
	for _, piece := range t.pieces {
		copy(piece.bytes.of(wholes[piece.operand].Data), data[piece.at:])
	}
	return nil
}
