package host

import (
	"cmp"
	"context"
	"sync"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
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
	var testSizes []data.Signature
	if r.test != nil {
		testSizes = r.test.Signatures(r.testPlan())
	} else if len(r.job.Metrics) > 0 {
		r.warn("the job has no test data, so its metrics go unused; set data.test or data.validation_split")
	}
	if r.validation != nil {
		testSizes = append(testSizes, r.validation.Signatures(r.testPlan())...)
	}
	err = r.supervise(ctx, func(ctx context.Context) error {
		if err := r.model.Prepare(ctx, r.train.Signatures(r.trainPlan()), testSizes); err != nil {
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
		err := r.model.Restore(r.resumed.State)
		r.resumed.Variables = nil // the strategy frees each once the device has it
		return err
	}
	return r.loadWeights(ctx)
}

func (r *run) newModel(strategy *strategies.Strategy) (err error) {
	r.model, err = model.New(model.Config{
		Job: r.job, Plugins: r.plugins.registry, Strategy: strategy, Columns: r.encoding.Columns,
		AveragesBatches: r.encoding.BeganWithVersion1(),
		Limits:          r.options.Limits.trace(), Memory: r.options.Limits.JobMemory, Logger: r.options.logger(),
	})
	return err
}
