package cluster

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// roundingDevice gives its programs a Plan.Rounding.
type roundingDevice struct {
	devices.Device
	rounding string
}

type roundingExecutable struct {
	devices.Executable
	rounding string
}

func (d roundingDevice) Compile(p devices.Program) (devices.Executable, error) {
	compiled, err := d.Device.Compile(p)
	return roundingExecutable{compiled, d.rounding}, err
}

func (e roundingExecutable) Plan() devices.Plan { return devices.Plan{Rounding: e.rounding} }

// Each rank adds its own number where a real device would differ by a rounding.
func TestRanksThatRoundDifferentlyTakeTheFirstOnesValues(t *testing.T) {
	for _, c := range []struct {
		roundings []string
		want      []float64
	}{
		{[]string{"a", "a", "b"}, []float64{2, 2, 2}},
		{[]string{"a", "a", "a"}, []float64{2, 4, 6}}, // nothing is sent
	} {
		err := errors.Join(onAll(len(c.roundings), 10*time.Second, func(group *Group) error {
			zero := tensor.Scalar(tensor.Float32, 0)
			mirrored, local := &graph.Variable{Type: zero.Type(), Name: "mirrored"}, &graph.Variable{Type: zero.Type(), Name: "local", Local: true}
			device := group.Spread(roundingDevice{reference.New(), c.roundings[group.rank]})
			var b graph.Builder
			var updates []graph.Update
			for _, v := range []*graph.Variable{mirrored, local} {
				updates = append(updates, graph.Update{Variable: v, Value: b.Add(b.Variable(v), b.Scalar(v.DType, float64(1+group.rank)))})
				if err := device.Write(v, []*tensor.Tensor{zero}); err != nil {
					return err
				}
			}
			g, err := b.Finish(nil, updates)
			if err != nil {
				return err
			}
			var compiled devices.Executable
			for step := range 2 {
				if step == 0 || group.rank == 1 { // as a rank that is short of memory does, to recompute more
					if compiled, err = device.Compile(devices.Program{Replicas: []*graph.Graph{g}}); err != nil {
						return err
					}
				}
				if _, err := compiled.Run(t.Context(), []devices.Feed{{}}); err != nil {
					return err
				}
			}
			for v, want := range map[*graph.Variable]float64{mirrored: c.want[group.rank], local: float64(2 + 2*group.rank)} {
				got, err := device.Read(v, 0)
				if err != nil {
					return err
				}
				if got.Float64s()[0] != want {
					return fmt.Errorf("%s is %v on rank %d, want %v", v.Name, got.Float64s(), group.rank, want)
				}
			}
			return nil
		})...)
		if err != nil {
			t.Errorf("with the roundings %q: %v", c.roundings, err)
		}
	}
}
