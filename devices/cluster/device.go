package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/internal/cse"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Spread returns a device whose programs hold this rank's replicas, and whose collectives reach those of all ranks.
//
// Each collective first runs among the local replicas. Host calls then start its buckets and wait for them. A token
// that passes from call to call keeps them all, and in the traced order, however a device prunes and schedules a graph.
func (g *Group) Spread(local devices.Device) devices.Device {
	if g.size == 1 {
		return local
	}
	return &device{Device: local, group: g, exchanges: map[bucketKey]*exchange{}}
}

type device struct {
	devices.Device
	group *Group
	// exchanges lets programs share their buffers, as only one runs at a time.
	exchanges map[bucketKey]*exchange
}

type executable struct {
	devices.Executable
	bufferBytes int
}

func (e executable) Plan() devices.Plan {
	plan := e.Executable.Plan()
	plan.ScratchBytes += e.bufferBytes
	return plan
}

func (d *device) Compile(p devices.Program) (devices.Executable, error) {
	var local devices.Program
	var r *rewriter
	rewritten := map[*graph.Graph]*graph.Graph{}
	for _, g := range p.Replicas {
		if rewritten[g] == nil {
			var err error
			r = &rewriter{device: d, replicas: len(p.Replicas)}
			if rewritten[g], err = r.rewrite(g); err != nil {
				return nil, err
			}
		}
		local.Replicas = append(local.Replicas, rewritten[g])
	}
	compiled, err := d.Device.Compile(local)
	if err != nil {
		return nil, err
	}
	return executable{compiled, r.bufferBytes}, nil
}

// rewriter copies one replica's graph.
type rewriter struct {
	graph.Builder
	device               *device
	replicas             int
	token                *graph.Value
	buckets, bufferBytes int
}

var tokenType = tensor.Type{DType: tensor.Int32}

func (r *rewriter) rewrite(g *graph.Graph) (*graph.Graph, error) {
	renaming := make(cse.Renaming, len(g.Nodes))
	r.token = r.Scalar(tokenType.DType, 0)
	for _, n := range g.Nodes {
		inputs := renaming.OfAll(n.Inputs)
		if !n.Op.Collective {
			renaming[n.ID] = r.copy(n, inputs)
			continue
		}
		var err error
		if renaming[n.ID], err = r.spread(n, inputs); err != nil {
			return nil, n.Failed(err)
		}
	}
	if r.buckets > 0 {
		r.call(keepCall{}, nil, r.token)
	}
	updates := slices.Clone(g.Updates)
	for i, update := range updates {
		updates[i].Value = renaming.Of(update.Value)
	}
	return r.Finish(renaming.OfAll(g.Outputs), updates)
}

func (r *rewriter) copy(n *graph.Node, inputs []*graph.Value) []*graph.Value {
	if n.Op.Name == "host_call" {
		shifted := *n
		shifted.Attrs = maps.Clone(n.Attrs)
		shifted.Attrs["func"] = renumbered{n.Attrs.HostFunc(), r.device.group.rank * r.replicas}
		n = &shifted
	}
	outputs := r.Copy(n, inputs)
	for i, output := range outputs {
		output.PerReplica = n.Outputs[i].PerReplica
	}
	return outputs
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

// spread starts every bucket before it waits for any. A start needs no memory,
// so the cpu device runs it as soon as its operands exist: within the backward pass.
func (r *rewriter) spread(n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
	r.Origin = n.Origin
	gathers := n.Op.Name == "all_gather"
	var attrs graph.Attrs
	if gathers {
		attrs = graph.Attrs{"replicas": r.replicas}
	}
	local := r.Calls(n.Op.Name, attrs, inputs...)
	buckets := r.pack(local, gathers)
	for _, b := range buckets {
		if !gathers && adders[b.dtype] == nil {
			return nil, fmt.Errorf("%v values cannot be summed over ranks", b.dtype)
		}
		operands := []*graph.Value{r.token}
		for _, i := range b.members {
			operands = append(operands, local[i])
		}
		r.token = r.call(startCall{b}, []tensor.Type{tokenType}, operands...)[0]
	}
	results := make([]*graph.Value, len(local))
	for _, b := range buckets {
		types := []tensor.Type{tokenType}
		for _, i := range b.members {
			types = append(types, n.Outputs[i].Type)
		}
		outputs := r.call(waitCall{b}, types, r.token)
		if err := r.Err(); err != nil {
			return nil, err
		}
		r.token = outputs[0]
		for at, i := range b.members {
			results[i] = outputs[1+at]
		}
	}
	return results, r.Err()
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
		b.members, b.bytes = append(b.members, i), b.bytes+operand.Bytes()
	}
	for _, b := range buckets {
		r.bufferBytes += b.bytes * b.parts()
	}
	return buckets
}
