package main

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/internal/pluginbuild"
	"github.com/trainhost/trainhost/internal/safetext"
)

func newPluginBuildCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "build DIR",
		Short:   "Compile a plugin's source to a WebAssembly module",
		Example: "  trainhost plugin build ./plugins/batchnorm -o bn.wasm",
		Args:    arguments(1, 1, "the folder that holds the plugin's source"),
	}
	output := cmd.Flags().StringP("output", "o", "", "write the module to `FILE` (default: the folder's name, with .wasm)")
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		if *output == "" {
			dir, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			*output = filepath.Base(dir) + ".wasm"
		}
		if err := pluginbuild.Build(cmd.Context(), args[0], *output); err != nil {
			return err
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), safetext.Line(*output))
		return err
	})
	return cmd
}
