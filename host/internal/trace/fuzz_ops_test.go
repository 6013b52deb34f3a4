package trace

import (
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

var publicOps = slices.DeleteFunc(graph.Ops(), func(op *graph.Op) bool { return op.Internal })

func (p *player) applyOp(op *graph.Op) error {
	inputs := p.inputsOf(op)
	var first tensor.Type
	if len(inputs) > 0 {
		first = p.kind(inputs[0])
	}
	var fields []any
	for _, attr := range op.Attrs {
		if (attr.Default == nil && !attr.Optional) || p.below(2) == 1 {
			fields = append(fields, attr.Name, p.attribute(attr, first))
		}
	}
	if err := p.keep(p.Op(op.Name, inputs, p.recordWith(fields...))); err != nil {
		return err
	}
	result := p.tensors[len(p.tensors)-1]
	for i := 1; i < len(op.Results); i++ {
		if err := p.keep(p.OpResult(result, int32(i))); err != nil {
			return err
		}
	}
	return nil
}

// inputsOf mostly chooses inputs that suit the op.
func (p *player) inputsOf(op *graph.Op) []Handle {
	var inputs []Handle
	for _, name := range op.Inputs {
		if len(inputs) == 0 {
			inputs = append(inputs, p.firstInput(op, name))
		} else {
			inputs = append(inputs, p.furtherInput(op, name, p.kind(inputs[len(inputs)-1])))
		}
		if strings.HasSuffix(name, "...") {
			inputs = append(inputs, p.like(p.kind(inputs[0])))
		}
	}
	return inputs
}

func (p *player) firstInput(op *graph.Op, name string) Handle {
	ofRank := func(rank int) Handle {
		return p.ofType(func(of tensor.Type) bool { return isFloat(of) && len(of.Shape) == rank })
	}
	switch {
	case p.below(8) == 7:
		return p.tensor()
	case name == "indices":
		return p.ofType(isIndices)
	case name == "condition", slices.Contains([]string{"and", "or", "not"}, op.Name):
		return p.op("less", nil, p.float(), p.scalar(0.3))
	case slices.Contains([]string{"eigh", "cholesky", "solve"}, op.Name):
		return p.positiveDefinite(p.cast(ofRank(2), tensor.Float32))
	case slices.Contains([]string{"qr", "svd", "einsum", "matmul", "softmax_cross_entropy"}, op.Name):
		return ofRank(2)
	case strings.Contains(op.Name, "2d"):
		return ofRank(4)
	}
	return p.float()
}

func (p *player) positiveDefinite(x Handle) Handle {
	gram := p.op("matmul", []any{"transpose_a", 1}, x, x)
	size, _ := p.Dim(gram, 0)
	return p.op("add", nil, gram, p.op("one_hot", []any{"depth", int(size)}, p.op("iota", []any{"length", int(size)})))
}

func (p *player) furtherInput(op *graph.Op, name string, before tensor.Type) Handle {
	shaped := func(dtype tensor.DType, shape ...int) Handle { return p.like(tensor.Type{DType: dtype, Shape: shape}) }
	rank := len(before.Shape)
	switch {
	case name == "offset":
		return shaped(tensor.Int32)
	case p.below(8) == 7 || rank == 0:
		return p.tensor()
	case op.Name == "select" && name == "x":
		return shaped(tensor.Float32, before.Shape...)
	case op.Name == "take_along_axis":
		return shaped(tensor.Int32, before.Shape...)
	case op.Name == "softmax_cross_entropy":
		return shaped(tensor.Int32, before.Shape[:rank-1]...)
	case name == "indices":
		return p.ofType(isIndices)
	case name == "updates":
		return shaped(tensor.Float32, before.Shape[0], 4)
	case name == "gamma":
		return shaped(before.DType, before.Shape[rank-1])
	case name == "kernel":
		return shaped(before.DType, oneOf(p, 1, 2), 1, before.Shape[rank-1], oneOf(p, 1, 2))
	case op.Name == "matmul":
		return shaped(before.DType, before.Shape[rank-1], 4)
	}
	return p.like(before)
}

func (p *player) attribute(attr graph.Attr, first tensor.Type) any {
	rank := len(first.Shape)
	switch attr.Name {
	case "shape":
		return oneOf(p, p.shape(), append([]int{2}, first.Shape...), []int{-1})
	case "axis":
		return oneOf(p, 0, -1, 1, -1, 2)
	case "equation":
		return oneOf(p, "ab,ab->a", "ab,cb->ac", "ab,ac->bc", "...b,...b->...", "ab,cd->ad", "aa,ab->b", "ab,ab")
	case "permutation":
		turn := p.below(4)
		axes := make([]int, rank)
		for i := range axes {
			axes[i] = (i + turn) % rank
		}
		return axes
	case "pads":
		return slices.Repeat([]int{p.below(2), p.below(3)}, oneOf(p, rank, 2))
	case "axes":
		return oneOf(p, []int{0}, []int{-1}, []int{0, 1}, []int{})
	}
	switch attr.Kind {
	case graph.KindInts:
		return []int{1 + p.below(2), 1 + p.below(2)}
	case graph.KindFloat, graph.KindFloats:
		return oneOf(p, 0.5, 1, 2, 0, -1)
	case graph.KindString:
		return oneOf(p, "same", "valid")
	case graph.KindDType:
		return oneOf(p, 1, 1, 2, 3, 4, 5, 6)
	}
	return oneOf(p, 0, 1, 1, -1, 2, 4)
}
