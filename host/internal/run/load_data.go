package run

import (
	"context"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
)

// loadSplits reads the columns that a bound job needs.
func loadSplits(
	ctx context.Context, spec *job.Job, plugins *plugins, options data.Options, prior priorRun, surveyed *surveyedSource, own data.Share,
) (_ *splits, err error) {
	switch {
	case surveyed != nil:
		options.Inherited = surveyed.inherited
	case prior.resumed == nil:
		options.Inherited, err = inheritanceOfJob(spec, plugins)
		if err != nil {
			return nil, err
		}
	}
	options.Needs, err = model.Needs(spec, plugins.registry)
	if err != nil {
		return nil, err
	}
	var set *data.Set
	switch {
	case prior.resumed != nil:
		set, err = prior.resumed.encoding.Load(ctx, spec.Data, options)
	case surveyed != nil:
		set, err = surveyed.training.Load(ctx, spec.Data, options)
	default:
		set, err = plugins.shared.loadData(ctx, spec.Data, options)
	}
	if err != nil {
		return nil, err
	}
	s := newSplits(set, spec, options, own)
	return s, s.checkEnoughBatches(spec)
}
