package host

import (
	"context"
	"math"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/host/internal/hub"
	"github.com/trainhost/trainhost/host/internal/run"
)

// Train runs a job to its end and writes the run directory. A run that fails before its first step leaves none;
// one that fails later also returns how far it got.
//
// A mistake in the job is a [*JobError], a plugin that fails a [*PluginError], and a loss that is not finite a [*DivergedError].
// Cancelling ctx stops even a running step, so it saves no checkpoint, and the error wraps the context's.
// Options.Stop is the gentler way.
func Train(ctx context.Context, j *Job, options Options) (Result, error) {
	result, err := run.Train(ctx, j.clone(), options.forRun())
	return Result{
		Progress:     publicProgress(result.Progress),
		ModelStep:    result.ModelStep,
		StoppedEarly: result.StoppedEarly,
		Dir:          result.Dir,
		Profile:      newProfile(result.Kernels, result.ProfiledBatches),
	}, publicError(err)
}

func (o Options) forRun() run.Options {
	options := run.Options{Environment: o.environment(), Dir: o.Dir, Resume: o.Resume, Stop: o.Stop, Plugins: suppliedPlugins(o.Plugins)}
	if o.Cluster != nil {
		options.Group = o.Cluster.group
	}
	if o.Progress != nil {
		options.Progress = func(p run.Progress) { o.Progress(publicProgress(p)) }
	}
	return options
}

func (o Options) environment() run.Environment {
	if o.Logger == nil {
		o.Logger = zap.NewNop()
	}
	download := func(p hub.Progress) {
		if o.Download != nil {
			o.Download(Download(p))
		}
	}
	return run.Environment{
		Datasets:    suppliedData(o.Data),
		Root:        o.Root,
		Threads:     o.Threads,
		PJRTLibrary: o.PJRTLibrary,
		Profile:     o.Profile,
		Limits:      run.Limits(o.Limits),
		Logger:      o.Logger,
		Download:    download,

		Pulled:          pulledModules(o.Pulled),
		AllowRegistries: o.AllowRegistries,
	}
}

func publicProgress(p run.Progress) Progress {
	return Progress{
		Step:         p.Step,
		Steps:        p.Steps,
		FirstStep:    p.FirstStep,
		Epoch:        p.Epoch,
		Epochs:       p.Epochs,
		Loss:         p.Loss,
		LearningRate: p.LearningRate,
		Rows:         p.Rows,
		Elapsed:      p.Elapsed,
		Test:         publicEvaluation(p.Test),
		Validation:   publicEvaluation(p.Validation),
	}
}

// publicEvaluation returns nil for no scores.
func publicEvaluation(scores run.Scores) *Evaluation {
	if scores == nil {
		return nil
	}
	e := &Evaluation{
		Loss: math.NaN(), NoLoss: len(scores) == 0 || scores[0].Name != run.LossScore,
		Accuracy: math.NaN(), MeanAbsoluteError: math.NaN(), Perplexity: math.NaN(),
		Metrics: map[string]float64{}, PerLoss: map[string]float64{},
	}
	ofModel := map[string]*float64{run.LossScore: &e.Loss, run.AccuracyScore: &e.Accuracy, run.MAEScore: &e.MeanAbsoluteError}
	for _, score := range scores {
		field := ofModel[score.Name]
		if field != nil {
			*field = score.Value
		}
		switch {
		case score.IsMetric:
			e.Metrics[score.Name] = score.Value
		case score.Name == run.PerplexityScore:
			e.Perplexity = score.Value
		case field == nil:
			e.PerLoss[score.Name] = score.Value
		}
	}
	return e
}
