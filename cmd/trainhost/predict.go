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
A classifier gives logits, or with --probabilities those.
A .csv or .parquet file also has each row's predicted class, an image's file name, and the columns of --keep.`,
		Example: `  trainhost predict runs/cnn --data photos -o classes.csv
  trainhost predict runs/churn --data new.csv --probabilities --keep customer_id -o churn.parquet
  trainhost predict runs/cnn --data x.npy -o y.npy
  trainhost predict runs/cnn --data photos --output flatten -o features.safetensors`,
	}
	source := cmd.Flags().String("data", "", "predict the rows of `SOURCE`")
	path := cmd.Flags().StringP("out", "o", "", "write a .csv, .parquet, .npy or .safetensors `FILE`")
	requireFlags(cmd, "data", "out")
	options := addRowFlags(cmd)
	cmd.Flags().BoolVar(&options.Probabilities, "probabilities", false, "give a classifier's probabilities in place of its logits")
	cmd.Flags().StringArrayVar(&options.Keep, "keep", nil, "copy the table's `COLUMN`, such as an id, to the output; may repeat")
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
