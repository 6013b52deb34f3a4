package trace

import (
	"errors"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// scopeMoves each open a scope, which endScope closes.
var scopeMoves = []move{
	{"scan_begin", (*player).beginScan},
	{"scan_begin", (*player).beginScan},
	{"scan_begin", (*player).beginScan},
	{"while_begin", func(p *player) error {
		condition, turns := p.condition(), p.turns()
		return p.keepAll(p.some(p.firstCarry), func(carries []Handle) error { return p.WhileBegin(condition, carries, turns) })
	}},
	{"if_begin", func(p *player) error { return p.IfBegin(p.condition()) }},
	{"if_begin", func(p *player) error { return p.IfBegin(p.condition()) }},
	{"gradient_begin", func(p *player) error {
		inputs := p.some(p.float)
		return p.keepAll(p.some(p.float), func(outputs []Handle) error { return p.GradientBegin(inputs, outputs) })
	}},
	{"merge_call", func(p *player) error { return p.MergeCall(p.usable(anyType)) }},
	{"outside_begin", func(p *player) error { return p.OutsideBegin() }},
}

func (p *player) turns() int64 { return oneOf[int64](p, 2, 3, 2, 3, 1, 2, 4, 0, 2, 3, -1, 1<<40) }

func (p *player) firstCarry() Handle {
	if p.below(6) == 5 {
		return p.scalar(oneOf(p, 0, 1, 0.5))
	}
	return p.tensor()
}

func (p *player) beginScan() error {
	length := p.turns()
	reverse := int32(p.below(2))
	carries := p.some(p.firstCarry)
	sequences := p.some(func() Handle {
		of := p.kind(p.tensor())
		of.Shape = slices.Concat(tensor.Shape{int(min(length, 5))}, of.Shape)
		return p.like(of)
	})
	turn, err := p.ScanBegin(carries, sequences, length, reverse)
	if err != nil {
		return err
	}
	return p.keepAll(slices.Concat([]Handle{turn}, sequences, carries), func([]Handle) error { return nil })
}

// nextCarriesOf returns some that mostly depend on the body's latest tensors.
func (p *player) nextCarriesOf(loop *openLoop) []Handle {
	var next []Handle
	for _, carry := range loop.carries {
		next = append(next, p.like(carry.typeOf()))
	}
	return next
}

// endScope makes the call that the innermost scope is waiting for.
func (p *player) endScope() error {
	switch r := p.region; r.kind {
	case mergeRegion:
		return p.MergeReturn(p.some(p.tensor))
	case outsideRegion:
		return p.OutsideEnd(p.some(p.tensor))
	case thenRegion:
		return p.IfElse(p.some(p.tensor))
	case elseRegion:
		var results []Handle
		for _, taken := range r.taken {
			results = append(results, p.like(taken.typeOf()))
		}
		return p.keepAll(results, p.IfEnd)
	case scanRegion:
		outputs := p.some(p.tensor)
		err := p.keepAll(p.nextCarriesOf(r.loop), func(carries []Handle) error { return p.ScanEnd(carries, outputs) })
		return p.keepAll(outputs, func([]Handle) error { return err })
	case whileRegion:
		return p.endWhile(r.loop)
	case gradientRegion:
		var gradients []Handle
		for _, input := range r.inputs {
			gradients = append(gradients, p.like(input.Type))
		}
		return p.keepAll(make([]Handle, len(r.outputs)), func(outputs []Handle) error { return p.GradientEnd(gradients, outputs) })
	}
	return errors.New("the player does not know this scope")
}

// endWhile mostly keeps gradients away from the loop, or else the host would refuse the whole script.
func (p *player) endWhile(loop *openLoop) error {
	stops := p.below(16) < 15
	condition := p.condition()
	return p.keepAll(p.nextCarriesOf(loop), func(carries []Handle) error {
		err := p.WhileEnd(condition, carries)
		for i := 0; i < len(carries) && stops; i++ {
			carries[i] = p.op("stop_gradient", nil, carries[i])
		}
		return err
	})
}
