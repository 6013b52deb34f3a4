package conformance

import (
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/job"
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
}

func variantsOf(component abi.Component, set map[string]any) []variant {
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
		variants = append(variants, variant{"no " + base.inputs[first].Name, base.options, base.inputs[:first]})
	}
	if last := base.inputs[len(base.inputs)-1]; last.Variadic {
		last.Name += " (repeated)"
		variants = append(variants, variant{"more inputs", base.options, append(slices.Clone(base.inputs), last)})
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
