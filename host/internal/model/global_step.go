package model

import (
	"errors"

	"github.com/trainhost/trainhost/internal/tensor"
)

// SetSavedStep makes global_step that of a saved model's tensors. Call it before anything is traced.
func (m *Model) SetSavedStep(weights map[string]*tensor.Tensor) {
	step := weights[StepName]
	if step == nil || !step.Type().Equal(tensor.Type{DType: tensor.Int64}) {
		m.session.NoStep = errors.New("the saved model has no int64 scalar called " + StepName + "; restore the run's own model file")
		return
	}
	m.state.Step = int64(step.At(0))
}
