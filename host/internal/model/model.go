// Package model turns a job's layers, loss and optimizer into programs, and runs them batch by batch.
package model

import (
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
	// X and Y are the types of one row of data, without the batch axis.
	X, Y tensor.Type
	// Labels says what float labels stand for, and so what an evaluation measures besides the loss.
	Labels data.LabelKind
	// Classes names the labels 0, 1, ... where the data has names for them.
	Classes []string
	// ClassCounts is how many training labels each of Classes has, if that is known.
	ClassCounts []int
	// AveragesBatches says that a step of summed losses takes the mean of its batches, as a run that began with encoding version 1 did.
	AveragesBatches bool
	// Padded says that some labels may be padding, which data.PaddingLabel describes.
	Padded bool
	// LabelScale is set if the labels are standardized, so that the layers' output is too.
	LabelScale *data.LabelScale
	Limits     trace.Limits
	// Memory, unless it is 0, is the most bytes that the job may take (--max-memory).
	Memory int64
	Logger *zap.Logger
}

// Model trains and evaluates one job. It is not safe for concurrent use.
type Model struct {
	config  Config
	session *trace.Session
	state   State

	training, evaluation *mode
	// programs holds what is compiled, for all modes.
	programs programCache
	noise    rowNoise
	// averages computes the evaluation weights.
	averages *program
	// trained lists the variables that the optimizer updates, once training is traced.
	trained []*strategies.Variable
	// inputs holds the scalars that all programs are fed.
	inputs hostInputs
	// pending adds up the batches of the current step.
	pending pendingStep
	// weightedTerms counts the terms of the objective that have a weight, once training is traced.
	weightedTerms int
	// outputs is the length of the predictions' last axis, once they are traced.
	outputs int
	// positiveOutputs says that the predictions cannot be negative, and predictsAllYes that the loss takes them for logits anyway.
	positiveOutputs, predictsAllYes bool
	// labelGroups lists the runs of labels that cannot be ignored in part.
	labelGroups []labelGroup
	// loneStatistics holds, by the rows of a shard, a statistic of the batch that training takes from a single value.
	loneStatistics map[int]*statistic
	// shapes holds each layer's output shape, once it is traced.
	shapes  []tensor.Shape
	largest largest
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
	m := &Model{
		config: config, inputs: newHostInputs(config.Job.Optimizer), loneStatistics: map[int]*statistic{},
		session: &trace.Session{Plugins: config.Plugins, Strategy: config.Strategy, Compute: compute, Limits: config.Limits, Logger: config.Logger},
	}
	m.training, m.evaluation = newMode(m.traceTraining), newInferenceMode(m.traceEvaluation)
	if compute == tensor.Float16 {
		m.state.LossScale = initialLossScale
	}
	return m, nil
}

// Prepare traces and compiles the programs for batches of the given sizes, so that
// whatever is wrong with them shows before the first step.
func (m *Model) Prepare(ctx context.Context, trainRows, evalRows []int) error {
	// Kernels must work in a fresh instance, and the tracing ones are no longer needed.
	defer m.config.Plugins.Release()
	for _, part := range []struct {
		mode *mode
		rows []int
	}{{m.training, trainRows}, {m.evaluation, evalRows}} {
		for _, rows := range slices.Backward(slices.Sorted(slices.Values(part.rows))) {
			if _, err := m.program(ctx, part.mode, rows); err != nil {
				return err
			}
		}
	}
	return m.prepareAverages(ctx)
}

// TrainingProgram returns the program that trains on batches of that many rows.
func (m *Model) TrainingProgram(ctx context.Context, rows int) (*strategies.Program, error) {
	p, err := m.program(ctx, m.training, rows)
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
