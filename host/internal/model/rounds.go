package model

// Under accumulation, a method's step goes over its batches several times: see strategies/rounds.go. So Train only keeps
// a copy of each batch until the step's last one comes, and then runs every round and the final program.

import (
	"context"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// programsPerRound is room in the cache for the sizes of an epoch's batches.
const programsPerRound = 4

// runsInRounds reports whether the job's steps do.
func (m *Model) runsInRounds() bool { return m.config.Job.Method != nil && m.accumulates() }

// traceFinal is the training program of a step that runs in rounds.
func (m *Model) traceFinal(ctx context.Context, shard data.Signature) (traced, error) {
	step, err := m.traceMethod(ctx, shard)
	if err != nil {
		return traced{}, err
	}
	step.whole = step.Step
	step.Step, err = m.config.Strategy.Final(step.whole)
	for round := len(m.rounds); round < m.config.Strategy.Rounds(); round++ {
		part := func(whole *strategies.Step) (*strategies.Step, error) { return m.config.Strategy.Round(whole, round) }
		m.rounds = append(m.rounds, m.partOfStep(fmt.Sprint("round ", round+1), part))
		m.programs.extra += programsPerRound
	}
	return step, err
}

// partOfStep returns the purpose that takes a part of the trace behind the training program.
func (m *Model) partOfStep(name string, part func(whole *strategies.Step) (*strategies.Step, error)) *purpose {
	return &purpose{name: name, trace: func(ctx context.Context, shard data.Signature) (traced, error) {
		final, err := m.traceShard(ctx, m.training, shard)
		if err != nil {
			return traced{}, err
		}
		step, err := part(final.whole)
		return traced{Step: step}, err
	}}
}

// hold keeps a copy of the step's next batch, in the memory of the one that it replaces.
func (m *Model) hold(batch *data.Batch) {
	if m.pending.batches == len(m.held) {
		m.held = append(m.held, &data.Batch{})
	}
	held := m.held[m.pending.batches]
	held.Rows = append(held.Rows[:0], batch.Rows...)
	held.First = batch.First
	if len(held.Columns) != len(batch.Columns) {
		held.Columns = make([]data.BatchColumn, len(batch.Columns))
	}
	for i, c := range batch.Columns {
		c.Values = copyInto(held.Columns[i].Values, c.Values)
		c.Mask = copyInto(held.Columns[i].Mask, c.Mask)
		held.Columns[i] = c
	}
}

func copyInto(to, from *tensor.Tensor) *tensor.Tensor {
	if from == nil {
		return nil
	}
	if to == nil || to.DType != from.DType || !to.Shape.Equal(from.Shape) {
		return from.Clone()
	}
	copy(to.Data, from.Data)
	return to
}

// heldBytes is the memory of the copies of a step's batches.
func (m *Model) heldBytes(signature data.Signature) float64 {
	bytes := 0.0
	begin, end := m.config.Strategy.OwnRows(signature.Rows)
	for _, c := range signature.Columns {
		of := batchOf(c.Row, end-begin)
		bytes += float64(of.Bytes())
		if c.Masked {
			bytes += float64(maskOf(of).Bytes())
		}
	}
	return bytes * float64(m.config.Job.Train.Accumulate)
}

// trainInRounds returns the final program and its outputs, or nil before the step's last batch.
func (m *Model) trainInRounds(ctx context.Context, batch *data.Batch) (*program, []*tensor.Tensor, error) {
	m.hold(batch)
	if m.pending.batches+1 < m.config.Job.Train.Accumulate {
		return nil, nil, nil
	}
	first := m.state.Batches - int64(m.pending.batches)
	if err := m.runRounds(ctx, first, func(*program) (bool, error) { return false, nil }); err != nil {
		return nil, nil, err
	}
	last := place{first: first, position: m.pending.batches}
	if err := m.plotIfRequested(ctx, batch, last); err != nil {
		return nil, nil, err
	}
	p, outputs, err := m.runAt(ctx, m.training, batch, last)
	if err != nil {
		return nil, nil, err
	}
	return p, outputs[0], nil
}

// runRounds runs each round on the held batches, of which the first has that number, until isDone says so after a run.
func (m *Model) runRounds(ctx context.Context, first int64, isDone func(*program) (bool, error)) error {
	rows := 0
	for _, batch := range m.held {
		rows += len(batch.Rows)
	}
	m.inputs.stepRows.Set(0, float64(rows))
	for _, round := range m.rounds {
		for position, batch := range m.held {
			p, _, err := m.runAt(ctx, round, batch, place{first: first, position: position})
			if err != nil {
				return &HeldBatchError{Batch: batch, Err: err}
			}
			done, err := isDone(p)
			if done || err != nil {
				return err
			}
		}
	}
	return nil
}

// HeldBatchError is a failure on one of a step's batches, which may be an earlier one than Train was given.
type HeldBatchError struct {
	Batch *data.Batch
	Err   error
}

func (e *HeldBatchError) Error() string { return e.Err.Error() }
func (e *HeldBatchError) Unwrap() error { return e.Err }

// diagnoseRounds repeats the last step's rounds up to the first total that is not finite. found says that there is one.
func (m *Model) diagnoseRounds(ctx context.Context) (culprit string, found bool, err error) {
	err = m.runRounds(ctx, m.state.Batches-int64(len(m.held)), func(p *program) (bool, error) {
		var err error
		culprit, found, err = p.RoundCulprit(ctx, m.hasRoomBeside(p))
		return found, err
	})
	return culprit, found, err
}

// isTraining reports whether a program is one of those of a step.
func (m *Model) isTraining(p *program) bool {
	return p.purpose == m.training || slices.Contains(m.rounds, p.purpose)
}
