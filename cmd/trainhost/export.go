package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/safetext"
)

func newExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export DIR -o PATH",
		Short: "Write a finished run's model as ONNX, GGUF, or a folder for transformers or PEFT",
		Long: `Write the model of a finished run as an ONNX file with an input for each column that it reads.
Its outputs are those that the losses read, or those of --output. With one of each they are x and y.
It scales and standardizes its inputs as training did, and takes batches of any size.

With --columns it takes a table's own columns by name, with their text, dates and gaps,
and gives probabilities and the class, or a regression's values.

A run with a pretrained model has other formats, each with the tokenizer: hf is a folder for
transformers, peft a folder with only the LoRA adapter, and gguf a language model for llama.cpp.`,
		Example: `  trainhost export runs/cnn -o cnn.onnx
  trainhost export runs/churn --columns -o churn.onnx
  trainhost export runs/chat --format hf -o chat-model
  trainhost export runs/chat -o chat.gguf`,
	}
	path := cmd.Flags().StringP("out", "o", "", "write the file or folder `PATH`")
	requireFlags(cmd, "out")
	format := cmd.Flags().String("format", "", "write the `FORMAT` onnx, hf, peft or gguf (default: gguf for a .gguf file, else onnx)")
	completeWith(cmd, "format", []string{"onnx", "hf", "peft", "gguf"})
	dtype := cmd.Flags().String("dtype", "", "store a pretrained model's weights as `DTYPE`: float32 (the default), float16 or bfloat16")
	completeWith(cmd, "dtype", []string{"float32", "float16", "bfloat16"})
	takesColumns := cmd.Flags().Bool("columns", false, "take the table's own columns, unencoded, and give probabilities and the class")
	var options host.OpenOptions
	addOutputFlag(cmd, &options)
	return withModel(cmd, &options, "take only batches of `N` rows (default: any number)", func(model *host.Model) error {
		settings := host.ExportOptions{BatchSize: options.BatchSize, Columns: *takesColumns, Format: *format, DType: *dtype}
		if err := model.Export(cmd.Context(), *path, settings); err != nil {
			return err
		}
		// With --columns, a notice has named the inputs and outputs.
		isONNX := *format == "onnx" || (*format == "" && !strings.EqualFold(filepath.Ext(*path), ".gguf"))
		if *takesColumns || !isONNX {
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
