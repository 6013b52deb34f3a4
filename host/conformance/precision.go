package conformance

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

const statisticsFix = "Cast to float32 before squares, sums and other statistics, and cast the result back. The moments op does this by itself."

var precisionCheck = check{
	name:     "precision",
	expected: "nearly the float32 results from float16 and bfloat16 inputs",
	fix: "Variables read as float32, and nothing is promoted: cast weights to the input's dtype, and the output to it too. " +
		"A kernel that handles only float32 needs casts around it.",
	run: func(s *subject) error {
		batches := []batch{{rows: usualRows, rounded: true}, {number: 1, rows: usualRows, rounded: true, inference: true}}
		want, err := s.observe(setup{}, batches...)
		if err != nil {
			return err
		}
		if want.checkFinite("") != nil {
			return inapplicable("its float32 results are not finite")
		}
		for _, half := range []tensor.DType{tensor.Float16, tensor.BFloat16} {
			got, err := s.observe(setup{compute: half}, batches...)
			if err == nil {
				err = s.checkDTypes(got, half)
			}
			if err == nil {
				err = got.checkFinite(statisticsFix + " In float16 an epsilon below 6e-8 is 0.")
			}
			if err == nil {
				err = got.roughlyDiffersFrom(want, half).against("in float32", statisticsFix)
			}
			if err != nil {
				return err
			}
		}
		return s.withRig(setup{compute: tensor.Float16, forwardOnly: true}, (*rig).checkLargeInputs)
	},
}

func (s *subject) checkDTypes(seen history, half tensor.DType) error {
	for _, o := range seen {
		switch {
		case o.role == variable && o.DType.IsHalf():
			return &fault{
				expected: "float32 variables, whatever the compute dtype", got: fmt.Sprintf("%s, %v is %v", o.when, o.quantity, o.Type),
				fix: "Create it as float32, and cast what is read from it. Small updates vanish in 16 bits.",
			}
		case o.role == output && s.is(abi.KindLayer) && o.name == s.component.Outputs[0] && o.DType.IsFloat() && o.DType != half:
			return &fault{
				expected: "an output of the compute dtype", got: fmt.Sprintf("%s, %v is %v", o.when, o.quantity, o.Type),
				fix: "Cast the result to the call's compute_dtype.",
			}
		}
	}
	return nil
}

// roughlyDiffersFrom allows for rounding to half, and for the few elements that it tips over a threshold.
// Gradients are left out, since one such element changes many of them.
func (h history) roughlyDiffersFrom(want history, half tensor.DType) *difference {
	tolerance := map[tensor.DType]float64{tensor.Float16: 0.02, tensor.BFloat16: 0.1}[half]
	for _, got := range h.only(output, total, variable) {
		w := want.find(got)
		if len(w.values) != len(got.values) {
			return history{got}.differsFrom(want, tolerance)
		}
		extent := w.extent()
		if got.role == total {
			extent = max(extent, 1) // its terms may cancel
		}
		misses, worst, worstMiss := 0, 0, 0.0
		for i, x := range got.values {
			miss := math.Abs(x - w.values[i])
			if !isFinite(x) {
				miss = math.Inf(1)
			}
			if miss > tolerance*extent+1e-4 {
				if misses++; miss > worstMiss {
					worst, worstMiss = i, miss
				}
			}
		}
		if misses > len(got.values)/4 || math.IsInf(worstMiss, 1) {
			return &difference{got, fmt.Sprintf("%s, %s is %.4g, but %.4g",
				got.when, got.element(worst), got.values[worst], w.values[worst])}
		}
	}
	return nil
}

// checkLargeInputs catches statistics held in float16: a result that fits is wrong because a step on the way overflowed.
// A matrix product may overflow, since running those in 16 bits is the purpose of mixed precision.
func (r *rig) checkLargeInputs() error {
	b := batch{rows: usualRows, rounded: true, large: true}
	want, err := r.observe(setup{forwardOnly: true}, b)
	if err != nil {
		return nil // large inputs are outside what it takes, in any precision
	}
	fits := func(x float64) bool { return isFinite(tensor.Float16.Convert(2 * x)) }
	for _, o := range want {
		if o.role == output && slices.ContainsFunc(o.values, func(x float64) bool { return !fits(x) }) || (history{o}).checkFinite("") != nil {
			return nil
		}
	}
	got, err := r.run(b)
	if err != nil {
		return err
	}
	d := got.roughlyDiffersFrom(want, tensor.Float16)
	if d == nil {
		return nil
	}
	culprit, err := r.firstOverflow(b)
	if err != nil || culprit == nil || culprit.Op.Contraction {
		return err
	}
	return d.against(fmt.Sprintf("in float32; with inputs up to %d, %s overflows %v", largeBound, culprit.Op.Name, culprit.Outputs[0].Type), statisticsFix)
}

// firstOverflow returns the first node of the step whose float16 result is not finite, or nil.
// One that depends on no input, such as a mask of minus infinity, does not count.
func (r *rig) firstOverflow(b batch) (*graph.Node, error) {
	var first *graph.Node
	g := r.recordingOf(b).step.Graph()
	f := r.flowOf(g.Nodes)
	watched, err := graph.RewriteDeep(g, func(builder *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
		outputs := builder.Clone(n, inputs)
		isHalf := slices.ContainsFunc(outputs, func(v *graph.Value) bool { return v.DType.IsHalf() })
		if isHalf && n.Body() == nil && len(inputs) > 0 && f.of(n.Inputs...) != 0 {
			attrs := graph.Attrs{"func": overflowWatch{n, &first}, "results": []tensor.Type{}}
			builder.Calls("host_call", attrs, slices.Concat(inputs, outputs)...)
		}
		return outputs, nil
	})
	if err != nil {
		return nil, err
	}
	err = r.pointOf(b).interpreter(watched).Run(r.ctx, watched.Nodes)
	return first, err
}

// overflowWatch gets a node's operands and then its results. As a host call it also runs in each turn of a loop.
type overflowWatch struct {
	node  *graph.Node
	first **graph.Node
}

func (w overflowWatch) Key() string { return fmt.Sprintf("watch %p", w.node) }

func (w overflowWatch) Call(_ context.Context, _ int, values, _ []*tensor.Tensor) error {
	isUnbounded := func(t *tensor.Tensor) bool {
		return slices.ContainsFunc(t.Float64s(), func(x float64) bool { return !isFinite(x) })
	}
	operands, results := values[:len(w.node.Inputs)], values[len(w.node.Inputs):]
	if *w.first == nil && slices.ContainsFunc(results, isUnbounded) && !slices.ContainsFunc(operands, isUnbounded) {
		*w.first = w.node
	}
	return nil
}
