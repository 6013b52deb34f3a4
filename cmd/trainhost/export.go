package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/safetext"
)

func newExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export DIR -o FILE.onnx",
		Short: "Write a finished run's model as ONNX",
		Long: `Write the model of a finished run as an ONNX file with an input for each column that it reads.
Its outputs are those that the losses read, or those of --output. With one of each they are x and y.
It scales and standardizes its inputs as training did, and takes batches of any size.

With --columns it takes a table's own columns by name, with their text, dates and gaps,
and gives probabilities and the class, or a regression's values.`,
		Example: `  trainhost export runs/cnn -o cnn.onnx
  trainhost export runs/churn --columns -o churn.onnx`,
	}
	path := cmd.Flags().StringP("out", "o", "", "write the ONNX `FILE`")
	requireFlags(cmd, "out")
	takesColumns := cmd.Flags().Bool("columns", false, "take the table's own columns, unencoded, and give probabilities and the class")
	var options host.OpenOptions
	addOutputFlag(cmd, &options)
	return withModel(cmd, &options, "take only batches of `N` rows (default: any number)", func(model *host.Model) error {
		if err := model.Export(cmd.Context(), *path, host.ExportOptions{BatchSize: options.BatchSize, Columns: *takesColumns}); err != nil {
			return err
		}
		if *takesColumns { // a notice has named its inputs and outputs
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "wrote %s\n", safetext.Line(*path))
			return err
		}
		rows := "batch"
		if options.BatchSize > 0 {
			rows = fmt.Sprint(options.BatchSize)
		}
		columns := slices.Concat(model.Inputs(), model.Outputs())
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "wrote %s: %s\n", safetext.Line(*path), describeColumns(columns, rows))
		return err
	})
}
