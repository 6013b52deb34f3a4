package fuse

import (
	"math"
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/graph"
)

// Costs are per element, in the time of one simple vector instruction.
const (
	byteCost           = 5   // to move a byte to or from memory beyond the core's own caches
	nearByteCost       = 0.5 // the same within them
	divisionCost       = 4
	transcendentalCost = 14
	// maxRepeated bounds the nodes that one decision looks at.
	maxRepeated = 24
)

// repeatable reports whether this loop is free to compute v, which belongs to another.
func (b *body) repeatable(v *graph.Value) bool {
	own := &b.facts[v.Node.ID]
	if chain := b.group.chain; chain != nil && fitsLoop(v.Node) && !fitsRows(v.Node, b.group.Loop.Shape, chain.Chain.Rows) {
		return false
	}
	return b.inRegisters(v, b.group.Loop.Shape) && !isSlow(v.Node) && !own.update && (!own.compared || isCopy(v.Node))
}

// isCopy reports whether n only repeats or widens its input.
func isCopy(n *graph.Node) bool {
	return n.Op.Name == "broadcast_to" || n.Op.Name == "cast" && !fitsLoop(n.Inputs[0].Node)
}

func (b *body) worthRepeating(v *graph.Value) bool {
	if !b.repeatable(v) || len(b.nodes) >= maxLoopNodes {
		return false
	}
	e := estimate{body: b}
	return e.computing(v) < e.loading(v)
}

// estimate prices ways to get a value, counting what they share once.
type estimate struct {
	*body
	paid    []*graph.Value
	visited int
}

func (e *estimate) cheapest(v *graph.Value) float64 {
	if _, done := e.values[v]; done || isConstant(v) || slices.Contains(e.paid, v) {
		return 0
	}
	cost := e.loading(v)
	if before := len(e.paid); e.repeatable(v) {
		if computing := e.computing(v); computing < cost {
			cost = computing
		} else {
			e.paid = e.paid[:before]
		}
	}
	e.paid = append(e.paid, v)
	return cost
}

func (e *estimate) loading(v *graph.Value) float64 {
	perByte := float64(byteCost)
	if e.sharesChain(v) {
		perByte = nearByteCost
	}
	cost := perByte * float64(v.Bytes()) / float64(e.group.Loop.Shape.Size())
	switch own := &e.facts[v.Node.ID]; {
	case own.stored || !e.inRegisters(v, e.group.Loop.Shape):
		return cost
	case own.home.chain != nil && own.loops > 1:
		// They share the cost of storing it. So a normalization keeps its input, and not also what it makes of that.
		return cost + cost/float64(own.loops)
	}
	return 2 * cost
}

func (e *estimate) computing(v *graph.Value) float64 {
	if e.visited++; e.visited > maxRepeated {
		return math.Inf(1)
	}
	cost := instructionCost(v.Node)
	for _, input := range v.Node.Inputs {
		cost += e.cheapest(input)
	}
	return cost
}

func instructionCost(n *graph.Node) float64 {
	cost := 0.0
	if n.Outputs[0].DType.IsHalf() && !n.Op.Exact {
		cost = 2
	}
	switch op, known := instructions[n.Op.Name]; {
	case !known:
		return cost
	case op == expr.Div, op == expr.Sqrt, op == expr.Rsqrt:
		return cost + divisionCost
	case op == expr.Exp, op == expr.Log, op == expr.Log1p, op == expr.Tanh, op == expr.Sigmoid, op == expr.Erf, op.Slow():
		return cost + transcendentalCost
	}
	return cost + 1
}
