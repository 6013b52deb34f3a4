package conformance

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
)

// checksOf returns a component's checks, in the order in which they run.
func checksOf(c abi.Component) []check {
	forward := []check{
		abiCheck, shapesCheck, inferenceCheck, restoreCheck, determinismCheck, inputsCheck, weightsCheck, stateCheck, randomnessCheck,
		gradientsCheck, extremesCheck, devicesCheck, replicasCheck, batchSizeCheck, precisionCheck, tpuCheck,
	}
	switch {
	case c.Kind == abi.KindOptimizer:
		return []check{
			abiCheck, restoreCheck, determinismCheck, stateCheck, descentCheck, ranksCheck, zerosCheck, stepsCheck, accumulationCheck,
			clippingCheck, sparseCheck, evaluationCheck, devicesCheck, replicasCheck, lossScaleCheck, tpuCheck,
		}
	case c.Kind == abi.KindMethod:
		return []check{
			abiCheck, restoreCheck, determinismCheck, stateCheck, trainsCheck, methodRateCheck, methodZerosCheck, methodAccumulationCheck,
			evaluationCheck, devicesCheck, methodReplicasCheck, methodPrecisionCheck, tpuCheck,
		}
	case c.Kind == abi.KindArchitecture:
		return architectureChecks()
	case c.Kind == abi.KindLoss:
		return append(forward, signCheck)
	case c.Kind == abi.KindLayer:
		return append(forward, paddingCheck)
	case c.Tally:
		return append(forward, resultCheck, maskCheck)
	}
	return forward
}

const noVariables = inapplicable("it has no variables")

var abiCheck = check{
	name: "abi", fundamental: true,
	expected: "a step that runs, with calls that the host accepts",
	fix: "Correct the call that the message names. If the component needs other inputs or options, give them an example shape, " +
		"range or value in its description, and a method an example_job. Load a module that it calls with --plugin.",
	run: func(s *subject) error {
		_, err := s.observe(setup{}, batch{rows: usualRows})
		if err != nil && s.factorizes && s.takesSquareMatrices() { // Random matrices may not suit its linear algebra.
			s.definite = true
			_, err = s.observe(setup{}, batch{rows: usualRows})
		}
		if err == nil { // a handle that is kept between calls shows in the second one
			_, err = s.observe(setup{}, batch{rows: usualRows})
		}
		if errors.Is(err, errShape) {
			return nil // every call was right, and the next check reports the outputs
		}
		return err
	},
}

var shapesCheck = check{
	name: "shapes", fundamental: true,
	expected: "the batch as the first axis of every output, and a metric's totals of one shape, at batch sizes 0, 1, 3 and 5",
	fix: "Take the batch size from the input, and let reshape infer it with -1. A replica may get no rows. " +
		"A loss returns a value for each row, which the host reduces. A metric returns two scalars, unless it tallies.",
	run: func(s *subject) error {
		seen, err := s.observeSizes(false)
		if err != nil {
			return err
		}
		return seen.checkShapes(seen)
	},
}

// observeSizes runs the forward pass on shards of 5, 3, 1 and 0 rows.
func (s *subject) observeSizes(inference bool) (history, error) {
	batches := trainingBatches(usualRows, 3, 1, 1)
	for i := range batches {
		batches[i].inference = inference
	}
	seen, err := s.observe(setup{forwardOnly: true}, batches[:3]...)
	if err != nil {
		return nil, err
	}
	withEmptyShard, err := s.observe(setup{forwardOnly: true, replicas: 2}, batches[3])
	return append(seen, withEmptyShard...), err
}

// checkShapes wants finite values, and rows of the types that usual's first batch has.
func (h history) checkShapes(usual history) error {
	for _, o := range h.only(output) {
		first := usual.find(observation{quantity: o.quantity})
		if o.DType != first.DType || !o.Shape[1:].Equal(first.Shape[1:]) || len(o.values) != o.Shape.Size() {
			return &fault{
				expected: "rows of one shape and dtype, whatever the batch size and the mode",
				got:      fmt.Sprintf("%s, %v is %v, but %v %s", o.when, o.quantity, o.Type, first.Type, first.when),
				fix:      "Use the batch size only for the first axis. Broadcasting [n] against [n, 1] gives [n, n].",
			}
		}
	}
	return h.checkFinite("Guard divisions by a row count or a variance: a replica may have one row, or none. " +
		"If only some inputs are valid, declare their min and max.")
}

var inferenceCheck = check{
	name:     "inference",
	expected: "inference that changes no variable, and gives rows like those of training at every batch size",
	fix:      "Write variables only when the call's training field is 1.",
	run: func(s *subject) error {
		if s.is(abi.KindMetric) {
			return inapplicable("a metric runs only in inference, so every other check covers it")
		}
		trained, err := s.observe(setup{forwardOnly: true}, batch{rows: usualRows})
		if err != nil {
			return err
		}
		seen, err := s.observeSizes(true) // the host refuses a write while it traces
		if err != nil {
			return err
		}
		for _, o := range seen.only(variable) {
			if o.start == nil {
				return &fault{
					expected: "the variables of training", got: fmt.Sprintf("%v exists only in inference, so it is never trained", o.quantity),
					fix: "Create the same variables in both modes.",
				}
			}
		}
		return seen.checkShapes(trained)
	},
}

const hiddenStateFix = "Keep all lasting state in variables, never in the module's globals or memory, and draw random numbers with the host's ops. " +
	"A gradient kernel gets the forward inputs and results again, so nothing needs to be saved for it."

var determinismCheck = check{
	name: "determinism", fundamental: true,
	expected: "the same bits from an instance that has run before as from a fresh one",
	fix:      hiddenStateFix,
	run: func(s *subject) error {
		fresh, err := s.observe(setup{freshInstances: true}, usualBatches()...)
		if err != nil {
			return err
		}
		// Another size comes first, to catch what a plugin remembers from its first call.
		s.registry.Release()
		_, _ = s.observe(setup{}, batch{number: 7, rows: 3}) // other checks report a failure at this size
		reused, err := s.observe(setup{}, usualBatches()...)
		if err != nil {
			return err
		}
		return reused.differsFrom(fresh, sameBits).against("in a fresh instance", "")
	},
}

var devicesCheck = check{
	name:     "devices",
	expected: "the results of the float64 reference device from the float32 cpu device",
	fix: "Look for a formula that float32 cannot hold, such as a difference of large, nearly equal numbers; " +
		"moments, log1p and log_softmax avoid the usual ones. If there is none, report a bug in trainhost.",
	run: func(s *subject) error {
		return s.compare(setup{onCPU: true}, setup{}, "on the reference device")
	},
}

var tpuCheck = check{
	name:     "tpu",
	expected: "the results of the mirrored strategy from the tpu strategy",
	fix:      "Use the enclosing TPU context and outside scopes to choose where work runs, never what it computes.",
	run: func(s *subject) error {
		tpu, mirrored := setup{replicas: 2, strategy: "tpu"}, setup{replicas: 2}
		inside, err := s.fingerprint(tpu)
		if err != nil {
			return err
		}
		outside, err := s.fingerprint(mirrored)
		if err != nil {
			return err
		}
		if inside == outside {
			return inapplicable("it traces the same ops inside a TPU context as outside")
		}
		return s.compare(tpu, mirrored, "under mirrored")
	},
}

// fingerprint is equal for setups under which the subject computes the same, in the same place.
func (s *subject) fingerprint(setup setup) (string, error) {
	hash := sha256.New()
	err := s.withRig(setup, func(r *rig) error {
		if _, err := r.run(batch{rows: evenRows}, batch{rows: evenRows, inference: true}); err != nil {
			return err
		}
		fmt.Fprintln(hash, r.start) // Initializers are in no graph.
		for _, g := range r.compiled {
			graph.Walk(g.Nodes, func(n *graph.Node, _ float64) {
				fmt.Fprintln(hash, n.Op.Name, n.Attrs.Key(), n.Origin.OnHost)
				for _, input := range n.Inputs {
					fmt.Fprintln(hash, input.Node.ID, input.Index)
				}
			})
		}
		return nil
	})
	return string(hash.Sum(nil)), err
}
