package trace

// A loop's body is a region: the guest traces one turn between the two calls, and the builder makes a node of it.
//
// A scalar without a dtype can be a first carry, although the body cannot be traced again once its dtype is known. So the
// loop gets a carry for each dtype that the scalar could take. The first use picks one, and a finished graph drops the others.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

var (
	scanRegion  = regionKind{"scan_begin", "scan_end"}
	whileRegion = regionKind{"while_begin", "while_end"}
)

// maxLoopDepth counts the loops of all components that call each other. A gradient's size grows with it.
const maxLoopDepth = 16

// openLoop is a loop whose body is being traced.
type openLoop struct {
	*graph.Loop
	turns int
	// carries has the handle that the body got for each of the guest's carries.
	carries []*tensorRef
}

// untypedCarry is a carry that starts as a scalar without a dtype.
type untypedCarry struct {
	first      *tensorRef
	candidates map[tensor.DType]*graph.Value
}

var carryDTypes = []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16, tensor.Int32, tensor.Int64, tensor.Bool}

// checkOutsideLoop refuses what has no meaning in a loop's body, which may be that of a calling component.
func (c *call) checkOutsideLoop(action, wayOut string) error {
	if !c.tracer.InLoop() {
		return nil
	}
	for outer := c; outer != nil; outer = outer.caller {
		if outer != c && (outer.within(scanRegion) != nil || outer.within(whileRegion) != nil) {
			return fmt.Errorf("a loop's body cannot %s, and %q calls this layer in one; call it outside the loop, or use a layer that does not",
				action, outer.use.Name)
		}
	}
	return fmt.Errorf("a loop's body cannot %s; %s", action, wayOut)
}

func (c *call) ScanBegin(carries, sequences []Handle, length int64, reverse int32) (Handle, error) {
	values, err := c.operands(sequences, false)
	if err != nil {
		return 0, err
	}
	if length, err = scanLength(values, length); err != nil {
		return 0, err
	}
	if err := c.tracer.admitLoop(length); err != nil {
		return 0, err
	}
	defer c.pass.Guard()()
	firsts, err := c.untypedOperands(carries)
	if err != nil {
		return 0, err
	}
	loop, err := c.tracer.BeginScan(graph.Scan{Length: int(length), Reverse: reverse != 0, Sequences: values})
	if err != nil {
		return 0, err
	}
	if err := c.enterLoop(scanRegion, &openLoop{Loop: loop, turns: int(length)}, firsts, carries); err != nil {
		return 0, err
	}
	return c.handOutOne(loop.Turn, c.replace(sequences, loop.Slices, nil))
}

// scanLength returns the number of turns. With sequences, a length of 0 stands for theirs.
func scanLength(sequences []*graph.Value, length int64) (int64, error) {
	for i, sequence := range sequences {
		switch {
		case len(sequence.Shape) == 0:
			return 0, fmt.Errorf("sequence %d is a scalar, which has no axis to go along; the body can use it as it is", i)
		case sequence.Shape[0] != sequences[0].Shape[0]:
			return 0, fmt.Errorf("sequence 0 is %v and sequence %d is %v, but a scan goes along axis 0, so that must have one length; "+
				"transpose the axis of time to the front", sequences[0].Type, i, sequence.Type)
		case length != 0 && length != int64(sequence.Shape[0]):
			return 0, fmt.Errorf("the length is %d, but axis 0 of sequence %d, which is %v, has another; slice it, or give no length",
				length, i, sequence.Type)
		}
	}
	if len(sequences) > 0 {
		return int64(sequences[0].Shape[0]), nil
	}
	return length, nil
}

func (c *call) ScanEnd(carries, outputs []Handle) error {
	r, err := c.innermost(scanRegion)
	if err != nil {
		return err
	}
	next, places, err := c.nextCarries(r.loop, carries)
	if err != nil {
		return err
	}
	values, err := c.operands(outputs, false)
	if err != nil {
		return err
	}
	last, stacked, err := r.loop.EndScan(next, values)
	c.leave()
	if err != nil {
		return err
	}
	return c.replace(outputs, stacked, c.replace(carries, elementsAt(last, places), nil))
}

func (c *call) WhileBegin(condition Handle, carries []Handle, maxTurns int64) error {
	if err := c.tracer.admitLoop(maxTurns); err != nil {
		return err
	}
	holds, err := c.loopCondition(condition)
	if err != nil {
		return err
	}
	defer c.pass.Guard()()
	firsts, err := c.untypedOperands(carries)
	if err != nil {
		return err
	}
	loop, err := c.tracer.BeginWhile(holds, nil, int(maxTurns))
	if err != nil {
		return err
	}
	return c.enterLoop(whileRegion, &openLoop{Loop: loop, turns: int(maxTurns)}, firsts, carries)
}

func (c *call) WhileEnd(condition Handle, carries []Handle) error {
	r, err := c.innermost(whileRegion)
	if err != nil {
		return err
	}
	next, places, err := c.nextCarries(r.loop, carries)
	if err != nil {
		return err
	}
	holds, err := c.loopCondition(condition)
	if err != nil {
		return err
	}
	last, err := r.loop.EndWhile(holds, next)
	c.leave()
	if err != nil {
		return err
	}
	return c.replace(carries, elementsAt(last, places), nil)
}

func (c *call) loopCondition(h Handle) (*graph.Value, error) {
	refs, err := c.untypedOperands([]Handle{h})
	if err != nil {
		return nil, fmt.Errorf("the condition: %w", err)
	}
	condition, err := c.resolve(refs[0], tensor.Bool)
	if err == nil && !condition.Equal(tensor.Type{DType: tensor.Bool}) {
		err = fmt.Errorf("the condition must be a bool scalar, not %v; compare a maximum or a norm with the tolerance", condition.Type)
	}
	return condition, err
}

// enterLoop opens the body's region, and overwrites handles with those of one turn's carries.
func (c *call) enterLoop(kind regionKind, loop *openLoop, firsts []*tensorRef, handles []Handle) error {
	t := c.tracer
	t.loops = append(t.loops, loop)
	err := c.enter(&region{kind: kind, loop: loop, undo: func() {
		loop.Abandon()
		t.loops = t.loops[:len(t.loops)-1]
	}})
	if err != nil {
		return err
	}
	for i, first := range firsts {
		carry, err := c.addCarry(loop, first)
		if err == nil {
			err = t.checkGraph()
		}
		if err != nil {
			return err
		}
		loop.carries = append(loop.carries, carry)
		if handles[i], err = c.add(carry); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) addCarry(loop *openLoop, first *tensorRef) (*tensorRef, error) {
	if first.value != nil {
		value, err := c.resolve(first, first.value.DType)
		if err != nil {
			return nil, err
		}
		return c.refTo(loop.AddCarry(value)), nil
	}
	carry := c.refTo(nil)
	carry.scalar = first.scalar
	carry.untyped = &untypedCarry{first: first, candidates: map[tensor.DType]*graph.Value{}}
	for _, dtype := range carryDTypes {
		switch {
		case !isValueOf(dtype, first.scalar):
		case first.untyped != nil: // the carry of a loop around this one
			carry.untyped.candidates[dtype] = loop.AddCarry(c.gated(first, first.untyped.candidates[dtype]))
		default:
			carry.untyped.candidates[dtype] = loop.AddCarry(c.tracer.Scalar(dtype, first.scalar))
		}
	}
	return carry, nil
}

// settle gives an untyped carry its dtype, which must be one that its scalar can have.
func (r *tensorRef) settle(dtype tensor.DType) error {
	for carry := r; carry.untyped != nil; carry = carry.untyped.first {
		if carry.value != nil && carry.value.DType != dtype {
			return fmt.Errorf("a carry that starts as a scalar without a dtype is used both as %v and as %v; cast its first value",
				carry.value.DType, dtype)
		}
		carry.value = carry.untyped.candidates[dtype]
	}
	return nil
}

// nextCarries returns the next value of each of the builder's carries, and the place among those of each of the guest's.
func (c *call) nextCarries(loop *openLoop, handles []Handle) (next []*graph.Value, places []int, err error) {
	if len(handles) != len(loop.carries) {
		return nil, nil, fmt.Errorf("the loop starts with %d carries, but its body gives %d", len(loop.carries), len(handles))
	}
	refs, err := c.untypedOperands(handles)
	if err != nil {
		return nil, nil, err
	}
	placeOf := map[*graph.Value]int{}
	for place, carry := range loop.Carries {
		placeOf[carry] = place
	}
	next = slices.Clone(loop.Carries)
	for i, carry := range loop.carries {
		value, err := c.nextCarry(carry, refs[i])
		if err != nil {
			return nil, nil, fmt.Errorf("carry %d: %w", i, err)
		}
		places = append(places, placeOf[carry.value])
		next[places[i]] = value
	}
	return next, places, nil
}

func (c *call) nextCarry(carry, next *tensorRef) (*graph.Value, error) {
	if carry.value == nil { // the body never used it
		if _, err := c.resolve(carry, next.typeOf().DType); err != nil {
			return nil, err
		}
	}
	value, err := c.resolve(next, carry.value.DType)
	if err != nil {
		return nil, err
	}
	switch first := carry.value.Type; {
	case !value.Shape.Equal(first.Shape):
		return nil, fmt.Errorf("it starts as %v, but the body makes it %v; a carry keeps its shape, so start with one of that shape",
			first, value.Type)
	case value.DType != first.DType:
		return nil, fmt.Errorf("it starts as %v, but the body makes it %v; a carry keeps its dtype, so cast its first value or its next",
			first, value.Type)
	}
	return value, nil
}

func elementsAt(values []*graph.Value, places []int) []*graph.Value {
	chosen := make([]*graph.Value, len(places))
	for i, place := range places {
		chosen[i] = values[place]
	}
	return chosen
}

// initialValue returns a variable's. In a loop's body, where random numbers follow the turn, it has those of turn 0.
func (c *call) initialValue(h Handle, dtype tensor.DType) (*graph.Value, error) {
	t := c.tracer
	value, err := c.value(h, dtype)
	if err != nil || (!t.InLoop() && t.work == loopWork{}) {
		return value, err
	}
	var r graph.Rewriter
	first := t.Len()
	for _, loop := range t.loops {
		first = min(first, loop.Turn.Node.ID)
		r.Replace(loop.Turn, t.Like(loop.Turn, 0))
	}
	r.Rule = func(n *graph.Node, inputs []*graph.Value) []*graph.Value {
		if len(n.Outputs) == 0 || !slices.ContainsFunc(n.Inputs, r.Replaced) {
			return nil
		}
		return t.Copy(n, inputs)
	}
	r.Rewrite(ancestorsFrom(t.Nodes()[first:], value)...)
	value = r.Value(value)
	recipe, err := graph.ExtractUnguarded(value)
	if err != nil {
		return nil, errors.New("its initial value depends on a loop's carries or slices, or on an output's gradient; " +
			"use only constants, random numbers and other variables")
	}
	// Each variable runs the loops of its own initial value.
	for _, n := range recipe.Nodes {
		t.work.add(n)
	}
	return value, t.checkGraph()
}

// ancestorsFrom returns those of the nodes that value depends on, in their order.
func ancestorsFrom(nodes []*graph.Node, value *graph.Value) []*graph.Node {
	needed := map[*graph.Node]bool{value.Node: true}
	var ancestors []*graph.Node
	for _, n := range slices.Backward(nodes) {
		if !needed[n] {
			continue
		}
		ancestors = append(ancestors, n)
		for _, input := range n.Inputs {
			needed[input.Node] = true
		}
	}
	slices.Reverse(ancestors)
	return ancestors
}
