package trace

// A mask says which positions of a tensor are real and which are padding. It holds bools in the shape of the tensor's first axes,
// such as [batch, time] for [batch, time, width]. A component gives a tensor one through with_mask. From there the host follows
// it along the graph: what is computed position by position has the mask too, whoever wrote the layer. Once an op may have mixed
// or moved positions, as a sum over time does, the mask is lost. That is an error where the value leaves its layer, or where
// someone asks for its mask. So a layer that mixes positions takes the mask off its input, and puts the right one on its output.

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// maxJointMasks bounds the different masks that meet in one value, so that a plugin cannot make their lists grow without end.
const maxJointMasks = 16

// masking is what is known of a value's padding. The zero value says that it has none.
type masking struct {
	// masks all have one shape. A position is real where all of them say so.
	masks []*graph.Value
	// width is how many consecutive elements belong to each position. Unlike an axis, it survives a reshape.
	width int
	// lostAt is the node that could not be followed, if there is one. The other fields are then zero.
	lostAt *graph.Node
}

// maskTracker remembers the masking of the values that have been given a mask or asked for one.
// It stays empty, and costs nothing, in a trace without masks.
type maskTracker map[*graph.Value]masking

func (m maskTracker) of(v *graph.Value) masking {
	if len(m) == 0 {
		return masking{}
	}
	known, ok := m[v]
	if !ok {
		known = m.derive(v)
		m[v] = known
	}
	return known
}

func (m maskTracker) derive(v *graph.Value) masking {
	n := v.Node
	switch {
	case n.Origin.Backward: // a gradient has no mask, and neither have the weights that a method moves by it
		return masking{}
	case !n.Op.Primitive():
		return m.of(n.Inputs[v.Index])
	}
	var result masking
	for i, input := range n.Inputs {
		from := m.of(input)
		if from.lostAt != nil {
			return from
		}
		if from.masks == nil {
			continue
		}
		width, isKept := widthAfter(v, i, from.width)
		if !isKept || result.masks != nil && (width != result.width || !from.masks[0].Equal(result.masks[0].Type)) {
			return masking{lostAt: n}
		}
		result.width = width
		for _, mask := range from.masks {
			if !slices.Contains(result.masks, mask) {
				result.masks = append(result.masks, mask)
			}
		}
		if len(result.masks) > maxJointMasks {
			return masking{lostAt: n}
		}
	}
	return result
}

// widthAfter returns the width of a position in a node's result, if the node keeps apart, and in order, those of one input.
func widthAfter(result *graph.Value, input, width int) (int, bool) {
	n := result.Node
	if n.Op.KeepsElements || n.Op.Elementwise && n.Inputs[input].Shape.Equal(result.Shape) {
		return width, true
	}
	from, to := n.Inputs[input].Shape, result.Shape
	axes := positionAxes(from, width)
	if axes == 0 || len(to) < axes || !to[:axes].Equal(from[:axes]) || !sparesAxes(n, input, axes) {
		return 0, false
	}
	parts := 1 // of a position, such as its heads
	if width > 0 {
		parts = width / from[axes:].Size()
	}
	return parts * to[axes:].Size(), true
}

// positionAxes returns how many first axes of a shape count the positions, or equal parts of them. It is 0 for a scalar.
// It goes by the last axes, since the first one is empty on a replica without rows.
func positionAxes(shape tensor.Shape, width int) int {
	for axes := 1; axes <= len(shape); axes++ {
		rest := shape[axes:].Size()
		if rest == width || (rest > 0 && width%rest == 0) {
			return axes
		}
	}
	return 0
}

// sparesAxes reports whether a node treats each index into the first axes of an input on its own. An unknown op does not.
func sparesAxes(n *graph.Node, input, axes int) bool {
	rank := len(n.Inputs[input].Shape)
	isAmong := func(axis int) bool { return (axis+rank)%rank < axes }
	switch op := n.Op.Name; {
	case n.Op.Elementwise, op == "broadcast_to":
		return rank == len(n.Outputs[0].Shape)
	case n.Op.Reduction, op == "moments":
		return !slices.ContainsFunc(n.Attrs.Ints("axes"), isAmong)
	case n.Op.Window:
		return input == 0 && axes == 1
	case op == "dot":
		isRows := input == 0 && axes == rank-1 && !n.Attrs.Bool("transpose_a")
		return isRows || axes <= rank-2
	case op == "transpose":
		first := n.Attrs.Ints("permutation")[:axes]
		return slices.IsSorted(first) && first[axes-1] == axes-1
	case op == "gather" && input == 1:
		return n.Attrs.Int("axis") == 0
	case op == "one_hot", op == "softmax_cross_entropy":
		return true
	case n.Op.AlongAxis:
		return !isAmong(n.Attrs.Int("axis"))
	}
	return false
}

// CheckMask refuses a value that is computed from a masked one in a way that takes no account of the mask.
func (t *Tracer) CheckMask(v *graph.Value) error {
	const wayOut = "use a layer that honours masks, or put {type: drop_mask} before it to treat the padding as zeros"
	m := t.masks.of(v)
	if n := m.lostAt; n != nil {
		return misfit("its input has a mask, but the op %s in %q may mix padding with real positions; %s", n.Op.Name, n.Origin.Scope, wayOut)
	}
	if m.masks == nil {
		return nil
	}
	positions := m.masks[0].Shape
	if !startsWith(v.Shape, positions) || v.Shape[len(positions):].Size() != m.width {
		return misfit("its input has a mask of shape %v, whose axes are not kept in %v; %s", positions, v.Type, wayOut)
	}
	return nil
}

func startsWith(shape, first tensor.Shape) bool {
	return len(first) <= len(shape) && shape[:len(first)].Equal(first)
}

// MaskOf returns a value's mask, or nil if it has none.
func (t *Tracer) MaskOf(v *graph.Value) (*graph.Value, error) {
	masks := t.masks.of(v).masks
	if err := t.CheckMask(v); err != nil || masks == nil {
		return nil, err
	}
	joint := masks[0]
	for _, mask := range masks[1:] {
		joint = t.Op("and", joint, mask)
	}
	return joint, nil
}

// WithMask returns v with a mask in the shape of its first axes, or with none if mask is nil.
func (t *Tracer) WithMask(v, mask *graph.Value) *graph.Value {
	old := t.masks.of(v)
	if mask == nil && old.masks == nil && old.lostAt == nil {
		return v
	}
	var given masking
	if mask != nil {
		given = masking{masks: []*graph.Value{t.WithMask(mask, nil)}, width: v.Shape[len(mask.Shape):].Size()}
	}
	if t.masks == nil {
		t.masks = maskTracker{}
	}
	// Other users of v keep its old mask, so the result is a value of its own.
	result := t.Call("reshape", graph.Attrs{"shape": v.Shape}, v)
	t.masks[result] = given
	return result
}

// GivenMasks returns the masks that components have put on tensors so far, in order.
func (t *Tracer) GivenMasks() []*graph.Value { return t.givenMasks }

func (c *call) MaskOf(value Handle) (Handle, error) {
	v, err := c.operand(value)
	if err != nil {
		return 0, err
	}
	mask, err := c.tracer.MaskOf(v)
	if mask == nil {
		return 0, err
	}
	return c.handOutOne(mask, nil)
}

func (c *call) WithMask(value, mask Handle) (Handle, error) {
	v, err := c.operand(value)
	if err != nil {
		return 0, err
	}
	if mask == 0 {
		return c.handOutOne(c.tracer.WithMask(v, nil), nil)
	}
	bools, err := c.operand(mask)
	switch {
	case err != nil:
		return 0, err
	case bools.DType != tensor.Bool || len(bools.Shape) == 0 || bools.Shape[1:].Size() == 0:
		return 0, fmt.Errorf("a mask must hold bools, with the batch as its first axis and at least one for each row, not %v", bools.Type)
	case !startsWith(v.Shape, bools.Shape):
		return 0, fmt.Errorf("a mask of shape %v does not have the first axes of %v", bools.Shape, v.Type)
	}
	c.tracer.givenMasks = append(c.tracer.givenMasks, bools)
	return c.handOutOne(c.tracer.WithMask(v, bools), nil)
}
