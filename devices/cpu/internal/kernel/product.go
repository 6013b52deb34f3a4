package kernel

import (
	"fmt"

	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/devices/cpu/internal/product"
	"github.com/trainhost/trainhost/internal/graph"
)

var convPasses = map[string]product.ConvPass{
	"conv":             product.ConvForward,
	"conv_input_grad":  product.ConvInputGradient,
	"conv_kernel_grad": product.ConvFilterGradient,
}

func (t Target) batchedDot(n *graph.Node) (*Kernel, error) {
	return t.products(&fuse.Group{Kind: fuse.Single, Nodes: []*graph.Node{n}, Inputs: n.Inputs})
}

func (t Target) products(g *fuse.Group) (*Kernel, error) {
	var plan product.Plan
	var err error
	if g.Nodes[0].Op.Name == "dot" {
		plan, err = t.matmul(t.matmulGeometry(g))
	} else {
		geometry := convGeometry(g)
		geometry.Features = t.Features
		plan, err = product.NewConv(geometry, t.Level, t.Threads)
	}
	if err != nil {
		return nil, err
	}
	return t.productKernel(g, plan), nil
}

func (t Target) productKernel(g *fuse.Group, plan product.Plan) *Kernel {
	shards, biased, firstResidual := len(g.Nodes), g.Bias != nil, len(g.Inputs)-len(g.Residuals)
	var steps []func(*Call) error
	for i, residual := range g.Residuals {
		steps = append(steps, t.copyOperand(i, firstResidual+i, residual.Bytes()))
	}
	steps = append(steps, func(c *Call) error {
		second, bias := c.In[shards:firstResidual], []byte(nil)
		if biased {
			second, bias = second[:1], second[1]
		}
		return plan.Run(c.Pool, c.Out, c.In[:shards], second, bias, c.Scratch)
	})
	return &Kernel{
		Name: plan.Name(), ScratchBytes: plan.ScratchBytes(), Run: inTurn(steps...),
		InPlace: func(output, input int) bool { return input == firstResidual+output },
	}
}

// Plans holds matrix products by their geometry. A deep model repeats a few of them hundreds of times.
type Plans map[string]product.Plan

func (t Target) matmul(geometry product.MatMulGeometry) (product.Plan, error) {
	key := fmt.Sprint(geometry)
	if plan := t.Plans[key]; plan != nil {
		return plan, nil
	}
	plan, err := product.NewMatMul(geometry, t.Level, t.Threads)
	if err == nil && t.Plans != nil {
		t.Plans[key] = plan
	}
	return plan, err
}

func (t Target) matmulGeometry(g *fuse.Group) product.MatMulGeometry {
	p := graph.ProductOf(g.Nodes[0])
	geometry := product.MatMulGeometry{
		DType: g.Nodes[0].Outputs[0].DType, Batch: p.Batch, M: p.M, N: p.N, K: p.K,
		TransposeA: p.TransposeA, TransposeB: p.TransposeB, Bias: g.Bias != nil, Accumulate: g.Residuals != nil,
		AType: g.Nodes[0].Inputs[0].DType, BType: g.Nodes[0].Inputs[1].DType, Features: t.Features,
	}
	for _, n := range g.Nodes {
		switch shard := graph.ProductOf(n); g.Kind {
		case fuse.Shards:
			geometry.MShards = append(geometry.MShards, shard.M)
		case fuse.Summed:
			geometry.KShards = append(geometry.KShards, shard.K)
		}
	}
	return geometry
}

func convGeometry(g *fuse.Group) product.ConvGeometry {
	first := g.Nodes[0]
	w := graph.WindowOf(first)
	axis := func(i int) product.ConvAxis {
		return product.ConvAxis{
			Size: w.In[i], Kernel: w.Size[i], Stride: w.Stride[i], Dilation: w.Dilation[i],
			PadBefore: w.Before[i], PadAfter: w.After[i],
		}
	}
	geometry := product.ConvGeometry{
		Pass: convPasses[first.Op.Name], DType: first.Outputs[0].DType, Height: axis(0), Width: axis(1),
		In: w.InChannels, Out: w.OutChannels, Groups: w.Groups, Bias: g.Bias != nil, Accumulate: g.Residuals != nil,
	}
	for _, n := range g.Nodes {
		geometry.Batches = append(geometry.Batches, graph.WindowOf(n).Batch)
	}
	return geometry
}
