package main

import "github.com/spf13/cobra"

func newPluginCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "plugin",
		Short: "Create, build, inspect, test and share plugins",
		Example: `  trainhost plugin new my-layer --lang go --kind layer
  trainhost plugin build ./plugins/batchnorm -o bn.wasm
  trainhost plugin inspect bn.wasm
  trainhost plugin test bn.wasm
  trainhost plugin push bn.wasm oci://ghcr.io/me/bn:1.0`,
	}, newPluginNewCommand(), newPluginBuildCommand(), newPluginInspectCommand(), newPluginTestCommand(), newPluginPushCommand())
}
