package host

import (
	"context"

	"github.com/trainhost/trainhost/host/internal/autojob"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
)

func (r *run) dataOptions() data.Options {
	return data.Options{
		Seed: r.job.Train.Seed, EarlyStopping: r.job.Train.EarlyStopping != nil, MostBytes: r.dataRoom(),
		Needs:     r.needs,
		Inherited: r.inherited, Supplied: r.options.suppliedData(), Inform: r.inform,
	}
}

// chooseJob completes a job that is only data, and returns what it read of them. For any other job that is nil.
func (r *run) chooseJob(ctx context.Context) (*data.Training, error) {
	if !r.job.IsDraft() {
		return nil, nil
	}
	if r.resumed != nil {
		return nil, r.recallJob()
	}
	encoding, err := r.startingEncoding()
	if err != nil {
		return nil, err
	}
	// Only a choice tells which layers get weights, and so what is inherited. Unless some are skipped, that is most likely all.
	if encoding != nil && len(r.job.Train.InitRules.Skip) == 0 {
		r.inherited = data.Inherit(encoding, true, true)
	}
	var c choice
	if err := r.choose(ctx, &c); err != nil {
		return nil, err
	}
	if encoding != nil {
		assumed := r.inherited
		if r.inherited, err = r.inheritance(encoding, c.job.Model); err != nil {
			return nil, err
		}
		if r.inherited.KeepsInputs() != assumed.KeepsInputs() {
			c.training = nil
		}
		if err := r.choose(ctx, &c); err != nil {
			return nil, err
		}
	}
	r.job = c.job
	r.inform("with no job file, the model is %s; the run's job.yaml has it, to edit and run again", c.summary)
	return c.training, r.confine()
}

// choice is a job that was chosen for a source.
type choice struct {
	job      *job.Job
	summary  string
	training *data.Training
}

// choose reads the source too, unless c has it.
func (r *run) choose(ctx context.Context, c *choice) (err error) {
	if c.training == nil {
		options := r.dataOptions()
		options.EarlyStopping = true // the job may need every split
		if c.training, err = data.Read(ctx, r.job.Data, options); err != nil {
			return err
		}
	}
	survey, err := c.training.Survey(r.job.Data, r.inherited)
	if err != nil {
		return err
	}
	c.job, c.summary, err = autojob.Choose(r.job, survey)
	return err
}

// recallJob completes a draft with the job that the run chose at first. A new choice would fit the schedule to the new length.
func (r *run) recallJob() error {
	recalled, err := r.job.Complete(rundir.JobPath(r.dir.Path), []byte(r.resumed.Job))
	if err != nil {
		return err
	}
	r.job = recalled
	return r.confine()
}

// loadData reads the training source too, if training is nil.
func (r *run) loadData(ctx context.Context, training *data.Training) error {
	set, err := r.loadSplits(ctx, training)
	if err != nil {
		return err
	}
	r.set = set
	r.train, r.validation, r.test, r.encoding = set.Train, set.Validation, set.Test, set.Encoding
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

func (r *run) loadSplits(ctx context.Context, training *data.Training) (*data.Set, error) {
	if r.resumed == nil && training == nil {
		encoding, err := r.startingEncoding()
		if err == nil {
			r.inherited, err = r.inheritance(encoding, r.job.Model)
		}
		if err != nil {
			return nil, err
		}
	}
	var err error
	if r.needs, err = model.Needs(r.job, r.plugins.registry); err != nil {
		return nil, err
	}
	options := r.dataOptions()
	switch {
	case r.resumed != nil:
		return r.resumed.encoding.Load(ctx, r.job.Data, options)
	case training != nil:
		return training.Load(ctx, r.job.Data, options)
	}
	return data.Load(ctx, r.job.Data, options)
}

// matchClasses comes after tracing, which tells how many outputs the model has.
func (r *run) matchClasses() error {
	if err := r.set.MatchOutputs(r.model.OutputWidths(), r.dataOptions()); err != nil {
		return r.job.Data.Train.Pos.Errorf("%w", err)
	}
	return nil
}
