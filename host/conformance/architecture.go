package conformance

// An architecture goes through the checks of a layer, with token ids for its input. Its own checks run it on chosen texts.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

const (
	// exampleTokens is the length of the example texts. An architecture's examples must allow it.
	exampleTokens = 7
	// leastVocabulary is assumed of an architecture without the option vocab_size.
	leastVocabulary = 4
)

func architectureChecks() []check {
	return []check{
		abiCheck, withExamples(shapesCheck), withExamples(inferenceCheck), withExamples(determinismCheck), withExamples(randomnessCheck),
		withExamples(gradientsCheck), withExamples(devicesCheck), withExamples(replicasCheck), withExamples(precisionCheck),
		causalityCheck, textPaddingCheck, cacheCheck, withExamples(headCheck), withExamples(ggufCheck),
	}
}

// withExamples spares a costly check the variants of an architecture's many options. It still runs for each task.
func withExamples(c check) check {
	run := c.run
	c.run = func(s *subject) error {
		if s.hasOtherOptions {
			return inapplicable("it runs only with the options' examples")
		}
		return run(s)
	}
	return c
}

// architectureVariants tries each task, and then each switch and choice with the first task.
// It tries no default of a number, since those describe a model of full size.
func architectureVariants(component abi.Component, set map[string]any) []variant {
	base := variant{options: examplesOf(component.Options), task: component.Tasks[0]}
	maps.Copy(base.options, set)
	bound, _ := job.BindOptions(component, base.options) // the first check reports an error
	vocabulary, _ := bound["vocab_size"].(int64)
	least, most := 0.0, float64(cmp.Or(vocabulary, leastVocabulary)-1)
	base.inputs = []abi.Input{{Name: "ids", DType: "int", Shape: []int64{exampleTokens}, Min: &least, Max: &most}}

	variants := []variant{base}
	for _, task := range component.Tasks[1:] {
		variants = append(variants, variant{label: "task " + task, options: base.options, inputs: base.inputs, task: task})
	}
	for _, option := range component.Options {
		if _, fixed := set[option.Name]; fixed || (option.Type != abi.TypeBool && len(option.Choices) == 0) {
			continue
		}
		for _, value := range alternatives(option) {
			changed := base
			changed.label, changed.hasOtherOptions = fmt.Sprintf("%s=%v", option.Name, value), true
			changed.options = maps.Clone(base.options)
			changed.options[option.Name] = value
			variants = append(variants, changed)
		}
	}
	return variants
}

// replacePadID keeps the padding token out of the example texts, since its embedding gets no gradient on purpose.
func (s *subject) replacePadID(ids *tensor.Tensor) {
	pad, isSet := s.options["pad_token_id"].(int64)
	for at, id := range ids.Float64s() {
		if isSet && id == float64(pad) {
			ids.Set(at, float64(s.otherID(int(pad))))
		}
	}
}

func (s *subject) otherID(id int) int { return (id + 1) % (int(s.spanOf(0).high) + 1) }

// callArchitecture is rig.call for an architecture, whose rows all have the full length.
func (r *rig) callArchitecture(rec *recording, ids *graph.Value, kind stepKind) ([]string, []*graph.Value, trace.Reports, error) {
	pass := rec.NewPass(trace.Mode{Mode: strategies.Mode{Training: !kind.inference}, Compute: r.compute()})
	logits, err := pass.Forward(r.use(), []*graph.Value{ids})
	return []string{"logits"}, logits, pass.Reports, err
}

// passage is a stretch of the example texts, as one call of inference sees it.
type passage struct {
	// The call gets the tokens from first to end, and then that much padding.
	first, end, padding int
	// capacity, if set, makes it a call of generation.
	capacity int
	// From the token changedFrom on, if that is set, the texts are other ones.
	changedFrom int
}

var wholeText = passage{end: exampleTokens}

// withWeights calls use with a rig whose weights are ready.
func (s *subject) withWeights(use func(*rig) error) error {
	return s.withRig(setup{forwardOnly: true}, func(r *rig) error {
		if _, err := r.prepare(batch{rows: usualRows}); err != nil {
			return err
		}
		return use(r)
	})
}

// tokens returns a passage's ids and mask.
func (r *rig) tokens(p passage) (ids, mask *tensor.Tensor) {
	texts := r.example(0, batch{rows: usualRows})
	shape := tensor.Shape{usualRows, p.end - p.first + p.padding}
	ids, mask = tensor.New(tensor.Int32, shape), tensor.New(tensor.Bool, shape)
	for row := range usualRows {
		for position := p.first; position < p.end; position++ {
			id := int(texts.At(row*exampleTokens + position))
			if p.changedFrom > 0 && position >= p.changedFrom {
				id = r.otherID(id)
			}
			ids.Set(row*shape[1]+position-p.first, float64(id))
			mask.Set(row*shape[1]+position-p.first, 1)
		}
	}
	return ids, mask
}

// logits runs inference on a passage. Under causal_lm it keeps the logits of the texts' tokens from first to end.
func (r *rig) logits(p passage, first, end int) (history, error) {
	ids, mask := r.tokens(p)
	program, err := r.strategy.Compile(usualRows, func(rows int) (*strategies.Step, error) {
		t := r.session.NewTracer(r.ctx, rows)
		var mode trace.Mode
		if p.capacity > 0 {
			mode.Cache = &trace.Cache{Start: t.ScalarInput("start", tensor.Int32, false), Capacity: p.capacity}
		}
		masked := t.WithMask(t.Input("ids", ids.Type(), true), t.Input("mask", mask.Type(), true))
		outputs, err := t.NewPass(mode).Forward(r.use(), []*graph.Value{masked})
		if err != nil {
			return nil, err
		}
		logits := t.WithMask(outputs[0], nil)
		if r.task == abi.TaskCausalLM {
			logits = t.Call("slice", graph.Attrs{"axis": 1, "begin": first - p.first, "end": end - p.first}, logits)
		}
		if err := cmp.Or(checkLoops(t.Nodes()), checkSize(r.bytesOf(&recording{Tracer: t}))); err != nil {
			return nil, err
		}
		return t.Finish(logits)
	})
	if err != nil {
		return nil, err
	}
	defer program.Close()
	feed := program.Feeds[0]
	feed["ids"], feed["mask"] = ids, mask
	feed["start"], feed[trace.StepInput] = tensor.Scalar(tensor.Int32, float64(p.first)), tensor.Scalar(tensor.Int64, 0)
	outputs, err := program.Run(r.ctx, 0)
	if err != nil {
		return nil, err
	}
	when := "in inference"
	if first > 0 {
		when = fmt.Sprintf("counting from token %d", first)
	}
	return history{observation{when: when}.of(quantity{output, "logits"}, outputs[0][0])}, nil
}

// comparePassages wants two calls to give the same logits for the tokens from first to end.
func (r *rig) comparePassages(tested, baseline passage, first, end int, source string) error {
	got, err := r.logits(tested, first, end)
	if err != nil {
		return err
	}
	want, err := r.logits(baseline, first, end)
	if err != nil {
		return err
	}
	return got.differsFrom(want, r.tolerance()).against(source, "")
}

const notCausal = inapplicable("it has no task causal_lm")

var causalityCheck = check{
	name:     "causality",
	expected: "logits that do not depend on later tokens",
	fix:      "Before the softmax, hide each key whose index is greater than the query's entry of positions.",
	run: func(s *subject) error {
		if s.task != abi.TaskCausalLM {
			return notCausal
		}
		const shared = 3
		return s.withWeights(func(r *rig) error {
			return r.comparePassages(passage{end: exampleTokens, changedFrom: shared}, wholeText, 0, shared, "with other tokens after it")
		})
	},
}

var textPaddingCheck = check{
	name:     "mask",
	expected: "for each padded text the logits that it has alone",
	fix:      "Hide the keys where mask is false, and find a text's last token, or its length, by the mask.",
	run: func(s *subject) error {
		const length = 4
		return s.withWeights(func(r *rig) error {
			return r.comparePassages(passage{end: length, padding: exampleTokens - length}, passage{end: length}, 0, length, "without padding")
		})
	},
}

var cacheCheck = check{
	name:     "cache",
	expected: "the logits of the whole text from a prompt and then one token at a time",
	fix: "Pass through cache all that later tokens read, as keys and values, after their rotary embedding. Take every position from " +
		"positions, never from iota, and hide each key whose index is greater. The number of keys is that of cache's result.",
	run: func(s *subject) error {
		if s.task != abi.TaskCausalLM {
			return notCausal
		}
		// The prompt's padding is cached too, and then overwritten. The last call adds two tokens.
		calls := []passage{{end: 3, padding: 2}, {first: 3, end: 4}, {first: 4, end: 5}, {first: 5, end: exampleTokens}}
		return s.withWeights(func(r *rig) error {
			for _, call := range calls {
				call.capacity = exampleTokens
				if err := r.comparePassages(call, wholeText, call.first, call.end, "without the cache"); err != nil {
					return err
				}
			}
			return nil
		})
	},
}

var headCheck = check{
	name:     "head",
	expected: "a classifier's own variables in the collection head, and the others under the base prefix",
	run: func(s *subject) error {
		return s.withWeights(func(r *rig) error {
			isHead := func(v *strategies.Variable) bool { return slices.Contains(v.Collections, abi.HeadCollection) }
			if s.task == abi.TaskClassification && !slices.ContainsFunc(r.variables(), isHead) {
				return &fault{
					got: "no variable is in the collection head, so a checkpoint without a classifier would not load",
					fix: "Put the variables that only a classifier has in that collection.",
				}
			}
			return r.checkBasePrefix()
		})
	},
}

func (r *rig) checkBasePrefix() error {
	prefix := r.component.BasePrefix
	isBase := func(v *strategies.Variable) bool { return strings.HasPrefix(v.Name, prefix+".") }
	if prefix == "" || slices.ContainsFunc(r.variables(), isBase) {
		return nil
	}
	return &fault{
		got: fmt.Sprintf("no variable's name starts with its base prefix %q and a dot", prefix),
		fix: "Give the variables the names that the class with the head saves them under, prefix included.",
	}
}
