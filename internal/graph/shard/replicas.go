package shard

import (
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Replicas is that many holders in one process, which all run one program. So their shares are of one length, with padding
// after a tensor's end, and each finds its own by its number. A share is a replica-local variable.
type Replicas int

// Count returns the number of replicas.
func (r Replicas) Count() int { return int(r) }

// Own returns all of them.
func (r Replicas) Own() []int {
	all := make([]int, r)
	for i := range all {
		all[i] = i
	}
	return all
}

func (Replicas) canOwn() bool { return false }

func (r Replicas) layouts(groups []*group, _ func(*group) float64) []Layout {
	layouts := make([]Layout, len(groups))
	for i, g := range groups {
		how, _ := g.splitting()
		rows := (how.size/how.row + r.Count() - 1) / r.Count()
		for replica := range r.Count() + 1 {
			layouts[i].Bounds = append(layouts[i].Bounds, min(replica*rows*how.row, how.size))
		}
	}
	return layouts
}

func (r Replicas) storage(v *graph.Variable, l Layout) *graph.Variable {
	return &graph.Variable{Type: vector(v.DType, r.length(l)), Name: v.Name + shareSuffix, Local: true}
}

func (Replicas) holds(Layout) bool { return true }

func (Replicas) length(l Layout) int { return l.Bounds[1] }

func (r Replicas) in(b *graph.Builder) holder { return &replica{Replicas: r, Builder: b} }

// replica builds the graph of any one of the replicas.
type replica struct {
	Replicas
	*graph.Builder
	number *graph.Value
}

// times returns the replica's number times a count.
func (r *replica) times(count int) *graph.Value {
	if r.number == nil {
		r.number = r.Cast(r.Input(graph.ReplicaInput, tensor.Type{DType: tensor.Int32}, true), tensor.Int64)
	}
	return r.Scale(r.number, float64(count))
}

func (r *replica) padding(l Layout) int { return r.Count()*r.length(l) - l.Bounds[r.Count()] }

func (r *replica) slice(elements *graph.Value, l Layout) *graph.Value {
	padded := r.Pad(elements, 0, 0, r.padding(l), 0)
	return r.Call("dynamic_slice", graph.Attrs{"axis": 0, "length": r.length(l)}, padded, r.times(r.length(l)))
}

func (r *replica) firstRow(l Layout, row int) *graph.Value { return r.times(r.length(l) / row) }

func (r *replica) fillPadding(share *graph.Value, l Layout, x float64) *graph.Value {
	if r.padding(l) == 0 {
		return share
	}
	positions := r.Add(r.Call("iota", graph.Attrs{"length": r.length(l), "dtype": tensor.Int64}), r.times(r.length(l)))
	isReal := r.Op("less", positions, r.Like(positions, float64(l.Bounds[r.Count()])))
	return r.Select(isReal, share, r.Like(share, x))
}

func (r *replica) reduceScatter(operands []*graph.Value, layouts []Layout) []*graph.Value {
	padded := make([]*graph.Value, len(operands))
	types := make([]tensor.Type, len(operands))
	for i, operand := range operands {
		padded[i] = r.Pad(r.Reshape(operand, tensor.Shape{operand.Shape.Size()}), 0, 0, r.padding(layouts[i]), 0)
		types[i] = vector(operand.DType, r.length(layouts[i]))
	}
	shares := AddCollective(r.Builder, ReduceScatter, padded, layouts, types)
	for _, share := range shares {
		share.PerReplica = true
	}
	return shares
}

func (r *replica) gather(shares []*graph.Value, _ []Layout, types []tensor.Type) []*graph.Value {
	joined := r.Calls("all_gather", graph.Attrs{"replicas": r.Count()}, shares...)
	wholes := make([]*graph.Value, len(shares))
	for i, t := range types {
		elements := joined[i]
		if elements.Shape.Size() > t.Shape.Size() {
			elements = r.Call("slice", graph.Attrs{"axis": 0, "end": t.Shape.Size()}, elements)
		}
		wholes[i] = r.Reshape(elements, t.Shape)
	}
	return wholes
}

func (*replica) once(term *graph.Value) *graph.Value { return term }
