package gallery

import (
	. "github.com/trainhost/trainhost/abi/guest"
	"github.com/trainhost/trainhost/abi/guest/raw"
)

type rule struct {
	update func(v Variable, grad, rate Tensor)
}

func (r rule) Update(v Variable, grad, rate Tensor) { r.update(v, grad, rate) }

func optimizer(name string, update func(v Variable, grad, rate Tensor)) {
	RegisterOptimizer(name, rule{update}, Info{LearningRate: 0.01})
}

func descend(v Variable, grad, rate Tensor) { v.AssignSub(grad.Mul(rate)) }

func norm(x Tensor) Tensor { return x.Square().Sum().Sqrt() }

var (
	updates int
	kept    Variable
)

func init() {
	optimizer("ascent", func(v Variable, grad, rate Tensor) { v.AssignAdd(grad.Mul(rate)) })
	optimizer("matrices_only", func(v Variable, grad, rate Tensor) {
		if grad.Rank() <= 2 {
			descend(v, grad, rate)
		}
	})
	optimizer("fixed_rate", func(v Variable, grad, _ Tensor) { descend(v, grad, Scalar(0.01)) })
	optimizer("unguarded_norm", func(v Variable, grad, rate Tensor) { descend(v, grad.Div(norm(grad)), rate) })
	optimizer("step_in_global", func(v Variable, grad, rate Tensor) { updates++; descend(v, grad, rate.Scale(1/float64(updates))) })
	optimizer("kept_handle", func(v Variable, grad, rate Tensor) {
		if kept == (Variable{}) {
			kept = CreateVariable("scale", VariableSpec{Initializer: TruncatedNormal(1, 0.1)})
		}
		descend(v, grad, rate.Mul(kept.Read()))
	})
	optimizer("step_per_variable", func(v Variable, grad, rate Tensor) { count("t", VariableSpec{}); descend(v, grad, rate) })
	optimizer("divides_by_replicas", func(v Variable, grad, rate Tensor) { descend(v, grad.Scale(1/float64(ReplicaCount())), rate) })
	RegisterJointOptimizer("step_per_replica", replicaCounter{}, Info{})
	RegisterOptimizer("lazy_momentum", lazyMomentum{}, Info{})
	RegisterOptimizer("ok_lazy", lazyMomentum{}, Info{LazySparse: true})
	RegisterOptimizer("wrong_lazy", forgetfulMomentum{}, Info{LazySparse: true})
	RegisterOptimizer("average_from_zero", averager{}, Info{})

	optimizer("ok_lamb", func(v Variable, grad, rate Tensor) {
		step := v.Slot("m", Zeros).MoveToward(grad, 0.1).Div(v.Slot("v", Zeros).MoveToward(grad.Square(), 0.001).Sqrt().Shift(1e-6))
		step = step.Add(v.Read().Scale(0.01))
		weight, size := norm(v.Read()), norm(step)
		descend(v, step, rate.Mul(Select(weight.Minimum(size).Greater(Scalar(0)), weight.Div(size), Scalar(1))))
	})
	optimizer("ok_sign", func(v Variable, grad, rate Tensor) {
		v.SlotShaped("t", Zeros).AssignAdd(Scalar(1))
		descend(v, grad.Sign(), rate)
	})
	optimizer("ok_half_muon", func(v Variable, grad, rate Tensor) {
		if grad.Rank() == 0 {
			descend(v, grad, rate)
			return
		}
		x := v.Slot("m", Zeros).MoveToward(grad, 0.05).Reshape(-1, grad.Dim(-1))
		x = x.Div(norm(x).Shift(1e-7)).Cast(BFloat16)
		for range 5 {
			gram := x.Transpose(1, 0).MatMul(x)
			x = x.Scale(3.4445).Add(x.MatMul(gram.Scale(-4.775).Add(gram.MatMul(gram).Scale(2.0315))))
		}
		descend(v, x.Cast(Float32).Reshape(grad.Shape()...), rate)
	})
}

type lazyMomentum struct{}

func (lazyMomentum) Update(v Variable, grad, rate Tensor) {
	descend(v, v.Slot("m", Zeros).MoveToward(grad, 0.5), rate)
}

func (lazyMomentum) UpdateSparse(v Variable, grad Sparse, rate Tensor) {
	slot := v.Slot("m", Zeros)
	rows := slot.Read().Gather(grad.Indices).Lerp(grad.Values, 0.5)
	slot.ScatterUpdate(grad.Indices, rows)
	v.ScatterSub(grad.Indices, rows.Mul(rate))
}

type forgetfulMomentum struct{ lazyMomentum }

func (forgetfulMomentum) UpdateSparse(v Variable, grad Sparse, rate Tensor) {
	v.Slot("m", Zeros).ScatterUpdate(grad.Indices, grad.Values.Scale(0.5))
	v.ScatterSub(grad.Indices, grad.Values.Scale(0.5).Mul(rate))
}

type averager struct{}

func (averager) Update(v Variable, grad, rate Tensor) {
	v.Slot("average", Zeros).MoveToward(v.AssignSub(grad.Mul(rate)), 0.01)
}

func (averager) EvaluationWeight(v Variable) Tensor { return v.Slot("average", Zeros).Read() }

type replicaCounter struct{}

func (replicaCounter) UpdateAll(targets []Target) {
	for _, t := range targets {
		descend(t.Variable, t.Grad, t.Rate)
	}
	raw.MergeReturn(nil) // the SDK calls this in the cross-replica context, where the mistake cannot be made
	count("t", VariableSpec{Aggregation: Sum})
	raw.MergeCall(nil)
}
