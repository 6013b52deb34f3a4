package main

import "github.com/spf13/cobra"

func newPluginCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "plugin",
		Short: "Create, build, inspect and test plugins",
		Example: `  trainhost plugin new my-layer --lang go --kind layer
  trainhost plugin build ./plugins/batchnorm -o bn.wasm
  trainhost plugin inspect bn.wasm
  trainhost plugin test bn.wasm`,
	}, newPluginNewCommand(), newPluginBuildCommand(), newPluginInspectCommand(), newPluginTestCommand())
}
