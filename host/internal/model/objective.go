package model

import (
	"slices"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Accumulated batches must give the gradient of one large batch. There a mean divides once, by the count of all its values.
// So a batch's loss is split into parts, each with its own divisor: the count of one loss, the rows, or none for a sum. Where
// two divisors keep their ratio from batch to batch their parts are one, and so they all are without accumulation.
// Each part costs a backward pass.

// objective is the loss of one call of the model, on one replica.
type objective struct {
	*Result
	parts []part
	// terms holds each of several losses, unweighted, for the log.
	terms []figure
}

// part is this replica's share of a part of the batch's loss.
type part struct {
	share *graph.Value
	// weight is what the batch counts for in the mean over a step's batches. With nil they are added up.
	weight *graph.Value
}

// divisor tells the parts apart. It is one of these, or the position of a loss that has a count of its own.
type divisor int

const (
	noDivisor divisor = -1 - iota
	rowsDivisor
)

// parts adds up shares by their divisor.
type parts struct {
	list     []part
	divisors []divisor
}

func (p *parts) add(t *trace.Tracer, by divisor, added part) {
	at := slices.Index(p.divisors, by)
	if at >= 0 {
		p.list[at].share = t.Add(p.list[at].share, added.share)
		return
	}
	p.list = append(p.list, added)
	p.divisors = append(p.divisors, by)
}

// objective returns the weighted total of the job's losses, those that components add, and the regularizers of the weights in mode.
func (m *Model) objective(t *trace.Tracer, all scoredBatch, mode trace.Mode) (*objective, error) {
	o := &objective{Result: all.Result}
	var total parts
	for i, s := range all.losses {
		by, own := m.partOf(t, s, i)
		if s.Name != "" {
			o.terms = append(o.terms, figure{name: s.Score(lossScore), part: own})
		}
		if s.Weight != 1 {
			own.share = t.Scale(own.share, s.Weight)
		}
		total.add(t, by, own)
	}
	for _, share := range all.Losses {
		if m.accumulates() {
			total.add(t, rowsDivisor, part{share, t.Cast(t.GlobalRows(), tensor.Float32)})
		} else {
			total.add(t, noDivisor, part{share: share})
		}
	}
	o.parts = total.list
	// The regularizers count once in a step: each replica adds an equal share, and so does each batch of a part that is summed.
	first := &o.parts[0]
	share := 1 / float64(m.config.Strategy.Replicas())
	if first.weight == nil {
		share /= float64(max(m.config.Job.Train.Accumulate, 1))
	}
	var err error
	first.share, err = m.addRegularizers(t, first.share, share, mode)
	return o, err
}

func (m *Model) accumulates() bool { return m.config.Job.Train.Accumulate > 1 }

// partOf reduces the loss at that position.
func (m *Model) partOf(t *trace.Tracer, s scored, position int) (divisor, part) {
	if s.Reduction == "sum" {
		if m.accumulates() && m.config.AveragesBatches {
			return noDivisor, part{s.sum, t.Scalar(tensor.Float32, 1)}
		}
		return noDivisor, part{share: s.sum}
	}
	count := s.count
	if s.kept != nil {
		count = atLeastOne(t, count)
	}
	mean := t.Div(s.sum, count)
	switch {
	case !m.accumulates():
		return noDivisor, part{share: mean}
	case s.kept == nil:
		return rowsDivisor, part{mean, s.count}
	}
	return divisor(position), part{mean, s.count}
}

// atLeastOne makes a divisor of a count of labels, all of which may be masked.
func atLeastOne(t *trace.Tracer, count *graph.Value) *graph.Value {
	return t.Select(t.Op("equal", count, t.Like(count, 0)), t.Like(count, 1), count)
}

// addRegularizers returns loss plus a share of the regularizers of the weights in mode.
func (m *Model) addRegularizers(t *trace.Tracer, loss *graph.Value, share float64, mode trace.Mode) (*graph.Value, error) {
	pass := t.NewPass(mode)
	for _, v := range m.trainable() {
		if v.L1 == 0 && v.L2 == 0 {
			continue
		}
		w, err := pass.Read(v)
		if err != nil {
			return nil, err
		}
		w = t.Cast(w, tensor.Float32)
		if v.L1 > 0 {
			loss = t.Add(loss, t.Scale(t.Sum(t.Op("abs", w)), v.L1*share))
		}
		if v.L2 > 0 {
			loss = t.Add(loss, t.Scale(t.Sum(t.Mul(w, w)), v.L2*share))
		}
	}
	return loss, t.Err()
}
