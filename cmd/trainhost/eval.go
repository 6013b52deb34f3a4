package main

import (
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
)

func newEvalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval DIR",
		Short: "Measure a finished run's loss, accuracy and metrics",
		Long: `Measure the model of a finished run on data that is prepared as its training data was.
Of a source that has several splits, the test split is used unless --split names another.`,
		Example: `  trainhost eval runs/cnn
  trainhost eval runs/cnn --data other.npz --json`,
	}
	source := cmd.Flags().String("data", "", "measure on `SOURCE` (default: the run's test split)")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	withModel(cmd, addRowFlags(cmd), batchSizeUsage, func(model *host.Model) error {
		result, err := model.Evaluate(cmd.Context(), *source)
		switch {
		case err != nil:
			return err
		case result.NoLoss && len(result.Metrics) == 0:
			return &host.JobError{Err: errors.New("the run's job has no loss and no metric, so there is nothing to measure; " +
				"`trainhost predict` gives its outputs")}
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), evaluationFields(result))
		}
		out := newTable(cmd.OutOrStdout())
		for name, value := range scores(&result) {
			out.row(name, value)
		}
		return out.Flush()
	})
	checkFlags := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		for _, name := range []string{"split", "set"} {
			if cmd.Flags().Changed(name) && *source == "" {
				return fmt.Errorf("--%s applies to the source of --data; name that too", name)
			}
		}
		return checkFlags(cmd, args)
	}
	return cmd
}

// evaluationFields has null for a number that JSON cannot hold, and leaves out a measure that does not apply.
func evaluationFields(e host.Evaluation) map[string]*float64 {
	fields := map[string]*float64{}
	add := func(name string, value float64) {
		if fields[name] = nil; !math.IsNaN(value) && !math.IsInf(value, 0) {
			fields[name] = &value
		}
	}
	for name, value := range map[string]float64{"accuracy": e.Accuracy, "mae": e.MeanAbsoluteError, "perplexity": e.Perplexity} {
		if !math.IsNaN(value) {
			add(name, value)
		}
	}
	for name, value := range e.PerLoss {
		add(name, value)
	}
	for name, value := range e.Metrics {
		add(name, value)
	}
	if !e.NoLoss {
		add("loss", e.Loss)
	}
	return fields
}
