package trace

import (
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func (c *call) transposed(matrix *graph.Value) *graph.Value {
	return c.tracer.Call("transpose", graph.Attrs{"permutation": []int{1, 0}}, matrix)
}

func (c *call) ReadVariable(h Handle) (Handle, error) {
	v, err := c.variable(h)
	if err != nil {
		return 0, err
	}
	value, err := c.pass.Read(v.Variable)
	if err != nil {
		return 0, err
	}
	if c.tracer.session.Lora != nil && len(v.Shape) == 2 {
		c.tracer.views[value] = weightView{variable: v.Variable}
	}
	if v.frozen {
		value = c.tracer.Op("stop_gradient", value)
	}
	if v.transposed {
		value = c.transposed(value)
	}
	if err := c.tracer.checkGraph(); err != nil {
		return 0, err
	}
	// It has no condition, so that a branch gates it like any value from outside.
	return c.add(&tensorRef{value: value, region: c.region, isVariable: !v.Local})
}

// write runs change on a variable and the value for it, and reads the variable back if asked to.
func (c *call) write(variable, value Handle, readBack int32, change func(*variableRef, *graph.Value) error) (Handle, error) {
	v, err := c.variable(variable)
	if err = errors.Join(err, c.checkEffect()); err != nil {
		return 0, err
	}
	if err := c.checkOutsideLoop("write a variable", "keep the value in a carry, and write it after the loop"); err != nil {
		return 0, fmt.Errorf("variable %q: %w", v.Name, err)
	}
	operand, err := c.value(value, v.DType)
	if err != nil {
		return 0, err
	}
	if err := change(v, operand); err != nil {
		return 0, err
	}
	if readBack == 0 {
		return 0, c.tracer.checkGraph()
	}
	return c.ReadVariable(variable)
}

func (c *call) assign(mode string, variable, value Handle, readBack int32) (Handle, error) {
	return c.write(variable, value, readBack, func(v *variableRef, operand *graph.Value) error {
		if v.transposed && len(operand.Shape) == 2 {
			operand = c.transposed(operand)
		}
		return c.pass.Assign(v.Variable, mode, operand)
	})
}

func (c *call) scatter(mode string, variable, indices, values Handle, readBack int32) (Handle, error) {
	return c.write(variable, values, readBack, func(v *variableRef, operand *graph.Value) error {
		if v.transposed {
			return fmt.Errorf("the variable is tied to the transpose of %q, whose rows are not its own", v.Name)
		}
		positions, err := c.value(indices, tensor.Int32)
		if err != nil {
			return err
		}
		return c.pass.ScatterInto(v.Variable, mode, positions, operand)
	})
}

func (c *call) Assign(variable, value Handle, readBack int32) (Handle, error) {
	return c.assign("update", variable, value, readBack)
}

func (c *call) AssignAdd(variable, value Handle, readBack int32) (Handle, error) {
	return c.assign("add", variable, value, readBack)
}

func (c *call) AssignSub(variable, value Handle, readBack int32) (Handle, error) {
	return c.assign("sub", variable, value, readBack)
}

func (c *call) ScatterUpdate(variable, indices, values Handle, readBack int32) (Handle, error) {
	return c.scatter("update", variable, indices, values, readBack)
}

func (c *call) ScatterAdd(variable, indices, values Handle, readBack int32) (Handle, error) {
	return c.scatter("add", variable, indices, values, readBack)
}

func (c *call) ScatterSub(variable, indices, values Handle, readBack int32) (Handle, error) {
	return c.scatter("sub", variable, indices, values, readBack)
}

func (c *call) ScatterMul(variable, indices, values Handle, readBack int32) (Handle, error) {
	return c.scatter("mul", variable, indices, values, readBack)
}

func (c *call) ScatterDiv(variable, indices, values Handle, readBack int32) (Handle, error) {
	return c.scatter("div", variable, indices, values, readBack)
}

func (c *call) ScatterMin(variable, indices, values Handle, readBack int32) (Handle, error) {
	return c.scatter("min", variable, indices, values, readBack)
}

func (c *call) ScatterMax(variable, indices, values Handle, readBack int32) (Handle, error) {
	return c.scatter("max", variable, indices, values, readBack)
}
