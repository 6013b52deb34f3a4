package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/safetext"
)

func newPredictCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "predict DIR --data SOURCE -o FILE",
		Short: "Write a finished run's outputs for some data",
		Long: `Write the outputs that the losses read, or those of --output, for each row of a source, in order.
The source needs only the inputs that they depend on.
Of a source that has several splits, the test split is used unless --split names another.
A .csv file also has each row's predicted class, and an image's file name.`,
		Example: `  trainhost predict runs/cnn --data photos -o classes.csv
  trainhost predict runs/cnn --data x.npy -o y.npy
  trainhost predict runs/cnn --data photos --output flatten -o features.safetensors`,
	}
	source := cmd.Flags().String("data", "", "predict the rows of `SOURCE`")
	path := cmd.Flags().StringP("out", "o", "", "write a .npy, .csv or .safetensors `FILE`")
	requireFlags(cmd, "data", "out")
	options := addRowFlags(cmd)
	addOutputFlag(cmd, options)
	return withModel(cmd, options, batchSizeUsage, func(model *host.Model) error {
		rows, err := model.PredictFile(cmd.Context(), *source, *path)
		if err == nil {
			outputs := describeColumns(model.Outputs(), fmt.Sprint(rows))
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "wrote %s: %s\n", safetext.Line(*path), outputs)
		}
		return err
	})
}
