package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
)

// jobFlags are the flags that stand for one key of the job file.
var jobFlags = []struct {
	name, path string
	isNumber   bool
	usage      string
}{
	{"data", "data.train", false, "take training and test data from `SOURCE`: a path, shapes, fashion-mnist, mnist or random:28x28x1:10"},
	{"pretrained", "pretrained.from", false, "fine-tune the model at `SOURCE`: hf:NAME on the Hugging Face hub, or a folder"},
	{"init", "train.init.path", false, "start from the weights in this safetensors `FILE`, index of shards or folder"},
	{"epochs", "train.epochs", true, "go through the data `N` times"},
	{"steps", "train.steps", true, "stop after `N` updates"},
	{"batch-size", "train.batch_size", true, "`N` rows in a batch, over all replicas"},
	{"seed", "train.seed", true, "seed initial weights, shuffling and dropout with `N`"},
	{"strategy", "strategy.type", false, "distribution strategy `NAME`: " + english.WordSeries(job.StrategyNames(), "or")},
	{"replicas", "strategy.replicas", true, "split each batch over `N` replicas, or under multi_worker N on each rank"},
	{"device", "strategy.device", false, "run on this `DEVICE`: " + strings.Join(job.DeviceNames, ", ") + ", or pjrt:PATH for a PJRT library"},
}

// addJobFlags adds the flags that change a job, and returns a function that loads the job with them.
func addJobFlags(cmd *cobra.Command) jobLoader {
	flags := cmd.Flags()
	plugins := flags.StringArray("plugin", nil,
		"load the module or the Python plugin in `FILE`, or oci://REGISTRY/NAME:TAG, whose components replace stock ones; may repeat")
	for _, f := range jobFlags {
		if f.isNumber {
			flags.Int64(f.name, 0, f.usage)
		} else {
			flags.String(f.name, "", f.usage)
		}
	}
	sets := flags.StringArray("set", nil, "change any key of the job with `PATH=VALUE`, whose value is YAML; may repeat")
	cmd.MarkFlagsMutuallyExclusive("epochs", "steps")
	completeWith(cmd, "strategy", job.StrategyNames())
	completeWith(cmd, "device", job.DeviceNames)
	return func(args []string, read jobReader) (*host.Job, error) {
		var overrides []host.Override
		if flags.Changed("data") { // first, so that --set data.test=... can go with it
			overrides = append(overrides, host.SetValue("--data", "data.test", nil))
		}
		for _, assignment := range *sets {
			overrides = append(overrides, host.Set(assignment))
		}
		for _, f := range jobFlags {
			if !flags.Changed(f.name) {
				continue
			}
			var value any = flags.Lookup(f.name).Value.String()
			if f.isNumber {
				value, _ = flags.GetInt64(f.name)
			}
			overrides = append(overrides, host.SetValue("--"+f.name, f.path, value))
		}
		for _, path := range *plugins {
			overrides = append(overrides, host.AddPlugin(path))
		}
		if len(args) == 0 {
			return read("", overrides...)
		}
		return read(args[0], overrides...)
	}
}

// jobLoader has read load the job that args name, with the overrides that the flags make.
type jobLoader func(args []string, read jobReader) (*host.Job, error)

type jobReader = func(path string, overrides ...host.Override) (*host.Job, error)

func addLimitFlags(flags *pflag.FlagSet, limits *host.Limits) {
	*limits = host.DefaultLimits()
	flags.Var((*byteSize)(&limits.ModuleSize), "max-module-size", "the largest module to load")
	flags.Var((*byteSize)(&limits.PluginMemory), "max-plugin-memory", "the most memory for each plugin")
	flags.Var((*byteSize)(&limits.PluginOutput), "max-plugin-output", "how much of what a plugin prints is shown")
	flags.Var((*timeLimit)(&limits.PluginTime), "max-plugin-time", "the longest that one call into a plugin may take")
}

// addTraceLimitFlags goes after addLimitFlags, which sets the defaults.
func addTraceLimitFlags(flags *pflag.FlagSet, limits *host.Limits) {
	flags.Var((*byteSize)(&limits.JobMemory), "max-memory", "refuse a job that needs more memory; the default follows this machine")
	flags.Var((*timeLimit)(&limits.PrepareTime), "max-prepare-time", "the longest that tracing and compiling the job may take")
	flags.Var((*byteSize)(&limits.TraceMemory), "max-trace-memory", "the most that the host holds for one traced step")
	flags.Var((*count)(&limits.Nodes), "max-nodes", "the most operations in one step, over all replicas")
	flags.Var((*largeCount)(&limits.LoopNodes), "max-loop-nodes", "the most operations that one step's loops run, over all their turns")
	flags.Var((*largeCount)(&limits.LoopArithmetic), "max-loop-arithmetic", "the most arithmetic on single numbers in one step's loops")
	flags.Var((*count)(&limits.Handles), "max-handles", "the most handles that one call into a plugin may make")
	flags.Var((*count)(&limits.Variables), "max-variables", "the most variables in the job")
}

type count int

func (c *count) String() string { return strconv.Itoa(int(*c)) }
func (c *count) Type() string   { return "N" }

func (c *count) Set(text string) error {
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil || number < 1 {
		return fmt.Errorf("write a whole number from 1 to %d", math.MaxInt32)
	}
	*c = count(number)
	return nil
}

type largeCount float64

func (c *largeCount) String() string { return strconv.FormatFloat(float64(*c), 'g', -1, 64) }
func (c *largeCount) Type() string   { return "N" }

func (c *largeCount) Set(text string) error {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || !(number >= 1) || math.IsInf(number, 1) {
		return errors.New("write a number of at least 1, such as 5000 or 1e12")
	}
	*c = largeCount(number)
	return nil
}

type byteSize int64

func (s *byteSize) String() string { return humanize.IBytes(uint64(*s)) }
func (s *byteSize) Type() string   { return "SIZE" }

func (s *byteSize) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt64/2 {
		return errors.New("write a positive size, such as 512MiB")
	}
	*s = byteSize(size)
	return nil
}

type timeLimit time.Duration

func (t *timeLimit) String() string { return time.Duration(*t).String() }
func (t *timeLimit) Type() string   { return "TIME" }

func (t *timeLimit) Set(text string) error {
	limit, err := time.ParseDuration(text)
	if err != nil || limit <= 0 {
		return errors.New("write a positive time, such as 30s or 2m")
	}
	*t = timeLimit(limit)
	return nil
}

func suggestFlag(cmd *cobra.Command, err error) error {
	name, unknown := strings.CutPrefix(err.Error(), "unknown flag: ")
	if !unknown {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
	return fmt.Errorf("unknown flag %s%s", name, suggest.Hint(name, names))
}

// refuseEmpty catches an unset shell variable, which would make `--init "$WEIGHTS"` train from scratch.
func refuseEmpty(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		if f.Value.String() == "" {
			err = fmt.Errorf("--%s has an empty value", f.Name)
		}
	})
	return err
}

// arguments accepts from least to most arguments. An empty one is usually an unset shell variable.
func arguments(least, most int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > most:
			return fmt.Errorf("unexpected argument %q; %s takes %s", args[most], cmd.Name(), what)
		case len(args) < least || (len(args) > 0 && args[0] == ""):
			return fmt.Errorf("%s needs %s", cmd.Name(), what)
		}
		return nil
	}
}

// completeWith has shells offer choices, and no files, as a flag's value.
func completeWith(cmd *cobra.Command, flag string, choices []string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}
