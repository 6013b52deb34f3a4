package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
)

const mostThreads = 4096

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [JOB.yaml]",
		Short: "Train a job",
		Long: `Train a job, and write the model and its metrics to a run directory.

With no job file, train a small batch-normalized network on generated images,
or with --data a model chosen for that table, text or set of images.
With --pretrained, fine-tune that model on the data's chats, texts or labels.
Flags beat the job file.`,
		Example: `  trainhost run
  trainhost run --pretrained hf:HuggingFaceTB/SmolLM2-135M-Instruct --data chats.jsonl
  trainhost run --plugin bn.wasm
  trainhost run examples/cnn.yaml --data fashion-mnist --out runs/cnn
  trainhost run --out runs/cnn --resume --epochs 10
  trainhost run examples/cnn.yaml --strategy mirrored --replicas 2 --set model.bn1.momentum=0.95
  mpirun -n 8 trainhost run examples/cnn.yaml --strategy multi_worker`,
		Args: arguments(0, 1, "one job file"),
	}
	var options host.Options
	loadJob := addRunFlags(cmd, &options)
	cmd.Flags().BoolVar(&options.Resume, "resume", false, "continue the run in --out's directory, or start it if there is none")
	cmd.Flags().BoolVar(&options.Profile, "profile", false, "print the time of each layer and kernel at the end")
	cmd.RunE = onEveryRank(cmd, &options, func(cmd *cobra.Command, args []string) error {
		job, err := loadOnRank(cmd, args, options, loadJob)
		if err != nil {
			return err
		}
		screen := newConsole(cmd.ErrOrStderr())
		options.Logger, options.Progress = screen.logger(), newMeter(screen).update
		options.Download = showDownloads(screen)
		result, err := trainUntilInterrupted(cmd.Context(), job, options)
		screen.showStatus("")
		if err != nil || options.Cluster.Rank() > 0 {
			return err
		}
		return printResult(cmd.OutOrStdout(), result)
	})
	return cmd
}

// addRunFlags adds the flags that run and explain share, and returns a function that loads the job with them.
func addRunFlags(cmd *cobra.Command, options *host.Options) jobLoader {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&options.Dir, "out", "o", "", "write the run to `DIR` (default: a new folder under runs)")
	loadJob := addJobFlags(cmd)
	flags.StringSliceVar(&options.AllowRegistries, "allow-registry", nil, "let the job file pull plugins from `HOST`; may repeat")
	addResourceFlags(cmd, &options.Threads, &options.Limits)
	checkFlags := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if options.Resume && options.Dir == "" {
			return errors.New("--resume needs --out, the directory of the run")
		}
		return checkFlags(cmd, args)
	}
	return loadJob
}

// addResourceFlags adds --threads and the limits, and has the command check its flags before it runs.
func addResourceFlags(cmd *cobra.Command, threads *int, limits *host.Limits) {
	flags := cmd.Flags()
	flags.IntVar(threads, "threads", 0, "use `N` cores (default: all)")
	addLimitFlags(flags, limits)
	addTraceLimitFlags(flags, limits)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("threads") && (*threads < 1 || *threads > mostThreads) {
			return fmt.Errorf("--threads must be from 1 to %d, not %d", mostThreads, *threads)
		}
		return refuseEmpty(flags)
	}
}

func printResult(w io.Writer, result host.Result) error {
	out := newTable(w)
	switch result.FirstStep {
	case 0:
		out.row("steps", fmt.Sprintf("%d in %s", result.Step, formatDuration(result.Elapsed)))
	case result.Step:
		out.row("steps", fmt.Sprint(result.Step))
	default:
		out.row("steps", fmt.Sprintf("%d, the last %d in %s", result.Step, result.Step-result.FirstStep, formatDuration(result.Elapsed)))
	}
	if result.ModelStep != result.Step {
		out.row("saved model", fmt.Sprintf("from step %d, the best", result.ModelStep))
	}
	if result.Step > 0 {
		out.row("last loss", formatLoss(result.Loss))
	}
	if test := result.Test; test != nil {
		for name, value := range scores(test) {
			out.row("test "+name, value)
		}
	}
	out.row("run directory", result.Dir)
	if err := out.Flush(); err != nil {
		return err
	}
	return printProfile(w, result.Profile)
}
