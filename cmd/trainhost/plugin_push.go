package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
)

func newPluginPushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push FILE.wasm|FILE.py oci://REGISTRY/NAME:TAG",
		Short: "Upload a module to an OCI registry",
		Long: `Check that a module loads, upload it as a Wasm artifact, and print its reference with the digest.
That reference then names the module in --plugin and in a job's plugins.
The login is the one that "docker login" or "oras login" has stored.`,
		Example: `  trainhost plugin push lion.wasm oci://ghcr.io/me/lion:1.0
  trainhost plugin push signum.py oci://localhost:5000/signum:dev`,
		Args: arguments(2, 2, "a module and oci://REGISTRY/NAME:TAG"),
	}
	var options host.Options
	addLimitFlags(cmd.Flags(), &options.Limits)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		options.Logger = newConsole(cmd.ErrOrStderr()).logger()
		pinned, err := host.PushPlugin(cmd.Context(), args[0], args[1], options)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), pinned)
		return err
	})
	return cmd
}
