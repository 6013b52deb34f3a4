package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/pretrained"
	"github.com/trainhost/trainhost/internal/safetensors"
	"github.com/trainhost/trainhost/strategies"
)

// prepareUnlessStopped takes Options.Stop for a cancellation, as there is nothing to save yet.
func (r *run) prepareUnlessStopped(parent context.Context) error {
	ctx, cancel := context.WithCancel(parent)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		select {
		case <-r.options.Stop:
			cancel()
		case <-ctx.Done():
		}
	})
	err := r.prepare(ctx)
	if err == nil {
		err = r.checkSameOnAllRanks(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return cmp.Or(parent.Err(), ErrStopped)
	}
	return err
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
	if r.validation != nil {
		testSizes = append(testSizes, r.testPlan().Sizes(r.validation.Rows())...)
	}
	err = r.supervise(ctx, func(ctx context.Context) error {
		if err := r.model.Prepare(ctx, r.trainPlan().Sizes(r.train.Rows()), testSizes); err != nil {
			return err
		}
		return r.prepareRefit(ctx)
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
	if err := r.checkScoring(ctx); err != nil {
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
		Labels: r.encoding.Labels, Classes: r.encoding.Classes, ClassCounts: r.encoding.ClassCounts,
		Padded: r.encoding.PadsLabels(r.job.Data), LabelScale: r.encoding.LabelScale,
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
