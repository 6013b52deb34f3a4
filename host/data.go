package host

import (
	"context"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
)

func (r *run) dataOptions() data.Options {
	return data.Options{Seed: r.job.Train.Seed, MostBytes: r.options.Limits.JobMemory, KeepLabels: r.job.Loss.Weighting.NamesLabels(), Inform: r.inform}
}

func (r *run) loadData(ctx context.Context) error {
	options := r.dataOptions()
	options.Format = data.Format{
		IntegerInputs: model.TakesIntegers(r.job, r.plugins.registry),
		IntegerLabels: model.TakesIntegerLabels(r.job, r.plugins.registry),
		UnitLabels:    model.TakesUnitLabels(r.job, r.plugins.registry),
	}
	set, err := data.Load(ctx, r.job.Data, options)
	if err != nil {
		return err
	}
	r.train, r.test, r.encoding = set.Train, set.Test, set.Encoding
	t, source := r.job.Train, r.job.Data.Train
	batches := r.trainPlan().Batches(r.train.Rows())
	switch {
	case batches == 0:
		return source.Pos.Errorf("%v has %d rows, so drop_remainder leaves no batch of %d; lower the batch size", source, r.train.Rows(), t.BatchSize)
	case t.Epochs > 0 && t.Epochs*batches < t.Accumulate:
		return source.Pos.Errorf("the run has %d batches, too few for one update with accumulate: %d; train for more epochs", t.Epochs*batches, t.Accumulate)
	}
	return nil
}

// matchClasses comes after tracing, which tells how many outputs the model has.
func (r *run) matchClasses() error {
	set := data.Set{Train: r.train, Test: r.test, Encoding: r.encoding}
	if err := set.MatchOutputs(r.model.Outputs(), r.dataOptions()); err != nil {
		return r.job.Data.Train.Pos.Errorf("%w", err)
	}
	return nil
}
