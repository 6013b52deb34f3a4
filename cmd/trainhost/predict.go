package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/safetext"
	"github.com/trainhost/trainhost/internal/tensor"
)

func newPredictCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "predict DIR --data SOURCE -o FILE",
		Short: "Write a finished run's outputs for some data",
		Long: `Write the last layer's outputs for each row of a source, in order. The source needs no labels.
Of one that has several splits, the test split is used unless --split names another.
A .csv file also has each row's predicted class, and an image's file name.`,
		Example: `  trainhost predict runs/cnn --data photos -o classes.csv
  trainhost predict runs/cnn --data x.npy -o y.npy`,
	}
	source := cmd.Flags().String("data", "", "predict the rows of `SOURCE`")
	path := cmd.Flags().StringP("out", "o", "", "write a .npy, .csv or .safetensors `FILE`")
	requireFlags(cmd, "data", "out")
	return withModel(cmd, addRowFlags(cmd), batchSizeUsage, func(model *host.Model) error {
		rows, err := model.PredictFile(cmd.Context(), *source, *path)
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "wrote %s: y %v\n", safetext.Line(*path), append(tensor.Shape{rows}, model.OutputShape()...))
		}
		return err
	})
}
