package run

import (
	"cmp"
	"fmt"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/job"
)

// splits is a run's data, and how it is cut into batches.
type splits struct {
	// test may be nil. validation is set if early stopping watches other rows than the test split.
	train, validation, test *data.Split
	encoding                *data.Encoding

	trainPlan, testPlan data.Plan
	// refitPlan gives full batches that are shuffled whatever the job says, since sorted rows would not stand for all.
	refitPlan data.Plan

	// holders is the ranks that divide the rows, or nil.
	holders *share.Group

	// matchOutputs fits the classes to the widths of the outputs, which only tracing tells.
	matchOutputs func(widths map[string]int) error
}

func newSplits(set *data.Set, spec *job.Job, options data.Options, own data.Share) *splits {
	trainPlan := set.Encoding.TrainingPlan(spec.Data, spec.Train)
	trainPlan.Share = own
	refitSize := min(spec.Train.BatchSize, set.Train.Rows())
	return &splits{
		train:        set.Train,
		validation:   set.Validation,
		test:         set.Test,
		encoding:     set.Encoding,
		holders:      options.Ranks,
		trainPlan:    trainPlan,
		testPlan:     data.Plan{BatchSize: spec.Train.BatchSize, Share: own},
		refitPlan:    data.Plan{BatchSize: refitSize, Shuffle: true, DropRemainder: true, Seed: spec.Train.Seed, Share: own},
		matchOutputs: func(widths map[string]int) error { return set.MatchOutputs(widths, options) },
	}
}

func (s *splits) checkEnoughBatches(spec *job.Job) error {
	train, source := spec.Train, spec.Data.Train
	perEpoch := int(s.batchesPerEpoch())
	switch {
	case perEpoch == 0:
		return source.Pos.Errorf("%v has %d rows, so drop_remainder leaves no batch of %d; lower the batch size",
			source, s.train.Rows(), train.BatchSize)
	case train.Epochs > 0 && train.Epochs*perEpoch < train.Accumulate:
		return source.Pos.Errorf("the run has %d batches, too few for one update with accumulate: %d; train for more epochs",
			train.Epochs*perEpoch, train.Accumulate)
	}
	return nil
}

func (s *splits) batchesPerEpoch() int64 { return int64(s.trainPlan.Batches(s.train.Rows())) }

// largestBatch returns the signature of the largest training batch, which is an epoch's first.
func (s *splits) largestBatch() data.Signature { return s.train.Signatures(s.trainPlan)[0] }

// evaluated returns those of the test and the validation split that exist.
func (s *splits) evaluated() []*data.Split {
	switch {
	case s.test == nil:
		return nil
	case s.validation == nil:
		return []*data.Split{s.test}
	}
	return []*data.Split{s.test, s.validation}
}

// takeFingerprints has all ranks take those of divided rows, and their identities, so that one can later ask for them alone.
func (s *splits) takeFingerprints() error {
	if s.holders == nil {
		return nil
	}
	for _, split := range s.evaluated() {
		if _, err := split.Fingerprint(); err != nil {
			return err
		}
		if _, err := split.Identity(); err != nil {
			return err
		}
	}
	_, err := s.train.Fingerprint()
	return err
}

// fingerprints returns that of the training split, and then those of the evaluated ones.
func (s *splits) fingerprints() ([]string, error) {
	var fingerprints []string
	for _, split := range append([]*data.Split{s.train}, s.evaluated()...) {
		fingerprint, err := split.Fingerprint()
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", split.Name, err)
		}
		fingerprints = append(fingerprints, fingerprint)
	}
	return fingerprints, nil
}

// watched returns the split that is evaluated after each epoch, or nil.
func (s *splits) watched() *data.Split { return cmp.Or(s.validation, s.test) }

// watchedPrefix starts the names of that split's scores.
func (s *splits) watchedPrefix() string {
	if s.validation != nil {
		return validationPrefix
	}
	return testPrefix
}
