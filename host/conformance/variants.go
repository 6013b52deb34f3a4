package conformance

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	maxVariants = 64
	// switchedOn is tried for a number whose default of 0 turns a feature off, as with momentum.
	switchedOn = 0.1
)

// variant is a way to use a component. The one without a label has its examples, and each other one a single change.
type variant struct {
	label   string
	options map[string]any
	inputs  []abi.Input
	// firstStep is the global_step that its runs start at.
	firstStep int
	// task is an architecture's, and hasOtherOptions says that more than its task differs from the examples.
	task            string
	hasOtherOptions bool
}

func variantsOf(component abi.Component, set map[string]any) []variant {
	if component.Kind == abi.KindArchitecture {
		return architectureVariants(component, set)
	}
	base := variant{options: examplesOf(component.Options), inputs: component.Inputs}
	maps.Copy(base.options, set)
	variants := []variant{base}
	for _, option := range component.Options {
		if _, fixed := set[option.Name]; fixed {
			continue
		}
		for _, value := range alternatives(option) {
			changed := variant{label: fmt.Sprintf("%s=%v", option.Name, value), options: maps.Clone(base.options), inputs: base.inputs}
			changed.options[option.Name] = value
			variants = append(variants, changed)
		}
	}
	if component.Tally && len(base.inputs) > 1 && base.inputs[1].DType == "any" {
		variants = append(variants, withClassNumbers(base))
	}
	if component.Kind != abi.KindLayer {
		return variants
	}
	if first := slices.IndexFunc(base.inputs, func(input abi.Input) bool { return input.Optional }); first > 0 {
		variants = append(variants, variant{label: "no " + base.inputs[first].Name, options: base.options, inputs: base.inputs[:first]})
	}
	if last := base.inputs[len(base.inputs)-1]; last.Variadic {
		last.Name += " (repeated)"
		variants = append(variants, variant{label: "more inputs", options: base.options, inputs: append(slices.Clone(base.inputs), last)})
	}
	return variants
}

func examplesOf(options []abi.Option) map[string]any {
	examples := map[string]any{}
	for _, option := range options {
		if option.Example != nil {
			examples[option.Name] = option.Example
		} else if option.Type == abi.TypeRecord && option.Required {
			examples[option.Name] = examplesOf(option.Fields)
		}
	}
	return examples
}

// alternatives returns an option's values worth trying, apart from the one that the examples use.
func alternatives(option abi.Option) []any {
	values, usual := []any{option.Default}, option.Example
	if usual == nil {
		usual = option.Default
	}
	switch {
	case option.Type == abi.TypeBool:
		values = []any{true, false}
	case len(option.Choices) > 0:
		values = nil
		for _, choice := range option.Choices {
			values = append(values, choice)
		}
	case option.Type == abi.TypeFloat && fmt.Sprint(usual) == "0":
		values = append(values, switchedOn)
	}
	return slices.DeleteFunc(values[:min(len(values), 2*maxVariants)], func(value any) bool {
		_, err := job.BindOptions(abi.Component{Options: []abi.Option{option}}, map[string]any{option.Name: value})
		return value == nil || err != nil || fmt.Sprint(value) == fmt.Sprint(usual)
	})
}

// someSibling reports whether holds is true for the component with other options. It acquits a weight or an input that only
// some options use. So it also guesses at numbers, and tries those that the user has fixed: a sibling's failure counts for nothing.
func (s *subject) someSibling(holds func(*subject) bool) bool {
	if s.is(abi.KindArchitecture) { // The defaults of its options describe a model of full size.
		return false
	}
	choices := []map[string]any{s.given}
	allOn := maps.Clone(s.given)
	for _, option := range s.component.Options {
		for _, value := range guesses(option) {
			changed := maps.Clone(s.given)
			changed[option.Name] = value
			choices = append(choices, changed)
			if value == true || value == switchedOn {
				allOn[option.Name] = value
			}
		}
	}
	choices = append(choices[:min(len(choices), maxVariants)], allOn)
	inputs := s.inputs
	if s.is(abi.KindLayer) && len(inputs) < len(s.component.Inputs) {
		inputs = s.component.Inputs
	}
	for _, given := range choices {
		options, err := job.BindOptions(s.component.Component, given)
		if err != nil || s.ctx.Err() != nil || (len(inputs) == len(s.inputs) && reflect.DeepEqual(options, s.options)) {
			continue
		}
		if holds(&subject{suite: s.suite, component: s.component, options: options, given: given, inputs: inputs, definite: s.definite}) {
			return true
		}
	}
	return false
}

// guesses returns values that may switch an option's feature on or off.
func guesses(option abi.Option) []any {
	values := append(alternatives(option), option.Example, option.Default)
	switch option.Type {
	case abi.TypeInt:
		values = append(values, 1, 2)
	case abi.TypeFloat:
		values = append(values, switchedOn)
	}
	return slices.DeleteFunc(values, func(value any) bool { return value == nil })
}

// allInputs stands for the position of every input.
const allInputs = -1

// withLongerRows returns the subject with twice the length along the first axis of an input's rows.
func (s *subject) withLongerRows(input int) *subject {
	return s.withRows(func(i int, row tensor.Shape) tensor.Shape {
		if len(row) > 0 && (input == i || input == allInputs) {
			return row.With(0, 2*row[0])
		}
		return row
	})
}

// withRows returns the subject with other shapes for its inputs' rows.
func (s *subject) withRows(reshape func(i int, row tensor.Shape) tensor.Shape) *subject {
	other := *s
	other.inputs = slices.Clone(s.inputs)
	for i := range other.inputs {
		other.inputs[i].Shape = []int64{}
		for _, length := range reshape(i, s.rowShape(i)) {
			other.inputs[i].Shape = append(other.inputs[i].Shape, int64(length))
		}
	}
	return &other
}
