package trace

import (
	"errors"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// moveSize is the bytes that decide one move: a host function and its arguments.
const moveSize = 16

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

// pick prefers the latest handles. Now and then it forges one, which may also be one that is no longer valid.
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

// usable returns the tensors that an op could take here, and whose type fits.
func (p *player) usable(fits func(tensor.Type) bool) []Handle {
	var found []Handle
	for _, h := range p.tensors {
		ref, err := p.ref(h)
		if err == nil && p.checkOperand(ref) == nil && fits(ref.typeOf()) {
			found = append(found, h)
		}
	}
	return found
}

func anyType(tensor.Type) bool      { return true }
func isFloat(of tensor.Type) bool   { return of.DType.IsFloat() }
func isIndices(of tensor.Type) bool { return of.DType.IsInt() && len(of.Shape) == 1 }

func (p *player) ofType(fits func(tensor.Type) bool) Handle { return p.pick(p.usable(fits)) }
func (p *player) tensor() Handle                            { return p.ofType(anyType) }
func (p *player) float() Handle                             { return p.ofType(isFloat) }
func (p *player) variable() Handle                          { return p.pick(p.variables) }
func (p *player) name() string                              { return oneOf(p, "a", "b", "c", "d", "e") }

func (p *player) some(choose func() Handle) []Handle {
	handles := make([]Handle, oneOf(p, 1, 1, 1, 2, 2, 0))
	for i := range handles {
		handles[i] = choose()
	}
	return handles
}

// kind is typeOf for a handle that the next host call refuses if it is bad.
func (p *player) kind(h Handle) tensor.Type {
	of, _ := p.typeOf(h)
	return of
}

// op applies one of a move's own ops. If that fails, the host call that gets its result fails too.
func (p *player) op(name string, attributes []any, inputs ...Handle) Handle {
	h, _ := p.Op(name, inputs, p.recordWith(attributes...))
	return h
}

func (p *player) scalar(value float64) Handle {
	h, _ := p.Scalar(value)
	return h
}

func (p *player) cast(x Handle, dtype tensor.DType) Handle {
	return p.op("cast", []any{"dtype", int(dtype)}, x)
}

// summed returns a float32 scalar from -2 to 2 that depends on a recent tensor.
func (p *player) summed() Handle {
	total := p.op("sum", nil, p.cast(p.tensor(), tensor.Float32))
	return p.op("mul", nil, p.op("sin", nil, total), p.scalar(2))
}

func (p *player) condition() Handle { return p.op("less", nil, p.summed(), p.scalar(0.7)) }

// like returns a recent tensor of that type, or makes one that depends on a recent tensor.
func (p *player) like(want tensor.Type) Handle {
	found := p.usable(want.Equal)
	if len(found) > 0 && p.below(4) < 3 {
		return p.pick(found)
	}
	ramp := p.op("iota", []any{"length", want.Shape.Size(), "dtype", int(tensor.Float32)})
	wave := p.op("cos", nil, p.op("add", nil, p.op("square", nil, ramp), p.summed()))
	if !want.DType.IsFloat() { // 0 or 1, which suits indices
		wave = p.op("less", nil, wave, p.scalar(0.1))
	}
	return p.cast(p.op("reshape", []any{"shape", []int(want.Shape)}, wave), want.DType)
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
	for i := 0; i < len(handles) && err == nil; i++ {
		err = p.keep(handles[i], nil)
	}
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
	return oneOf(p, []int{4}, []int{rows, 4}, []int{}, []int{4, 4}, []int{rows, 2, 2, 1}, []int{2, 2, 1, 2}, []int{-1}, []int{rows},
		[]int{2}, []int{0, 4}, []int{3, 1, 4}, []int{37, 4})
}

// play makes one move, and returns the names of the host functions or the op that it was about. Two in five moves apply an op.
func (p *player) play(choices []byte) (played string, err error) {
	p.choices = choices
	if p.below(4) == 0 {
		p.shown = append(p.shown, p.tensors[len(p.tensors)-1])
	}
	from := moves
	switch kind := p.below(10); {
	case kind < 4:
		op := oneOf(p, publicOps...)
		return op.Name, p.applyOp(op)
	case kind == 4 && p.region != nil:
		played = p.region.kind.end
		return played, p.endScope()
	case kind == 5:
		from = scopeMoves
	case kind == 6 && p.method != nil:
		from = methodMoves
	}
	chosen := oneOf(p, from...)
	return chosen.functions, chosen.play(p)
}

// finish closes the open scopes, and returns the shown tensors that are still valid.
func (p *player) finish() (values []*graph.Value, err error) {
	p.choices = nil
	for p.region != nil {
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
