// Package reference is the slow device that the others are checked against. It
// runs a graph op by op in float64 with no fusion, gives each replica its own
// memory, moves data only through collectives, and asserts after every step that
// the copies of each mirrored variable are equal.
package reference

import (
	"fmt"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// New returns a reference device.
func New() devices.Device { return &device{memory: map[address]*tensor.Tensor{}} }

type device struct {
	memory map[address]*tensor.Tensor
}

// address names a replica's copy of a variable, or one of its parts.
type address struct {
	variable      *graph.Variable
	replica, part int
}

func (d *device) Name() string { return "reference" }

func (d *device) Close() error {
	clear(d.memory)
	return nil
}

func (d *device) Write(v *graph.Variable, copies []*tensor.Tensor) error {
	for replica, value := range copies {
		if !value.Type().Equal(v.Type) {
			return fmt.Errorf("variable %q is %v, not %v", v.Name, v.Type, value.Type())
		}
		if len(v.Parts) == 0 {
			d.memory[address{v, replica, 0}] = value.Clone()
		}
		for i, part := range v.Parts {
			if part.Replica == replica {
				d.memory[address{v, replica, i}] = rowsOf(value, part).Clone()
			}
		}
	}
	return nil
}

// Read fetches the parts of a centrally stored variable from the replicas that hold them.
func (d *device) Read(v *graph.Variable, replica int) (*tensor.Tensor, error) {
	parts := v.Parts
	if len(parts) == 0 {
		parts = []graph.Part{{Replica: replica}}
	}
	whole := tensor.New(v.DType, v.Shape)
	rest := whole.Data
	for i, part := range parts {
		stored := d.memory[address{v, part.Replica, i}]
		if stored == nil {
			return nil, fmt.Errorf("variable %q has no value on replica %d", v.Name, part.Replica)
		}
		rest = rest[copy(rest, stored.Data):]
	}
	return whole, nil
}

func (d *device) View(v *graph.Variable, replica int) (*tensor.Tensor, error) {
	return d.Read(v, replica)
}

func (d *device) Storage() devices.Storage { return devices.Placed }

func (d *device) ReadsInPlace() bool { return false }

func (d *device) Prefetch(func() []devices.Feed) {}

func (d *device) Footprint(v *graph.Variable, replicas int) (stored, viewed float64) {
	if len(v.Parts) > 0 {
		replicas = 1
	}
	return float64(replicas) * float64(v.Bytes()), float64(v.Bytes())
}

func rowsOf(t *tensor.Tensor, part graph.Part) *tensor.Tensor {
	if len(t.Shape) == 0 {
		return t
	}
	return t.Rows(part.Begin, part.End)
}
