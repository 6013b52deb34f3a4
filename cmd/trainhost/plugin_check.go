package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/conformance"
)

func newPluginTestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test FILE.wasm|FILE.py|oci://REGISTRY/NAME:TAG",
		Short: "Check a module's gradients, state, numerics, precision and behaviour on replicas",
		Example: `  trainhost plugin test bn.wasm
  trainhost plugin test bn.wasm --component batch_norm --set batch_norm.momentum=0.5
  trainhost plugin test block.wasm --plugin attention.wasm --json`,
		Args: arguments(1, 1, "one module"),
	}
	var options conformance.Options
	flags := cmd.Flags()
	asJSON := flags.Bool("json", false, "print the report as JSON")
	flags.StringSliceVar(&options.Components, "component", nil, "check only the component called `NAME`; may repeat")
	flags.StringArrayVar(&options.Plugins, "plugin", nil, "also load `FILE.wasm` or oci://..., whose layers the module calls; may repeat")
	assignments := flags.StringArray("set", nil, "fix an option, as `COMPONENT.OPTION=VALUE`; may repeat")
	addLimitFlags(flags, &options.Limits)
	addTraceLimitFlags(flags, &options.Limits)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) (err error) {
		if options.Set, err = parseComponentOptions(*assignments); err != nil {
			return &host.JobError{Err: err}
		}
		options.Logger = newConsole(cmd.ErrOrStderr()).logger()
		report, err := conformance.Run(cmd.Context(), args[0], options)
		switch {
		case err != nil:
		case *asJSON:
			err = printJSON(cmd.OutOrStdout(), report)
		default:
			_, err = fmt.Fprintln(cmd.OutOrStdout(), report)
		}
		if err == nil && !report.Passed {
			return errors.New(args[0] + " does not conform")
		}
		return err
	})
	return cmd
}

func parseComponentOptions(assignments []string) (map[string]map[string]any, error) {
	set := map[string]map[string]any{}
	for _, assignment := range assignments {
		path, text, hasValue := strings.Cut(assignment, "=")
		component, option, hasOption := strings.Cut(path, ".")
		if !hasValue || !hasOption {
			return nil, fmt.Errorf("--set %s: write COMPONENT.OPTION=VALUE, such as dense.units=8", assignment)
		}
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			return nil, fmt.Errorf("--set %s: the value is not YAML: %s", assignment, yaml.FormatError(err, false, false))
		}
		if set[component] == nil {
			set[component] = map[string]any{}
		}
		set[component][option] = value
	}
	return set, nil
}
