package devicetest

import (
	"context"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

// rounding is a correct device that differs from the reference as real ones do: it
// lowers what it can, and rounds every value to its dtype by passing it through the host.
type rounding struct{ devices.Device }

func (d rounding) Compile(p devices.Program) (devices.Executable, error) {
	var rewritten devices.Program
	for _, g := range p.Replicas {
		lowered, err := graph.RewriteDeep(g, func(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
			if n.Op.Lower != nil {
				return n.Op.Lower(b, inputs, n.Attrs), nil
			}
			return b.Clone(n, inputs), nil
		})
		if err != nil {
			return nil, err
		}
		rounded, err := graph.RewriteDeep(lowered, func(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
			outputs := b.Clone(n, inputs)
			if !slices.ContainsFunc(n.Outputs, rounds) {
				return outputs, nil
			}
			return graphtest.CallHost(b, identity, outputs...), nil
		})
		if err != nil {
			return nil, err
		}
		rewritten.Replicas = append(rewritten.Replicas, rounded)
	}
	return d.Device.Compile(rewritten)
}

func identity(_ context.Context, _ int, inputs, outputs []*tensor.Tensor) error {
	for i := range inputs {
		copy(outputs[i].Data, inputs[i].Data)
	}
	return nil
}

func TestTheSuiteAllowsForRounding(t *testing.T) {
	Run(t, func() (devices.Device, error) { return rounding{reference.New()}, nil })
}

func TestTolerancesAreTight(t *testing.T) {
	for dtype, most := range map[tensor.DType]float64{tensor.Float32: 3e-5, tensor.Float16: 0.01, tensor.BFloat16: 0.08} {
		c := graphtest.NewCase(1)
		x := c.Random(dtype, 7, 9)
		e := expect(t, c, finish(t, c, c.Op("tanh", x), c.Op("matmul", x, c.Random(dtype, 9, 5)), c.Op("relu", x)))
		for i, output := range e.outputs[:2] {
			wrong := output.Clone()
			wrong.Set(3, wrong.At(3)+most*magnitude(output))
			if differ(wrong, output, e.tolerances[i]) == nil {
				t.Errorf("%v: output %d may be off by %v", dtype, i, e.tolerances[i])
			}
		}
		if e.tolerances[2] != 0 {
			t.Errorf("%v: an exact op may be off by %v", dtype, e.tolerances[2])
		}
	}
}
