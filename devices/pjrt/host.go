package pjrt

import (
	"bytes"
	"context"
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/shard"
	"github.com/trainhost/trainhost/internal/tensor"
)

// call runs a host_call node.
func (r *replica) call(ctx context.Context, s *stage) error {
	n := s.Nodes[0]
	var lender graph.Lender
	if r.index == 0 && !r.isInBody { // its memory serves one call a run
		lender, _ = n.Attrs.HostFunc().(graph.Lender)
	}
	inputs, err := r.borrowTensors(n.Inputs, lender)
	if err != nil {
		return err
	}
	outputs := make([]*tensor.Tensor, len(n.Outputs))
	for i, output := range n.Outputs {
		isLent := lender != nil && lender.LendOutput(i) != nil
		if isLent {
			outputs[i] = &tensor.Tensor{DType: output.DType, Shape: output.Shape, Data: lender.LendOutput(i)()[:output.Bytes()]}
		} else {
			outputs[i] = tensor.New(output.DType, output.Shape)
		}
		r.share(output, &storage{tensor: outputs[i], isLent: isLent})
	}
	if err := n.Attrs.HostFunc().Call(ctx, r.index, inputs, outputs); err != nil {
		return n.Failed(err)
	}
	return nil
}

// evaluation is one use of a reference kernel.
type evaluation struct {
	inputs, outputs []*tensor.Tensor
}

func (e evaluation) hadInputs(inputs []*tensor.Tensor) bool {
	return slices.EqualFunc(e.inputs, inputs, func(x, y *tensor.Tensor) bool { return bytes.Equal(x.Data, y.Data) })
}

// evaluate runs an op that has only its reference kernel. The replicas of an optimizer all ask for the same, which is computed once.
func (r *replica) evaluate(ctx context.Context, s *stage) error {
	n := s.Nodes[0]
	inputs, err := r.tensors(n.Inputs)
	if err != nil {
		return err
	}
	if !r.evaluated[n].hadInputs(inputs) {
		outputs, err := graph.Evaluate(ctx, n, inputs)
		if err != nil {
			return err
		}
		r.evaluated[n] = evaluation{inputs: inputs, outputs: outputs}
	}
	for i, output := range n.Outputs {
		r.setTensor(output, r.evaluated[n].outputs[i])
	}
	return nil
}

// interpret runs an outside scope with the reference kernels.
func (r *replica) interpret(ctx context.Context, s *stage) error {
	imports, err := r.tensors(s.imports)
	if err != nil {
		return err
	}
	it := graph.Interpreter{Source: func(n *graph.Node) ([]float64, error) {
		position, err := strconv.Atoi(n.Attrs.Text("name"))
		return imports[position].Float64s(), err
	}}
	it.Start(s.outside)
	if err := it.Run(ctx, s.outside.Nodes); err != nil {
		return err
	}
	for i, result := range s.Results {
		r.setTensor(result, tensor.FromFloat64s(result.DType, result.Shape, it.Value(s.outside.Outputs[i])))
	}
	return nil
}

// exchange does a collective, of which each replica has its own node.
func exchange(nodes []*graph.Node, replicas []*replica) error {
	for i, output := range nodes[0].Outputs {
		parts := make([]*tensor.Tensor, len(replicas))
		for at, r := range replicas {
			var err error
			if parts[at], err = r.tensor(nodes[at].Inputs[i]); err != nil {
				return err
			}
		}
		var result *tensor.Tensor
		switch {
		case nodes[0].Op.Name == "all_gather":
			result = concat(output.Type, parts)
		case output.DType.IsInt():
			result = sum[int64](tensor.Int64, parts)
		default:
			result = sum[float32](tensor.Float32, parts)
		}
		for at, r := range replicas {
			own := result
			if length := output.Shape.Size(); nodes[0].Op == shard.ReduceScatter {
				own = result.Rows(at*length, (at+1)*length)
			}
			r.setTensor(nodes[at].Outputs[i], own)
		}
	}
	return nil
}

func concat(t tensor.Type, parts []*tensor.Tensor) *tensor.Tensor {
	whole := tensor.New(t.DType, t.Shape)
	for i, part := range parts {
		copy(whole.Data[i*len(part.Data):], part.Data)
	}
	return whole
}

// sum adds parts in order, in the dtype wide, whose elements are T.
func sum[T int64 | float32](wide tensor.DType, parts []*tensor.Tensor) *tensor.Tensor {
	total := parts[0].Cast(wide)
	elements := tensor.View[T](total.Data)
	for _, part := range parts[1:] {
		for i, x := range tensor.View[T](as(wide, part).Data) {
			elements[i] += x
		}
	}
	return as(parts[0].DType, total)
}

// as converts t, with no copy if it has that dtype already.
func as(dtype tensor.DType, t *tensor.Tensor) *tensor.Tensor {
	if t.DType == dtype {
		return t
	}
	return t.Cast(dtype)
}
