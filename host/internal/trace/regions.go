package trace

import (
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// regionKind names the host functions that begin and end a region.
type regionKind struct{ begin, end string }

var (
	mergeRegion    = regionKind{"merge_call", "merge_return"}
	outsideRegion  = regionKind{"outside_begin", "outside_end"}
	thenRegion     = regionKind{"if_begin", "if_else"}
	elseRegion     = regionKind{"if_else", "if_end"}
	gradientRegion = regionKind{"gradient_begin", "gradient_end"}
)

// region is a stretch of a call whose tensors are valid only within it. Regions nest.
type region struct {
	kind   regionKind
	parent *region
	closed bool
	undo   func()

	// carried is what merge_call brought in.
	carried map[*graph.Value]bool
	// condition and taken belong to a conditional; taken holds the first branch's results.
	condition *graph.Value
	taken     []*tensorRef
	// inputs, outputs and upstream belong to a custom gradient.
	inputs, outputs, upstream []*graph.Value
	loop                      *openLoop
}

// maxRegionDepth is far beyond real use, and keeps a walk up the regions cheap.
const maxRegionDepth = 256

func (c *call) enter(r *region) error {
	depth := 0
	for outer := c.region; outer != nil; outer = outer.parent {
		depth++
	}
	if r.parent, c.region = c.region, r; depth >= maxRegionDepth {
		return fmt.Errorf("conditionals and other scopes nest more than %d deep", maxRegionDepth)
	}
	return c.spend(4 * entryBytes)
}

func (c *call) leave() {
	r := c.region
	if r.closed, c.region = true, r.parent; r.undo != nil {
		r.undo()
	}
}

// innermost returns the open region, which must be of that kind.
func (c *call) innermost(kind regionKind) (*region, error) {
	switch {
	case c.region == nil:
		return nil, fmt.Errorf("there was no %s before it", kind.begin)
	case c.region.kind != kind:
		return nil, fmt.Errorf("%s is still open; call %s first", c.region.kind.begin, c.region.kind.end)
	}
	return c.region, nil
}

// leaveWith ends the open region, which must be of that kind, and keeps results valid.
func (c *call) leaveWith(kind regionKind, results []Handle) error {
	r, err := c.innermost(kind)
	if err != nil {
		return err
	}
	for _, h := range results {
		ref, err := c.ref(h)
		if err != nil {
			return err
		}
		if ref.region == r {
			ref.region = r.parent
		}
	}
	c.leave()
	return nil
}

// within returns the nearest open region of that kind in this call, or nil.
func (c *call) within(kind regionKind) *region {
	r := c.region
	for r != nil && r.kind != kind {
		r = r.parent
	}
	return r
}

// checkEffect refuses an effect inside a custom gradient, whose nodes run only if the backward pass needs them.
func (c *call) checkEffect() error {
	for outer := c; outer != nil; outer = outer.caller {
		if outer.within(gradientRegion) != nil {
			return errors.New("a custom gradient can only compute; do this before gradient_begin")
		}
	}
	return nil
}

func (c *call) IfBegin(condition Handle) error {
	value, err := c.operand(condition)
	if err != nil {
		return err
	}
	if value.DType != tensor.Bool || len(value.Shape) > 0 {
		return fmt.Errorf("the condition must be a bool scalar, not %v; use select to choose element by element", value.Type)
	}
	return c.enter(&region{kind: thenRegion, condition: value, undo: c.tracer.Assume(value)})
}

// branchResults ends a branch. Scalars stay without a dtype until they meet the other branch's results.
func (c *call) branchResults(kind regionKind, handles []Handle) (*region, []*tensorRef, error) {
	r, err := c.innermost(kind)
	if err != nil {
		return nil, nil, err
	}
	refs, err := c.untypedOperands(handles)
	if err != nil {
		return nil, nil, err
	}
	c.leave()
	return r, refs, nil
}

func (c *call) IfElse(results []Handle) error {
	r, taken, err := c.branchResults(thenRegion, results)
	if err != nil {
		return err
	}
	return c.enter(&region{kind: elseRegion, condition: r.condition, taken: taken, undo: c.tracer.Assume(c.tracer.Op("not", r.condition))})
}

func (c *call) IfEnd(results []Handle) error {
	r, otherwise, err := c.branchResults(elseRegion, results)
	if err != nil {
		return err
	}
	if len(otherwise) != len(r.taken) {
		return fmt.Errorf("the first branch has %d results, but the second has %d", len(r.taken), len(otherwise))
	}
	chosen := make([]*graph.Value, len(results))
	for i := range chosen {
		first, firstErr := c.resolve(r.taken[i], otherwise[i].typeOf().DType)
		second, secondErr := c.resolve(otherwise[i], r.taken[i].typeOf().DType)
		if err := errors.Join(firstErr, secondErr); err != nil {
			return err
		}
		if !first.Equal(second.Type) && r.taken[i].value != nil && otherwise[i].value != nil {
			return fmt.Errorf("result %d is %v in the first branch, but %v in the second", i, first.Type, second.Type)
		}
		chosen[i] = c.tracer.Select(r.condition, first, second)
	}
	return c.replace(results, chosen, nil)
}

func (c *call) GradientBegin(inputs, outputs []Handle) error {
	if err := c.checkReplicaContext(); err != nil {
		return err
	}
	if len(outputs) == 0 || c.checkEffect() != nil {
		return errors.New("it needs at least one output, and cannot be inside another custom gradient")
	}
	r := &region{kind: gradientRegion}
	var inputsErr, outputsErr error
	r.inputs, inputsErr = c.operands(inputs, false)
	r.outputs, outputsErr = c.operands(outputs, false)
	if err := errors.Join(inputsErr, outputsErr); err != nil {
		return err
	}
	for _, output := range r.outputs {
		r.upstream = append(r.upstream, c.tracer.Placeholder(output.Type))
	}
	return c.replace(outputs, r.upstream, c.enter(r))
}

func (c *call) GradientEnd(gradients, outputs []Handle) error {
	r, err := c.innermost(gradientRegion)
	if err != nil {
		return err
	}
	if len(gradients) != len(r.inputs) || len(outputs) != len(r.outputs) {
		return fmt.Errorf("it needs a gradient for each of the %d inputs and room for the %d outputs, but got %d and %d",
			len(r.inputs), len(r.outputs), len(gradients), len(outputs))
	}
	values := make([]*graph.Value, len(gradients))
	for i, h := range gradients {
		if h == 0 {
			continue
		}
		if values[i], err = c.operand(h); err != nil {
			return err
		}
	}
	c.leave()
	results, err := c.tracer.CustomGradient(r.inputs, r.outputs, r.upstream, values)
	return c.replace(outputs, results, err)
}
