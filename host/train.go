package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/pretrained"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/safetensors"
	"github.com/trainhost/trainhost/internal/safetext"
	"github.com/trainhost/trainhost/strategies"
)

// Train runs a job to its end and writes the run directory. A run that fails before its first step leaves none;
// one that fails later also returns how far it got.
//
// A mistake in the job is a [*JobError], a plugin that fails a [*PluginError], and a loss that is not finite a [*DivergedError].
// Cancelling ctx stops even a running step, so it saves no checkpoint, and the error wraps the context's.
// Options.Stop is the gentler way.
func Train(ctx context.Context, j *Job, options Options) (Result, error) {
	r := &run{job: j.clone(), options: options}
	defer r.close()
	result, err := r.complete(ctx)
	return result, r.conclude(ctx, err)
}

func (r *run) complete(ctx context.Context) (Result, error) {
	if err := r.start(ctx); err != nil {
		return Result{}, publicError(err)
	}
	l := newLoop(r)
	err := l.complete(ctx)
	if err != nil && l.progress.Step == 0 && !r.reopened {
		l.discardEvents()
		r.dir.Discard()
		return Result{}, publicError(err)
	}
	l.publish(err)
	err = cmp.Or(err, r.dir.Close())
	result := Result{Progress: l.progress, ModelStep: l.modelStep, StoppedEarly: l.outOfPatience(), Dir: r.dir.Path, Profile: l.profile()}
	return result, publicError(err)
}

// run is what one call of Train holds.
type run struct {
	job     *job.Job
	options Options
	ranks

	plugins     *plugins
	device      devices.Device
	train, test *data.Split // test may be nil
	encoding    *data.Encoding
	model       *model.Model
	// abandoned is closed when work that supervise gave up on has ended.
	abandoned <-chan struct{}

	// goal says what early stopping watches. A resumed run with another goal starts to watch afresh.
	goal string

	dir *rundir.Dir
	// reopened says that dir held a run before, and resumed is its checkpoint if it has one.
	reopened bool
	resumed  *resumed
}

func (r *run) close() {
	if r.dir != nil {
		_ = r.dir.Close()
		r.dir = nil
	}
	if ended := r.abandoned; ended != nil {
		r.abandoned = nil
		go func() {
			<-ended
			r.close()
		}()
		return
	}
	if r.device != nil {
		_ = r.device.Close()
	}
	if r.plugins != nil {
		_ = r.plugins.registry.Close()
	}
}

func (r *run) inform(format string, args ...any) {
	if r.leads() {
		r.options.logger().Info(safetext.Line(fmt.Sprintf(format, args...)))
	}
}

func (r *run) warn(format string, args ...any) {
	if r.leads() {
		r.options.logger().Warn(safetext.Line(fmt.Sprintf(format, args...)))
	}
}

func (r *run) trainPlan() data.Plan {
	d, t := r.job.Data, r.job.Train
	return data.Plan{BatchSize: t.BatchSize, Shuffle: d.Shuffle, DropRemainder: d.DropRemainder, Seed: t.Seed, Augment: d.Augment, Share: r.share()}
}

func (r *run) testPlan() data.Plan {
	return data.Plan{BatchSize: r.job.Train.BatchSize, Share: r.share()}
}

// prepare does all that can fail before the first step, and writes nothing.
func (r *run) prepare(ctx context.Context) (err error) {
	if r.options.Limits, err = r.options.Limits.withDefaults(); err != nil {
		return err
	}
	if err := r.meet(ctx); err != nil {
		return err
	}
	if err := r.confine(); err != nil {
		return err
	}
	training, err := r.chooseJob(ctx)
	if err != nil {
		return err
	}
	r.job.Plugins = append(r.job.Plugins, r.options.suppliedPlugins()...)
	strategy, err := r.openStrategy(ctx)
	if err != nil {
		return err
	}
	if r.plugins, err = openPlugins(ctx, r.options); err != nil {
		return err
	}
	registry := r.plugins.registry
	if err := r.sharePlugins(ctx); err != nil {
		return err
	}
	if err := r.loadPlugins(ctx); err != nil {
		return err
	}
	if err := r.job.Bind(registry.Catalog()); err != nil {
		return err
	}
	if err := r.checkSameJob(); err != nil {
		return err
	}
	if err := r.loadData(ctx, training); err != nil {
		return err
	}
	if err := cmp.Or(r.checkSameData(), r.setGoal()); err != nil {
		return err
	}
	if err := r.newModel(strategy); err != nil {
		return err
	}
	var testSizes []int
	if r.test != nil {
		testSizes = r.testPlan().Sizes(r.test.Rows())
	} else if len(r.job.Metrics) > 0 {
		r.warn("the job has no test data, so its metrics go unused; set data.test or data.validation_split")
	}
	err = r.supervise(ctx, func(ctx context.Context) error {
		return r.model.Prepare(ctx, r.trainPlan().Sizes(r.train.Rows()), testSizes)
	})
	if err != nil {
		return err
	}
	if err := r.checkMemory(); err != nil {
		return err
	}
	if err := r.matchClasses(); err != nil {
		return err
	}
	if err := r.plugins.checkUse(r.job, r.inform); err != nil {
		return err
	}
	if r.resumed != nil {
		return r.model.Restore(r.resumed.State)
	}
	return r.loadWeights()
}

func (r *run) newModel(strategy *strategies.Strategy) (err error) {
	r.model, err = model.New(model.Config{
		Job: r.job, Plugins: r.plugins.registry, Strategy: strategy, X: r.encoding.X.Type(), Y: r.encoding.Y.Type(),
		Labels: r.encoding.Labels, Classes: r.encoding.Classes,
		Limits: r.options.Limits.trace(), Memory: r.options.Limits.JobMemory, Logger: r.options.logger(),
	})
	return err
}

// loadWeights applies train.init.
func (r *run) loadWeights() error {
	path, pos := r.job.Train.Init, r.job.Train.InitPos
	if path == "" {
		return nil
	}
	tensors, err := safetensors.Read(path)
	if err != nil {
		return pos.Errorf("starting weights: %w", err)
	}
	weights, err := pretrained.Adapt(tensors, r.job.Train.InitRules)
	if err != nil {
		return err
	}
	for _, idle := range weights.Idle {
		r.warn("%s of %s", idle, path)
	}
	loaded, err := r.model.Load(weights.Tensors)
	if misfit, ok := errors.AsType[*model.ShapeError](err); ok {
		err = fmt.Errorf("%w%s", err, weights.Advise(misfit.Name, misfit.Want))
	}
	if err != nil {
		return pos.Errorf("starting weights: %s: %w", path, err)
	}
	const namesPerLine = 20 // a log line has a limit, and every name should be shown
	for names := range slices.Chunk(loaded.Missing, namesPerLine) {
		r.warn("%s lacks these variables, which keep their initializers: %s", path, strings.Join(names, ", "))
	}
	for names := range slices.Chunk(loaded.Unused, namesPerLine) {
		r.warn("%s has these tensors, which go unused: %s", path, strings.Join(names, ", "))
	}
	return nil
}

// record stores the modules, the encoding, and the job as it runs with them. It returns the job's text.
func (r *run) record() ([]byte, error) {
	recorded := *r.job
	if r.resumed == nil {
		recorded.Plugins = nil
		for _, module := range r.plugins.modules {
			path, err := r.dir.WritePlugin(module.Name, module.Wasm)
			if err != nil {
				return nil, err
			}
			recorded.Plugins = append(recorded.Plugins, job.Plugin{Path: path, SHA256: module.SHA256})
		}
	}
	encoding, err := r.encoding.JSON()
	if err == nil {
		err = r.dir.WriteEncoding(encoding)
	}
	if err != nil {
		return nil, err
	}
	text := recorded.YAML(r.dir.Path)
	return text, r.dir.WriteJob(text)
}
