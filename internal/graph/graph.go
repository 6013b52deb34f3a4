// Package graph is the form in which the host holds a training step: a pure
// dataflow graph with static shapes. It defines every op once, with its shape
// rule, its gradient and its float64 reference kernel.
//
// A graph has no writes. A variable node gives the value at the start of the
// step, and Graph.Updates gives the value at its end. That makes every read a
// snapshot, and leaves it to a device to update in place where that is safe.
package graph

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Value is one result of a node.
type Value struct {
	tensor.Type
	Node  *Node
	Index int
	// PerReplica is false when the value is known to be the same on every replica.
	PerReplica bool
	// aliased is the value that an alias stands for, however long the chain to it.
	aliased *Value
}

// Node applies an op to values.
type Node struct {
	// ID is the node's position in its graph or builder.
	ID      int
	Op      *Op
	Inputs  []*Value
	Outputs []*Value
	Attrs   Attrs
	Origin  Origin
	// GradientOf is the op whose gradient the node helps to compute, if any.
	GradientOf *Op

	// guard is the builder's Guard when the node was added. A finished graph has none.
	guard *Value
	// template marks a node that depends on a placeholder, and so runs only as a copy or in a loop's body.
	template bool
}

// Origin says where a node came from, for messages and profiles.
type Origin struct {
	// Scope is the name of the layer, or "loss" or "optimizer".
	Scope string
	// Component names the plugin code that made the node, as in `dense (stock)`.
	Component string
	// Backward marks nodes that compute a gradient.
	Backward bool
	// OnHost marks the nodes of an outside scope, which an accelerator leaves to the host.
	OnHost bool
}

// Graph is what one replica computes in one step, or the body of a node. Nodes are in execution order.
type Graph struct {
	Nodes   []*Node
	Outputs []*Value
	Updates []Update
	// Parameters belong to a body, and stand for the inputs of its node.
	Parameters []*Value

	// guard is the one that all of a traced body is under, and that its nodes therefore need not check.
	guard *Value
}

// Results returns the values that leave the graph: its outputs, and then those of its updates.
func (g *Graph) Results() []*Value {
	values := slices.Clone(g.Outputs)
	for _, update := range g.Updates {
		values = append(values, update.Value)
	}
	return values
}

// Update is the value that a variable has after the step.
type Update struct {
	Variable *Variable
	Value    *Value
}

// Variable is state that outlives a step. Its address is its identity.
type Variable struct {
	tensor.Type
	Name string
	// Local variables have a different copy on each replica; the others are equal on all.
	Local bool
	// Parts says which replica's device holds which rows of a centrally stored
	// variable. When it is empty, every replica holds all of it.
	Parts []Part
	// Stored is set for a frozen variable that stays where its file is mapped, and is the dtype that it has there.
	// Every value of that dtype is one of DType. No program updates such a variable.
	Stored tensor.DType
}

// Part places rows [Begin, End) of a variable's first axis. A scalar counts as one row.
type Part struct {
	Replica, Begin, End int
}

// HostFunc is code that a host_call node runs outside the device.
type HostFunc interface {
	// Key identifies the computation: two with one key give the same results.
	Key() string
	// Call fills outputs, which may hold anything before, from inputs, and keeps neither.
	Call(ctx context.Context, replica int, inputs, outputs []*tensor.Tensor) error
}

// Lender is a HostFunc with memory of its own for some operands, which a device may use to spare it a copy.
// Each method returns nil, or a function that gives the same memory whenever it is called.
type Lender interface {
	// LendInput's memory may change from the call on, so it suits only a value that nothing else reads.
	LendInput(i int) func() []byte
	// LendOutput's memory keeps its content until the run ends.
	LendOutput(i int) func() []byte
}

// Padding is the index that gathers read as zeros and scatters ignore. It is not
// -1, so that a stray negative index in users' data is still an error.
const Padding = math.MinInt32

// RangeError is an index that lay outside [0, Limit) at run time.
type RangeError struct {
	Index    int64
	Limit    int
	IsLabel  bool
	IsOffset bool
}

func (e *RangeError) Error() string {
	if e.IsOffset {
		return fmt.Sprintf("offset %d is out of range: for the slice to fit, it must be from 0 to %d", e.Index, e.Limit-1)
	}
	noun := "index"
	if e.IsLabel {
		noun = "label"
	}
	return fmt.Sprintf("%s %d is out of range: it must be from 0 to %d", noun, e.Index, e.Limit-1)
}

// IndexError returns the *RangeError for an index that lies outside [0, limit), with the node's origin.
func (n *Node) IndexError(index int64, limit int) error {
	return n.Failed(&RangeError{Index: index, Limit: limit, IsLabel: n.Op.Indices.AreLabels, IsOffset: n.Op.Indices.IsOffset})
}

// Failed prefixes a run-time error with the node's origin.
func (n *Node) Failed(err error) error {
	if n.Origin.Component == "" {
		return err
	}
	return fmt.Errorf("in %q, %s: %w", n.Origin.Scope, n.Origin.Component, err)
}

// Segments splits the nodes after each collective. Replicas run one segment each
// and meet at its last node; the last segment has no collective and may be empty.
func (g *Graph) Segments() [][]*Node {
	var segments [][]*Node
	begin := 0
	for i, node := range g.Nodes {
		if node.Op.Collective {
			segments = append(segments, g.Nodes[begin:i+1])
			begin = i + 1
		}
	}
	return append(segments, g.Nodes[begin:])
}
