package trace

import (
	"errors"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/tensor"
)

// move is a use of the host functions that it names.
type move struct {
	functions string
	play      func(p *player) error
}

var moves = []move{
	{"kernel", (*player).useKernel},
	{"is_mirrored replica_count in_cross_replica_context enclosing_tpu_context", (*player).readRecord},
	{"scalar", func(p *player) error { return p.keep(p.Scalar(oneOf(p, 1, 0, 2, -1, 0.5, 3))) }},
	{"op op_result", func(p *player) error { return p.keep(p.OpResult(p.tensor(), int32(oneOf(p, 0, 0, 1, 2)))) }},
	{"create_variable", func(p *player) error { return p.keep(p.CreateVariable(p.name(), p.spec())) }},
	{"create_slot", func(p *player) error { return p.keep(p.CreateSlot(p.variable(), p.name(), 0)) }},
	{"read_variable", func(p *player) error { return p.keep(p.ReadVariable(p.variable())) }},
	{"assign assign_add assign_sub", func(p *player) error {
		write := oneOf(p, p.Assign, p.AssignAdd, p.AssignSub)
		v := p.variable()
		return p.keep(write(v, p.like(p.kind(v)), int32(p.below(2))))
	}},
	{"scatter_update scatter_add scatter_sub scatter_mul scatter_div scatter_min scatter_max", (*player).scatterRows},
	{"replica_id local_rows global_rows global_step", func(p *player) error {
		host := p.host().(plugin.Tracing)
		return p.keep(oneOf(p, host.ReplicaID, host.LocalRows, host.GlobalRows, host.GlobalStep)())
	}},
	{"reduce", func(p *player) error { return p.keep(p.Reduce(p.aggregation(), p.pick(p.tensors), 0)) }},
	{"batch_reduce", func(p *player) error {
		return p.keepAll(p.some(p.tensor), func(values []Handle) error { return p.BatchReduce(p.aggregation(), values, nil) })
	}},
	{"broadcast", func(p *player) error { return p.keep(p.Broadcast(p.pick(p.tensors), p.variable())) }},
	{"all_reduce", func(p *player) error {
		values := oneOf(p, []Handle{p.summed()}, p.some(p.tensor))
		return p.keepAll(values, func(values []Handle) error { return p.AllReduce(p.aggregation(), values) })
	}},
	{"call_component", func(p *player) error {
		outputs, err := p.CallComponent("identity", p.name(), 0, p.some(p.float))
		if err != nil {
			return err
		}
		return p.keep(p.GetHandle(outputs, "outputs", 0))
	}},
	{"add_loss", func(p *player) error { return p.AddLoss(p.tensor()) }},
	{"summary", func(p *player) error { return p.Summary(p.name(), p.tensor()) }},
	{"histogram_summary", func(p *player) error { return p.HistogramSummary(p.name(), p.tensor()) }},
	{"image_summary", func(p *player) error {
		return p.ImageSummary(p.name(), p.ofType(func(of tensor.Type) bool { return len(of.Shape) > 2 }))
	}},
	{"debug_print", func(p *player) error { return p.DebugPrint(p.name(), p.tensor()) }},
	{"mask_of", func(p *player) error { return p.keep(p.MaskOf(p.tensor())) }},
	{"with_mask", func(p *player) error {
		x := p.tensor()
		shape := p.kind(x).Shape
		mask := p.like(tensor.Type{DType: tensor.Bool, Shape: shape[:min(1+p.below(2), len(shape))]})
		return p.keep(p.WithMask(x, oneOf(p, mask, mask, 0)))
	}},
	{"cache", func(p *player) error {
		x := p.ofType(func(of tensor.Type) bool { return len(of.Shape) > 1 })
		return p.keep(p.Cache(p.name(), x, oneOf[int32](p, 1, -1, 1, 2, 0)))
	}},
	{"gradients", (*player).differentiate},
	{"gradients", (*player).differentiate},
}

func (p *player) aggregation() int32 { return oneOf[int32](p, 1, 2, 3, 1, 2, 3, 0, 4) }

func (p *player) differentiate() error {
	y := p.float()
	return p.keepAll(p.some(p.float), func(sources []Handle) error { return p.Gradients(y, sources) })
}

func (p *player) scatterRows() error {
	write := oneOf(p, p.ScatterUpdate, p.ScatterAdd, p.ScatterSub, p.ScatterMul, p.ScatterDiv, p.ScatterMin, p.ScatterMax)
	v := p.variable()
	indices := p.ofType(isIndices)
	rows := p.kind(v)
	if len(rows.Shape) > 0 {
		rows.Shape = slices.Concat(p.kind(indices).Shape, rows.Shape[1:])
	}
	return p.keep(write(v, indices, p.like(rows), int32(p.below(2))))
}

func (p *player) spec() Handle {
	fields := []any{"shape", p.shape(), "aggregation", p.below(4)}
	fields = append(fields, oneOf(p,
		[]any{"initializer", "he_normal"}, []any{"trainable", 0, "initializer", "ones"}, []any{"synchronization", "replica_local"},
		[]any{"dtype", 2 + p.below(5)}, []any{"initial_value", p.tensor()}, []any{"colocate_with", p.variable()})...)
	return p.recordWith(fields...)
}

func (p *player) useKernel() error {
	x := p.tensor()
	of, err := p.typeOf(x)
	if err != nil {
		return err
	}
	spec := p.recordWith("outputs", x, "gradient", "copy", "attributes", strings.Repeat(" ", of.Bytes()))
	return p.keep(p.Kernel("copy", []Handle{x}, spec))
}

func (p *player) readRecord() error {
	r, key := p.recordWith("a", 1, "b", []float64{1}, "c", "text", "d", p.tensor()), p.name()
	_, fieldErr := p.FieldType(r, key)
	_, countErr := p.Count(r, key)
	_, intErr := p.GetInt(r, "a", int32(p.below(9)/8))
	_, floatErr := p.GetFloat(r, "b", 0)
	_, stringErr := p.GetString(r, "c", 0, make([]byte, p.below(8)))
	_, dtypeErr := p.DType(p.tensor())
	_, dimErr := p.Dim(p.tensor(), int32(p.below(3)-1))
	_, mirroredErr := p.IsMirrored(p.tensor())
	_, replicasErr := p.ReplicaCount()
	_, contextErr := p.InCrossReplicaContext()
	_, tpuErr := p.EnclosingTPUContext()
	return errors.Join(fieldErr, countErr, intErr, floatErr, stringErr, dtypeErr, dimErr, mirroredErr, replicasErr, contextErr, tpuErr,
		p.keep(p.GetHandle(r, "d", 0)))
}
