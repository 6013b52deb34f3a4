// Command trainhost trains neural networks whose layers and optimizers are WebAssembly plugins.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/safetext"
	"github.com/trainhost/trainhost/internal/suggest"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

func main() {
	ctx, root := interruptible(), newRootCommand()
	root.SetOut(&stream{file: os.Stdout, interrupted: ctx.Done()})
	root.SetErr(&stream{file: os.Stderr, interrupted: ctx.Done()})
	os.Exit(execute(ctx, root))
}

func newRootCommand() *cobra.Command {
	root := group(&cobra.Command{
		Use:   "trainhost",
		Short: "Train neural networks whose layers and optimizers are sandboxed WebAssembly plugins",
		Example: `  trainhost run
  trainhost run examples/cnn.yaml --data fashion-mnist
  trainhost plugin build ./plugins/batchnorm -o bn.wasm && trainhost run --plugin bn.wasm`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}, newRunCommand(), newSweepCommand(), newCompareCommand(), newEvalCommand(), newPredictCommand(), newGenerateCommand(),
		newExportCommand(), newExplainCommand(), newTokenizeCommand(), newPluginCommand(), newDevicesCommand(), newVersionCommand())
	root.SetVersionTemplate(versionLine())
	root.SetFlagErrorFunc(suggestFlag)
	return root
}

// group makes parent a command that only holds others. Left to itself, cobra takes a misspelled one for success.
func group(parent *cobra.Command, children ...*cobra.Command) *cobra.Command {
	parent.AddCommand(children...)
	parent.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	parent.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		var names []string
		for _, child := range cmd.Commands() {
			names = append(names, child.Name())
		}
		return fmt.Errorf("unknown command %q%s", args[0], suggest.Hint(args[0], names))
	}
	return parent
}

// failure marks an error that came from a command's work. Any other is about the command line.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// action adapts a command's work for cobra.
func action(work func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		limitHeap(cmd)
		if err := work(cmd, args); err != nil {
			return failure{err}
		}
		return nil
	}
}

// execute runs the command line, reports any error and returns the exit status.
func execute(ctx context.Context, root *cobra.Command) int {
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	message, status := err.Error(), exitFailed
	_, started := errors.AsType[failure](err)
	_, badJob := errors.AsType[*host.JobError](err)
	switch {
	case errors.Is(err, host.ErrStopped):
		status = exitInterrupted
	case ctx.Err() != nil && !errors.Is(err, host.ErrCheckpoint):
		message, status = "interrupted", exitInterrupted
	case !started:
		message, status = fmt.Sprintf("%s\nSee `%s --help`.", message, cmd.CommandPath()), exitUsage
	case badJob || errors.Is(err, host.ErrDirInUse) || errors.Is(err, files.ErrRefused):
		status = exitUsage
	}
	showOnce(err, func() {
		prefix := "trainhost: "
		for line := range strings.SplitSeq(job.WithoutLogin(message), "\n") {
			fmt.Fprintln(root.ErrOrStderr(), prefix+safetext.Line(strings.ReplaceAll(line, "\t", "    ")))
			prefix = "  "
		}
	})
	return status
}
