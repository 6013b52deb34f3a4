package model

import (
	"context"
	"fmt"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Dynamic loss scaling, as in Keras: halve on overflow, and double after a calm stretch.
const (
	initialLossScale = 1 << 15
	minLossScale     = 1
	maxLossScale     = 1 << 64
	calmStepsToGrow  = 2000
)

// State is the progress of training, apart from the variables.
type State struct {
	// Step is global_step: the number of updates.
	Step int64
	// Batches counts the batches used, skipped ones too. It decides the random numbers.
	Batches int64
	// LossScale is 0 unless the loss is scaled. CalmSteps counts the updates since it last changed.
	LossScale float64
	CalmSteps int
}

// State returns the progress so far.
func (m *Model) State() State { return m.state }

func (m *Model) scalesLoss() bool { return m.session.Compute == tensor.Float16 }

// Step is the result of one training batch.
type Step struct {
	// Updated says that the batch ended in an update, and Skipped that it would have
	// but for an overflow. Neither holds while gradients accumulate.
	Updated, Skipped bool
	// Step is global_step after the batch.
	Step int64
	// Loss and Summaries are means over the step's batches so far, from before the update.
	Loss float64
	// Summaries is valid until the next batch.
	Summaries []Summary
	// LearningRate and LossScale are those that the batch ran with.
	LearningRate, LossScale float64
}

// Summary is a scalar that a plugin reports, named "LAYER/NAME".
type Summary struct {
	Name  string
	Value float64
}

// pendingStep holds the means over the batches of the current step.
type pendingStep struct {
	batches   int
	loss      float64
	summaries []Summary
}

func (p *pendingStep) add(names []string, outputs []*tensor.Tensor) {
	p.batches++
	mean := func(old float64, output *tensor.Tensor) float64 {
		if p.batches == 1 {
			return output.At(0)
		}
		return old + (output.At(0)-old)/float64(p.batches)
	}
	p.loss = mean(p.loss, outputs[lossOutput])
	if count := len(outputs) - firstSummaryOutput; count != len(p.summaries) {
		p.summaries = make([]Summary, count)
	}
	for i, old := range p.summaries {
		p.summaries[i] = Summary{names[firstSummaryOutput+i], mean(old.Value, outputs[firstSummaryOutput+i])}
	}
}

// Train runs one batch. x and y hold its rows, and are only read.
func (m *Model) Train(ctx context.Context, x, y *tensor.Tensor) (Step, error) {
	p, outputs, err := m.run(ctx, m.training, x, y)
	if err != nil {
		return Step{}, err
	}
	m.state.Batches++
	m.pending.add(p.names, outputs[0])
	step := Step{
		Loss: m.pending.loss, Summaries: m.pending.summaries,
		LearningRate: m.config.Job.Optimizer.LearningRate.At(m.state.Step), LossScale: m.state.LossScale,
	}
	if m.pending.batches >= m.config.Job.Train.Accumulate {
		m.pending.batches = 0
		step.Skipped = outputs[0][skippedOutput].At(0) != 0
		if step.Updated = !step.Skipped; step.Updated {
			m.state.Step++
		}
		err = m.adjustLossScale(step.Skipped)
	}
	step.Step = m.state.Step
	return step, err
}

func (m *Model) adjustLossScale(skipped bool) error {
	s := &m.state
	switch {
	case !m.scalesLoss():
	case skipped && s.LossScale <= minLossScale:
		return fmt.Errorf("the gradients are not finite even at loss scale %d; lower the learning rate, "+
			"check the data, or use train.precision mixed_bfloat16 or float32", minLossScale)
	case skipped:
		s.LossScale, s.CalmSteps = s.LossScale/2, 0
	case s.CalmSteps+1 >= calmStepsToGrow:
		s.LossScale, s.CalmSteps = min(2*s.LossScale, maxLossScale), 0
	default:
		s.CalmSteps++
	}
	return nil
}
