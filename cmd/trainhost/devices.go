package main

import (
	"context"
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
		Use:   "devices",
		Short: "List the devices that a job can run on",
		Example: "  trainhost devices\n  trainhost devices --device cuda\n  trainhost devices --device pjrt:/opt/xla/xla_cpu_pjrt.so\n" +
			"  trainhost run --device reference --steps 3",
		Args: arguments(0, 0, "none"),
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			kernels, err := cpu.Kernels()
			if err != nil {
				return err
			}
			t := newTable(cmd.OutOrStdout())
			t.row("cpu", fmt.Sprintf("%s, %s kernels, threads: %d (the default device)", runtime.GOARCH, kernels, runtime.GOMAXPROCS(0)))
			t.row("reference", "slow and unfused, with float64 arithmetic, for checking the others")
			switch named {
			case "cuda":
				err = listCUDA(cmd.Context(), t)
			case "":
				if err := listCUDA(cmd.Context(), t); err != nil { // most machines have no GPU
					t.row("cuda", "not available: "+err.Error())
				}
				fallthrough
			case "pjrt":
				err = listDefaultPJRT(cmd.Context(), t)
			case "cpu", "reference":
			default:
				err = listLibrary(cmd.Context(), t, "pjrt", pjrt.Config{Library: strings.TrimPrefix(named, "pjrt:")})
			}
			return errors.Join(t.Flush(), err)
		}),
	}
	cmd.Flags().StringVar(&named, "device", "", "list the devices of this `DEVICE`, cuda or pjrt:PATH, and fail if it has none")
	return cmd
}

func listCUDA(ctx context.Context, t table) error {
	config, err := pjrt.FindCUDA(ctx)
	if err != nil {
		return err
	}
	return listLibrary(ctx, t, "cuda", config)
}

// listDefaultPJRT lists the library that a job would get without naming one.
func listDefaultPJRT(ctx context.Context, t table) error {
	library := os.Getenv(pjrt.LibraryVariable)
	if library == "" {
		library = pjrt.FindTPU(ctx)
	}
	if library == "" {
		t.row("pjrt", "no library found; name one with --device pjrt:PATH or "+pjrt.LibraryVariable)
		return nil
	}
	err := listLibrary(ctx, t, "pjrt", pjrt.Config{Library: library})
	if errors.Is(err, pjrt.ErrNoTPU) {
		t.row("pjrt", library+" is installed, but this machine has no TPU")
		return nil
	}
	return err
}

func listLibrary(ctx context.Context, t table, name string, config pjrt.Config) error {
	device, info, err := pjrt.Open(ctx, config, pjrt.StartTime)
	if err != nil {
		return err
	}
	t.row(name, fmt.Sprintf("%s, platform %s, API %s", config.Library, info.Platform, info.Version))
	for i, kind := range info.Kinds {
		t.row("", fmt.Sprintf("device %d: %s", i, kind))
	}
	return device.Close()
}
