package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host"
)

func newPluginInspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect FILE.wasm|FILE.py|oci://REGISTRY/NAME:TAG",
		Short: "List a module's components and their options",
		Example: `  trainhost plugin inspect bn.wasm
  trainhost plugin inspect bn.wasm --json`,
		Args: arguments(1, 1, "one module"),
	}
	var options host.Options
	asJSON := cmd.Flags().Bool("json", false, "print the module's description as JSON")
	addLimitFlags(cmd.Flags(), &options.Limits)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		options.Logger = newConsole(cmd.ErrOrStderr()).logger()
		module, err := host.Inspect(cmd.Context(), args[0], options)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), module)
		}
		return printModule(cmd.OutOrStdout(), args[0], module)
	})
	return cmd
}

func printModule(w io.Writer, path string, module host.Module) error {
	t := newTable(w)
	t.row(fmt.Sprintf("%s, %s, SHA-256 %s", path, formatBytes(module.Size), module.SHA256))
	for _, c := range module.Components {
		t.row()
		t.row(strings.TrimSuffix(fmt.Sprintf("%s (%s): %s", c.Name, c.Kind, c.Doc), ": "))
		var inputs []string
		for _, input := range c.Inputs {
			inputs = append(inputs, describeInput(input))
		}
		for _, list := range []struct {
			name  string
			items []string
		}{{"inputs", inputs}, {"outputs", c.Outputs}, {"variables", c.Variables}, {"hooks", c.Hooks}, {"tasks", c.Tasks}} {
			if len(list.items) > 0 {
				t.row("  " + list.name + ": " + strings.Join(list.items, ", "))
			}
		}
		if c.OwnLoss {
			t.row("  a job with it needs no loss")
		}
		if c.LearningRate > 0 {
			t.row("  learning_rate", "float", fmt.Sprint(c.LearningRate), "A number or a schedule.")
		}
		printOptions(t, "  ", c.Options)
	}
	return t.Flush()
}

func describeInput(input abi.Input) string {
	facts := cmp.Or(input.DType, "float")
	if input.Optional {
		facts += ", optional"
	}
	if input.Variadic {
		facts += ", may repeat"
	}
	return fmt.Sprintf("%s (%s)", input.Name, facts)
}

func printOptions(t table, prefix string, options []abi.Option) {
	for _, option := range options {
		fallback := "-"
		if option.Required {
			fallback = "required"
		} else if option.Default != nil {
			text, _ := json.Marshal(option.Default) // it came from JSON
			fallback = string(text)
		}
		t.row(prefix+option.Name, describeType(option), fallback, option.Doc)
		printOptions(t, prefix+option.Name+".", option.Fields)
	}
}

func describeType(option abi.Option) string {
	if len(option.Choices) > 0 {
		return strings.Join(option.Choices, "|")
	}
	text := string(option.Type)
	for i, bound := range []*float64{option.Min, option.Above, option.Max, option.Below} {
		if bound != nil {
			text += fmt.Sprintf(" %s%.15g", []string{">=", ">", "<=", "<"}[i], *bound)
		}
	}
	return text
}
