package conformance

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/tensor"
)

const globalFix = "Take means with batch_mean and gradients with weight_gradients, which cover all rows of the step, " +
	"and use no row count. " +
	"If it mixes the rows of a replica on purpose, as mixup does, declare per_replica_statistics."

// steady is the setup in which results must not depend on how the rows are spread.
func steady() setup { return setup{noiseAxes: map[noiseStream]int{}} }

var trainsCheck = check{
	name:     "descent",
	expected: fmt.Sprintf("a model that learns one batch in %d steps", descentSteps),
	fix:      "Apply the gradients of the loss itself, not of its negative, and to the variables that it was computed with.",
	run: func(s *subject) error {
		const rows = 8
		// Only the batch's number decides its rows.
		batches := slices.Repeat([]batch{{rows: rows}}, descentSteps)
		evaluation := batch{rows: rows, inference: true}
		seen, err := s.observe(setup{}, slices.Concat([]batch{evaluation}, batches, []batch{evaluation})...)
		if err != nil {
			return err
		}
		if err := seen.checkFinite(singularFix); err != nil {
			return err
		}
		if err := s.checkLayersMove(seen); err != nil {
			return err
		}
		if s.component.OwnLoss {
			return s.checkOwnLoss(seen, batches)
		}
		before := seen.find(observation{quantity: quantity{total, evaluatedLoss}}).values[0]
		if after := seen.byName(total)[evaluatedLoss].values[0]; after >= before {
			return &fault{got: fmt.Sprintf("%s on that batch went from %.5g to %.5g", evaluatedLoss, before, after)}
		}
		return nil
	},
}

// checkOwnLoss warns of a logged loss that climbs. It may be a score, and that of two players, as in a GAN, can go either way.
func (s *subject) checkOwnLoss(seen history, batches []batch) (err error) {
	players := 0
	for name := range seen.byName(variable) {
		if strings.HasSuffix(name, trace.UpdateCount("")) {
			players++
		}
	}
	if players > 1 {
		return nil
	}
	if s.isRandom {
		if seen, err = s.observe(steady(), batches...); err != nil {
			return err
		}
	}
	var losses []float64
	for _, o := range seen.only(total) {
		if o.name == loggedLoss {
			losses = append(losses, o.values[0])
		}
	}
	if len(losses) > 0 && slices.IsSorted(losses) && losses[0] < losses[len(losses)-1] {
		s.warn(fmt.Sprintf("%s on one batch rose in each step, from %.5g to %.5g", loggedLoss, losses[0], losses[len(losses)-1]),
			"Apply the gradients of the loss itself, not of its negative. That is right only if the step returns a score, such as a reward.")
	}
	return nil
}

// checkLayersMove goes by layers, since one variable, such as a critic's last bias, may rightly have no gradient.
func (s *subject) checkLayersMove(seen history) error {
	moves := map[string]bool{}
	for name, o := range seen.byName(variable) {
		if layer, _, _ := strings.Cut(name, "/"); o.trainable {
			moves[layer] = moves[layer] || o.extent() > 0
		}
	}
	for _, layer := range slices.Sorted(maps.Keys(moves)) {
		if moves[layer] {
			continue
		}
		got := fmt.Sprintf("no trainable variable of %q moved in %d steps", layer, descentSteps)
		fix := "Its gradient is probably cut, or it is in no update. If it is meant to stay, set trainable: false on it in the example_job."
		isOwnChoice := s.component.ExampleJob != "" || strings.Contains(layer, ":")
		if isOwnChoice || !slices.Contains(slices.Collect(maps.Values(moves)), true) {
			return &fault{expected: "updates for every layer", got: got, fix: fix}
		}
		s.warn(got, fix)
	}
	return nil
}

var methodRateCheck = check{
	name:     "learning_rate",
	expected: "weights that no gradient moves at a learning rate of 0",
	fix: "A perturbation of the variables is probably not undone, or an update bypasses the optimizer. " +
		"Give call_model tensors to read in place of the variables, and leave updates to apply_gradients.",
	run: func(s *subject) error {
		// A method may move weights by itself, as clipping or an average does. That does not depend on the data.
		still := steady()
		still.zeroRate = true
		want, err := s.observe(still, batch{rows: usualRows})
		if err != nil {
			return err
		}
		got, err := s.observe(still, batch{rows: usualRows, first: usualRows})
		if err != nil {
			return err
		}
		weights := slices.DeleteFunc(got, func(o observation) bool { return !o.trainable })
		return weights.differsFrom(want, s.tolerance()).against("after other rows", "")
	},
}

var methodZerosCheck = check{
	name:     "zeros",
	expected: "finite values from inputs, weights and gradients of zero",
	fix: "The norm of a gradient probably meets a division or a root. " +
		"Add an epsilon to each divisor, and under each root that has a gradient.",
	run: func(s *subject) error {
		b := batch{rows: evenRows, distortion: &distortion{extreme: zeros, input: allInputs, share: 1}}
		for _, c := range []struct {
			what  string
			setup optimizerSetup
		}{{"inputs", optimizerSetup{}}, {"inputs and weights", optimizerSetup{zeroWeights: true}}} {
			seen, err := s.observe(optimizing(c.setup), b)
			if err != nil {
				return err
			}
			if err := seen.checkFinite(""); err != nil {
				return &fault{got: fmt.Sprintf("with %s of zero, %v", c.what, err)}
			}
		}
		return nil
	},
}

// mixesShards reports whether the method or a layer of its job declares per-replica statistics.
func (s *subject) mixesShards() (bool, error) {
	j, err := s.methodJob(setup{})
	if err != nil {
		return false, err
	}
	for _, layer := range j.Model {
		if component, _ := s.registry.Find(layer.Type); component.PerReplicaStatistics {
			return true, nil
		}
	}
	return s.component.PerReplicaStatistics, nil
}

// checkSpread wants from a setup that spreads rows over replicas or batches the results of one that does not.
// sizes are those of the steps, and observe runs them. Where shards have statistics of their own, all get the same rows instead.
func (s *subject) checkSpread(shards int, sizes []int, baseline string, observe func([]batch) (history, error)) error {
	mixes, err := s.mixesShards()
	if err != nil {
		return err
	}
	batches := trainingBatches(sizes...)
	got, err := observe(batches)
	if err != nil {
		return err
	}
	if mixes {
		if err := got.checkFinite("A replica may have one row, or none."); err != nil {
			return err
		}
		const period = 3
		for i := range batches {
			batches[i].rows, batches[i].period = shards*period, period
		}
		got, err = observe(batches)
		if err != nil {
			return err
		}
		for i := range batches {
			batches[i].rows = period
		}
		got = slices.DeleteFunc(got, func(o observation) bool { return o.role == variable && !o.trainable })
	}
	want, err := s.observe(steady(), batches...)
	if err != nil {
		return err
	}
	return s.difference(got, want).against(baseline, "")
}

var methodReplicasCheck = check{
	name:     "replicas",
	expected: "the results of one replica from 2 and 3, with uneven and empty shards",
	fix:      globalFix,
	run: func(s *subject) error {
		for _, replicas := range []int{2, 3} {
			several := steady()
			several.replicas = replicas
			observe := func(batches []batch) (history, error) { return s.observe(several, batches...) }
			if err := s.checkSpread(replicas, []int{usualRows, usualRows, 2, 1}, "on one replica", observe); err != nil {
				return err
			}
		}
		return nil
	},
}

var methodAccumulationCheck = check{
	name:     "accumulation",
	expected: "the step of one batch from its two parts, with train.accumulate 2",
	fix:      globalFix,
	run: func(s *subject) error {
		accumulating := steady()
		accumulating.accumulate = 2
		return s.checkSpread(2, []int{usualRows, usualRows}, "from the whole batch", func(batches []batch) (seen history, err error) {
			err = s.withRig(accumulating, func(r *rig) error {
				for _, whole := range batches {
					first, second := whole, whole
					first.rows = (whole.rows + 1) / 2
					second.first = first.rows
					second.rows -= first.rows
					if _, err := r.run(first); err != nil {
						return err
					}
					step, err := r.run(second)
					if err != nil {
						return err
					}
					seen = append(seen, step...)
				}
				return nil
			})
			return seen, err
		})
	},
}

var methodPrecisionCheck = check{
	name:     "precision",
	expected: "nearly the float32 step in float16 under any loss scale and in bfloat16, and no change from a step that overflows",
	fix: "Compute in float32, in which the model's outputs come, and cast nothing to the compute dtype. " +
		"Do not scale the loss: the host does.",
	run: func(s *subject) error {
		b := batch{rows: usualRows, rounded: true}
		want, err := s.observe(steady(), b)
		if err != nil {
			return err
		}
		const overflowingScale = 0x1p60
		for _, c := range []struct {
			half  tensor.DType
			scale float64
		}{{tensor.BFloat16, 0}, {tensor.Float16, 8}, {tensor.Float16, 256}, {tensor.Float16, overflowingScale}} {
			mixed := steady()
			mixed.compute = c.half
			mixed.lossScale = c.scale
			got, err := s.observe(mixed, b)
			if err != nil {
				return err
			}
			if len(got.only(total)) == 0 && c.scale > 8 { // The step was skipped, and a job would lower the scale.
				err = got.checkUnchanged()
			} else {
				err = got.roughlyDiffersFrom(want, c.half).against("in float32", "")
			}
			if err != nil {
				return err
			}
		}
		return nil
	},
}

func (h history) checkUnchanged() error {
	for _, o := range h.only(variable) {
		if !slices.Equal(o.values, o.start) {
			return &fault{got: fmt.Sprintf("%s, a gradient overflowed, but %v changed", o.when, o.quantity)}
		}
	}
	return nil
}

// methodUsage is usage for a method. It cannot see the evaluation hook's graph, and takes that to read every variable.
func (r *rig) methodUsage() (usage, error) {
	b := batch{rows: usualRows}
	if err := r.prepareMethod(b); err != nil {
		return usage{}, &stepError{r.describe(b), err}
	}
	p, err := r.training.TrainingProgram(r.ctx, r.training.batch(b).Signature())
	if err != nil {
		return usage{}, err
	}
	g := p.Steps[0].Graph()
	u, err := r.usageOf(g, g.Outputs, nil)
	for _, v := range r.variables() {
		if err == nil && slices.Contains(r.component.Hooks, abi.HookEvaluationWeights) {
			u.readInInference[v.Name] = true
		}
	}
	return u, err
}
