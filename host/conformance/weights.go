package conformance

// A weight learns only if a gradient reaches it. One batch proves little, since a router or a ReLU may pass a weight by.
// So the search goes on through more batches, weights and steps, until each weight has had a gradient.

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

const searchBatches = 32

var weightsCheck = check{
	name:     "weights",
	expected: "a gradient for every trainable variable",
	run: func(s *subject) error {
		if s.is(abi.KindMetric) {
			return inapplicable("a metric has no gradient")
		}
		moved, err := s.searchGradients(setup{}, (*gradientSearch).hasIdleWeight)
		if err != nil {
			return err
		}
		if len(moved.weights) == 0 {
			return inapplicable("it has no trainable variable")
		}
		for _, check := range []func(*gradientSearch) error{s.checkReached, s.checkCancelled, s.checkStart, s.checkSlices} {
			if err := check(moved); err != nil {
				return err
			}
		}
		return nil
	},
}

// searchedBatch is a search's batch of that number. global_step grows fast, to pass any warm-up.
func searchedBatch(number int) batch {
	return batch{number: int64(number), rows: usualRows, laterBy: number * number * number * number}
}

// gradientSearch is what some batches have shown of the trainable variables.
type gradientSearch struct {
	weights []*searchedWeight
	batches int
	// sliced says that a part of some tensor lies in none of the slices that are taken of it.
	sliced bool
}

type searchedWeight struct {
	*strategies.Variable
	// used says that the results depend on it, and connected that a gradient leads back to it, even if that is zero.
	used, connected bool
	// conditional says that its gradient depends on a choice, the step or some state, so a longer run might give it one.
	conditional bool
	// idle marks the elements whose gradient has always been zero.
	idle []bool
	// clear says that its gradient has been too large, beside the step's others, to be rounding error.
	clear bool
}

func (w *searchedWeight) idleElements() (count int) {
	for _, idle := range w.idle {
		if idle {
			count++
		}
	}
	return count
}

func (w *searchedWeight) isIdle() bool { return len(w.idle) > 0 && !slices.Contains(w.idle, false) }

func (g *gradientSearch) find(name string) *searchedWeight {
	for _, w := range g.weights {
		if w.Name == name {
			return w
		}
	}
	return nil
}

func (g *gradientSearch) hasIdleWeight() bool {
	return slices.ContainsFunc(g.weights, func(w *searchedWeight) bool { return w.connected && w.isIdle() })
}

func (g *gradientSearch) hasIdleElement() bool {
	return slices.ContainsFunc(g.weights, func(w *searchedWeight) bool { return w.connected && w.idleElements() > 0 })
}

// searchGradients runs batches while goOn says so. Between them it draws the weights anew or, from their true start, trains them.
func (s *subject) searchGradients(setup setup, goOn func(*gradientSearch) bool) (search *gradientSearch, err error) {
	err = s.withRig(setup, func(r *rig) error {
		for number := range searchBatches {
			seen, err := r.run(searchedBatch(number))
			if err == nil && search == nil {
				search, err = r.newGradientSearch()
			}
			if err != nil {
				return err
			}
			search.add(seen)
			if !goOn(search) {
				return nil
			}
			if err := r.moveWeights(seen, searchedBatch(number+1)); err != nil {
				return err
			}
		}
		return nil
	})
	return search, err
}

func (r *rig) newGradientSearch() (*gradientSearch, error) {
	rec := r.recordingOf(batch{rows: usualRows})
	forward, err := graph.Extract(rec.objective)
	if err != nil {
		return nil, err
	}
	used, err := sourcesOf(rec.objective)
	if err != nil {
		return nil, err
	}
	search := &gradientSearch{sliced: r.dropsASlice(forward)}
	f := r.flowOf(rec.step.Graph().Nodes)
	for _, v := range r.trainable() {
		gradient := rec.finished(quantity{variableGradient, v.Name})
		search.weights = append(search.weights, &searchedWeight{
			Variable: v, used: used.variables[v.Name], connected: gradient != nil,
			conditional: f[gradient].has(routed | fromState | fromStep), idle: slices.Repeat([]bool{true}, v.Shape.Size()),
		})
	}
	return search, nil
}

func (g *gradientSearch) add(seen history) {
	g.batches++
	gradients := seen.byName(variableGradient)
	largest := seen.largestGradient()
	for _, w := range g.weights {
		w.clear = w.clear || gradients[w.Name].extent() > faintGradient*max(largest, 1)
		for i, x := range gradients[w.Name].values {
			w.idle[i] = w.idle[i] && x == 0
		}
	}
}

func (r *rig) moveWeights(seen history, next batch) error {
	const stride = 0.1
	gradients, values := seen.byName(variableGradient), seen.byName(variable)
	for _, v := range r.trainable() {
		value := tensor.FromFloat64s(v.DType, v.Shape, r.start[v.Name])
		if r.setup.trueStart {
			value = tensor.FromFloat64s(v.DType, v.Shape, values[v.Name].values)
			largest := max(gradients[v.Name].extent(), math.SmallestNonzeroFloat64)
			for i, x := range gradients[v.Name].values {
				value.Set(i, value.At(i)-stride*x/largest)
			}
		} else {
			for i, shift := range next.draw(v.Name, v.Type, noBatchAxis, between(-weightShift, weightShift)).Float64s() {
				value.Set(i, value.At(i)+shift)
			}
		}
		if err := r.strategy.Restore(v, value); err != nil {
			return err
		}
	}
	return nil
}

// checkReached wants a gradient for each weight, with these options or with others.
func (s *subject) checkReached(search *gradientSearch) error {
	for _, w := range search.weights {
		if !w.isIdle() {
			continue
		}
		learnsElsewhere := s.someSibling(func(sibling *subject) bool {
			other, err := sibling.searchGradients(setup{}, (*gradientSearch).hasIdleWeight)
			return err == nil && other.find(w.Name) != nil && !other.find(w.Name).isIdle()
		})
		switch {
		case learnsElsewhere:
		case !w.used:
			return &fault{
				got: fmt.Sprintf("in training, no output and no added loss depends on variable %q", w.Name),
				fix: "A result was probably computed and then left out. Use the variable, or do not create it. " +
					"If it is state that the layer writes itself, make it untrainable.",
			}
		case !w.connected:
			return &fault{
				got: fmt.Sprintf("the output depends on variable %q, but no gradient leads back to it", w.Name),
				fix: "stop_gradient, a rounding, a comparison and argmax all cut it, as does a custom gradient that does not list it. " +
					"Go round with x + stop_gradient(f(x) - x), or weight a hard choice by its score. " +
					"If it is meant to stay, make it untrainable.",
			}
		case w.conditional:
			s.warn(fmt.Sprintf("the gradient of variable %q was zero in %d batches", w.Name, search.batches),
				"That is right only if the examples never take the branch that uses it.")
		default:
			return &fault{
				got: fmt.Sprintf("the gradient of variable %q was zero in %d batches, whatever the weights", w.Name, search.batches),
				fix: "Its effect cancels, is multiplied by zero or is clipped away. Correct the formula or its initializer, or remove it.",
			}
		}
	}
	return nil
}

// checkStart trains from the true initial values. A factor that starts at zero is fine, as long as the other one does not.
func (s *subject) checkStart(moved *gradientSearch) error {
	isStuck := func(w *searchedWeight) bool { return w.isIdle() && !moved.find(w.Name).isIdle() }
	hasStuckWeight := func(g *gradientSearch) bool { return slices.ContainsFunc(g.weights, isStuck) }
	trained, err := s.searchGradients(setup{trueStart: true}, hasStuckWeight)
	if err != nil {
		return err
	}
	for _, w := range trained.weights {
		if !isStuck(w) {
			continue
		}
		got := fmt.Sprintf("from the initial values, the gradient of variable %q stays zero through %d updates", w.Name, trained.batches)
		fix := "It starts at a dead point, as when both factors of a product are zeros. Give one of them a random initializer."
		if !w.conditional || moved.batches == 1 {
			return &fault{expected: "weights that can leave their initial values", got: got, fix: fix}
		}
		s.warn(got, fix) // Even with other weights, some batches passed it by.
	}
	return nil
}

// checkSlices finds the part of a weight that is lost to a wrong slice, such as one gate's that is taken in place of another's.
func (s *subject) checkSlices(moved *gradientSearch) error {
	if !moved.sliced {
		return nil
	}
	search, err := s.searchGradients(setup{}, (*gradientSearch).hasIdleElement)
	if err != nil {
		return err
	}
	for _, w := range search.weights {
		if w.isIdle() || w.idleElements() == 0 {
			continue
		}
		usesMore := func(other *subject) bool {
			found, err := other.searchGradients(setup{}, (*gradientSearch).hasIdleElement)
			if err != nil || found.find(w.Name) == nil {
				return false
			}
			same := found.find(w.Name)
			return same.Shape.Equal(w.Shape) && same.idleElements() < w.idleElements()
		}
		// A table of positions is rightly longer than the example.
		if usesMore(s.withLongerRows(allInputs)) || s.someSibling(usesMore) {
			continue
		}
		first := observation{quantity: quantity{variable, w.Name}, Type: w.Type}.element(slices.Index(w.idle, true))
		return &fault{
			expected: "a gradient for all of a weight",
			got: fmt.Sprintf("%d of %d elements had no gradient in %d batches, such as %s",
				w.idleElements(), len(w.idle), search.batches, first),
			fix: "The slices of some tensor leave a part of it out, or take one part twice. " +
				"Correct their bounds, or make the weight smaller.",
		}
	}
	return nil
}

// dropsASlice reports whether g takes only slices of a weight, or of the features that come of one, and leaves some out.
func (r *rig) dropsASlice(g *graph.Graph) bool {
	f := r.flowOf(g.Nodes)
	for v, readers := range readersOf(g.Nodes) {
		axis := readers[0].Attrs.Int("axis")
		isOther := func(n *graph.Node) bool { return n.Op.Name != "slice" || n.Attrs.Int("axis") != axis }
		if !f[v].has(fromWeight) || slices.ContainsFunc(readers, isOther) || (f[v].has(fromData) && axis != len(v.Shape)-1) {
			continue
		}
		slices.SortFunc(readers, func(a, b *graph.Node) int { return a.Attrs.Int("begin") - b.Attrs.Int("begin") })
		covered := 0
		for _, n := range readers {
			if n.Attrs.Int("begin") <= covered {
				covered = max(covered, n.Attrs.Int("end"))
			}
		}
		if covered < v.Shape[axis] {
			return true
		}
	}
	return false
}
