package layers

// Attention over images or videos, or along one axis of them, is attention over sequences in another order. The axes that are
// attended over are flattened into one, and the others join the batch:
//
//	[batch, positions..., heads, width]  <->  [batch, others..., heads, attended, width]

import (
	"slices"

	"github.com/trainhost/trainhost/abi/guest"
)

type attentionLayout struct {
	// order is the transposition from the left shape to the right one.
	order []int
	// others, queries and keys are the lengths of the axes that are not attended over, and of those that are.
	others, queries, keys []int
	// queryPositions and keyPositions are the inputs' shapes without the last axis.
	queryPositions, keyPositions []int
}

func newAttentionLayout(query, value, key guest.Tensor, attentionAxes []int) attentionLayout {
	rank := query.Rank()
	if rank < 3 || value.Rank() != rank || key.Rank() != rank {
		guest.Fail("the query, value and key have shapes %v, %v and %v, but must all be [batch, positions, width] or have as many axes; "+
			"put an embedding or a reshape layer before this one", query.Shape(), value.Shape(), key.Shape())
	}
	last := rank - 1
	l := attentionLayout{order: []int{0}, queryPositions: query.Shape()[:last], keyPositions: key.Shape()[:last]}
	if !slices.Equal(value.Shape()[:last], l.keyPositions) {
		guest.Fail("the value %v and the key %v must differ only in their last axis; the inputs' order is query, value, key",
			value.Shape(), key.Shape())
	}
	attended := attendedAxes(query, attentionAxes)
	for axis := 1; axis < last; axis++ {
		switch {
		case slices.Contains(attended, axis):
			l.queries = append(l.queries, query.Dim(axis))
			l.keys = append(l.keys, key.Dim(axis))
		case query.Dim(axis) != key.Dim(axis):
			guest.Fail("the query %v and the key %v differ in axis %d; add it to attention_axes", query.Shape(), key.Shape(), axis)
		default:
			l.order = append(l.order, axis)
			l.others = append(l.others, query.Dim(axis))
		}
	}
	l.order = slices.Concat(l.order, []int{last}, attended, []int{last + 1})
	return l
}

func attendedAxes(query guest.Tensor, given []int) []int {
	last := query.Rank() - 1
	if given == nil {
		for axis := 1; axis < last; axis++ {
			given = append(given, axis)
		}
	}
	axes := featureAxes(query, given)
	if slices.Contains(axes, last) {
		guest.Fail("attention_axes %v has the last axis, which holds the features; choose from 1 to %d", given, last-1)
	}
	return axes
}

// byHead goes from the left shape to the right one.
func (l attentionLayout) byHead(x guest.Tensor) guest.Tensor {
	heads, width := x.Dim(-2), x.Dim(-1)
	x = x.Transpose(l.order...)
	attended := guest.Product(x.Shape()[len(l.others)+2 : x.Rank()-1])
	return reshapeRows(x, l.others, []int{heads, attended, width})
}

// byPosition goes back, for the queries.
func (l attentionLayout) byPosition(x guest.Tensor) guest.Tensor {
	inverse := make([]int, len(l.order))
	for to, from := range l.order {
		inverse[from] = to
	}
	return reshapeRows(x, l.others, []int{x.Dim(-3)}, l.queries, []int{x.Dim(-1)}).Transpose(inverse...)
}

// unflatten gives the attention weights an axis for each one that is attended over.
func (l attentionLayout) unflatten(weights guest.Tensor) guest.Tensor {
	return reshapeRows(weights, l.others, []int{weights.Dim(-3)}, l.queries, l.keys)
}

// queryMask turns the query's mask, if it has one, into [batch, others..., 1, queries, 1].
func (l attentionLayout) queryMask(mask guest.Tensor) guest.Tensor {
	if !mask.Exists() {
		return mask
	}
	return l.maskByHead(mask, l.queryPositions)
}

// keyMask turns the keys' mask, if they have one, into [batch, others..., 1, 1, keys].
func (l attentionLayout) keyMask(mask guest.Tensor) guest.Tensor {
	if !mask.Exists() {
		return mask
	}
	return reshapeRows(l.maskByHead(mask, l.keyPositions), l.others, []int{1, 1, guest.Product(l.keys)})
}

func (l attentionLayout) maskByHead(mask guest.Tensor, positions []int) guest.Tensor {
	if mask.Rank() > len(positions) {
		guest.Fail("an input's mask of shape %v covers its features too; start the mask where the data has the axes %v", mask.Shape(), positions)
	}
	return l.byHead(mask.ExpandTo(len(positions)).BroadcastTo(positions...).ExpandTo(len(l.order)))
}

// pairMask turns attention_mask into bools that broadcast to [batch, others..., heads, queries, keys].
// Its axes may have length 1, and those just before the queries' may be left out.
func (l attentionLayout) pairMask(mask guest.Tensor, heads int) guest.Tensor {
	outer := slices.Concat(l.queryPositions[:1], l.others, []int{heads})
	pairs := slices.Concat(l.queries, l.keys)
	given := min(max(mask.Rank()-len(pairs), 1), len(outer))
	fits := func(length, wanted int) bool { return length == wanted || length == 1 }
	if !slices.EqualFunc(mask.Shape(), slices.Concat(outer[:given], pairs), fits) {
		guest.Fail("attention_mask has shape %v, but must have %v, or %v with an axis for the heads",
			mask.Shape(), slices.Concat(outer[:1], pairs), slices.Concat(outer, pairs))
	}
	leading := mask.Shape()[:given]
	allowed := dropMask(mask).Cast(guest.Float32).NotEqual(guest.Scalar(0)).BroadcastTo(slices.Concat(leading, pairs)...)
	missing := slices.Repeat([]int{1}, len(outer)-given)
	return reshapeRows(allowed, leading[1:], missing, []int{guest.Product(l.queries), guest.Product(l.keys)})
}
