package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/safetext"
)

func newExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export DIR -o FILE.onnx",
		Short: "Write a finished run's model as ONNX",
		Long: `Write the model of a finished run as an ONNX file with the input x and the output y.
It scales and standardizes x as training did, and takes batches of any size.`,
		Example: `  trainhost export runs/cnn -o cnn.onnx`,
	}
	path := cmd.Flags().StringP("out", "o", "", "write the ONNX `FILE`")
	requireFlags(cmd, "out")
	var options host.OpenOptions
	return withModel(cmd, &options, "take only batches of `N` rows (default: any number)", func(model *host.Model) error {
		if err := model.Export(cmd.Context(), *path, host.ExportOptions{BatchSize: options.BatchSize}); err != nil {
			return err
		}
		batch := func(row []int) string {
			dims := append([]string{"batch"}, strings.Fields(strings.Trim(fmt.Sprint(row), "[]"))...)
			if options.BatchSize > 0 {
				dims[0] = fmt.Sprint(options.BatchSize)
			}
			return strings.Join(dims, ", ")
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "wrote %s: x [%s], y [%s]\n", safetext.Line(*path), batch(model.InputShape()), batch(model.OutputShape()))
		return err
	})
}
