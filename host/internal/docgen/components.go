package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/host/internal/stock"
)

const componentsIntro = `# Stock components

The layers, losses, metrics and optimizers that every job can use, as the embedded module describes them. Names, defaults and
weight layouts are those of Keras, so weights move between the two by name.

[jobs.md](jobs.md) has the keys that every layer and optimizer takes, [training.md](training.md) what happens around
them, and the [reference cases](../testdata/reference/README.md#formulas) the exact formulas. The source is in
[plugins/](../plugins). A single value stands for a list of one, and a bound applies to each number of a list.
`

func stockComponents(ctx context.Context) ([]abi.Component, error) {
	wasm, err := stock.Wasm()
	if err != nil {
		return nil, err
	}
	registry, err := plugin.Open(ctx, plugin.Config{})
	if err != nil {
		return nil, err
	}
	defer registry.Close()
	module, err := registry.Load(ctx, "stock", wasm)
	if err != nil {
		return nil, err
	}
	byName := func(a, b abi.Component) int { return strings.Compare(a.Name, b.Name) }
	return slices.SortedFunc(slices.Values(module.Description.Components), byName), nil
}

func componentsPage(components []abi.Component) string {
	page := componentsIntro
	for _, section := range []struct {
		title string
		kind  abi.Kind
	}{{"Layers", abi.KindLayer}, {"Losses", abi.KindLoss}, {"Metrics", abi.KindMetric}, {"Optimizers", abi.KindOptimizer}} {
		var links []string
		var entries string
		for _, c := range components {
			if c.Kind == section.kind {
				links, entries = append(links, fmt.Sprintf("[`%s`](#%[1]s)", c.Name)), entries+componentEntry(c)
			}
		}
		if len(links) > 0 {
			page += "\n## " + section.title + "\n\n" + strings.Join(links, ", ") + "\n" + entries
		}
	}
	return page
}

func componentEntry(c abi.Component) string {
	entry := fmt.Sprintf("\n### `%s`\n\n%s\n", c.Name, prose(c.Doc))
	if facts := componentFacts(c); len(facts) > 0 {
		entry += "\n" + strings.Join(facts, " ") + "\n"
	}
	if len(c.Options) > 0 {
		entry += "\n" + row("option", "values", "default", "meaning") + row("---", "---", "---", "---") + optionRows("", c.Options)
	}
	return entry
}

func componentFacts(c abi.Component) []string {
	var facts []string
	if slices.ContainsFunc(c.Inputs, func(in abi.Input) bool { return in.Variadic }) {
		facts = append(facts, "It takes several `inputs`.")
	}
	if len(c.Variables) > 0 {
		facts = append(facts, "Variables: "+codeList(c.Variables)+".")
	}
	if c.Kind == abi.KindOptimizer {
		facts = append(facts, "The default `learning_rate` is "+literal(c.LearningRate)+".")
	}
	if c.Sparse {
		facts = append(facts, "It has a rule for sparse gradients.")
	}
	return facts
}

func optionRows(prefix string, options []abi.Option) string {
	var rows string
	for _, option := range options {
		initial := ""
		if option.Required {
			initial = "required"
		} else if option.Default != nil {
			initial = literal(option.Default)
		}
		rows += row("`"+prefix+option.Name+"`", allowedValues(option), initial, prose(option.Doc))
		rows += optionRows(prefix+option.Name+".", option.Fields)
	}
	return rows
}

func allowedValues(option abi.Option) string {
	if option.Type == abi.TypeString && len(option.Choices) > 0 {
		return codeList(option.Choices)
	}
	values := string(option.Type)
	relations := []string{"at least", "above", "at most", "below"}
	for i, bound := range []*float64{option.Min, option.Above, option.Max, option.Below} {
		if bound != nil {
			values += fmt.Sprintf(", %s %v", relations[i], *bound)
		}
	}
	if len(option.Choices) > 0 {
		values += "; or " + codeList(option.Choices)
	}
	return values
}
