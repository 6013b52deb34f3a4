package shard

import (
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Ranks is holders that each run a program of their own, so that their shares can differ in size.
// The replicas of one rank all have its share.
type Ranks struct {
	// Rank is this process's number among Size of them, each with that many Replicas.
	Rank, Size, Replicas int
}

// Count returns the number of ranks.
func (r Ranks) Count() int { return r.Size }

// Own returns this rank.
func (r Ranks) Own() []int { return []int{r.Rank} }

func (Ranks) canOwn() bool { return true }

func (r Ranks) layouts(groups []*group, bytes func(*group) float64) []Layout {
	return balance(groups, bytes, r.Size)
}

func (r Ranks) storage(v *graph.Variable, l Layout) *graph.Variable {
	if !r.holds(l) {
		return nil
	}
	return &graph.Variable{Type: r.typeOfShare(v.Type, l), Name: v.Name + shareSuffix}
}

func (r Ranks) holds(l Layout) bool {
	if l.IsSplit() {
		return r.length(l) > 0
	}
	return l.Owner == r.Rank
}

func (r Ranks) length(l Layout) int { return l.Bounds[r.Rank+1] - l.Bounds[r.Rank] }

func (r Ranks) typeOfShare(whole tensor.Type, l Layout) tensor.Type {
	switch {
	case !r.holds(l):
		return vector(whole.DType, 0)
	case l.IsSplit():
		return vector(whole.DType, r.length(l))
	}
	return whole
}

func (r Ranks) in(b *graph.Builder) holder { return rank{Ranks: r, Builder: b} }

// rank builds one rank's graph.
type rank struct {
	Ranks
	*graph.Builder
}

func (r rank) slice(elements *graph.Value, l Layout) *graph.Value {
	return r.Call("slice", graph.Attrs{"axis": 0, "begin": l.Bounds[r.Rank], "end": l.Bounds[r.Rank+1]}, elements)
}

func (r rank) firstRow(l Layout, row int) *graph.Value {
	return r.Scalar(tensor.Int64, float64(l.Bounds[r.Rank]/row))
}

func (rank) fillPadding(share *graph.Value, _ Layout, _ float64) *graph.Value { return share }

func (r rank) reduceScatter(operands []*graph.Value, layouts []Layout) []*graph.Value {
	types := make([]tensor.Type, len(operands))
	for i, operand := range operands {
		types[i] = r.typeOfShare(operand.Type, layouts[i])
	}
	return AddCollective(r.Builder, ReduceScatter, operands, layouts, types)
}

func (r rank) gather(shares []*graph.Value, layouts []Layout, types []tensor.Type) []*graph.Value {
	return AddCollective(r.Builder, GatherShares, shares, layouts, types)
}

func (r rank) once(term *graph.Value) *graph.Value {
	if r.Replicas == 1 {
		return term
	}
	replica := r.Input(graph.ReplicaInput, tensor.Type{DType: tensor.Int32}, true)
	return r.Mask(r.Op("equal", replica, r.Like(replica, float64(r.Rank*r.Replicas))), term)
}
