package run

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// savedWeights hands a finished run's tensors to an engine's variables, as tracing creates those.
type savedWeights struct {
	*rundir.Finished
	// restored counts the variables, from the first, that have their saved value.
	restored int
	// root is that of the environment.
	root string
}

// restoreAfter runs work that traces, and gives the variables that it has created their saved values.
func (w *savedWeights) restoreAfter(ctx context.Context, e *engine, work func(context.Context) error) error {
	if err := e.platform.supervise(ctx, work); err != nil {
		return err
	}
	pos := job.Position{Origin: w.ModelPath}
	const conclusion = "so it does not belong with the run's job.yaml"
	var fixed []*strategies.Variable
	for _, v := range e.model.Variables()[w.restored:] {
		value := w.Weights[v.Name]
		switch {
		case v.Role == strategies.RoleCache:
			w.restored++
			continue
		case value == nil && e.model.MayBeFixed(v):
			v.Fixed = true
			fixed = append(fixed, v)
			w.restored++
			continue
		case value == nil:
			return pos.Errorf("it lacks the variable %q, %s", v.Name, conclusion)
		case !value.Type().Equal(v.Type):
			return pos.Errorf("%q is %v, but the variable is %v, %s", v.Name, value.Type(), v.Type, conclusion)
		}
		if err := e.model.Strategy().Restore(v, value); err != nil {
			return err
		}
		delete(w.Weights, v.Name) // so that it is freed once the device has a copy
		w.restored++
	}
	if name := w.strayName(e); name != "" {
		return pos.Errorf("the model has no variable %.200q, %s", name, conclusion)
	}
	if len(fixed) == 0 {
		return nil
	}
	if err := confineBaseModel(e.job, w.root); err != nil {
		return err
	}
	_, err := e.bindBaseWeights(ctx, fixed)
	return err
}

// strayName returns a tensor that a traced pretrained model has not taken, or nothing. Without its adapter, that would answer untrained.
func (w *savedWeights) strayName(e *engine) string {
	if e.job.Pretrained == nil || w.restored == 0 {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(w.Weights)) {
		if name != model.StepName && !strings.Contains(name, ":") { // a loss's variables have a colon
			return name
		}
	}
	return ""
}

// openFrozen comes before work that compiles what it has just traced.
func (w *savedWeights) openFrozen(ctx context.Context, e *engine) error {
	if !freezesWeights(e.job) {
		return nil
	}
	if err := confineBaseModel(e.job, w.root); err != nil {
		return err
	}
	return e.platform.openFrozenWeights(ctx, e.job)
}

// unusedBytes is the memory of the tensors that no variable has taken.
func (w *savedWeights) unusedBytes() (bytes int) {
	for _, value := range w.Weights {
		bytes += len(value.Data)
	}
	return bytes
}

// all returns the tensors from wherever they are now, without a copy if the device allows that.
func (w *savedWeights) all(ctx context.Context, e *engine) (map[string]*tensor.Tensor, error) {
	weights := maps.Clone(w.Weights)
	for _, v := range e.model.Variables()[:w.restored] {
		value, err := e.model.Strategy().Peek(ctx, v)
		if err != nil {
			return nil, err
		}
		weights[v.Name] = value
	}
	return weights, nil
}
