package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/shard"
	"github.com/trainhost/trainhost/internal/tensor"
)

// rewriter copies one replica's graph. Each collective first runs among the local replicas, and host calls then start
// its buckets and wait for them. A token that passes from start to start keeps them in the traced order on any device.
//
// A wait, and all that needs its results, comes as late as it can: ranks that meet only once a step can make up for a slow stretch.
type rewriter struct {
	graph.Builder
	device   *device
	replicas int
	copies   graph.Rewriter
	err      error // of a copy

	token   *graph.Value
	buckets int

	// postponed lists the nodes that have no copy yet, and started and scattering have the buckets of the collectives among them.
	postponed  []*graph.Node
	started    map[*graph.Node][]*bucket
	scattering map[*graph.Node][]*scatterBucket
	// receipts has a result of each wait, by which it is kept from being pruned.
	receipts []*graph.Value
}

var tokenType = tensor.Type{DType: tensor.Int32}

func (r *rewriter) rewrite(g *graph.Graph) (*graph.Graph, error) {
	r.copies.Rule = r.copy
	r.started = map[*graph.Node][]*bucket{}
	r.scattering = map[*graph.Node][]*scatterBucket{}
	r.token = r.Scalar(tokenType.DType, 0)
	for _, n := range g.Nodes {
		waits := slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return !r.copies.Replaced(v) })
		if waits && n.KeepsOrder() {
			r.catchUp()
			waits = false
		}
		switch {
		case n.Op == shard.GatherShares:
			r.gatherShares(n)
		case n.Op.Collective:
			if err := r.start(n); err != nil {
				return nil, n.Failed(err)
			}
			r.postponed = append(r.postponed, n)
		case waits:
			r.postponed = append(r.postponed, n)
		default:
			r.copies.Rewrite(n)
		}
	}
	if r.catchUp(); len(r.receipts) > 0 {
		r.call(keepCall{}, nil, r.receipts...)
	}
	if r.err != nil {
		return nil, r.err
	}
	return r.Finish(r.copies.Values(g.Outputs), r.copies.Updates(g.Updates))
}

func (r *rewriter) catchUp() {
	for _, n := range r.postponed {
		switch {
		case n.Op == shard.ReduceScatter:
			r.waitScatter(n)
		case n.Op.Collective:
			r.wait(n)
		default:
			r.copies.Rewrite(n)
		}
	}
	r.postponed = nil
}

func (r *rewriter) copy(n *graph.Node, inputs []*graph.Value) []*graph.Value {
	shifted, err := merge.RewriteCalls(n, r.renumber)
	if err != nil {
		r.err = err
		shifted = n
	}
	return r.Clone(shifted, inputs)
}

func (r *rewriter) renumber(call *graph.Node) *graph.Node {
	shifted := *call
	shifted.Attrs = maps.Clone(call.Attrs)
	shifted.Attrs["func"] = renumbered{call.Attrs.HostFunc(), r.device.group.rank * r.replicas}
	return &shifted
}

// renumbered tells a host function its replica's number in the whole job.
type renumbered struct {
	graph.HostFunc
	first int
}

func (f renumbered) Call(ctx context.Context, replica int, inputs, outputs []*tensor.Tensor) error {
	return f.HostFunc.Call(ctx, f.first+replica, inputs, outputs)
}

func (r *rewriter) call(f graph.HostFunc, results []tensor.Type, inputs ...*graph.Value) []*graph.Value {
	return r.Calls("host_call", graph.Attrs{"func": f, "results": results}, inputs...)
}

// start needs no memory, so the cpu device starts a bucket as soon as its operands exist: within the backward pass.
func (r *rewriter) start(n *graph.Node) error {
	if n.Op == shard.ReduceScatter {
		return r.startScatter(n)
	}
	r.Origin = n.Origin
	gathers := n.Op.Name == "all_gather"
	var attrs graph.Attrs
	if gathers {
		attrs = graph.Attrs{"replicas": r.replicas}
	}
	local := r.Calls(n.Op.Name, attrs, r.copies.Values(n.Inputs)...)
	r.started[n] = r.pack(local, gathers)
	for _, b := range r.started[n] {
		if !gathers && adders[b.dtype] == nil {
			return fmt.Errorf("%v values cannot be summed over ranks", b.dtype)
		}
		b.token = r.startBucket(startCall{b}, local, b.members)
	}
	return r.Err()
}

func (r *rewriter) wait(n *graph.Node) {
	r.Origin = n.Origin
	for _, b := range r.started[n] {
		r.waitForBucket(waitCall{b}, b.token, n, b.members)
	}
}

// startBucket adds the call that sends the members among a collective's operands, and returns its token.
func (r *rewriter) startBucket(start graph.HostFunc, operands []*graph.Value, members []int) *graph.Value {
	inputs := []*graph.Value{r.token}
	for _, i := range members {
		inputs = append(inputs, operands[i])
	}
	r.token = r.call(start, []tensor.Type{tokenType}, inputs...)[0]
	return r.token
}

// waitForBucket adds the call whose results take the place of the members among the collective's.
func (r *rewriter) waitForBucket(wait graph.HostFunc, token *graph.Value, collective *graph.Node, members []int) {
	types := []tensor.Type{tokenType}
	for _, i := range members {
		types = append(types, collective.Outputs[i].Type)
	}
	outputs := r.call(wait, types, token)
	r.receipts = append(r.receipts, outputs[0])
	for at, i := range members {
		r.copies.Replace(collective.Outputs[i], outputs[1+at])
	}
}

// pack goes through the operands backwards, which is the order in which gradients appear.
// It looks only at their types, so all ranks make the same buckets.
func (r *rewriter) pack(operands []*graph.Value, gathers bool) (buckets []*bucket) {
	open := map[tensor.DType]*bucket{}
	for i, operand := range slices.Backward(operands) {
		dtype := operand.DType
		if gathers {
			dtype = 0
		}
		b := open[dtype]
		if b == nil || b.bytes >= bucketBytes {
			b = &bucket{device: r.device, bucketKey: bucketKey{number: r.buckets, dtype: dtype}}
			open[dtype], buckets, r.buckets = b, append(buckets, b), r.buckets+1
		}
		b.add(i, operand.Bytes())
	}
	for _, b := range buckets {
		r.device.group.buffers.reserve(b.bucketKey, b.bytes*b.parts())
	}
	return buckets
}
