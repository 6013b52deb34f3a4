package run

import (
	"context"

	"github.com/trainhost/trainhost/host/internal/autojob"
	"github.com/trainhost/trainhost/host/internal/initrules"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
)

// surveyedSource is a training source that was read to choose a job for it, and need not be read again.
type surveyedSource struct {
	training *data.Training
	// inherited is what its encoding takes over from the model of train.init.
	inherited data.Inheritance
}

// completeJob returns the job to run, with its paths confined to the root. For a draft, which is only data,
// it chooses the rest and also returns what it read. For any other job that is nil.
func completeJob(ctx context.Context, spec *job.Job, env Environment, prior priorRun, log notices) (*job.Job, *surveyedSource, error) {
	err := confineJob(spec, env.Root, prior)
	if err != nil || !spec.IsDraft() {
		return spec, nil, err
	}
	var surveyed *surveyedSource
	switch {
	case prior.resumed != nil: // a new choice would fit the schedule to the new length
		spec, err = spec.Complete(rundir.JobPath(prior.dir.Path), []byte(prior.resumed.Job))
	case spec.Pretrained != nil:
		spec, err = chooseTuning(ctx, spec, env.dataOptions(spec, 0, log), log)
	default:
		spec, surveyed, err = chooseJob(ctx, spec, env.dataOptions(spec, 0, log), log)
	}
	if err != nil {
		return nil, nil, err
	}
	return spec, surveyed, confineJob(spec, env.Root, prior)
}

func chooseTuning(ctx context.Context, draft *job.Job, options data.Options, log notices) (*job.Job, error) {
	survey, err := data.SurveyText(ctx, draft.Data, draft.Pretrained.Task, options)
	if err != nil {
		return nil, err
	}
	chosen, notice, err := autojob.ChoosePretrained(draft, survey)
	if err == nil {
		log.inform("%s", notice)
	}
	return chosen, err
}

// chooseJob chooses twice under train.init: the first choice tells which layers get weights, and so what is inherited.
func chooseJob(ctx context.Context, draft *job.Job, options data.Options, log notices) (*job.Job, *surveyedSource, error) {
	encoding, err := startingEncoding(draft.Train)
	if err != nil {
		return nil, nil, err
	}
	start, err := startOf(draft.Train, encoding)
	if err != nil {
		return nil, nil, err
	}
	options.Needs = autojob.Needs(draft)
	options.EarlyStopping = true // the job may need every split
	if encoding != nil && len(draft.Train.InitRules.Skip) == 0 {
		options.Inherited = data.InheritAll(encoding) // the most likely
	}
	chosen, err := choose(ctx, draft, start, nil, options)
	if err != nil {
		return nil, nil, err
	}
	if encoding != nil {
		assumed := options.Inherited
		hasVariables := func(job.Layer) bool { return false } // no plugin is loaded yet
		options.Inherited, err = inheritance(chosen.job, encoding, hasVariables)
		if err != nil {
			return nil, nil, err
		}
		if options.Inherited.KeepsInputs() != assumed.KeepsInputs() {
			chosen.training = nil
		}
		chosen, err = choose(ctx, draft, start, chosen.training, options)
		if err != nil {
			return nil, nil, err
		}
	}
	for _, notice := range chosen.notices {
		log.inform("%s", notice)
	}
	return chosen.job, &surveyedSource{training: chosen.training, inherited: options.Inherited}, nil
}

// startOf returns what choosing a job needs to know of train.init, or nil without one.
func startOf(train job.Train, encoding *data.Encoding) (*autojob.Start, error) {
	if train.Init == "" {
		return nil, nil
	}
	stored, err := startingHeaders(train)
	if err != nil {
		return nil, err
	}
	rules := train.InitRules
	rules.Transpose = nil // the tensors have no data
	loaded, err := initrules.Adapt(stored, rules)
	return &autojob.Start{Stored: stored, Loaded: loaded.Tensors, Encoding: encoding}, err
}

// choice is a job that was chosen for a source.
type choice struct {
	job      *job.Job
	notices  []string
	training *data.Training
}

// choose reads the source first, if training is nil.
func choose(
	ctx context.Context, draft *job.Job, start *autojob.Start, training *data.Training, options data.Options,
) (_ choice, err error) {
	if training == nil {
		training, err = data.Read(ctx, draft.Data, options)
		if err != nil {
			return choice{}, err
		}
	}
	survey, err := training.Survey(draft.Data, options.Inherited)
	if err != nil {
		return choice{}, err
	}
	spec, notices, err := autojob.Choose(draft, survey, start)
	return choice{job: spec, notices: notices, training: training}, err
}
