package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/pluginbuild"
	"github.com/trainhost/trainhost/internal/safetext"
	"github.com/trainhost/trainhost/internal/sandbox"
)

func newPluginBuildCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "build DIR|FILE.py",
		Short:   "Compile a plugin's source to a WebAssembly module",
		Example: "  trainhost plugin build ./plugins/batchnorm -o bn.wasm\n  trainhost plugin build signum.py",
		Args:    arguments(1, 1, "the folder that holds the plugin's source, or a Python file"),
	}
	output := cmd.Flags().StringP("output", "o", "", "write the module to `FILE` (default: the source's name, with .wasm)")
	var limits host.Limits
	addLimitFlags(cmd.Flags(), &limits)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		if *output == "" {
			dir, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			*output = strings.TrimSuffix(filepath.Base(dir), ".py") + ".wasm"
		}
		options := pluginbuild.Options{
			Limits: sandbox.Limits{ModuleSize: limits.ModuleSize, Memory: limits.PluginMemory, Output: limits.PluginOutput, Time: limits.PluginTime},
			Logger: newConsole(cmd.ErrOrStderr()).logger(),
		}
		if err := pluginbuild.BuildWith(cmd.Context(), args[0], *output, options); err != nil {
			return err
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), safetext.Line(*output))
		return err
	})
	return cmd
}
