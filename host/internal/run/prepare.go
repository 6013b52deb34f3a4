package run

import (
	"cmp"
	"context"
	"errors"

	"github.com/trainhost/trainhost/host/internal/basemodel"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
)

// prepared is a run that can take its first step.
type prepared struct {
	engine *engine
	data   *splits
	// refitter is set if the moving statistics are measured anew for evaluations and the saved model.
	refitter *model.Refitter
	// goal says what early stopping watches. A resumed run with another goal starts to watch afresh.
	goal string
	// prior has rank 0's checkpoint on every rank.
	prior priorRun
}

// prepare does all that can fail before the first step, and writes nothing. The caller closes the result's engine.
func prepare(ctx context.Context, spec *job.Job, options Options, prior priorRun, c coordinator, log notices) (_ *prepared, err error) {
	env := options.Environment
	env.Limits, err = env.Limits.withDefaults()
	if err != nil {
		return nil, err
	}
	env, err = c.negotiateResources(ctx, env, spec.Strategy, log)
	if err != nil {
		return nil, err
	}
	prior, err = c.shareCheckpoint(ctx, prior, options.Dir)
	if err != nil {
		return nil, err
	}
	plugins, err := openPlugins(ctx, env)
	if err != nil {
		return nil, err
	}
	if err := pullForRun(ctx, spec, plugins, env, prior, c); err != nil {
		_ = plugins.registry.Close()
		return nil, err
	}
	if spec.IsDraft() && prior.resumed == nil {
		go func() { _, _ = plugins.stock() }() // while the data is read; bindJob gets its result
	}
	defer env.holders.Scratch().Close()
	var surveyed *surveyedSource
	err = env.holders.Together(ctx, func() (err error) {
		spec, surveyed, err = completeJob(ctx, spec, env, prior, log)
		return err
	})
	if err != nil {
		_ = plugins.registry.Close()
		return nil, err
	}
	spec.Plugins = append(spec.Plugins, options.Plugins...)

	platform, err := openPlatform(ctx, spec, plugins, env, c, log)
	if err != nil {
		_ = plugins.registry.Close()
		return nil, err
	}
	defer func() {
		if err != nil {
			platform.close()
		}
	}()
	platform.base, err = openBaseModel(ctx, spec, env, prior, log)
	if _, ok := errors.AsType[basemodel.TokenizerError](err); ok && prior.resumed == nil {
		// A family that is not implemented often has such a tokenizer too, and the family is the thing to tell.
		err = cmp.Or(bindJob(ctx, spec, platform.plugins, prior, c, log), err)
	}
	if err != nil {
		return nil, err
	}
	if err := bindJob(ctx, spec, platform.plugins, prior, c, log); err != nil {
		return nil, err
	}
	reading := env.dataOptions(spec, prior.heldBytes(), log)
	reading.Tokens, err = platform.tokens(ctx, spec)
	if err != nil {
		return nil, err
	}
	var splits *splits
	var goal string
	err = env.holders.Together(ctx, func() (err error) {
		splits, err = loadSplits(ctx, spec, platform.plugins, reading, prior, surveyed, c.ownRows(platform.strategy))
		if err != nil {
			return err
		}
		if err := prior.checkSameData(splits.train, spec.Data.Train); err != nil {
			return err
		}
		goal, err = stoppingGoal(spec.Train.EarlyStopping, splits)
		return err
	})
	if err != nil {
		return nil, err
	}

	if err := platform.openFrozenWeights(ctx, spec); err != nil {
		return nil, err
	}
	engine, err := newEngine(spec, splits.encoding, platform)
	if err != nil {
		return nil, err
	}
	refitter, err := compile(ctx, engine, splits, log)
	if err != nil {
		return nil, err
	}
	err = env.holders.Together(ctx, func() error {
		if err := checkModel(ctx, engine, splits, goal, prior, log); err != nil {
			return err
		}
		return splits.takeFingerprints() // the check may have numbered the labels anew
	})
	if err != nil {
		return nil, err
	}
	if err := setVariables(ctx, engine, splits, prior, log); err != nil {
		return nil, err
	}
	if err := c.checkSameRun(ctx, engine, splits); err != nil {
		return nil, err
	}
	return &prepared{engine: engine, data: splits, refitter: refitter, goal: goal, prior: prior}, nil
}

// bindJob loads the job's plugins, and finds its components among theirs. A resumed run gets the modules that it started with.
func bindJob(ctx context.Context, spec *job.Job, plugins *plugins, prior priorRun, c coordinator, log notices) error {
	if err := c.sharePlugins(ctx, spec, plugins, prior); err != nil {
		return err
	}
	load := plugins.loadAll
	if prior.resumed != nil {
		if err := prior.checkSamePlugins(ctx, spec.Plugins, plugins, log); err != nil {
			return err
		}
		spec.Plugins = prior.resumed.job.Plugins
		load = plugins.loadRecorded
	}
	if err := load(ctx, spec.Plugins); err != nil {
		return err
	}
	catalog := plugins.registry.Catalog()
	if err := spec.Bind(catalog); err != nil {
		return err
	}
	return prior.checkSameJob(spec, catalog)
}

// compile makes every program that the run needs. It returns a refitter if train.refit_statistics comes out true.
func compile(ctx context.Context, e *engine, s *splits, log notices) (*model.Refitter, error) {
	var evaluated []data.Signature
	for _, split := range s.evaluated() {
		evaluated = append(evaluated, split.Signatures(s.testPlan)...)
	}
	if s.test == nil && len(e.job.Metrics) > 0 {
		log.warn("the job has no test data, so its metrics go unused; set data.test or data.validation_split")
	}
	var refitter *model.Refitter
	err := e.platform.supervise(ctx, func(ctx context.Context) error {
		err := e.model.Prepare(ctx, s.train.Signatures(s.trainPlan), evaluated)
		if err == nil && refitsStatistics(e) {
			refitter, err = e.model.NewRefitter(ctx, s.largestBatch(), s.train.Signatures(s.refitPlan)[0])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	e.model.FixFrozen()
	return refitter, nil
}

func refitsStatistics(e *engine) bool {
	train := e.job.Train
	if train.RefitStatistics != nil {
		return *train.RefitStatistics
	}
	return train.HasSteps() && e.model.SuppliesWeights() && !e.encoding.BeganWithVersion1() // such a run goes on as it began
}

// setVariables gives the variables the values of the checkpoint, of the pretrained model, or of train.init.
func setVariables(ctx context.Context, e *engine, s *splits, prior priorRun, log notices) error {
	switch {
	case prior.resumed == nil && e.job.Pretrained != nil:
		return loadBaseWeights(ctx, e, log)
	case prior.resumed == nil:
		return loadStartingWeights(ctx, e, s, log)
	}
	if err := reloadFixedWeights(ctx, e); err != nil {
		return err
	}
	err := e.model.Restore(prior.resumed.State)
	prior.resumed.Variables = nil // the strategy frees each once the device has it
	return err
}
