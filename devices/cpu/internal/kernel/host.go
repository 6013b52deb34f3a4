package kernel

import (
	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func (t Target) hostCall(n *graph.Node) (*Kernel, error) {
	function, replica := n.Attrs.HostFunc(), merge.ReplicaOf(n)
	inputs, outputs := headers(n.Inputs), headers(n.Outputs)
	return &Kernel{Name: "host_call", Run: func(c *Call) error {
		for i, input := range inputs {
			input.Data = c.In[i]
		}
		for i, output := range outputs {
			output.Data = c.Out[i]
		}
		if err := function.Call(c.Context, replica, inputs, outputs); err != nil {
			return n.Failed(err)
		}
		return nil
	}}, nil
}

// headers returns tensors that have yet to be given memory.
func headers(values []*graph.Value) []*tensor.Tensor {
	tensors := make([]*tensor.Tensor, len(values))
	for i, v := range values {
		tensors[i] = &tensor.Tensor{DType: v.DType, Shape: v.Shape}
	}
	return tensors
}
