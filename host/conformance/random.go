package conformance

import (
	"context"
	"fmt"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

var randomnessCheck = check{
	name:     "randomness",
	expected: "the same results from the same inputs in inference",
	fix: "Draw random numbers only when the call's training field is 1. " +
		"If they are meant for inference too, declare random_inference.",
	run: func(s *subject) error {
		if s.component.RandomInference {
			return inapplicable("it declares random numbers in inference")
		}
		if !s.isRandom {
			return nil
		}
		d, how, err := s.varyNoise(true)
		if d == nil || err != nil || s.someSibling((*subject).isRandomOnlyInTraining) { // Then the job chooses.
			return err
		}
		got := d.text + " with other random numbers"
		switch {
		case how.has(dropped):
			return &fault{got: got + "; a random mask, as in dropout, stays on"}
		case how.has(sampled):
			s.warn(got, "It seems to sample from a learned distribution. If that is meant for inference too, declare random_inference.")
			return nil
		}
		return s.doubt(&fault{got: got, fix: "Add noise only in training or, if it is meant for inference too, declare random_inference."})
	},
}

// varyNoise runs one batch with other random numbers until a result differs, and says how the results use them.
func (s *subject) varyNoise(inference bool) (d *difference, how marks, err error) {
	err = s.withRig(setup{forwardOnly: true}, func(r *rig) error {
		b := batch{rows: usualRows, inference: inference}
		want, err := r.runFromStart(b)
		if err != nil {
			return err
		}
		g := r.recordingOf(b).step.Graph()
		how = r.flowOf(g.Nodes).of(g.Outputs...)
		draws := int64(searchBatches)
		if how.has(dropped) { // A mask of one number, as in stochastic depth, is seldom zero.
			draws *= 16
		}
		for b.reseed = 1; b.reseed < draws && d == nil && how.has(fromNoise); b.reseed++ {
			got, err := r.runFromStart(b)
			if err != nil {
				return err
			}
			d = got.differsFrom(want, sameBits)
		}
		return nil
	})
	return d, how, err
}

func (s *subject) isRandomOnlyInTraining() bool {
	inInference, _, err := s.varyNoise(true)
	if inInference != nil || err != nil {
		return false
	}
	inTraining, _, err := s.varyNoise(false)
	return inTraining != nil && err == nil
}

// noiseStream identifies one draw of random numbers in the traces of every shard size.
type noiseStream struct {
	stream    int
	inference bool
}

func isReplicaNoise(node *graph.Node) bool {
	return node.Op.Random && node.Outputs[0].PerReplica
}

// noiseShapes returns the shape of each draw that a replica makes for itself.
func (r *rig) noiseShapes(rows int) (map[noiseStream]tensor.Shape, error) {
	shapes := map[noiseStream]tensor.Shape{}
	for _, b := range []batch{{rows: rows}, {rows: rows, inference: true}} {
		rec, err := r.record(stepKind{rows, r.infers(b)})
		if err != nil {
			return nil, &stepError{r.describe(b), err}
		}
		graph.Walk(rec.step.Graph().Nodes, func(n *graph.Node, _ float64) {
			if isReplicaNoise(n) {
				shapes[noiseStream{n.Attrs.Int("stream"), r.infers(b)}] = n.Outputs[0].Shape
			}
		})
	}
	return shapes, nil
}

// noiseAxes finds the batch axis of each draw that has one, by tracing two batch sizes.
func (s *subject) noiseAxes() (map[noiseStream]int, error) {
	const otherRows = 3
	axes := map[noiseStream]int{}
	if !s.isRandom {
		return nil, nil
	}
	return axes, s.withRig(setup{}, func(r *rig) error {
		usual, err := r.noiseShapes(usualRows)
		if err != nil || len(usual) == 0 {
			return err
		}
		other, err := r.noiseShapes(otherRows)
		if err != nil {
			return err
		}
		for key, shape := range other {
			if shape.Equal(usual[key]) {
				continue
			}
			for axis, length := range shape {
				if length%otherRows == 0 && shape.With(axis, length/otherRows*usualRows).Equal(usual[key]) {
					axes[key] = axis
				}
			}
			if _, found := axes[key]; !found {
				return inapplicable("its random numbers cannot be split by row")
			}
		}
		return nil
	})
}

// rowNoise stands for a noise node, and gives a row the same numbers on whichever replica it is.
// It is a host call because the body of a loop can hold no input. All turns get the same numbers.
type rowNoise struct {
	rig  *rig
	name string
	axis int
}

func (r *rig) rowNoiseFor(b *graph.Builder, noise *graph.Node, inputs []*graph.Value, kind stepKind) []*graph.Value {
	key, of := noiseStream{noise.Attrs.Int("stream"), kind.inference}, noise.Outputs[0].Type
	axis, found := r.setup.noiseAxes[key]
	if !found || axis >= len(of.Shape) {
		axis = noBatchAxis
	}
	draw := rowNoise{rig: r, name: fmt.Sprint("noise ", key.stream), axis: axis}
	return b.Calls("host_call", graph.Attrs{"func": draw, "results": []tensor.Type{of}, "per_replica": true}, inputs...)
}

func (n rowNoise) Key() string { return n.name }

func (n rowNoise) Call(_ context.Context, replica int, _, outputs []*tensor.Tensor) error {
	copy(outputs[0].Data, n.rig.shards[replica].draw(n.name, outputs[0].Type(), n.axis, between(0, 1)).Data)
	return nil
}
