package pjrt

// A loop or a conditional is part of an XLA program if it can be. Otherwise the host drives it: it cuts the body into stages
// as it does a step, and runs those for each turn. There are two reasons for that.
//
// One is a body in which the host has work to do. The other is a loop so long that Ctrl-C would wait for it, as nothing can stop
// a running program. The host then drives shorter loops that are programs themselves.
//
// Carries and invariants stay on the device between turns. Sequences and stacked outputs are held by the host.

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// budget is how much one loop may do within a program: it may run that many nodes, or do that many arithmetic operations.
type budget struct {
	nodes, operations float64
}

// Each budget stands for a few seconds. An accelerator computes faster, but takes longer to start each kernel.
var (
	cpuBudget         = budget{nodes: 1 << 23, operations: 1 << 36}
	acceleratorBudget = budget{nodes: 1 << 20, operations: 1 << 44}
)

// turnsWithin returns how many turns of a body the budget covers, and at least 1.
func (b budget) turnsWithin(body *graph.Graph) int {
	share := 1 / b.nodes
	graph.Walk(body.Nodes, func(n *graph.Node, turns float64) {
		if turns > 0 && !n.Op.Source && n.Body() == nil {
			share += turns * (1/b.nodes + operationsOf(n)/b.operations)
		} else if n.Body() != nil {
			share += turns * float64(n.Turns()) / b.nodes // even an empty turn takes time
		}
	})
	return int(max(1, math.Floor(1/share)))
}

// operationsOf estimates a node's work, in floating-point operations of a matrix product.
func operationsOf(n *graph.Node) float64 {
	const perElement = 8 // that is read or written
	touched := n.Outputs
	if n.Op.Indices == nil { // a gather reads only some rows
		touched = slices.Concat(n.Inputs, n.Outputs)
	}
	operations := 0.0
	for _, v := range touched {
		operations += perElement * float64(v.Shape.Size())
	}
	switch {
	case n.Op.Window:
		w := graph.WindowOf(n)
		perResult := float64(w.Size[0]) * float64(w.Size[1])
		if n.Op.Contraction {
			perResult *= float64(w.InChannels / w.Groups)
		}
		operations += 2 * float64(w.OutShape().Size()) * perResult
	case n.Op.Contraction:
		operations += 2 * float64(n.Outputs[0].Shape.Size()) * float64(graph.ProductOf(n).K)
	}
	return operations
}

// isDriven reports whether the host must drive a node that has a body.
func (s splitter) isDriven(n *graph.Node) bool {
	return s.needsHost(n.Body()) || n.Turns() > s.budget.turnsWithin(n.Body())
}

func (s splitter) needsHost(body *graph.Graph) bool {
	return slices.ContainsFunc(body.Nodes, func(n *graph.Node) bool { return !n.Op.Source && s.kindOf(n) != onDevice })
}

// piece is some turns of a driven node, as a graph whose parameters and outputs match the node's inputs and results.
type piece struct {
	graph  *graph.Graph
	stages []*stage
	// The graph does that many turns, and runs at most repeats times.
	turns, repeats int
}

// piecesOf divides a driven node's turns.
func (s splitter) piecesOf(n *graph.Node) ([]piece, error) {
	if n.Op.Name != "scan" { // replicas may differ in their conditions
		s.replicas = 1
	}
	turns := 1
	if !s.needsHost(n.Body()) {
		turns = s.budget.turnsWithin(n.Body())
	}
	var pieces []piece
	for _, p := range []piece{{turns: turns, repeats: n.Turns() / turns}, {turns: n.Turns() % turns, repeats: 1}} {
		if p.turns == 0 || p.repeats == 0 {
			continue
		}
		var err error
		p.graph, err = shortened(n, p.turns)
		if err != nil {
			return nil, err
		}
		p.stages, err = s.split(p.graph)
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, p)
	}
	return pieces, nil
}

// shortened returns a graph for that many turns of n.
func shortened(n *graph.Node, turns int) (*graph.Graph, error) {
	if turns == 1 {
		return n.Body(), nil
	}
	carries := n.Attrs.Int("carries")
	var b graph.Builder
	parameters := make([]*graph.Value, len(n.Inputs))
	for i, input := range n.Inputs {
		t := input.Type
		if i >= carries && i < carries+n.Attrs.Int("sequences") {
			t.Shape = t.Shape.With(0, turns)
		}
		parameters[i] = b.Parameter(i, t, n.Body().Parameters[i].PerReplica)
	}
	short := *n
	short.Attrs = maps.Clone(n.Attrs)
	if n.Op.Name == "scan" {
		short.Attrs["length"] = turns
	} else {
		short.Attrs["max_turns"] = turns
	}
	short.Outputs = slices.Clone(n.Outputs[:carries])
	for _, stack := range n.Outputs[carries:] {
		short.Outputs = append(short.Outputs, &graph.Value{Type: tensor.Type{DType: stack.DType, Shape: stack.Shape.With(0, turns)}})
	}
	return b.Finish(b.Copy(&short, parameters), nil)
}

// drive runs a stage that is a loop or a conditional. The replicas go through a scan together, and through the others one by one.
func (d *device) drive(ctx context.Context, s *stage, replicas []*replica) error {
	if s.Nodes[0].Op.Name == "scan" {
		return d.driveTogether(ctx, s, replicas)
	}
	for i := range replicas {
		if err := d.driveTogether(ctx, s, replicas[i:i+1]); err != nil {
			return err
		}
	}
	return nil
}

func (d *device) driveTogether(ctx context.Context, s *stage, replicas []*replica) error {
	n := s.Nodes[0]
	for _, r := range replicas {
		if err := r.startResults(n); err != nil {
			return err
		}
	}
	done := 0
	for _, p := range s.pieces {
		for range p.repeats {
			goesOn, err := replicas[0].goesOn(n)
			if err != nil || !goesOn {
				return err
			}
			position := done
			if n.Attrs.Bool("reverse") {
				position = n.Turns() - done - p.turns
			}
			if err := d.runPiece(ctx, n, p, position, replicas); err != nil {
				return err
			}
			done += p.turns
		}
	}
	return nil
}

// startResults gives a driven node the results that it has if its body never runs: the first carries, and zeros.
func (r *replica) startResults(n *graph.Node) error {
	for i, result := range n.Outputs {
		var err error
		if i < n.Attrs.Int("carries") {
			err = r.takeOver(result, r, n.Inputs[i])
		} else {
			r.setTensor(result, tensor.New(result.DType, result.Shape))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// goesOn reads the condition of a driven node.
func (r *replica) goesOn(n *graph.Node) (bool, error) {
	if n.Op.Name == "scan" {
		return true, nil
	}
	condition := n.Inputs[0]
	if n.Op.Name == "while" {
		condition = n.Outputs[0]
	}
	t, err := r.tensor(condition)
	return err == nil && t.At(0) != 0, err
}

// runPiece runs the turns of a piece, whose slices start at position, and brings the node's results up to date.
func (d *device) runPiece(ctx context.Context, n *graph.Node, p piece, position int, replicas []*replica) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	frames := make([]*replica, len(replicas))
	for i, r := range replicas {
		frames[i] = r.enter(p.graph)
	}
	defer func() { err = cmp.Or(err, releaseAll(frames)) }()
	for i, frame := range frames {
		if err := frame.bind(replicas[i], n, position); err != nil {
			return err
		}
	}
	for _, s := range p.stages {
		if err := d.runStage(ctx, s, frames); err != nil {
			return err
		}
	}
	for i, frame := range frames {
		if err := replicas[i].collect(frame, n, position); err != nil {
			return err
		}
	}
	return nil
}

// bind gives the parameters of a piece their values from the replica that runs its node.
func (r *replica) bind(outer *replica, n *graph.Node, position int) error {
	carries, sequences := n.Attrs.Int("carries"), n.Attrs.Int("sequences")
	for i, parameter := range r.graph.Parameters {
		switch {
		case i < carries:
			r.share(parameter, outer.storageOf(n.Outputs[i]))
		case i < carries+sequences:
			sequence, err := outer.tensor(n.Inputs[i])
			if err != nil {
				return err
			}
			data := rowsFrom(sequence, position)[:parameter.Bytes()]
			r.setTensor(parameter, &tensor.Tensor{DType: parameter.DType, Shape: parameter.Shape, Data: data})
		default:
			r.share(parameter, outer.storageOf(n.Inputs[i]))
		}
	}
	return nil
}

// collect takes the outputs of a piece.
func (r *replica) collect(frame *replica, n *graph.Node, position int) error {
	for i, output := range frame.graph.Outputs {
		if n.Op.Name != "scan" || i < n.Attrs.Int("carries") {
			if err := r.takeOver(n.Outputs[i], frame, output); err != nil {
				return err
			}
			continue
		}
		rows, err := frame.tensor(output)
		if err != nil {
			return err
		}
		copy(rowsFrom(r.storageOf(n.Outputs[i]).tensor, position), rows.Data)
	}
	return nil
}

// rowsFrom returns the memory of t[position:].
func rowsFrom(t *tensor.Tensor, position int) []byte {
	return t.Data[position*(len(t.Data)/t.Shape[0]):]
}
