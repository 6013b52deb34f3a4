package model

// A moving statistic is a variable that the layers' training pass writes as
//
//	v = momentum v + (1 - momentum) target
//
// with a constant momentum, however the plugin spells that. The momentum is read off the graph. The refit program is
// that pass with the evaluation weights and without its writes: it returns what each statistic would become, from
// which the batch's target follows. The mean of the targets over some batches is the refitted statistic.

import (
	"context"
	"slices"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// Statistic is a moving average that a layer keeps.
type Statistic struct {
	Variable *strategies.Variable
	Momentum float64
}

// MovingStatistics returns those that training on such batches moves.
func (m *Model) MovingStatistics(ctx context.Context, signature data.Signature) ([]Statistic, error) {
	updates, err := m.forwardUpdates(ctx, signature)
	if err != nil {
		return nil, err
	}
	var statistics []Statistic
	for _, update := range updates {
		v := m.config.Strategy.Lookup(update.Variable.Name)
		if v.Role != strategies.RoleModel || v.Trainable || !v.DType.IsFloat() {
			continue
		}
		momentum, isLinear := graph.Slope(update.Value, update.Variable, m.config.Strategy.Replicas())
		if isLinear && momentum >= 0 && momentum < 1 {
			statistics = append(statistics, Statistic{Variable: v, Momentum: momentum})
		}
	}
	return statistics, nil
}

// Refitter measures a model's moving statistics anew.
type Refitter struct {
	model      *Model
	purpose    *purpose
	statistics []Statistic
	// coupled says that the targets depend on statistics, as under batch renormalization.
	coupled bool
	// saved holds training's copies of each statistic between Apply and Undo.
	saved [][]*tensor.Tensor
}

// coupledRounds is how often coupled statistics are measured, each time under the last result.
const coupledRounds = 4

// NewRefitter takes a signature of the training batches and that of the refit's. It returns nil for a model with no moving statistics.
func (m *Model) NewRefitter(ctx context.Context, training, refit data.Signature) (*Refitter, error) {
	defer m.config.Plugins.Release()
	statistics, err := m.MovingStatistics(ctx, training)
	if len(statistics) == 0 {
		return nil, err
	}
	r := &Refitter{model: m, statistics: statistics}
	r.purpose = &purpose{name: "the refit", trace: r.trace}
	_, err = m.program(ctx, r.purpose, refit)
	return r, err
}

func (r *Refitter) trace(ctx context.Context, signature data.Signature) (traced, error) {
	m := r.model
	t := m.session.NewTracer(ctx, signature.Rows)
	weights, err := m.traceEvaluationWeights(t)
	if err != nil {
		return traced{}, err
	}
	mode := m.mode(strategies.Mode{Training: true, Weights: weights, DiscardWrites: true})
	result, err := m.applyAll(t, feedShard(t, signature.Columns), mode)
	if err != nil {
		return traced{}, err
	}
	var moved []*graph.Value
	for _, s := range r.statistics {
		value := result.Discarded[s.Variable]
		if value == nil { // a layer may leave it alone at this shard size
			value, err = t.NewPass(mode).Read(s.Variable)
			if err != nil {
				return traced{}, err
			}
		}
		how := s.Variable.Aggregation
		if !s.Variable.Local || how == strategies.None {
			how = strategies.OnlyFirstReplica
		}
		aggregate, err := t.AllReduce(how, value)
		if err != nil {
			return traced{}, err
		}
		moved = append(moved, aggregate[0])
	}
	step, err := t.Finish(moved...)
	if err != nil {
		return traced{}, err
	}
	r.coupled = r.coupled || r.readsOtherStatistics(step.Graph())
	return traced{Step: step}, nil
}

// readsOtherStatistics reports whether any output of the refit program depends on a statistic that is not its own.
func (r *Refitter) readsOtherStatistics(g *graph.Graph) bool {
	const several = -1
	source := map[*graph.Node]int{} // the statistic that a node depends on, counted from 1
	for _, node := range g.Nodes {
		if node.Op.Name == "variable" {
			name := node.Attrs.Variable().Name
			source[node] = 1 + slices.IndexFunc(r.statistics, func(s Statistic) bool { return s.Variable.Name == name })
		}
		for _, input := range node.Inputs {
			switch from := source[input.Node]; {
			case from == 0 || from == source[node]:
			case source[node] == 0:
				source[node] = from
			default:
				source[node] = several
			}
		}
	}
	return slices.ContainsFunc(g.Outputs, func(output *graph.Value) bool { return source[output.Node] == several })
}

// IsApplied reports whether the statistics are the refitted ones.
func (r *Refitter) IsApplied() bool { return r.saved != nil }

// Apply replaces the statistics with those of some batches, until Undo. If it fails, they are as before.
func (r *Refitter) Apply(ctx context.Context, batches int, next func() (*data.Batch, error)) error {
	var saved [][]*tensor.Tensor
	for _, s := range r.statistics {
		copies, err := r.model.config.Strategy.Copies(ctx, s.Variable)
		if err != nil {
			return err
		}
		saved = append(saved, copies)
	}
	r.saved = saved
	rounds := 1
	if r.coupled {
		rounds = coupledRounds
	}
	for range rounds {
		if err := r.measure(ctx, batches, next); err != nil {
			_ = r.Undo() // the first failure says more
			return err
		}
	}
	return nil
}

func (r *Refitter) measure(ctx context.Context, batches int, next func() (*data.Batch, error)) error {
	sums := make([][]float64, len(r.statistics))
	for i, s := range r.statistics {
		sums[i] = make([]float64, s.Variable.Shape.Size())
	}
	for range batches {
		batch, err := next()
		if err != nil {
			return err
		}
		_, outputs, err := r.model.run(ctx, r.purpose, batch)
		if err != nil {
			return err
		}
		for i, sum := range sums {
			for j := range sum {
				sum[j] += outputs[i].At(j)
			}
		}
	}
	strategy := r.model.config.Strategy
	for i, s := range r.statistics {
		value, err := strategy.Value(ctx, s.Variable)
		if err != nil {
			return err
		}
		fitted := tensor.New(value.DType, value.Shape)
		for j, sum := range sums[i] {
			fitted.Set(j, movedToward(value.At(j), sum/float64(batches), s.Momentum))
		}
		if err := strategy.Restore(s.Variable, fitted); err != nil {
			return err
		}
	}
	return nil
}

// movedToward returns what a moving average was moved toward.
func movedToward(before, after, momentum float64) float64 {
	result := before + (after-before)/(1-momentum)
	// A target of 0 comes out as rounding noise, which must not make a variance negative.
	if noise := 0x1p-23 * before / (1 - momentum); before > 0 && result < 0 && result > -noise {
		return 0
	}
	return result
}

// Undo gives the statistics back the values that training left.
func (r *Refitter) Undo() error {
	saved := r.saved
	r.saved = nil
	for i, s := range r.statistics {
		if err := r.model.config.Strategy.RestoreCopies(s.Variable, saved[i]); err != nil {
			return err
		}
	}
	return nil
}
