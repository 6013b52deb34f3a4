package model

import (
	"context"
	"math"

	"github.com/trainhost/trainhost/devices"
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
	// Loss and Summaries are those of the step's batches so far, taken as one, from before the update.
	Loss float64
	// Summaries is valid until the next batch.
	Summaries []Summary
	// NonFinite says that the batch's loss, a gradient or an updated weight is NaN or infinite, and that no lower loss
	// scale will cure it. Training cannot go on, and Diagnose can say why.
	NonFinite bool
	// LearningRate and LossScale are those that the batch ran with.
	LearningRate, LossScale float64
}

// Summary is a scalar that a plugin reports, named "LAYER/NAME".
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

// pendingStep adds up the batches of the current step.
type pendingStep struct {
	batches int
	// sum is of the term that has no weight, and means are of the others and then of the summaries.
	sum       float64
	means     []mean
	summaries []Summary
}

// add takes a batch's outputs from firstTermOutput on. The weighted terms come last.
func (p *pendingStep) add(names []string, outputs []*tensor.Tensor, weighted, rows int) (loss float64) {
	weights := outputs[len(outputs)-weighted:]
	values := outputs[:len(outputs)-weighted]
	if p.batches == 0 || len(p.summaries) != len(names) {
		p.sum = 0
		p.means = append(p.means[:0], make([]mean, weighted+len(names))...)
		p.summaries = append(p.summaries[:0], make([]Summary, len(names))...)
	}
	p.batches++
	if len(values) > len(p.means) {
		p.sum += values[0].At(0)
		values = values[1:]
	}
	loss = p.sum
	for i, weight := range weights {
		p.means[i].add(values[i].At(0), weight.At(0))
		loss += p.means[i].value
	}
	for i, name := range names {
		p.means[weighted+i].add(values[weighted+i].At(0), float64(rows))
		p.summaries[i] = Summary{name, p.means[weighted+i].value}
	}
	return loss
}

func isFiniteNumber(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// Train runs one batch. x and y hold its rows, and are only read.
func (m *Model) Train(ctx context.Context, x, y *tensor.Tensor) (Step, error) {
	p, outputs, err := m.run(ctx, m.training, x, y)
	if err != nil {
		return Step{}, err
	}
	if err := m.CheckLabels(y); err != nil {
		return Step{}, err
	}
	m.state.Batches++
	step := Step{LearningRate: m.config.Job.Optimizer.LearningRate.At(m.state.Step), LossScale: m.state.LossScale}
	step.Loss = m.pending.add(p.names, outputs[0][firstTermOutput:], m.weightedTerms, x.Shape[0])
	step.Summaries = m.pending.summaries
	if m.pending.batches >= m.config.Job.Train.Accumulate {
		m.pending.batches = 0
		step.Skipped = outputs[0][skippedOutput].At(0) != 0
		if step.Updated = !step.Skipped; step.Updated {
			m.state.Step++
		}
	}
	step.Step = m.state.Step
	if m.scalesLoss() {
		step.NonFinite = step.Skipped && m.state.LossScale <= minLossScale || step.Updated && !isFiniteNumber(step.Loss)
	} else {
		step.NonFinite = !isFiniteNumber(step.Loss) || !isFiniteNumber(outputs[0][watchOutput].At(0))
	}
	if m.scalesLoss() && m.BetweenSteps() && !step.NonFinite {
		m.adjustLossScale(step.Skipped)
	}
	return step, nil
}

// Diagnose names the op that made the last batch NonFinite, which had that many rows. It is empty if none can be found.
func (m *Model) Diagnose(ctx context.Context, rows int) (string, error) {
	p, err := m.program(ctx, m.training, rows)
	if err != nil {
		return "", err
	}
	var outputs []int
	for i := watchOutput; i < len(p.Steps[0].Graph().Outputs)-len(p.names)-m.weightedTerms; i++ {
		outputs = append(outputs, i)
	}
	return p.Culprit(ctx, outputs, func(plan devices.Plan) bool {
		needed := memoryOf(plan)
		return m.HasRoom(needed.own + max(0, needed.shared-p.memory.shared))
	})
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
