package model

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// StepName is the name of global_step in a saved model.
const StepName = "global_step"

// Loaded says what Load made of the given tensors.
type Loaded struct {
	// Missing variables keep their initializer, and Unused tensors match no variable.
	Missing, Unused []string
}

// ShapeError is a starting value that does not fit its variable.
type ShapeError struct {
	Name       string
	Have, Want tensor.Shape
}

func (e *ShapeError) Error() string {
	return fmt.Sprintf("tensor %q has shape %v, but the variable has %v", e.Name, e.Have, e.Want)
}

// Load gives the model's variables starting values by name. Call it after Prepare. It may keep the tensors.
func (m *Model) Load(tensors map[string]*tensor.Tensor) (Loaded, error) {
	var loaded Loaded
	unused := maps.Clone(tensors)
	delete(unused, StepName)
	offered := len(unused)
	for _, v := range m.Variables() {
		if v.Role != strategies.RoleModel {
			continue
		}
		given := unused[v.Name]
		if delete(unused, v.Name); given == nil {
			loaded.Missing = append(loaded.Missing, v.Name)
			continue
		}
		if !squeezed(given.Shape).Equal(squeezed(v.Shape)) {
			return loaded, &ShapeError{Name: v.Name, Have: given.Shape, Want: v.Shape}
		}
		if given.DType != v.DType {
			given = given.Cast(v.DType)
		}
		if err := m.config.Strategy.Restore(v, &tensor.Tensor{DType: v.DType, Shape: v.Shape, Data: given.Data}); err != nil {
			return loaded, err
		}
	}
	loaded.Unused = slices.Sorted(maps.Keys(unused))
	if len(unused) == offered {
		return loaded, fmt.Errorf("none of its tensors (%.400q) names a variable of the model (%s)", listOf(loaded.Unused), listOf(loaded.Missing))
	}
	return loaded, nil
}

// FrozenAmong returns those of the named variables that were meant to be trained and will not be.
// A layer that the job gives a constant initializer is fixed by design.
func (m *Model) FrozenAmong(names []string) (frozen []string) {
	layers := map[string]job.Layer{}
	for _, layer := range m.config.Job.Model {
		layers[layer.Name] = layer
	}
	for _, name := range names {
		v := m.config.Strategy.Lookup(name)
		layerName, _, _ := strings.Cut(name, "/")
		layer := layers[layerName]
		isFrozen := !layer.Trainable || m.isInFrozenLayer(name) || (v.Trainable && !m.Trainable(v))
		isFixed := hasInitializer(layer) && slices.Contains([]string{"zeros", "ones", "constant"}, v.Initializer.Type)
		if isFrozen && !isFixed {
			frozen = append(frozen, name)
		}
	}
	return frozen
}

func hasInitializer(layer job.Layer) bool {
	for _, v := range layer.Variables {
		if v.Initializer != nil {
			return true
		}
	}
	return false
}

// InferenceGraph traces the layers alone, up to the outputs that the losses read.
func (m *Model) InferenceGraph(ctx context.Context, signature data.Signature) (*graph.Graph, error) {
	defer m.config.Plugins.Release()
	t := m.session.NewTracer(ctx, m.config.Strategy.Shards(signature.Rows)[0])
	result, err := m.applyAll(t, feedShard(t, signature.Columns), m.mode(strategies.Mode{}))
	if err != nil {
		return nil, err
	}
	var outputs []*graph.Value
	for _, ref := range m.config.Job.Outputs() {
		outputs = append(outputs, result.Values[ref])
	}
	return graph.Extract(outputs...)
}

func squeezed(shape tensor.Shape) tensor.Shape {
	return slices.DeleteFunc(slices.Clone(shape), func(dim int) bool { return dim == 1 })
}

// Weights returns what a saved model holds: every model variable that is not fixed, aggregated over
// the replicas or replaced by its evaluation weight, and global_step.
func (m *Model) Weights(ctx context.Context) (map[string]*tensor.Tensor, error) {
	weights, err := m.evaluationWeights(ctx)
	if err != nil {
		return nil, err
	}
	for _, v := range m.Variables() {
		if isSaved(v) && weights[v.Name] == nil {
			if weights[v.Name], err = m.config.Strategy.Value(ctx, v); err != nil {
				return nil, err
			}
		}
	}
	// A step's loss is from before its update, so nothing else would notice a bad last one.
	for _, v := range m.trained {
		if err := m.checkFinite(v, weights[v.Name]); err != nil {
			return nil, err
		}
	}
	weights[StepName] = tensor.Scalar(tensor.Int64, float64(m.state.Step))
	return weights, nil
}

func isFinite(t *tensor.Tensor) bool {
	if t.DType == tensor.Float32 {
		return !slices.ContainsFunc(tensor.View[float32](t.Data), func(x float32) bool { return !(x >= -math.MaxFloat32 && x <= math.MaxFloat32) })
	}
	return !slices.ContainsFunc(t.Float64s(), func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) })
}
