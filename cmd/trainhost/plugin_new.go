package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/internal/pluginbuild"
)

func newPluginNewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "new NAME",
		Short:   "Write the folder NAME, with a working plugin, its SDK and a job that uses it",
		Example: "  trainhost plugin new my-layer --lang go --kind layer",
		Args:    arguments(1, 1, "a name for the plugin"),
	}
	var plugin pluginbuild.Scaffold
	choice := func(value *string, flag, initial string, choices []string) {
		cmd.Flags().StringVar(value, flag, initial, "one of "+strings.Join(choices, ", "))
		completeWith(cmd, flag, choices)
	}
	choice(&plugin.Language, "lang", "go", pluginbuild.ScaffoldLanguages())
	choice(&plugin.Kind, "kind", "layer", pluginbuild.ScaffoldKinds())
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		plugin.Name = args[0]
		return plugin.Check()
	}
	cmd.RunE = action(func(cmd *cobra.Command, _ []string) error {
		if err := plugin.Write("."); err != nil {
			return err
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), `Created %[1]s. Next:
  trainhost plugin build %[1]s -o %[1]s.wasm
  trainhost plugin test %[1]s.wasm
  trainhost run %[1]s/job.yaml --plugin %[1]s.wasm
`, plugin.Name)
		return err
	})
	return cmd
}
