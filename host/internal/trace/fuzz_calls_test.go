package trace

import (
	"errors"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// moveSize is the bytes that decide one move: a host function and its arguments.
const moveSize = 10

var publicOps = slices.DeleteFunc(graph.Ops(), func(op *graph.Op) bool { return op.Internal })

// player stands in for a guest. It turns bytes into host calls that are mostly valid.
type player struct {
	*call
	choices            []byte
	tensors, variables []Handle
	// shown are the tensors whose values the devices must agree on.
	shown []Handle
}

func (p *player) below(n int) int {
	if len(p.choices) == 0 {
		return 0
	}
	choice := int(p.choices[0]) % n
	p.choices = p.choices[1:]
	return choice
}

func oneOf[T any](p *player, options ...T) T { return options[p.below(len(options))] }

// pick prefers the latest handles, and now and then forges one.
func (p *player) pick(from []Handle) Handle {
	switch choice := p.below(256); {
	case choice == 255 || len(from) == 0:
		return p.first + Handle(p.below(256)) - 1
	case choice < 128:
		return from[len(from)-1-choice%min(len(from), 3)]
	default:
		return from[choice%len(from)]
	}
}

func (p *player) tensor() Handle   { return p.pick(p.tensors) }
func (p *player) variable() Handle { return p.pick(p.variables) }
func (p *player) name() string     { return oneOf(p, "a", "b", "c", "d", "e") }

func (p *player) some() []Handle {
	handles := make([]Handle, oneOf(p, 1, 1, 1, 2, 0))
	for i := range handles {
		handles[i] = p.tensor()
	}
	return handles
}

func (p *player) keep(h Handle, err error) error {
	if err != nil || h == 0 {
		return err
	}
	const mostElements = 4096
	of, err := p.typeOf(h)
	if err == nil && of.Shape.Size() > mostElements {
		return errors.New("too large to be quick")
	}
	if _, err := p.call.variable(h); err == nil {
		p.variables = append(p.variables, h)
	} else {
		p.tensors = append(p.tensors, h)
	}
	return err
}

func (p *player) keepAll(handles []Handle, call func([]Handle) error) error {
	err := call(handles)
	p.tensors = append(p.tensors, handles...)
	return err
}

// recordWith makes a record through the ABI, from keys and values in turn.
func (p *player) recordWith(fields ...any) Handle {
	r, _ := p.NewRecord()
	for pair := range slices.Chunk(fields, 2) {
		switch key := pair[0].(string); value := pair[1].(type) { // a failure shows as a missing field
		case int:
			_ = p.PutInt(r, key, int64(value))
		case []int:
			_ = p.PutInts(r, key, convertAll[int64](value))
		case float64:
			_ = p.PutFloat(r, key, value)
		case []float64:
			_ = p.PutFloats(r, key, value)
		case string:
			_ = p.PutString(r, key, value)
		case Handle:
			_ = p.PutHandle(r, key, value)
		}
	}
	return r
}

func (p *player) shape() []int {
	rows := p.tracer.Rows()
	return oneOf(p, []int{4}, []int{rows, 4}, []int{}, []int{4, 4}, []int{rows, 2, 2, 1}, []int{2, 2, 1, 2}, []int{-1}, []int{rows}, []int{2}, []int{0, 4}, []int{3, 1, 4}, []int{37, 4})
}

func (p *player) attribute(attr graph.Attr, rank int) any {
	switch attr.Name {
	case "shape":
		return p.shape()
	case "permutation":
		turn, axes := p.below(4), make([]int, rank)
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

// ofType returns the latest valid tensor that fits, or any.
func (p *player) ofType(fits func(tensor.Type) bool) Handle {
	skip := p.below(3)
	found := p.tensors[0]
	for _, h := range slices.Backward(p.tensors) {
		if ref, err := p.ref(h); err == nil && fits(ref.typeOf()) {
			if found, skip = h, skip-1; skip < 0 {
				break
			}
		}
	}
	return found
}

func (p *player) indices() Handle {
	return p.ofType(func(of tensor.Type) bool { return of.DType.IsInt() && len(of.Shape) == 1 })
}

func (p *player) applyOp() error {
	op := oneOf(p, publicOps...)
	var inputs []Handle
	for _, name := range op.Inputs {
		switch {
		case name == "indices":
			inputs = append(inputs, p.indices())
		case name == "condition":
			inputs = append(inputs, p.ofType(func(of tensor.Type) bool { return of.DType == tensor.Bool }))
		case strings.Contains(op.Name, "2d"):
			inputs = append(inputs, p.ofType(func(of tensor.Type) bool { return len(of.Shape) == 4 }))
		case strings.HasSuffix(name, "..."):
			inputs = append(inputs, p.tensor(), p.tensor())
		default:
			inputs = append(inputs, p.tensor())
		}
	}
	var rank int32
	if len(inputs) > 0 {
		rank, _ = p.Rank(inputs[0]) // the op refuses a bad handle itself
	}
	var fields []any
	for _, attr := range op.Attrs {
		if (attr.Default == nil && !attr.Optional) || p.below(2) == 1 {
			fields = append(fields, attr.Name, p.attribute(attr, int(rank)))
		}
	}
	return p.keep(p.Op(op.Name, inputs, p.recordWith(fields...)))
}

func (p *player) spec() Handle {
	fields := []any{"shape", p.shape(), "aggregation", p.below(4)}
	fields = append(fields, oneOf(p,
		[]any{"initializer", "he_normal"}, []any{"trainable", 0, "initializer", "ones"}, []any{"synchronization", "replica_local"},
		[]any{"dtype", 2 + p.below(5)}, []any{"initial_value", p.tensor()}, []any{"colocate_with", p.variable()})...)
	return p.recordWith(fields...)
}

func (p *player) applyKernel() error {
	x := p.tensor()
	of, err := p.typeOf(x)
	if err != nil {
		return err
	}
	return p.keep(p.Kernel("copy", []Handle{x}, p.recordWith("outputs", x, "gradient", "copy", "attributes", strings.Repeat(" ", of.Bytes()))))
}

// endScope makes the call that the innermost scope is waiting for.
func (p *player) endScope() error {
	if p.region == nil {
		return p.MergeReturn(nil)
	}
	like := func(want tensor.Type) Handle { return p.ofType(want.Equal) }
	switch r := p.region; r.kind {
	case mergeRegion:
		return p.MergeReturn(p.some())
	case outsideRegion:
		return p.OutsideEnd(p.some())
	case thenRegion:
		return p.IfElse(p.some())
	case elseRegion:
		var results []Handle
		for _, taken := range r.taken {
			results = append(results, like(taken.typeOf()))
		}
		return p.keepAll(results, p.IfEnd)
	default:
		var gradients []Handle
		for _, input := range r.inputs {
			gradients = append(gradients, like(input.Type))
		}
		return p.keepAll(make([]Handle, len(r.outputs)), func(outputs []Handle) error { return p.GradientEnd(gradients, outputs) })
	}
}

func (p *player) readRecord() error {
	r, key := p.recordWith("a", 1, "b", []float64{1}, "c", "text", "d", p.tensor()), p.name()
	_, fieldErr := p.FieldType(r, key)
	_, countErr := p.Count(r, key)
	_, intErr := p.GetInt(r, "a", int32(p.below(2)))
	_, floatErr := p.GetFloat(r, "b", 0)
	_, stringErr := p.GetString(r, "c", 0, make([]byte, p.below(8)))
	_, dtypeErr := p.DType(p.tensor())
	_, dimErr := p.Dim(p.tensor(), int32(p.below(3)-1))
	_, mirroredErr := p.IsMirrored(p.tensor())
	_, replicasErr := p.ReplicaCount()
	_, contextErr := p.InCrossReplicaContext()
	_, tpuErr := p.EnclosingTPUContext()
	return errors.Join(fieldErr, countErr, intErr, floatErr, stringErr, dtypeErr, dimErr, mirroredErr, replicasErr, contextErr, tpuErr, p.keep(p.GetHandle(r, "d", 0)))
}

var moves = []func(p *player) error{
	(*player).applyKernel, (*player).endScope, (*player).endScope, (*player).readRecord,
	func(p *player) error { return p.keep(p.Scalar(oneOf(p, 1, 0, 2, -1, 0.5, 3))) },
	func(p *player) error { return p.keep(p.OpResult(p.tensor(), int32(p.below(3)))) },
	func(p *player) error { return p.keep(p.CreateVariable(p.name(), p.spec())) },
	func(p *player) error { return p.keep(p.CreateSlot(p.variable(), p.name(), 0)) },
	func(p *player) error { return p.keep(p.ReadVariable(p.variable())) },
	func(p *player) error {
		write, v := oneOf(p, p.Assign, p.AssignAdd, p.AssignSub), p.variable()
		of, _ := p.typeOf(v) // the write refuses a bad handle itself
		return p.keep(write(v, p.ofType(of.Equal), int32(p.below(2))))
	},
	func(p *player) error {
		write := oneOf(p, p.ScatterUpdate, p.ScatterAdd, p.ScatterSub, p.ScatterMul, p.ScatterDiv, p.ScatterMin, p.ScatterMax)
		return p.keep(write(p.variable(), p.indices(), p.tensor(), int32(p.below(2))))
	},
	func(p *player) error { return p.keep(oneOf(p, p.ReplicaID, p.LocalRows, p.GlobalRows)()) },
	func(p *player) error { return p.MergeCall(slices.Concat(p.some(), p.tensors[len(p.tensors)-1:])) },
	func(p *player) error { return p.keep(p.Reduce(int32(p.below(4)), p.tensor(), 0)) },
	func(p *player) error {
		return p.keepAll(p.some(), func(values []Handle) error { return p.BatchReduce(int32(p.below(4)), values, nil) })
	},
	func(p *player) error { return p.keep(p.Broadcast(p.tensor(), p.variable())) },
	func(p *player) error {
		return p.keepAll(p.some(), func(values []Handle) error { return p.AllReduce(int32(p.below(4)), values) })
	},
	func(p *player) error {
		total, sumErr := p.Op("sum", []Handle{p.tensor()}, 0)
		bound, scalarErr := p.Scalar(1)
		condition, err := p.Op("less", []Handle{total, bound}, 0)
		if err = errors.Join(sumErr, scalarErr, err); err != nil {
			return err
		}
		return p.IfBegin(condition)
	},
	func(p *player) error {
		return p.keepAll(p.some(), func(outputs []Handle) error { return p.GradientBegin(p.some(), outputs) })
	},
	func(p *player) error { return p.OutsideBegin() },
	func(p *player) error {
		outputs, err := p.CallComponent("identity", p.name(), 0, p.some())
		if err != nil {
			return err
		}
		return p.keep(p.GetHandle(outputs, "outputs", 0))
	},
	func(p *player) error { return p.AddLoss(p.tensor()) },
	func(p *player) error { return p.Summary(p.name(), p.tensor()) },
	func(p *player) error { return p.DebugPrint(p.name(), p.tensor()) },
}

// play makes one move. Half of all moves apply an op.
func (p *player) play(move []byte) error {
	p.choices = move
	if p.below(4) == 0 {
		p.shown = append(p.shown, p.tensors[len(p.tensors)-1])
	}
	if choice := p.below(2 * len(moves)); choice < len(moves) {
		return moves[choice](p)
	}
	return p.applyOp()
}

// finish closes the open scopes, and returns the shown tensors that are still valid.
func (p *player) finish() (values []*graph.Value, err error) {
	for p.choices = nil; p.region != nil; {
		if err := p.endScope(); err != nil {
			return nil, err
		}
	}
	for _, h := range append(p.shown, p.tensors[len(p.tensors)-1]) {
		if value, err := p.operand(h); err == nil {
			values = append(values, value)
		}
	}
	return values, nil
}
