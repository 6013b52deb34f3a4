package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/devices/pjrt"
)

func newDevicesCommand() *cobra.Command {
	var named string
	cmd := &cobra.Command{
		Use:     "devices",
		Short:   "List the devices that a job can run on",
		Example: "  trainhost devices\n  trainhost devices --device pjrt:/opt/xla/xla_cuda_plugin.so\n  trainhost run --device reference --steps 3",
		Args:    arguments(0, 0, "none"),
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			kernels, err := cpu.Kernels()
			if err != nil {
				return err
			}
			t := newTable(cmd.OutOrStdout())
			t.row("cpu", fmt.Sprintf("%s, %s kernels, threads: %d (the default device)", runtime.GOARCH, kernels, runtime.GOMAXPROCS(0)))
			t.row("reference", "slow and unfused, with float64 arithmetic, for checking the others")
			library := cmp.Or(strings.TrimPrefix(named, "pjrt:"), os.Getenv(pjrt.LibraryVariable))
			if library == "" {
				library = pjrt.FindTPU(cmd.Context())
			}
			if library == "" {
				t.row("pjrt", "no library found; name one with --device pjrt:PATH or "+pjrt.LibraryVariable)
				return t.Flush()
			}
			device, info, err := pjrt.New(pjrt.Config{Library: library})
			if err != nil {
				return errors.Join(t.Flush(), err)
			}
			t.row("pjrt", fmt.Sprintf("%s, platform %s, API %s", library, info.Platform, info.Version))
			for i, kind := range info.Kinds {
				t.row("", fmt.Sprintf("device %d: %s", i, kind))
			}
			return errors.Join(t.Flush(), device.Close())
		}),
	}
	cmd.Flags().StringVar(&named, "device", "", "list the devices of the library at `pjrt:PATH`")
	return cmd
}
