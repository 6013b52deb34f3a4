package kernel

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/attention"
	"github.com/trainhost/trainhost/internal/graph"
)

func (t Target) attention(n *graph.Node) (*Kernel, error) {
	k, err := attention.New(attention.SpecOf(n), t.Level, t.Features, t.Threads)
	if err != nil {
		return nil, err
	}
	name := "attention/"
	if n.Origin.Backward {
		name = "attention-grad/"
	}
	return &Kernel{
		Name: name + k.Instructions(), ScratchBytes: k.ScratchBytes(), release: k.Close,
		Run: func(c *Call) error { return k.Run(c.Context, c.Pool, c.In, c.Out, c.Scratch) },
	}, nil
}
