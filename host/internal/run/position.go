package run

import (
	"time"

	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/job"
)

// Progress is the state of a run. host.Progress documents the fields.
type Progress struct {
	Step, Steps, FirstStep int64
	Epoch, Epochs          int
	Loss, LearningRate     float64
	Rows                   int64
	Elapsed                time.Duration
	Test, Validation       Scores
}

// position is how far a run is, and how far it has to go.
type position struct {
	Progress
	// batches counts those used so far, across epochs of perEpoch each.
	batches, perEpoch int64
	// train gives the run's length, in epochs or in steps.
	train job.Train
}

func newPosition(train job.Train, perEpoch int64, from *checkpoint.State) *position {
	p := &position{batches: from.Batches, perEpoch: perEpoch, train: train}
	p.Progress = Progress{
		Step:         from.Step,
		FirstStep:    from.Step,
		Epoch:        p.epochAfter(from.Batches),
		Loss:         float64(from.Loss),
		LearningRate: float64(from.LearningRate),
	}
	p.estimateLength()
	return p
}

// epochAfter returns the epoch, counted from 1, that the last of that many batches belongs to.
func (p *position) epochAfter(batches int64) int { return int((batches + p.perEpoch - 1) / p.perEpoch) }

// estimateLength derives the steps from the epochs or the reverse. A skipped update changes the relation.
func (p *position) estimateLength() {
	accumulate := int64(p.train.Accumulate)
	if p.train.Epochs > 0 {
		p.Epochs = p.train.Epochs
		p.Steps = p.Step + p.left(p.batches)/accumulate
	} else {
		p.Steps = int64(p.train.Steps)
		p.Epochs = p.epochAfter(p.batches + (p.Steps-p.Step)*accumulate)
	}
}

// countBatch moves past a batch of that many rows.
func (p *position) countBatch(rows int) {
	p.batches++
	p.Epoch = p.epochAfter(p.batches)
	p.Rows += int64(rows)
}

// left returns what remains of the run after that many batches: in batches, or in steps if the job counts those.
func (p *position) left(batches int64) int64 {
	if p.train.Epochs > 0 {
		return int64(p.train.Epochs)*p.perEpoch - batches
	}
	return p.Steps - p.Step
}

func (p *position) hasAnotherBatch() bool { return p.left(p.batches) > 0 }

// hasAnotherStep is asked between steps. The last epoch can end in batches that are too few for one.
func (p *position) hasAnotherStep() bool {
	if p.train.Epochs > 0 {
		return p.left(p.batches) >= int64(p.train.Accumulate)
	}
	return p.hasAnotherBatch()
}

// isBetweenEpochs is false before the first epoch and after the last.
func (p *position) isBetweenEpochs() bool {
	return p.batches%p.perEpoch == 0 && p.batches > 0 && p.hasAnotherBatch()
}
