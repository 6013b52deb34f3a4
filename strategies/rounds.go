package strategies

// A method may use a total over the step's batches before its update, as SAM does with its first gradient. With one batch in
// memory at a time, that takes several rounds over the batches.
//
// The step is traced once. Each total is a transient variable: the trace adds the batch's part to it, and reads it as if it were
// complete. A total belongs to the first round after those of all totals that its part depends on. The program of a round is the
// trace pruned to that round's totals, so it computes again what it needs of earlier passes, and writes nothing else. After the
// last round a final program runs once. It alone writes the variables, so every round starts from the same weights.
//
// What layers write, such as moving statistics, moves with each batch. It moves in transient copies, during the first round
// that can compute all of it, and again in any later one that reads it. The final program takes the copies over.

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/initializer"
	"github.com/trainhost/trainhost/internal/tensor"
)

// maxRounds bounds the programs of a step, each of which repeats the updates before it.
const maxRounds = 128

// roundPlan is made by the first trace, which has the most rows. All others follow it, since one step can have batches of any size.
type roundPlan struct {
	// totals is in the order of the trace, and rounds holds the round of each.
	totals []*Variable
	rounds map[*graph.Variable]int
	// state lists what moves with each batch, from stateRound on.
	state      []movingState
	stateRound int
	isComplete bool
}

type movingState struct {
	variable, moved *Variable
}

// timing says when a value can be computed.
type timing struct {
	round         int
	variesByBatch bool
}

func (tx *Transaction) timingOf(value *graph.Value) timing {
	n := graph.Resolve(value).Node
	own, isKnown := tx.timings[n]
	if isKnown {
		return own
	}
	if round, ok := tx.trace.strategy.plan.rounds[n.Attrs.Variable()]; ok {
		own.round = round + 1
	}
	if n.Op.Name == "input" {
		own.variesByBatch = n.Outputs[0].PerReplica || n == tx.policy.Batch.Node || n.Attrs.Text("name") == globalRowsInput
	}
	needed := n.Inputs
	if n.RunsIf() != nil {
		needed = append(slices.Clone(needed), n.RunsIf())
	}
	for _, input := range needed {
		of := tx.timingOf(input)
		own.round = max(own.round, of.round)
		own.variesByBatch = own.variesByBatch || of.variesByBatch
	}
	tx.timings[n] = own
	return own
}

// keep returns the complete value of the trace's next total. add gives its value after this batch, which depends on part.
func (tx *Transaction) keep(of tensor.Type, part *graph.Value, add func(soFar *graph.Value) *graph.Value) (*graph.Value, error) {
	t := tx.trace
	plan := &t.strategy.plan
	round := tx.timingOf(part).round
	if round >= maxRounds {
		return nil, fmt.Errorf("under accumulation the step needs more than %d rounds over its batches, one for each gradient or mean "+
			"that depends on the one before; take fewer, or set train.accumulate to 1", maxRounds)
	}
	if !plan.isComplete {
		total, err := t.strategy.variable(VariableSpec{
			Type: of, Name: fmt.Sprint("method:host.total", tx.totals), Role: RoleTransient, Initializer: initializer.Spec{Type: "zeros"},
		})
		if err != nil {
			return nil, err
		}
		plan.totals = append(plan.totals[:tx.totals], total)
		plan.rounds[total.storage] = round
	}
	if tx.totals >= len(plan.totals) {
		return nil, errShardsDiffer
	}
	total := plan.totals[tx.totals]
	if !total.Equal(of) || plan.rounds[total.storage] < round {
		return nil, errShardsDiffer
	}
	tx.totals++
	complete := t.stateOf(total).initial
	condition := t.condition
	t.condition = nil // the total of a branch that is not taken must not keep an earlier step's rows
	t.set(total, add(complete))
	t.condition = condition
	return complete, t.Err()
}

// carryState makes the layers' state move in its copies, and completes the plan.
func (tx *Transaction) carryState() error {
	t := tx.trace
	plan := &t.strategy.plan
	if !plan.isComplete {
		if err := tx.planState(); err != nil {
			return err
		}
	}
	if tx.totals != len(plan.totals) {
		return errShardsDiffer
	}
	for _, s := range plan.state {
		current := t.stateOf(s.variable).current
		if tx.timingOf(current).round > plan.stateRound {
			return errShardsDiffer
		}
		t.set(s.moved, current)
		t.set(s.variable, t.stateOf(s.moved).initial)
		t.writtenByPass[s.variable] = true
	}
	return nil
}

func (tx *Transaction) planState() error {
	t := tx.trace
	plan := &t.strategy.plan
	for _, v := range slices.Clone(t.written) {
		if !tx.movesWithEachBatch(v) {
			continue
		}
		moved, err := t.transient(v, "moved", v.Type, v.Local)
		if err != nil {
			return err
		}
		plan.state = append(plan.state, movingState{v, moved})
		plan.stateRound = max(plan.stateRound, tx.timingOf(t.stateOf(v).current).round)
	}
	plan.isComplete = true
	return nil
}

// movesWithEachBatch holds for what only layers write, and for a method's replica-local variables.
func (tx *Transaction) movesWithEachBatch(v *Variable) bool {
	if slices.ContainsFunc(tx.updates, func(u *Update) bool { return u.before[v] != nil }) {
		return false
	}
	if tx.own.before[v] != nil {
		return v.Local
	}
	return tx.trace.writtenByPass[v]
}

// Rounds returns how often a traced method goes over the batches of a step. It is 0 where a step is one program.
func (s *Strategy) Rounds() int {
	if !s.plan.isComplete {
		return 0
	}
	last := s.plan.stateRound
	for _, round := range s.plan.rounds {
		last = max(last, round)
	}
	return last + 1
}

// Round returns the part of a method's step that runs for each batch in that round.
func (s *Strategy) Round(step *Step, round int) (*Step, error) {
	plan := &s.plan
	totals := keepUpdates(step.graph, func(v *graph.Variable) bool {
		own, isTotal := plan.rounds[v]
		return isTotal && own == round
	})
	g, err := graph.ExtractUpdates(totals)
	if err != nil {
		return nil, err
	}
	copies := map[*graph.Variable]*graph.Variable{}
	for _, state := range plan.state {
		copies[state.variable.storage] = state.moved.storage
	}
	readsState := slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return copies[n.Attrs.Variable()] != nil })
	if round == plan.stateRound || (round > plan.stateRound && readsState) {
		g, err = graph.ExtractUpdates(slices.Concat(totals, keepUpdates(step.graph, plan.isCopy)))
		if err == nil {
			g, err = readCopies(g, copies)
		}
	}
	return step.withGraph(g), err
}

func (p *roundPlan) isCopy(v *graph.Variable) bool {
	return slices.ContainsFunc(p.state, func(s movingState) bool { return s.moved.storage == v })
}

// readCopies makes every batch but the step's first read the state that the one before it left.
func readCopies(g *graph.Graph, copies map[*graph.Variable]*graph.Variable) (*graph.Graph, error) {
	var batch *graph.Value
	batchInput := func(b *graph.Builder) *graph.Value {
		if batch == nil {
			batch = b.Input(BatchInput, tensor.Type{DType: tensor.Int32}, false)
		}
		return batch
	}
	return graph.Rewrite(g, func(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
		if n.Op.Name == "input" && n.Attrs.Text("name") == BatchInput {
			return []*graph.Value{batchInput(b)}, nil
		}
		results := b.Clone(n, inputs)
		moved := copies[n.Attrs.Variable()]
		if moved == nil {
			return results, nil
		}
		isFirst := b.Op("equal", batchInput(b), b.Scalar(tensor.Int32, 0))
		return []*graph.Value{b.Select(isFirst, results[0], b.Variable(moved))}, nil
	})
}

// Final returns the part of a method's step that runs once, after the rounds. Whatever it needs of a batch is the last one's.
func (s *Strategy) Final(step *Step) (*Step, error) {
	updates := keepUpdates(step.graph, func(v *graph.Variable) bool { return s.byName[v.Name].Role != RoleTransient })
	g, err := graph.Prune(step.graph, updates)
	return step.withGraph(g), err
}

func keepUpdates(g *graph.Graph, keeps func(*graph.Variable) bool) []graph.Update {
	return slices.DeleteFunc(slices.Clone(g.Updates), func(update graph.Update) bool { return !keeps(update.Variable) })
}

// RoundCulprit is Culprit for the program of a round, whose results are its totals. found says that one of them is not finite.
func (p *Program) RoundCulprit(ctx context.Context, hasRoom func(devices.Plan) bool) (culprit string, found bool, err error) {
	var outputs []int
	for i, update := range p.Steps[0].graph.Updates {
		value, err := p.strategy.Value(ctx, p.strategy.byName[update.Variable.Name])
		if err != nil {
			return "", false, err
		}
		if slices.ContainsFunc(value.Float64s(), func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) }) {
			outputs = append(outputs, i)
		}
	}
	if len(outputs) == 0 {
		return "", false, nil
	}
	exposed := &Program{Feeds: p.Feeds, strategy: p.strategy}
	for _, step := range p.Steps {
		g := &graph.Graph{Nodes: step.graph.Nodes}
		for _, update := range step.graph.Updates {
			g.Outputs = append(g.Outputs, update.Value)
		}
		exposed.Steps = append(exposed.Steps, &Step{graph: g, rows: step.rows})
	}
	culprit, err = exposed.Culprit(ctx, outputs, hasRoom)
	return culprit, true, err
}
