package graph

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/tensor"
)

// A subscript names an axis in an equation. It is a letter, or for an axis under an ellipsis its place from the right: -1, -2, ...
type subscript rune

func (s subscript) String() string {
	if s < 0 {
		return fmt.Sprintf(`axis %d of "..."`, int(s))
	}
	return fmt.Sprintf("index %q", rune(s))
}

const ellipsis = "..."

// equation is an einsum's equation, checked against the shapes of its operands.
type equation struct {
	operands [][]subscript
	output   []subscript
	// lengths has each subscript's length after broadcasting.
	lengths map[subscript]int
}

func parseEquation(text string, in []*Value) (*equation, error) {
	left, right, explicit := strings.Cut(strings.ReplaceAll(text, " ", ""), "->")
	if terms := strings.Count(left, ",") + 1; terms != len(in) {
		return nil, fmt.Errorf("it has terms for %d operands, but got %d", terms, len(in))
	}
	e := &equation{lengths: map[subscript]int{}}
	for i, term := range strings.Split(left, ",") {
		if err := e.addOperand(term, in[i].Shape); err != nil {
			return nil, fmt.Errorf("operand %d, of shape %v: %w", i+1, in[i].Shape, err)
		}
	}
	if !explicit {
		e.output = e.implicitOutput()
		return e, nil
	}
	if err := e.setOutput(right); err != nil {
		return nil, fmt.Errorf("the output: %w", err)
	}
	return e, nil
}

// parseTerm returns a term's subscripts, with unnamed axes in place of its ellipsis, if it has one.
func parseTerm(term string, unnamed int) ([]subscript, error) {
	before, after, hasEllipsis := strings.Cut(term, ellipsis)
	for _, r := range before + after {
		if (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') {
			return nil, fmt.Errorf(`%q is no index; a term has letters and at most one "...", as in "...ij,jk->...ik"`, r)
		}
	}
	subscripts := []subscript(before)
	for place := -unnamed; hasEllipsis && place < 0; place++ {
		subscripts = append(subscripts, subscript(place))
	}
	return append(subscripts, []subscript(after)...), nil
}

func (e *equation) addOperand(term string, shape tensor.Shape) error {
	named := len(strings.Replace(term, ellipsis, "", 1))
	subscripts, err := parseTerm(term, len(shape)-named)
	if err != nil {
		return err
	}
	if len(subscripts) != len(shape) {
		return fmt.Errorf(`it has %d axes, but its term names %d; give each a letter, or write "..." for several`, len(shape), named)
	}
	for axis, s := range subscripts {
		length := shape[axis]
		first := shape[slices.Index(subscripts, s)]
		known, seen := e.lengths[s]
		switch {
		case length != first:
			return fmt.Errorf("%v is repeated for a diagonal, but on axes of lengths %d and %d", s, first, length)
		case !seen || known == 1:
			e.lengths[s] = length
		case length != known && length != 1:
			return fmt.Errorf("%v has length %d here, but %d in an earlier operand", s, length, known)
		}
	}
	e.operands = append(e.operands, subscripts)
	return nil
}

// implicitOutput follows NumPy: the axes under the ellipsis, then in alphabetical order the letters that appear once.
func (e *equation) implicitOutput() []subscript {
	uses := map[subscript]int{}
	for _, s := range slices.Concat(e.operands...) {
		uses[s]++
	}
	var output []subscript
	for s, count := range uses {
		if s < 0 || count == 1 {
			output = append(output, s)
		}
	}
	slices.Sort(output)
	return output
}

func (e *equation) setOutput(term string) error {
	unnamed := 0
	for s := range e.lengths {
		unnamed = max(unnamed, -int(s))
	}
	output, err := parseTerm(term, unnamed)
	if err != nil {
		return err
	}
	if unnamed > 0 && !strings.Contains(term, ellipsis) {
		return errors.New(`it needs "..." too, since that stands for axes of an operand; to sum over them, give them letters`)
	}
	for i, s := range output {
		if _, known := e.lengths[s]; !known {
			return fmt.Errorf("%v is in no operand", s)
		}
		if slices.Contains(output[:i], s) {
			return fmt.Errorf("%v appears twice", s)
		}
	}
	e.output = output
	return nil
}

func (e *equation) shape(subscripts []subscript) tensor.Shape {
	shape := make(tensor.Shape, len(subscripts))
	for axis, s := range subscripts {
		shape[axis] = e.lengths[s]
	}
	return shape
}

// size counts elements in a float, since the result of a pair that is only being considered may be beyond any limit.
func (e *equation) size(subscripts []subscript) float64 {
	size := 1.0
	for _, s := range subscripts {
		size *= float64(e.lengths[s])
	}
	return size
}
