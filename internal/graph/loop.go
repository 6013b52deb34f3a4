package graph

// A loop's body is traced into the builder like any other code, from placeholders for one turn's carries and slices.
// When the loop ends, the nodes that depend on those become its body. All else that was traced meanwhile, such as
// reading and casting a weight, stays outside and runs once. The body gets such values as invariants.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Scan describes a loop over axis 0 of some sequences.
type Scan struct {
	Length int
	// Reverse starts at the last position. Outputs keep the position of their turn's slices.
	Reverse bool
	// Carries are the first values of what each turn hands to the next.
	Carries   []*Value
	Sequences []*Value
}

// Loop is a scan or a while loop whose body is being traced.
type Loop struct {
	// Carries and Slices stand for what one turn gets.
	Carries, Slices []*Value
	// Turn is an int32 scalar: the position of a scan's slices, or the number of a while loop's earlier turns.
	Turn *Value

	builder *Builder
	// parts has the loop's own carries or sequence besides the caller's.
	parts *loopDraft
	first int
}

// InLoop reports whether a loop's body is being traced.
func (b *Builder) InLoop() bool { return len(b.loops) > 0 }

// BeginScan starts the body of a scan.
func (b *Builder) BeginScan(s Scan) (*Loop, error) {
	if err := checkTurns(s.Length); err != nil {
		return nil, err
	}
	for i, sequence := range s.Sequences {
		if len(sequence.Shape) == 0 || sequence.Shape[0] != s.Length {
			return nil, fmt.Errorf("sequence %d is %v, but its first axis must have the loop's length, %d", i, sequence.Type, s.Length)
		}
	}
	turns := b.Call("iota", Attrs{"length": s.Length})
	l := b.newLoop(s.Length)
	l.parts.reverse = s.Reverse
	for _, carry := range s.Carries {
		l.AddCarry(carry)
	}
	for _, sequence := range s.Sequences {
		l.Slices = append(l.Slices, l.addSequence(sequence))
	}
	l.Turn = l.addSequence(turns)
	return l.open()
}

// BeginWhile starts the body of a loop that runs while a condition holds, and at most maxTurns times.
func (b *Builder) BeginWhile(condition *Value, carries []*Value, maxTurns int) (*Loop, error) {
	if err := errors.Join(checkTurns(maxTurns), checkCondition(condition)); err != nil {
		return nil, err
	}
	l := b.newLoop(maxTurns)
	l.AddCarry(condition)
	l.Turn = l.AddCarry(b.Scalar(tensor.Int32, 0))
	l.Carries = nil // those two are the loop's own
	for _, carry := range carries {
		l.AddCarry(carry)
	}
	return l.open()
}

func checkTurns(turns int) error {
	const most = 1<<31 - 1 // a turn's number is an int32
	if turns < 0 || turns > most {
		return fmt.Errorf("a loop has from 0 to %d turns, not %d", most, turns)
	}
	return nil
}

func checkCondition(condition *Value) error {
	if !condition.Equal(tensor.Type{DType: tensor.Bool}) {
		return fmt.Errorf("the condition must be a bool scalar, not %v", condition.Type)
	}
	return nil
}

func (b *Builder) newLoop(length int) *Loop {
	parts := &loopDraft{enclosure: enclosure{guard: b.Guard, varying: valueSet{}}, length: length}
	return &Loop{builder: b, parts: parts, first: len(b.nodes)}
}

func (l *Loop) open() (*Loop, error) {
	b := l.builder
	if b.err != nil {
		return nil, b.err
	}
	b.loops = append(b.loops, l)
	return l, nil
}

// AddCarry appends to Carries. It can be called at any time before the loop ends, with a first value that depends on nothing in it.
func (l *Loop) AddCarry(first *Value) *Value {
	parameter := l.placeholder(first.Type, first.PerReplica)
	l.parts.carries = append(l.parts.carries, binding{parameter, first})
	l.Carries = append(l.Carries, parameter)
	return parameter
}

func (l *Loop) addSequence(sequence *Value) *Value {
	if l.builder.err != nil {
		return sequence
	}
	parameter := l.placeholder(tensor.Type{DType: sequence.DType, Shape: sequence.Shape[1:]}, sequence.PerReplica)
	l.parts.sequences = append(l.parts.sequences, binding{parameter, sequence})
	return parameter
}

func (l *Loop) placeholder(of tensor.Type, perReplica bool) *Value {
	parameter := l.builder.Call("placeholder", Attrs{"dtype": of.DType, "shape": of.Shape, "per_replica": perReplica})
	l.parts.varying.add(parameter)
	return parameter
}

// Abandon ends a loop without a result, after an error in its body. It does nothing to one that has ended.
func (l *Loop) Abandon() {
	if at := slices.Index(l.builder.loops, l); at >= 0 {
		l.builder.loops = l.builder.loops[:at]
	}
}

// EndScan ends the body with the next turn's carries and this turn's outputs. It returns the last carries and the stacked outputs.
func (l *Loop) EndScan(carries, outputs []*Value) (last, stacked []*Value, err error) {
	b := l.builder
	l.Abandon()
	if err := l.checkCarries(carries); err != nil {
		return nil, nil, err
	}
	defer b.Guarded(l.parts.guard)()
	draft := l.draft(slices.Concat(carries, outputs))
	draft.hoistProducts(b)
	draft.captureInvariants()
	results := draft.addScan(b)
	if b.err != nil {
		return nil, nil, b.err
	}
	return results[:len(carries):len(carries)], results[len(carries):], nil
}

// EndWhile ends the body with whether to go on, and the next turn's carries. It returns the last carries.
func (l *Loop) EndWhile(condition *Value, carries []*Value) ([]*Value, error) {
	b := l.builder
	l.Abandon()
	if err := errors.Join(checkCondition(condition), l.checkCarries(carries)); err != nil {
		return nil, err
	}
	defer b.Guarded(l.parts.guard)()
	nextTurn := b.Add(l.Turn, b.Like(l.Turn, 1))
	draft := l.draft(slices.Concat(list(condition, nextTurn), carries))
	draft.captureInvariants()
	inputs, body := draft.close()
	attrs := Attrs{"body": body, "carries": len(draft.carries), "max_turns": draft.length}
	results := b.add(ops["while"], inputs, attrs, typesOf(body.Outputs)).Outputs
	return results[2:], b.err
}

func (l *Loop) checkCarries(carries []*Value) error {
	if len(carries) != len(l.Carries) {
		return fmt.Errorf("the loop starts with %d carries, but its body gives %d", len(l.Carries), len(carries))
	}
	for i, carry := range carries {
		if !carry.Equal(l.Carries[i].Type) {
			return fmt.Errorf("carry %d starts as %v, but the body makes it %v; a carry keeps its dtype and shape, "+
				"so broadcast or cast its first value", i, l.Carries[i].Type, carry.Type)
		}
	}
	return l.builder.err
}

func (l *Loop) draft(outputs []*Value) *loopDraft {
	d := l.parts
	d.outputs = outputs
	d.nodes = d.dependents(l.builder.nodes[l.first:])
	return d
}

// keyOfTurn gives each turn of the open loops a random key of its own.
func (b *Builder) keyOfTurn(key *Value) *Value {
	if !b.InLoop() {
		return key
	}
	position := b.Scalar(tensor.Int64, 0)
	for _, l := range b.loops {
		position = b.Add(b.Scale(position, float64(l.parts.length)), b.Cast(l.Turn, tensor.Int64))
	}
	return b.Add(key, position)
}

// binding is a body's parameter with the input that the loop's node has for it.
type binding struct {
	parameter, input *Value
}

// loopDraft gathers the parts of a loop's node. Its outputs start with the next turn's carries.
type loopDraft struct {
	enclosure
	length                         int
	reverse                        bool
	carries, sequences, invariants []binding
}

func (d *loopDraft) captureInvariants() {
	for _, v := range d.captured() {
		d.invariants = append(d.invariants, binding{v, v})
	}
}

func (d *loopDraft) close() (inputs []*Value, body *Graph) {
	body = &Graph{Nodes: d.nodes, Outputs: d.outputs, guard: d.guard}
	for _, bound := range slices.Concat(d.carries, d.sequences, d.invariants) {
		inputs = append(inputs, bound.input)
		body.Parameters = append(body.Parameters, bound.parameter)
	}
	return inputs, body
}

// addScan adds the node, and returns its results.
func (d *loopDraft) addScan(b *Builder) []*Value {
	carries := len(d.carries)
	inputs, body := d.close()
	types := typesOf(d.outputs)
	for i := carries; i < len(types); i++ {
		types[i] = b.stackedType(types[i], d.length)
	}
	attrs := Attrs{"body": body, "carries": carries, "sequences": len(d.sequences), "length": d.length, "reverse": d.reverse}
	results := slices.Clone(b.add(ops["scan"], inputs, attrs, types).Outputs)

	// The stack of a sequence's own slices is that sequence.
	sliceAt := placesOf(body.Parameters[carries:][:len(d.sequences)])
	for i := carries; i < len(results); i++ {
		if at, ok := sliceAt[d.outputs[i]]; ok {
			results[i] = d.sequences[at].input
		}
	}
	return results
}

func (b *Builder) stackedType(of tensor.Type, length int) tensor.Type {
	stacked := tensor.Type{DType: of.DType, Shape: slices.Concat(tensor.Shape{length}, of.Shape)}
	if err := stacked.Shape.Check(); err != nil && b.err == nil {
		b.err = fmt.Errorf("stacking %v over a loop's %d turns: %w", of, length, err)
		if b.Origin.Backward { // No call of a plugin is under way that would name the layer.
			b.err = (&Node{Origin: b.Origin}).Failed(fmt.Errorf("the gradient of a loop: %w", b.err))
		}
	}
	return stacked
}
