package main

import "github.com/spf13/cobra"

func newPluginCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "plugin",
		Short: "Build and inspect plugins",
		Example: `  trainhost plugin build ./plugins/batchnorm -o bn.wasm
  trainhost plugin inspect bn.wasm`,
	}, newPluginBuildCommand(), newPluginInspectCommand())
}
