package strategies

import (
	"errors"
	"fmt"
	"strings"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/shard"
	"github.com/trainhost/trainhost/internal/initializer"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Role says what a variable belongs to, and so where it is saved.
type Role string

// The roles.
const (
	// RoleModel variables make up the saved model.
	RoleModel Role = "model"
	// RoleOptimizer variables are slots and other state that a resumed run needs.
	RoleOptimizer Role = "optimizer"
	// RoleTransient variables carry values between the batches of one step only.
	RoleTransient Role = "transient"
	// RoleCache variables carry values between the tokens of one generated text. They are replica-local, and never saved.
	RoleCache Role = "cache"
)

// VariableSpec describes a variable to create.
type VariableSpec struct {
	tensor.Type
	Name string
	Role Role
	// Initializer gives the starting value, unless InitialValue is set.
	Initializer initializer.Spec
	// InitialValue is a traced tensor of constants, random numbers and other variables' starting values.
	InitialValue *graph.Value
	// L1 and L2 are the regularizer's coefficients.
	L1, L2      float64
	Trainable   bool
	Collections []string
	// Local makes the variable replica-local instead of mirrored.
	Local       bool
	Aggregation Aggregation
	// ColocateWith is the variable whose placement this one follows.
	ColocateWith *Variable
	// Partitions is how many pieces central storage splits axis 0 into. A colocated
	// variable is split like its owner instead, unless this is 1.
	Partitions int
}

// Variable is a created variable. Its spec must not be modified.
type Variable struct {
	VariableSpec
	// Fixed says that it keeps the value that a file supplies, so that it need not be saved.
	Fixed bool

	storage *graph.Variable
	// recipe computes InitialValue. restored, or else supplier, replaces the initializer.
	recipe   *graph.Graph
	restored []*tensor.Tensor
	supplier func() (*tensor.Tensor, error)
	position int
	// share is set for a sharded variable, whose storage no device has. hasShares says that the device has this process's.
	share     *shard.Share
	hasShares bool
	// definition is what the first training trace gave, and every other must.
	definition *digest
}

// Parts says where central storage keeps the variable. It is empty for one that every replica reads whole, as all are
// unless the device places variables.
func (v *Variable) Parts() []graph.Part { return v.storage.Parts }

// IsOfLayers holds for the model's variables but those of its losses and metrics, whose names have a colon.
func (v *Variable) IsOfLayers() bool { return v.Role == RoleModel && !strings.Contains(v.Name, ":") }

// Kind returns "mirrored" or "replica-local".
func (v *Variable) Kind() string {
	if v.Local {
		return "replica-local"
	}
	return "mirrored"
}

// Variables returns all variables in the order of their creation. The slice must not be modified.
func (s *Strategy) Variables() []*Variable { return s.variables }

// Lookup returns the variable of that name, or nil.
func (s *Strategy) Lookup(name string) *Variable { return s.byName[name] }

// CreateVariable returns the variable that spec names, creating it if it is new.
func (p *Pass) CreateVariable(spec VariableSpec) (*Variable, error) {
	t := p.trace
	v, err := t.strategy.variable(spec)
	// A trace's later requests, and those of inference, only look the variable up.
	if err == nil && p.mode.Training && !t.defined[v] {
		t.defined[v] = true
		err = v.checkDefinition(spec)
	}
	if err != nil {
		return nil, fmt.Errorf("variable %q: %w", spec.Name, err)
	}
	t.requested[v] = true
	return v, nil
}

func (s *Strategy) variable(spec VariableSpec) (*Variable, error) {
	if v := s.byName[spec.Name]; v != nil {
		return v, v.checkSame(spec)
	}
	if err := spec.check(); err != nil {
		return nil, err
	}
	v := &Variable{
		VariableSpec: spec, position: len(s.variables),
		storage: &graph.Variable{Type: spec.Type, Name: spec.Name, Local: spec.Local},
	}
	if spec.InitialValue != nil {
		var err error
		if v.recipe, err = recipeOf(spec.InitialValue); err != nil {
			return nil, err
		}
		v.InitialValue = nil // the trace that it belongs to need not stay in memory
	}
	if s.kind.place != nil && !spec.Local && s.Device().Storage() == devices.Placed {
		v.storage.Parts = s.kind.place(s, v)
	}
	s.variables = append(s.variables, v)
	s.byName[v.Name] = v
	return v, nil
}

func (spec VariableSpec) check() error {
	if !spec.DType.Computable() {
		return fmt.Errorf("there is no %v", spec.DType)
	}
	if err := errors.Join(spec.Shape.Check(), spec.Aggregation.check(spec.DType)); err != nil {
		return err
	}
	switch {
	case spec.Trainable && spec.Local:
		return errors.New("a replica-local variable cannot be trainable, as its copies would drift apart")
	case spec.Trainable && !spec.DType.IsFloat():
		return fmt.Errorf("a variable of dtype %v cannot be trainable", spec.DType)
	case !(spec.L1 >= 0 && spec.L2 >= 0):
		return errors.New("a regularizer's coefficients must not be negative")
	case spec.InitialValue == nil:
		return spec.checkInitializer()
	case !spec.InitialValue.Shape.Equal(spec.Shape) && len(spec.InitialValue.Shape) > 0:
		return fmt.Errorf("its shape is %v, but its initial value's is %v", spec.Shape, spec.InitialValue.Shape)
	}
	return nil
}

// checkInitializer tries the initializer on one element, so that it fails while tracing and not at the first step.
func (spec VariableSpec) checkInitializer() error {
	if err := spec.Initializer.CheckShape(spec.Shape); err != nil {
		return err
	}
	_, err := initializer.Generate(spec.Initializer, tensor.Type{DType: spec.DType}, 0, spec.Name)
	return err
}

// checkSame refuses a second request that contradicts the first.
func (v *Variable) checkSame(spec VariableSpec) error {
	describe := func(v *Variable) string {
		return fmt.Sprintf("%s %v with aggregation %v", v.Kind(), v.Type, v.Aggregation)
	}
	if was, now := describe(v), describe(&Variable{VariableSpec: spec}); was != now {
		return fmt.Errorf("it exists as %s, but is now asked for as %s; a variable cannot depend on the batch size or the mode", was, now)
	}
	return nil
}
