// Package probe holds layers that exercise the rules of distribution and record what they see.
package probe

import (
	"strings"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	guest.RegisterLayer("write", write{PerReplica: "nothing"}, guest.Info{Doc: "Writes a variable once."})
}

// record keeps each replica's value in a replica-local variable, where a test can read it.
func record(name string, value guest.Tensor) {
	guest.CreateVariable(name, guest.VariableSpec{Shape: value.Shape(), ReplicaLocal: true}).Assign(value)
}

func id() guest.Tensor { return guest.ReplicaID().Cast(guest.Float32) }

func ramp(length int) guest.Tensor { return guest.Iota(length).Cast(guest.Float32) }

func merge(body func(), carried ...guest.Tensor) {
	guest.MergeCall(func() []guest.Tensor { body(); return nil }, carried...)
}

type write struct {
	Local       bool   `option:"local"`
	Aggregation int    `option:"aggregation"`
	Integer     bool   `option:"integer"`
	Cross       bool   `option:"cross"`
	Write       string `option:"write"`
	PerReplica  string `option:"per_replica" choices:"nothing values indices"`
}

func (w write) Forward(x guest.Tensor) guest.Tensor {
	start := ramp(3).Scale(60).Shift(120)
	spec := guest.VariableSpec{
		Shape: []int{3}, Initializer: guest.From(start), Untrainable: true, ReplicaLocal: w.Local, Aggregation: guest.Aggregation(w.Aggregation),
	}
	if w.Integer {
		spec.DType = guest.Int32
	}
	v := guest.CreateVariable("v", spec)
	if w.Local {
		v.Assign(start.Add(id().Scale(30)))
	}
	indices, values := w.operands()
	if !w.Cross {
		record("seen", w.apply(v, indices, values))
		return x
	}
	record("seen", guest.MergeCall(func() []guest.Tensor {
		seen := w.apply(v, indices, values)
		switch {
		case w.Local && w.Aggregation == int(guest.None):
			seen = start
		case w.Local:
			seen = v.Read()
		}
		return []guest.Tensor{seen}
	}, indices, values)[0])
	return x
}

// operands have the dtype that the variable has not.
func (w write) operands() (indices, values guest.Tensor) {
	indices, values = guest.Iota(3).Scale(2), ramp(3).Square().Scale(70).Shift(2)
	if w.PerReplica != "nothing" {
		values = values.Add(id())
	}
	if w.PerReplica == "indices" {
		indices = indices.Add(guest.ReplicaID())
	}
	indices = indices.Mod(guest.Scalar(4)).Minimum(guest.Scalar(2))
	if w.Integer {
		return indices, values.Shift(0.75)
	}
	return indices, values.Cast(guest.Int64)
}

func (w write) apply(v guest.Variable, indices, values guest.Tensor) guest.Tensor {
	if strings.HasPrefix(w.Write, "assign") {
		return map[string]func(guest.Tensor) guest.Tensor{"assign": v.Assign, "assign_add": v.AssignAdd, "assign_sub": v.AssignSub}[w.Write](values)
	}
	return map[string]func(_, _ guest.Tensor) guest.Tensor{
		"scatter_update": v.ScatterUpdate, "scatter_add": v.ScatterAdd, "scatter_sub": v.ScatterSub, "scatter_mul": v.ScatterMul,
		"scatter_div": v.ScatterDiv, "scatter_min": v.ScatterMin, "scatter_max": v.ScatterMax,
	}[w.Write](indices, values)
}
