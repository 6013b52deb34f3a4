// Package model turns a job's layers, losses and optimizer into programs, and runs them batch by batch.
//
// Function is the layers as a function of named columns. Its clients each trace one kind of program: training.go or method.go,
// evaluation.go, prediction.go, generation.go and refit.go. program.go compiles and feeds them, and cache.go keeps them by their
// batches' signature.
//
// footprint.go adds up their memory, and recompute.go makes room where that is too much. For a pretrained model, lora.go chooses the
// weights that get adapters, and fixed.go those that stay in the published files.
package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// Config describes a Model. The plugins and the strategy's device stay the caller's to close.
type Config struct {
	// Job must be bound to the catalog of Plugins.
	Job      *job.Job
	Plugins  *plugin.Registry
	Strategy *strategies.Strategy
	// Columns are those of the encoding that was fitted to the job's Needs.
	Columns []*data.Column
	// AveragesBatches says that a step of summed losses takes the mean of its batches, as a run that began with encoding version 1 did.
	AveragesBatches bool
	Limits          trace.Limits
	// Memory, unless it is 0, is the most bytes that the job may take (--max-memory).
	Memory int64
	Logger *zap.Logger
	// StoredAs, if set, returns the dtype in which a file offers a frozen variable to be read in place, or 0.
	StoredAs func(*strategies.Variable) tensor.DType
}

// Model trains and evaluates one job. It is not safe for concurrent use.
type Model struct {
	config   Config
	session  *trace.Session
	function *Function
	// compute is the dtype of the layers in training and evaluation.
	compute tensor.DType
	heads   []*head
	targets map[string]*target

	training, evaluation *purpose
	programs             programCache
	// rounds and held are the programs and the batches of a method's step under accumulation.
	rounds []*purpose
	held   []*data.Batch
	// explained is that step as one program, which never runs.
	explained *purpose
	plotter   plotter
	// averages computes the evaluation weights.
	averages *averages
	// inputs holds the scalars that all programs are fed.
	inputs hostInputs
	// settled counts the variables, from the first, whose storage has been decided.
	settled int
	// noiseSeed decides the random numbers of inference.
	noiseSeed int64

	state State
	// pending adds up the batches of the current step.
	pending pendingStep

	facts
}

// facts is what tracing has shown of the model.
type facts struct {
	// trained lists the variables that an optimizer updates.
	trained []*strategies.Variable
	// optimizers holds those of them that each name of the job's optimizer updates, in the order of first use.
	optimizers []optimizerUse
	// frozenLayers says by name which layers the optimizer's groups freeze whole.
	frozenLayers map[string]bool
	outputs      map[job.Ref]outputFacts
	// layersWithLosses names, in order, those that add a term to an evaluation's loss.
	layersWithLosses []string
	// talliers holds the metrics that tally, by name.
	talliers map[string]*tallier
	// loneStatistics holds, by the rows of a shard, a statistic of the batch that training takes from a single value.
	loneStatistics map[int]*statistic
	// largestScores is among the values of attention, which a device need not store, and largest among the others.
	largest, largestScores largest
}

var computeDTypes = map[string]tensor.DType{
	"float32": tensor.Float32, "mixed_float16": tensor.Float16, "mixed_bfloat16": tensor.BFloat16,
}

// New returns a model with nothing traced yet.
func New(config Config) (*Model, error) {
	compute, known := computeDTypes[config.Job.Train.Precision]
	if !known {
		return nil, fmt.Errorf("there is no precision %q", config.Job.Train.Precision)
	}
	if config.Logger == nil {
		config.Logger = zap.NewNop()
	}
	targets, err := newTargets(config.Job, config.Columns)
	if err != nil {
		return nil, err
	}
	m := &Model{
		config:    config,
		session:   &trace.Session{Plugins: config.Plugins, Strategy: config.Strategy, Limits: config.Limits, Logger: config.Logger},
		function:  newFunction(config.Job, config.Plugins, config.Columns),
		compute:   compute,
		targets:   targets,
		inputs:    newHostInputs(config.Job.Optimizer),
		noiseSeed: config.Job.Train.Seed,
		facts:     facts{outputs: map[job.Ref]outputFacts{}, talliers: map[string]*tallier{}, loneStatistics: map[int]*statistic{}},
	}
	m.training = &purpose{name: "training", trace: m.traceTraining}
	if m.runsInRounds() {
		m.training.trace = m.traceFinal
		m.explained = m.partOfStep("explaining", func(whole *strategies.Step) (*strategies.Step, error) { return whole, nil })
	}
	m.evaluation = &purpose{name: "evaluation", trace: m.traceEvaluation, drawsByRow: true}
	if m.scalesLoss() {
		m.state.LossScale = initialLossScale
	}
	return m, m.newHeads()
}

// mode adds the job's precision.
func (m *Model) mode(mode strategies.Mode) trace.Mode {
	return trace.Mode{Mode: mode, Compute: m.compute}
}

// Prepare traces and compiles the programs for batches of the given signatures, so that
// whatever is wrong with them shows before the first step.
func (m *Model) Prepare(ctx context.Context, training, evaluation []data.Signature) error {
	// Kernels must work in a fresh instance, and the tracing ones are no longer needed.
	defer m.config.Plugins.Release()
	if err := m.findAdapters(ctx); err != nil {
		return err
	}
	if err := m.prepare(ctx, m.training, training); err != nil {
		return err
	}
	for _, round := range m.rounds {
		if err := m.prepare(ctx, round, training); err != nil {
			return err
		}
	}
	if err := m.preparePlots(ctx, training); err != nil {
		return err
	}
	if err := m.prepare(ctx, m.evaluation, evaluation); err != nil {
		return err
	}
	return m.prepareAverages(ctx)
}

// prepare starts with the largest batch, as Strategy.Compile needs.
func (m *Model) prepare(ctx context.Context, purpose *purpose, signatures []data.Signature) error {
	largestFirst := func(a, b data.Signature) int { return b.Rows - a.Rows }
	for _, signature := range slices.SortedStableFunc(slices.Values(signatures), largestFirst) {
		if _, err := m.program(ctx, purpose, signature); err != nil {
			return err
		}
	}
	return nil
}

// TrainingProgram returns the program that trains on such batches. For a step that runs in rounds, it is all their work on one batch.
func (m *Model) TrainingProgram(ctx context.Context, signature data.Signature) (*strategies.Program, error) {
	p, err := m.program(ctx, cmp.Or(m.explained, m.training), signature)
	if err != nil {
		return nil, err
	}
	return p.Program, nil
}

// Strategy returns the strategy that holds the variables.
func (m *Model) Strategy() *strategies.Strategy { return m.config.Strategy }

// Variables returns the variables that tracing has created, the optimizer's too.
func (m *Model) Variables() []*strategies.Variable { return m.config.Strategy.Variables() }

// at gives an error of the component at pos its place in the job file. Only one
// that the job can cure becomes a *job.Error.
func at(pos job.Position, err error) error {
	if _, misfit := errors.AsType[*plugin.MisfitError](err); misfit {
		return pos.Errorf("%w", err)
	}
	if pos.Origin == "" {
		return err
	}
	return fmt.Errorf("%v: %w", pos, err)
}

func (m *Model) use(name string, c job.Component) trace.Use {
	component, _ := m.config.Plugins.Find(c.Type)
	return trace.Use{Component: component, Name: name, Options: c.Options}
}
