package strategies

import (
	"fmt"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/initializer"
	"github.com/trainhost/trainhost/internal/tensor"
)

// CacheSpec describes a cache with room for capacity positions along one axis of values like part.
func CacheSpec(name string, part tensor.Type, axis, capacity int) VariableSpec {
	return VariableSpec{
		Name: name, Type: tensor.Type{DType: part.DType, Shape: part.Shape.With(axis, capacity)},
		Role: RoleCache, Local: true, Initializer: initializer.Spec{Type: "zeros"},
	}
}

// WriteCache puts part into this replica's copy of a cache, from start on along axis, and returns the whole of it.
// It is the one write that inference can make.
func (p *Pass) WriteCache(v *Variable, part, start *graph.Value, axis int) (*graph.Value, error) {
	t := p.trace
	if v.Role != RoleCache {
		return nil, fmt.Errorf("variable %q is not a cache", v.Name)
	}
	s, err := p.stateOf(v)
	if err != nil {
		return nil, err
	}
	whole := t.Call("dynamic_update_slice", graph.Attrs{"axis": axis}, s.current, part, start)
	if err := t.Err(); err != nil {
		return nil, err
	}
	p.set(v, whole)
	return whole, nil
}
