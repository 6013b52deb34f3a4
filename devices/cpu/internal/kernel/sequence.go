package kernel

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func (t Target) iota(n *graph.Node) (*Kernel, error) {
	return &Kernel{Name: "iota", Run: t.spread(n.Outputs[0].Shape.Size(), typedWork, func(c *Call, p part) {
		out := typed(n.Outputs[0], c.Out[0])
		for i := p.begin; i < p.end; i++ {
			out.Set(i, float64(i))
		}
	})}, nil
}

func (t Target) noise(n *graph.Node) (*Kernel, error) {
	stream := n.Attrs.Int("stream")
	return &Kernel{Name: "noise " + t.Level.String(), Run: t.spread(n.Outputs[0].Shape.Size(), scalarWork, func(c *Call, p part) {
		key := typed(n.Inputs[0], c.In[0])
		base := graph.NoiseBase(int64(key.At(0)), stream)
		micro.FillNoise(t.Level, tensor.View[float32](c.Out[0])[p.begin:p.end], base, p.begin)
	})}, nil
}
