package probe

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	for name, effect := range effects {
		guest.RegisterLayer(name, guest.LayerFunc(func(x guest.Tensor) guest.Tensor { effect(x); return x }), guest.Info{})
	}
	for name, layer := range layers {
		guest.RegisterLayer(name, layer, guest.Info{})
	}
	guest.RegisterLoss("linear", guest.LossFunc(func(predictions, labels guest.Tensor) guest.Tensor {
		return predictions.Mul(labels.Cast(predictions.DType())).Reshape(predictions.Dim(0), guest.Product(predictions.Shape()[1:])).Sum(1)
	}), guest.Info{Doc: "Its gradient is the labels."})
	guest.RegisterOptimizer("anchored", anchored{}, guest.Info{Doc: "Gradient descent that remembers the starting weights.", LearningRate: 1})
}

type anchored struct{}

func (anchored) Update(v guest.Variable, grad, rate guest.Tensor) {
	v.Slot("anchor", guest.From(v.Read()))
	v.AssignSub(grad.Mul(rate))
}

func state(name string, local bool, how guest.Aggregation) guest.Variable {
	return guest.CreateVariable(name, guest.VariableSpec{Untrainable: true, ReplicaLocal: local, Aggregation: how})
}

func when(condition guest.Tensor, body func()) {
	guest.If(condition, func() []guest.Tensor { body(); return nil }, nil)
}

func isFirst() guest.Tensor { return id().Equal(guest.Scalar(0)) }

func one() guest.Tensor { return guest.Fill(guest.Float32, 1) }

// effects are layers that pass their input on.
var effects = map[string]func(x guest.Tensor){
	"reductions": func(x guest.Tensor) {
		own := id().Square().Shift(1)
		whole, flag := own.Cast(guest.Int64), isFirst()
		results := guest.MergeCall(func() []guest.Tensor {
			return append(guest.BatchReduce(guest.Sum, own, whole), guest.Reduce(guest.Mean, own), guest.Reduce(guest.OnlyFirstTower, flag),
				guest.Broadcast(own), guest.ReduceTo(state("target", false, guest.None), guest.Sum, one()))
		}, own, whole, flag)
		results = append(results, guest.AllReduce(guest.Sum, own.Cast(guest.Float16)), guest.AllReduce(guest.Mean, own), guest.GlobalRows())
		for i, result := range results {
			if !result.IsMirrored() {
				guest.Fail("result %d is not mirrored", i)
			}
			results[i] = result.Cast(guest.Float32).Reshape(1)
		}
		record("results", guest.Concat(0, append(results, guest.Fill(guest.Float32, float64(guest.ReplicaCount()), 1))...))
		record("rows", guest.LocalRows())
	},
	"conditions": func(guest.Tensor) {
		step := state("step", false, guest.OnlyFirstReplica).AssignAdd(one())
		when(step.Equal(guest.Scalar(2)), func() {
			state("total", false, guest.Sum).AssignAdd(id().Shift(1))
			table := guest.CreateVariable("table", guest.VariableSpec{Shape: []int{3}, Untrainable: true, Aggregation: guest.Sum})
			table.ScatterAdd(guest.ReplicaID(), step)
			merge(func() { state("shared", true, guest.Sum).AssignAdd(step) })
		})
		when(isFirst(), func() { state("own", true, guest.None).AssignAdd(one()) })
	},
	"histogram": func(x guest.Tensor) {
		counts := guest.CreateVariable("counts", guest.VariableSpec{Shape: []int{4}, DType: guest.Int64, Aggregation: guest.Sum})
		counts.ScatterAdd(x.Cast(guest.Int32), guest.Scalar(1))
	},
	"counters": func(guest.Tensor) {
		for i, name := range []string{"sum", "mean", "first"} {
			v := state(name, true, guest.Sum+guest.Aggregation(i))
			record(name+"_seen", guest.MergeCall(func() []guest.Tensor { return []guest.Tensor{v.Read()} })[0])
			v.AssignAdd(id().Shift(3))
		}
		guest.CreateVariable("whole", guest.VariableSpec{DType: guest.Int64, ReplicaLocal: true, Aggregation: guest.Sum}).AssignAdd(id().Shift(3))
	},
	"initializers": func(guest.Tensor) {
		for _, v := range []struct {
			name string
			from guest.Initializer
		}{
			{"zeros", guest.Zeros}, {"ones", guest.Ones}, {"constant", guest.Constant(2.5)}, {"uniform", guest.Uniform(1, 3)}, {"normal", guest.Normal(-1, 2)},
			{"glorot_uniform", guest.GlorotUniform}, {"glorot_normal", guest.GlorotNormal}, {"he_uniform", guest.HeUniform}, {"he_normal", guest.HeNormal},
			{"traced", guest.From(guest.RandomNormal(50, 150).Scale(3))},
		} {
			guest.Weight(v.name, v.from, 50, 150)
		}
	},
	"placed": func(guest.Tensor) {
		table := guest.CreateVariable("table", guest.VariableSpec{Shape: []int{5, 2}})
		guest.CreateVariable("counts", guest.VariableSpec{Shape: []int{5}, ColocateWith: table})
		guest.CreateVariable("scalar", guest.VariableSpec{ColocateWith: table})
		guest.CreateVariable("whole", guest.VariableSpec{Shape: []int{5}, ColocateWith: table, Unpartitioned: true})
		local := guest.CreateVariable("local", guest.VariableSpec{Shape: []int{5}, ReplicaLocal: true})
		guest.CreateVariable("beside_local", guest.VariableSpec{Shape: []int{5}, ColocateWith: local})
	},
	"count_rows": func(x guest.Tensor) {
		rows := guest.Fill(guest.Float32, float64(x.Dim(0))).Square()
		state("total", false, guest.Sum).AssignAdd(rows)
		record("own", rows)
	},
	"penalized": func(x guest.Tensor) {
		guest.AddLoss(x.Cast(guest.Float32).Square())
		guest.Summary("mean", x)
	},
	"mask": func(x guest.Tensor) { record("x", x) },

	"reduce_outside":       func(guest.Tensor) { guest.Reduce(guest.Sum, one()) },
	"batch_reduce_outside": func(guest.Tensor) { guest.BatchReduce(guest.Sum, one()) },
	"broadcast_outside":    func(guest.Tensor) { guest.Broadcast(one()) },
	"all_reduce_inside":    func(guest.Tensor) { merge(func() { guest.AllReduce(guest.Sum, one()) }) },
	"merge_inside":         func(guest.Tensor) { merge(func() { merge(func() {}) }) },
	"not_carried":          func(x guest.Tensor) { merge(func() { guest.Reduce(guest.Sum, x) }) },
	"reduce_none":          func(guest.Tensor) { guest.AllReduce(guest.None, one()) },
	"integer_mean":         func(guest.Tensor) { guest.AllReduce(guest.Mean, guest.ReplicaID()) },
	"read_none":            func(guest.Tensor) { merge(func() { state("v", true, guest.None).Read() }) },
	"some_reduce":          func(guest.Tensor) { when(isFirst(), func() { guest.AllReduce(guest.Sum, one()) }) },
	"some_merge":           func(guest.Tensor) { when(isFirst(), func() { merge(func() {}) }) },
	"some_write":           func(guest.Tensor) { when(isFirst(), func() { state("v", false, guest.None).Assign(one()) }) },
	"some_write_across": func(guest.Tensor) {
		first := isFirst()
		merge(func() { when(first, func() { state("v", true, guest.Mean).Assign(one()) }) }, first)
	},
	"initial_value_from_data": func(x guest.Tensor) { guest.Weight("v", guest.From(x.Sum())) },

	"variable_by_rows": func(x guest.Tensor) {
		if x.Dim(0) > 1 {
			state("v", false, guest.None)
		}
	},
	"shape_by_rows":      func(x guest.Tensor) { guest.Weight("v", guest.Zeros, x.Dim(0)) },
	"collective_by_rows": func(x guest.Tensor) { record("v", guest.AllReduce(guest.Sum, x).Sum()) },
	"write_by_rows":      func(x guest.Tensor) { state("v", false, guest.None).Assign(guest.Scalar(float64(x.Dim(0)))) },
}

func weight() guest.Tensor { return guest.Weight("w", guest.Ones) }

var layers = map[string]guest.LayerFunc{
	"times": func(x guest.Tensor) guest.Tensor { return x.Mul(weight().Cast(x.DType())) },
	"unused": func(x guest.Tensor) guest.Tensor {
		weight()
		return x
	},
	"regularized": func(x guest.Tensor) guest.Tensor {
		return x.Mul(guest.CreateVariable("w", guest.VariableSpec{Initializer: guest.Constant(-2), L1: 0.5, L2: 0.25, Collections: []string{"own"}}).Read())
	},
	"center": func(x guest.Tensor) guest.Tensor {
		return x.Sub(guest.AllReduce(guest.Sum, x.SumKeep(0)).Div(guest.GlobalRows().Cast(guest.Float32)))
	},
	"add_mean":  func(x guest.Tensor) guest.Tensor { return x.Add(guest.AllReduce(guest.Mean, x.Sum())) },
	"add_first": func(x guest.Tensor) guest.Tensor { return x.Add(guest.AllReduce(guest.OnlyFirstReplica, x.Sum())) },
	// Only the x that does not go through a variable has a gradient.
	"through_variables": func(x guest.Tensor) guest.Tensor {
		local := state("local", true, guest.Sum)
		own, mirrored := local.Assign(x.Sum()), state("mirrored", false, guest.Sum).Assign(x.Sum())
		return x.Add(own).Add(mirrored).Add(guest.MergeCall(func() []guest.Tensor { return []guest.Tensor{local.Read()} })[0])
	},
	// The factor changes after it is read, and before the backward pass.
	"snapshot": func(x guest.Tensor) guest.Tensor {
		factor := guest.CreateVariable("factor", guest.VariableSpec{Initializer: guest.Constant(2), Untrainable: true})
		y := x.Mul(factor.Read())
		factor.Assign(guest.Scalar(100))
		return y
	},
}
