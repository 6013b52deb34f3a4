package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/safetext"
)

const batchSizeUsage = "compute at most `N` rows at a time (default: the job's batch size)"

// withModel completes a command that does its work with the model of the run that its argument names.
// Call it after adding the command's own flags, which may set options. usage describes --batch-size.
func withModel(cmd *cobra.Command, options *host.OpenOptions, usage string, work func(*host.Model) error) *cobra.Command {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var((*count)(&options.BatchSize), "batch-size", usage)
	flags.StringVar(&options.Device, "device", "cpu", "run on this `DEVICE`, whichever the run was trained on")
	completeWith(cmd, "device", job.DeviceNames)
	addResourceFlags(cmd, &options.Threads, &options.Limits)
	cmd.Args = arguments(1, 1, "one run directory")
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		if !flags.Changed("seed") {
			options.Seed = nil
		}
		screen := newConsole(cmd.ErrOrStderr())
		options.Logger = screen.logger()
		options.Download = showDownloads(screen)
		model, err := host.Open(cmd.Context(), args[0], *options)
		if err != nil {
			return err
		}
		defer model.Close()
		return work(model)
	})
	return cmd
}

// addRowFlags adds the flags that eval and predict share.
func addRowFlags(cmd *cobra.Command) *host.OpenOptions {
	options, flags := &host.OpenOptions{}, cmd.Flags()
	flags.StringVar(&options.Split, "split", "", "take the split `NAME` of a source that has several: train, val or test (default: test)")
	completeWith(cmd, "split", []string{"train", "val", "test"})
	flags.StringArrayVar(&options.Dialect, "set", nil,
		"say how the source is written with `KEY=VALUE`: data.encoding, data.separator, data.decimal, data.header, "+
			"data.date_order or data.sheet; may repeat")
	options.Seed = flags.Int64("seed", 0, "seed the random numbers that layers draw at inference with `N` (default: the job's seed)")
	return options
}

// addOutputFlag adds the flag that predict and export share.
func addOutputFlag(cmd *cobra.Command, options *host.OpenOptions) {
	cmd.Flags().StringArrayVar(&options.Outputs, "output", nil,
		"give the output of `LAYER`, or LAYER:OUTPUT; may repeat (default: all that the losses read)")
}

// describeColumns lists names and shapes, as in "x [batch, 4], y [batch, 3]".
func describeColumns(columns []host.Column, rows string) string {
	var parts []string
	for _, column := range columns {
		lengths := []string{rows}
		for _, length := range column.Shape {
			lengths = append(lengths, strconv.Itoa(length))
		}
		parts = append(parts, fmt.Sprintf("%s [%s]", safetext.Line(column.Name), strings.Join(lengths, ", ")))
	}
	return strings.Join(parts, ", ")
}

func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		_ = cmd.MarkFlagRequired(name) // fails only for a flag that does not exist
	}
}
