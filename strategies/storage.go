package strategies

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/initializer"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Restore sets a variable's aggregate value. Before the variable is initialized,
// it replaces the initializer. The strategy may keep value.
func (s *Strategy) Restore(v *Variable, value *tensor.Tensor) error {
	if !value.Type().Equal(v.Type) {
		return fmt.Errorf("variable %q is %v, not %v", v.Name, v.Type, value.Type())
	}
	if v.position >= s.initialized {
		v.restored = value
		return nil
	}
	return s.store(v, value)
}

// Value returns a variable's value, aggregated over the replicas. A replica-local
// variable without an aggregation gives the first replica's.
func (s *Strategy) Value(ctx context.Context, v *Variable) (*tensor.Tensor, error) {
	if err := s.initialize(ctx); err != nil {
		return nil, err
	}
	return s.load(v)
}

func (s *Strategy) load(v *Variable) (*tensor.Tensor, error) {
	if !v.Local || (v.Aggregation != Sum && v.Aggregation != Mean) {
		return s.Device().Read(v.storage, 0)
	}
	total := make([]float64, v.Shape.Size())
	for replica := range s.Replicas() {
		own, err := s.Device().Read(v.storage, replica)
		if err != nil {
			return nil, err
		}
		for i := range total {
			total[i] += own.At(i)
		}
	}
	if v.Aggregation == Mean {
		for i := range total {
			total[i] /= float64(s.Replicas())
		}
	}
	return tensor.FromFloat64s(v.DType, v.Shape, total), nil
}

// store gives the replicas copies whose aggregate is value. A sum goes to the
// first replica whole, which is exact for integers too.
func (s *Strategy) store(v *Variable, value *tensor.Tensor) error {
	rest := value
	if v.Local && v.Aggregation == Sum {
		rest = tensor.New(v.DType, v.Shape)
	}
	copies := slices.Repeat([]*tensor.Tensor{rest}, s.Replicas())
	copies[0] = value
	return s.Device().Write(v.storage, copies)
}

// initialize gives every waiting variable its starting value, in the order of
// creation, so that a traced initializer finds the variables that it reads.
func (s *Strategy) initialize(ctx context.Context) error {
	for _, v := range s.variables[s.initialized:] {
		value, err := s.startingValue(ctx, v)
		if err == nil {
			err = s.store(v, value)
		}
		if err != nil {
			return fmt.Errorf("initializing variable %q: %w", v.Name, err)
		}
		v.recipe, v.restored = nil, nil
		s.initialized++
	}
	return nil
}

func (s *Strategy) startingValue(ctx context.Context, v *Variable) (*tensor.Tensor, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	switch {
	case v.restored != nil:
		return v.restored, nil
	case v.recipe == nil:
		return initializer.Generate(v.Initializer, v.Type, s.config.Seed, v.Name)
	}
	interpreter := graph.Interpreter{Source: func(n *graph.Node) ([]float64, error) {
		if n.Op.Name == "input" {
			return []float64{float64(s.randomKey(initializationBatch, sharedReplica))}, nil
		}
		value, err := s.load(s.byName[n.Attrs.Variable().Name])
		if err != nil {
			return nil, err
		}
		return value.Float64s(), nil
	}}
	interpreter.Start(v.recipe)
	if err := interpreter.Run(ctx, v.recipe.Nodes); err != nil {
		return nil, err
	}
	values := interpreter.Value(v.recipe.Outputs[0])
	if len(values) != v.Shape.Size() {
		values = slices.Repeat(values, v.Shape.Size())
	}
	return tensor.FromFloat64s(v.DType, v.Shape, values), nil
}

// recipeOf extracts the graph of a traced initial value.
func recipeOf(value *graph.Value) (*graph.Graph, error) {
	recipe, err := graph.Extract(value)
	if err != nil {
		return nil, err
	}
	for _, node := range recipe.Nodes {
		name := node.Attrs.Text("name")
		if node.Op.Collective || (node.Op.Name == "input" && name != keyInput && name != sharedKeyInput) {
			return nil, errors.New("its initial value depends on the step; use only constants, random numbers, " +
				"and variables read before they are written")
		}
	}
	return recipe, nil
}
