package data

import (
	"cmp"
	"context"
	"fmt"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
)

// Open prepares any source for evaluation, as the training rows were prepared. Of a divided source it takes options.Split.
// Of config, which is the run's, it uses only the settings that say how a file is written.
func (e *Encoding) Open(ctx context.Context, from job.Source, config job.Data, options Options) (*Split, error) {
	return e.open(ctx, from, e.request(config, options))
}

// OpenInputs is Open for prediction. Its batches have only the named inputs, in that order, and the source needs no others.
func (e *Encoding) OpenInputs(ctx context.Context, from job.Source, names []string, config job.Data, options Options) (*Split, error) {
	r := e.request(config, options)
	r.predicts = true
	r.columns = nil
	for _, name := range names {
		c := e.Column(name)
		if c == nil || !c.Input {
			return nil, fmt.Errorf("the model has no input %.80q%s", name, suggest.Choices(name, namesOf(e.inputs())))
		}
		r.columns = append(r.columns, c)
	}
	if len(names) == 0 { // an output that depends on no input still has a row for each of the source's
		r.columns = e.inputs()[:1]
	}
	return e.open(ctx, from, r)
}

func (e *Encoding) open(ctx context.Context, from job.Source, r request) (*Split, error) {
	r = r.forNewRows()
	if e.Text != nil {
		split, err := e.openTokens(ctx, from, r)
		if err != nil {
			return nil, r.errorf(from, "%w", err)
		}
		return split, nil
	}
	found, err := r.open(ctx, from)
	if err != nil {
		return nil, from.Pos.Errorf("%w", err)
	}
	part, err := chooseSplit(found, from, r.Options)
	if err != nil {
		return nil, from.Pos.Errorf("%w", err)
	}
	kept, err := keptColumns(part, r.Keep)
	if err != nil {
		return nil, job.Position{Origin: "--keep"}.Errorf("%v: %w", from, err)
	}
	split, err := e.apply(ctx, from, part, r)
	if err != nil {
		return nil, from.Pos.Errorf("%v: %w", from, err)
	}
	split.Kept = kept
	return split, nil
}

// chooseSplit returns the split that options.Split names, and says so if the choice was not the user's.
func chooseSplit(found source.Contents, from job.Source, options Options) (*source.Part, error) {
	divided := found.Train != nil && found.Test != nil && found.Train != found.Test
	if options.Split == "" {
		if divided {
			options.inform("%v has several splits, and this is its test split; choose another with --split", from)
		}
		return cmp.Or(found.Test, found.Train), nil
	}
	chosen, known := map[string]*source.Part{"train": found.Train, "val": found.Validation, "test": found.Test}[options.Split]
	switch {
	case !known:
		return nil, fmt.Errorf("--split is train, val or test, not %.40q", options.Split)
	case found.Train == found.Test:
		return nil, fmt.Errorf("%v is not divided into splits; leave out --split", from)
	case chosen == nil:
		return nil, fmt.Errorf("%v has no %s split", from, options.Split)
	}
	return chosen, nil
}

// OpenTest returns the test split of the run that had this config and these options, or nil if it had none.
func (e *Encoding) OpenTest(ctx context.Context, config job.Data, options Options) (split *Split, err error) {
	r := e.request(config, options)
	r.own = true
	var found source.Contents
	switch {
	case config.Test.String() != "" && e.Text != nil:
		return e.openTokenTest(ctx, r)
	case config.Test.String() != "":
	case config.ValidationSplit > 0:
		set, err := e.Load(ctx, config, options)
		if err != nil {
			return nil, err
		}
		return set.Test, nil
	case e.Text != nil:
		return nil, nil
	default:
		if found, err = r.open(ctx, config.Train); err != nil {
			return nil, r.errorf(config.Train, "test data: %w", err)
		}
	}
	return e.testSplit(ctx, found, r)
}
