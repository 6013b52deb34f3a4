package main

import (
	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/job"
)

const batchSizeUsage = "compute `N` rows at a time (default: the job's batch size)"

// withModel completes a command that does its work with the model of the run that its argument names.
// Call it after adding the command's own flags. usage describes --batch-size.
func withModel(cmd *cobra.Command, usage string, work func(*host.Model, host.OpenOptions) error) *cobra.Command {
	var options host.OpenOptions
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var((*count)(&options.BatchSize), "batch-size", usage)
	flags.StringVar(&options.Device, "device", "cpu", "run on this `DEVICE`, whichever the run was trained on")
	completeWith(cmd, "device", job.DeviceNames)
	addResourceFlags(cmd, &options.Threads, &options.Limits)
	cmd.Args = arguments(1, 1, "one run directory")
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		options.Logger = newConsole(cmd.ErrOrStderr()).logger()
		model, err := host.Open(cmd.Context(), args[0], options)
		if err != nil {
			return err
		}
		defer model.Close()
		return work(model, options)
	})
	return cmd
}

func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		_ = cmd.MarkFlagRequired(name) // fails only for a flag that does not exist
	}
}
