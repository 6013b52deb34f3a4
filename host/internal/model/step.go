package model

import (
	"context"
	"math"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/data"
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

func (m *Model) scalesLoss() bool { return m.compute == tensor.Float16 }

// Step is the result of one training batch.
type Step struct {
	// Updated says that the batch ended in an update, and Skipped that it would have
	// but for an overflow. Neither holds while gradients accumulate.
	Updated, Skipped bool
	// Step is global_step after the batch.
	Step int64
	// Loss and Summaries are those of the step's batches so far, taken as one, from before the update.
	// Under a method, only the step's last batch has them.
	Loss float64
	// Summaries is valid until the next batch.
	Summaries []Summary
	// NonFinite says that the batch's loss, a gradient or an updated weight is NaN or infinite, and that no lower loss
	// scale will cure it. Training cannot go on, and Diagnose can say why.
	NonFinite bool
	// LearningRate and LossScale are those that the batch ran with.
	LearningRate, LossScale float64
}

// Summary is a named scalar: one of several losses, as "NAME_loss", or what a plugin reports, as "LAYER/NAME".
type Summary struct {
	Name  string
	Value float64
}

// mean is a weighted mean over batches. While their weights are all 0, it is the latest value.
type mean struct {
	value, weight float64
}

func (m *mean) add(value, weight float64) {
	if m.weight == 0 {
		*m = mean{value, weight}
		return
	}
	m.weight += weight
	m.value += (value - m.value) * weight / m.weight
}

// reportedFigure is a figure among a program's outputs.
type reportedFigure struct {
	name string
	// weightOutput is 0 for a figure that is summed over the step's batches.
	weightOutput int
}

// pendingStep adds up the batches of the current step.
type pendingStep struct {
	batches int
	// figures holds the value of each so far.
	figures   []mean
	summaries []Summary
}

// add takes a batch's outputs, and returns the loss of the step's batches so far.
func (p *pendingStep) add(figures []reportedFigure, outputs []*tensor.Tensor) (loss float64) {
	if p.batches == 0 || len(p.figures) != len(figures) {
		p.figures = append(p.figures[:0], make([]mean, len(figures))...)
	}
	p.batches++
	p.summaries = p.summaries[:0]
	for i, f := range figures {
		soFar, value := &p.figures[i], outputs[firstFigureOutput+i].At(0)
		if f.weightOutput == 0 {
			soFar.value += value
		} else {
			soFar.add(value, outputs[f.weightOutput].At(0))
		}
		if f.name == "" {
			loss += soFar.value
		} else {
			p.summaries = append(p.summaries, Summary{f.name, soFar.value})
		}
	}
	return loss
}

func isFiniteNumber(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// Train runs one batch, which it only reads.
func (m *Model) Train(ctx context.Context, batch *data.Batch) (Step, error) {
	p, outputs, err := m.runTraining(ctx, batch)
	if err != nil {
		return Step{}, err
	}
	if err := m.CheckLabels(batch); err != nil {
		return Step{}, err
	}
	m.state.Batches++
	step := Step{LearningRate: m.config.Job.Optimizer.LearningRate.At(m.state.Step), LossScale: m.state.LossScale}
	if p == nil { // the batch waits for the step's last one
		m.pending.batches++
		m.pending.figures = m.pending.figures[:0]
		step.Step = m.state.Step
		return step, nil
	}
	step.Loss = m.pending.add(p.figures, outputs)
	step.Summaries = m.pending.summaries
	if m.pending.batches >= m.config.Job.Train.Accumulate {
		m.pending.batches = 0
		step.Skipped = outputs[skippedOutput].At(0) != 0
		step.Updated = !step.Skipped
	}
	if step.Updated {
		m.state.Step++
	}
	step.Step = m.state.Step
	if m.scalesLoss() {
		step.NonFinite = (step.Skipped && m.state.LossScale <= minLossScale) || (step.Updated && !isFiniteNumber(step.Loss))
	} else {
		step.NonFinite = !isFiniteNumber(step.Loss) || !isFiniteNumber(outputs[poisonOutput].At(0))
	}
	if m.scalesLoss() && m.BetweenSteps() && !step.NonFinite {
		m.adjustLossScale(step.Skipped)
	}
	return step, nil
}

func (m *Model) runTraining(ctx context.Context, batch *data.Batch) (*program, []*tensor.Tensor, error) {
	if m.runsInRounds() {
		return m.trainInRounds(ctx, batch)
	}
	if err := m.plotIfRequested(ctx, batch, place{first: m.state.Batches}); err != nil {
		return nil, nil, err
	}
	return m.run(ctx, m.training, batch)
}

// Diagnose names the op that made the last batch NonFinite. It is empty if none can be found.
func (m *Model) Diagnose(ctx context.Context, batch *data.Batch) (string, error) {
	if m.runsInRounds() {
		culprit, found, err := m.diagnoseRounds(ctx)
		if found || err != nil {
			return culprit, err
		}
	}
	p, err := m.program(ctx, m.training, batch.Signature())
	if err != nil {
		return "", err
	}
	outputs := []int{poisonOutput}
	for i, f := range p.figures {
		if f.name == "" {
			outputs = append(outputs, firstFigureOutput+i)
		}
	}
	return p.Culprit(ctx, outputs, m.hasRoomBeside(p))
}

// hasRoomBeside returns the test of whether another program fits, which can share the memory of p.
func (m *Model) hasRoomBeside(p *program) func(devices.Plan) bool {
	return func(plan devices.Plan) bool {
		needed := memoryOf(plan)
		return m.HasRoom(needed.own + max(0, needed.shared-p.memory.shared))
	}
}

func (m *Model) adjustLossScale(skipped bool) {
	s := &m.state
	switch {
	case skipped:
		s.LossScale, s.CalmSteps = s.LossScale/2, 0
	case s.CalmSteps+1 >= calmStepsToGrow:
		s.LossScale, s.CalmSteps = min(2*s.LossScale, maxLossScale), 0
	default:
		s.CalmSteps++
	}
}
