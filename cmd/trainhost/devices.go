package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/devices/cpu"
)

func newDevicesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "devices",
		Short:   "List the devices that a job can run on",
		Example: "  trainhost devices\n  trainhost run --device reference --steps 3",
		Args:    arguments(0, 0, "none"),
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			kernels, err := cpu.Kernels()
			if err != nil {
				return err
			}
			t := newTable(cmd.OutOrStdout())
			t.row("cpu", fmt.Sprintf("%s, %s kernels, threads: %d (the default device)", runtime.GOARCH, kernels, runtime.GOMAXPROCS(0)))
			t.row("reference", "slow and unfused, with float64 arithmetic, for checking the others")
			return t.Flush()
		}),
	}
}
