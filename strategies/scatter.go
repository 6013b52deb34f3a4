package strategies

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// ScatterInto combines a row of values into the variable at each index, in one of
// graph.ScatterModes. values may also be a scalar.
func (p *Pass) ScatterInto(v *Variable, mode string, indices, values *graph.Value) error {
	t := p.trace
	old, err := p.beginWrite(v, indices, values)
	if err != nil {
		return err
	}
	rows, err := t.rowsFor(v, indices, values)
	if err != nil {
		return err
	}
	linear := mode == "add" || mode == "sub"
	switch {
	case !v.Local && !t.cross && v.Aggregation != None:
		if rows, err = t.aggregateRows(v, mode, linear, rows); err != nil {
			return err
		}
	case v.Local && t.cross && v.Aggregation == Sum && linear:
		rows.values = t.onFirstReplica(rows.values)
	case v.Local && t.cross && !linear && (v.Aggregation == Sum || v.Aggregation == Mean):
		// Applying these modes to each copy would not apply them to the aggregate.
		aggregate, err := p.Read(v)
		if err != nil {
			return err
		}
		return p.Assign(v, "update", t.Scatter(mode, aggregate, t.padUnless(p.applies(), rows.indices), rows.values))
	}
	// Padding the indices, not selecting between tables, keeps the cost to the rows touched.
	p.set(v, t.Scatter(mode, old, t.padUnless(p.applies(), rows.indices), rows.values))
	return t.Err()
}

// rowsFor checks a scatter's operands, and flattens them to a vector of indices.
func (t *Trace) rowsFor(v *Variable, indices, values *graph.Value) (sparseRows, error) {
	switch {
	case len(v.Shape) == 0 || v.DType == tensor.Bool:
		return sparseRows{}, fmt.Errorf("variable %q is %v, which has no rows of numbers to scatter into", v.Name, v.Type)
	case !indices.DType.IsInt():
		return sparseRows{}, fmt.Errorf("the indices are %v, not integers", indices.DType)
	}
	shape := slices.Concat(indices.Shape, v.Shape[1:])
	if len(values.Shape) > 0 && !values.Shape.Equal(shape) {
		return sparseRows{}, fmt.Errorf("indices of shape %v into variable %q of shape %v need values of shape %v, not %v",
			indices.Shape, v.Name, v.Shape, shape, values.Shape)
	}
	count := indices.Shape.Size()
	values = t.BroadcastTo(t.Cast(values, v.DType), shape)
	return sparseRows{t.Reshape(indices, tensor.Shape{count}), t.Reshape(values, v.Shape.With(0, count))}, t.Err()
}

// aggregateRows turns each replica's rows into those that every copy of a mirrored variable takes.
func (t *Trace) aggregateRows(v *Variable, mode string, linear bool, rows sparseRows) (sparseRows, error) {
	if !rows.indices.PerReplica {
		values, err := t.reduceOne(v.Aggregation, rows.values)
		return sparseRows{rows.indices, values}, err
	}
	if !linear && v.Aggregation != OnlyFirstReplica {
		return rows, fmt.Errorf("variable %q has aggregation %v, which has no meaning for scatter_%s at per-replica indices; "+
			"use scatter_add, mirrored indices, or ONLY_FIRST_REPLICA", v.Name, v.Aggregation, mode)
	}
	// The traces of all shard sizes must agree on the name, so scatters are numbered within their scope.
	t.scatters[t.Origin.Scope]++
	rows, err := t.padRows(fmt.Sprint(t.Origin.Scope, " scatter", t.scatters[t.Origin.Scope]), rows)
	if err != nil {
		return rows, err
	}
	if v.Aggregation == OnlyFirstReplica {
		first, err := t.reduce(OnlyFirstReplica, rows.indices, rows.values)
		if err != nil {
			return rows, err
		}
		return sparseRows{first[0], first[1]}, nil
	}
	rows = t.gatherRows(rows)[0]
	if v.Aggregation == Mean {
		rows.values = t.divideByReplicas(rows.values)
	}
	return rows, nil
}
