package model

import (
	"fmt"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// The scalars that a model feeds besides its batches.
const (
	stepRowsInput  = "step_rows"
	lossScaleInput = "loss_scale"
)

// rateInput names the learning rate of a group.
func rateInput(group int) string { return fmt.Sprint("learning_rate_", group+1) }

// hostInputs are the scalars that change between batches.
type hostInputs struct {
	step, batch, stepRows, lossScale *tensor.Tensor
	rates                            []rate
	byName                           map[string]*tensor.Tensor
}

type rate struct {
	schedule job.Schedule
	value    *tensor.Tensor
}

func newHostInputs(optimizer job.Optimizer) hostInputs {
	h := hostInputs{
		step: tensor.New(tensor.Int64, nil), batch: tensor.New(tensor.Int32, nil),
		stepRows: tensor.New(tensor.Int32, nil), lossScale: tensor.New(tensor.Float32, nil),
	}
	h.byName = map[string]*tensor.Tensor{
		trace.StepInput: h.step, strategies.BatchInput: h.batch, stepRowsInput: h.stepRows, lossScaleInput: h.lossScale,
	}
	add := func(group int, schedule job.Schedule) {
		h.rates = append(h.rates, rate{schedule, tensor.New(tensor.Float32, nil)})
		h.byName[rateInput(group)] = h.rates[len(h.rates)-1].value
	}
	add(job.NoGroup, optimizer.LearningRate)
	for i, group := range optimizer.Groups {
		if group.LearningRate != nil {
			add(i, *group.LearningRate)
		}
	}
	return h
}

func (m *Model) feedState() {
	m.inputs.step.Set(0, float64(m.state.Step))
	m.inputs.batch.Set(0, float64(m.pending.batches))
	m.inputs.lossScale.Set(0, m.state.LossScale)
	for _, rate := range m.inputs.rates {
		rate.value.Set(0, rate.schedule.At(m.state.Step))
	}
}
