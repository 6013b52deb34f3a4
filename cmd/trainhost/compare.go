package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/safetext"
)

func newCompareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare DIR...",
		Short: "Rank runs and sweeps, best first",
		Long: `Rank runs by the score of the model that each saved, and show the settings in which they differ.
A DIR is a run, a sweep or a folder of those. Runs that differ only in their seed share a row.`,
		Example: `  trainhost compare runs
  trainhost compare sweeps/optimizers runs/baseline -o compare.html
  trainhost compare runs --by accuracy --target 0.9 --json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || slices.Contains(args, "") {
				return errors.New("compare needs run directories, sweeps or folders of runs")
			}
			return nil
		},
		PreRunE: func(cmd *cobra.Command, _ []string) error { return refuseEmpty(cmd.Flags()) },
	}
	var options host.CompareOptions
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.By, "by", "", "rank by `SCORE`, such as accuracy, val_loss, train_loss or a metric (default: the test loss)")
	flags.StringVar(&options.Mode, "mode", "", "say that `min|max` is best, for a metric that does not")
	flags.StringVar(&options.Target, "target", "", "count steps and seconds to `[SCORE=]VALUE` (default: one that the best rows reach)")
	asJSON := flags.Bool("json", false, "print JSON, with one object a run")
	page := flags.StringP("out", "o", "", "also write a page with the curves to `FILE.html`")
	completeWith(cmd, "mode", []string{"min", "max"})
	cmd.RunE = action(func(cmd *cobra.Command, dirs []string) error {
		comparison, err := host.Compare(cmd.Context(), dirs, options)
		if err != nil {
			return err
		}
		if *page != "" {
			if err := comparison.WritePage(*page); err != nil {
				return err
			}
			defer fmt.Fprintln(cmd.ErrOrStderr(), "wrote", safetext.Line(*page))
		}
		if !*asJSON {
			return printTables(cmd.OutOrStdout(), comparison)
		}
		printNotes(cmd.ErrOrStderr(), comparison.Notes)
		for _, table := range comparison.Tables {
			printNotes(cmd.ErrOrStderr(), table.Notes)
		}
		return printJSON(cmd.OutOrStdout(), comparison.Runs)
	})
	return cmd
}

// printComparison prints what `trainhost compare` does without flags, but for the seconds.
// So a resumed sweep prints what an unbroken one does.
func printComparison(ctx context.Context, w io.Writer, dirs ...string) error {
	comparison, err := host.Compare(ctx, dirs, host.CompareOptions{OmitSeconds: true})
	if err != nil {
		return err
	}
	return printTables(w, comparison)
}

func printTables(w io.Writer, comparison *host.Comparison) error {
	var out bytes.Buffer
	printNotes(&out, comparison.Notes)
	for _, t := range comparison.Tables {
		if out.Len() > 0 {
			fmt.Fprintln(&out)
		}
		fmt.Fprintf(&out, "%s\n\n", t.Title)
		rows := newTable(&out)
		rows.row(t.Head...)
		for _, row := range t.Rows {
			rows.row(row...)
		}
		_ = rows.Flush() // a buffer takes every write
		if len(t.Notes) > 0 {
			fmt.Fprintln(&out)
		}
		printNotes(&out, t.Notes)
	}
	_, err := out.WriteTo(w)
	return err
}

func printNotes(w io.Writer, notes []string) {
	for _, note := range notes {
		fmt.Fprintln(w, note)
	}
}
