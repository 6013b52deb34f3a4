// Package data opens data sources and cuts them into batches.
//
// A reader returns a source's rows as they are stored. Load fits an Encoding to the training rows, and
// the Encoding makes a Split of those or of any other source's. A Split's Stream converts batch by batch.
package data

import (
	"cmp"
	"context"
	"fmt"

	"github.com/trainhost/trainhost/internal/job"
)

// Format says what a model takes: int32 where it says so, and float32 otherwise.
type Format struct {
	IntegerInputs, IntegerLabels bool
	// UnitLabels says that the loss takes float labels from 0 to 1.
	UnitLabels bool
}

// Options are what reading needs from the run.
type Options struct {
	// Needs lists the columns that the job reads. Without any, as while a job is chosen, they are x and y.
	Needs []Need
	// Format matters only to Read and Load. An Encoding knows its own.
	Format Format
	// Seed decides which rows validation_split holds out of a run that began with encoding version 1.
	Seed int64
	// EarlyStopping says that the run chooses its model by evaluations, which the test split should then be spared.
	EarlyStopping bool
	// MostBytes, unless it is 0, is the size of the largest source that may be read into memory (--max-memory).
	MostBytes int64
	// KeepLabels says that the job refers to labels by value, so those that are numbers must not be numbered anew.
	KeepLabels bool
	// Inherited matters only while an encoding is fitted.
	Inherited Inheritance
	// IgnoredLabel is the loss's ignore_label, or empty.
	IgnoredLabel string
	// Split chooses the rows that Encoding.Open takes from a divided source: "train", "val" or "test". Empty is "test".
	Split string
	// Dialect says how the source of Encoding.Open is written, where the user stated it.
	Dialect Dialect
	// Supplied holds the sources that a job calls "supplied:NAME".
	Supplied map[string]Supplier
	// Inform, if set, is told what was guessed or left out. Its arguments may hold any text from the source.
	Inform func(format string, args ...any)

	// training says that the source is read to train on it, so that its labels and its training split are needed.
	training bool
}

func (o Options) inform(format string, args ...any) {
	if o.Inform != nil {
		o.Inform(format, args...)
	}
}

// Set is a job's data.
type Set struct {
	// Test is nil if there is no test split.
	Train, Test *Split
	// Validation is set if early stopping has rows of its own to watch. There is then a test split too.
	Validation *Split
	Encoding   *Encoding
	isStored   bool
}

// Training is a job's training source, read but not yet encoded.
type Training struct {
	found contents
}

// Load is Read followed by Training.Load. The errors of all three are at the source's position in the job.
func Load(ctx context.Context, config job.Data, options Options) (*Set, error) {
	training, err := Read(ctx, config, options)
	if err != nil {
		return nil, err
	}
	return training.Load(ctx, config, options)
}

// Read reads a job's training source.
func Read(ctx context.Context, config job.Data, options Options) (*Training, error) {
	return readTraining(ctx, options.fitting(config))
}

// fitting returns the request for the sources that a new encoding is fitted to.
func (o Options) fitting(config job.Data) request {
	o = o.withNeeds()
	o.Inherited = o.Inherited.under(config)
	return request{Options: o, config: o.Inherited.complete(config), trained: o.Inherited.inputs}
}

func readTraining(ctx context.Context, r request) (*Training, error) {
	source := r.config.Train
	r.training = true
	found, err := open(ctx, source, r)
	if err == nil && found.train == nil {
		err = fmt.Errorf("%v has only a test split", source)
	}
	if err != nil {
		return nil, source.Pos.Errorf("training data: %w", err)
	}
	return &Training{found: found}, nil
}

// Load fits an encoding to the training rows, and makes all splits with it.
func (t *Training) Load(ctx context.Context, config job.Data, options Options) (*Set, error) {
	if err := t.found.train.checkOptions(config); err != nil {
		return nil, config.Train.Pos.Errorf("training data: %v: %w", config.Train, err)
	}
	r := options.fitting(config)
	set, err := fit(ctx, t.found.train, r)
	err = r.Inherited.explain(err)
	if err != nil {
		return nil, config.Train.Pos.Errorf("training data: %v: %w", config.Train, err)
	}
	set.Encoding.listColumns()
	held := set.Test
	if err := set.addEvaluationSplits(ctx, t.found, r); err != nil {
		return nil, err
	}
	if held != nil && held == set.Test {
		err = r.Inherited.checkUnseen(r)
	}
	return set, err
}

// Load makes the splits of the run that the encoding belongs to, as they were when it began.
func (e *Encoding) Load(ctx context.Context, config job.Data, options Options) (*Set, error) {
	r := e.request(config, options)
	r.own = true
	t, err := readTraining(ctx, r)
	if err != nil {
		return nil, err
	}
	set, err := e.applyToTraining(ctx, t.found.train, r)
	if err != nil {
		return nil, config.Train.Pos.Errorf("training data: %v: %w", config.Train, err)
	}
	set.isStored = true
	return set, set.addEvaluationSplits(ctx, t.found, r)
}

// addEvaluationSplits completes a set whose Test has the rows that validation_split holds out, if any.
func (s *Set) addEvaluationSplits(ctx context.Context, found contents, r request) error {
	e, held := s.Encoding, s.Test
	sparesTest := r.EarlyStopping && !e.BeganWithVersion1()
	if held != nil && !sparesTest {
		return nil
	}
	r = r.besides(found, s.Train)
	r.trained = e
	test, err := e.testSplit(ctx, found, r)
	if test == nil {
		return err
	}
	s.Test, s.Validation = test, held
	if held != nil || !sparesTest || !found.hasValidation(r) {
		return nil
	}
	source := r.config.Train
	if s.Validation, err = e.apply(source.String(), found.validation, WithLabels, r); err != nil {
		return source.Pos.Errorf("validation data: %v: %w", source, err)
	}
	return nil
}

// hasValidation reports whether the source has a validation split that does not serve as the test split.
func (c contents) hasValidation(r request) bool {
	return c.validation != nil && (c.validation != c.test || r.hasOtherTestSource())
}

func (r request) hasOtherTestSource() bool {
	test := r.config.Test.String()
	return test != "" && test != r.config.Train.String()
}

// testSplit returns the rows of data.test, or else the test split that the training source holds, or nil.
func (e *Encoding) testSplit(ctx context.Context, found contents, r request) (split *Split, err error) {
	source := r.config.Test
	switch {
	case source.String() == "" && (found.test == nil || found.test == found.train):
		return nil, nil
	case source.String() == "":
		source = r.config.Train
	case r.hasOtherTestSource() || found == contents{}:
		found, err = open(ctx, source, r)
	}
	if err == nil && found.test == nil {
		err = fmt.Errorf("%v has only a training split", source)
	}
	if err != nil {
		return nil, source.Pos.Errorf("test data: %w", err)
	}
	if split, err = e.apply(source.String(), found.test, WithLabels, r); err != nil {
		return nil, source.Pos.Errorf("test data: %v: %w", source, err)
	}
	return split, nil
}

// Use says whether a source is opened with its labels.
type Use bool

// Evaluation needs labels. Prediction does not look at them, so they may be absent or unknown.
const (
	WithLabels    Use = true
	WithoutLabels Use = false
)

// Open prepares any source as the training rows were prepared. Of a divided source it takes options.Split.
// Of config, which is the run's, it uses only the settings that say how a file is written.
func (e *Encoding) open(ctx context.Context, source job.Source, use Use, config job.Data, options Options) (*Split, error) {
	r := e.request(config, options).forNewRows(use, options.Dialect)
	found, err := open(ctx, source, r)
	if err != nil {
		return nil, source.Pos.Errorf("%w", err)
	}
	rows, err := found.choose(source, options)
	if err != nil {
		return nil, source.Pos.Errorf("%w", err)
	}
	split, err := e.apply(source.String(), rows, use, r)
	if err != nil {
		return nil, source.Pos.Errorf("%v: %w", source, err)
	}
	return split, nil
}

// choose returns the split that options.Split names, and says so if the choice was not the user's.
func (c contents) choose(source job.Source, options Options) (*arrays, error) {
	divided := c.train != nil && c.test != nil && c.train != c.test
	if options.Split == "" {
		if divided {
			options.inform("%v has several splits, and this is its test split; choose another with --split", source)
		}
		return cmp.Or(c.test, c.train), nil
	}
	chosen, known := map[string]*arrays{"train": c.train, "val": c.validation, "test": c.test}[options.Split]
	switch {
	case !known:
		return nil, fmt.Errorf("--split is train, val or test, not %.40q", options.Split)
	case c.train == c.test:
		return nil, fmt.Errorf("%v is not divided into splits; leave out --split", source)
	case chosen == nil:
		return nil, fmt.Errorf("%v has no %s split", source, options.Split)
	}
	return chosen, nil
}

// OpenTest returns the test split of the run that had this config and these options, or nil if it had none.
func (e *Encoding) OpenTest(ctx context.Context, config job.Data, options Options) (split *Split, err error) {
	r := e.request(config, options)
	r.own = true
	var found contents
	switch {
	case config.Test.String() != "":
	case config.ValidationSplit > 0:
		set, err := e.Load(ctx, config, options)
		if err != nil {
			return nil, err
		}
		return set.Test, nil
	default:
		if found, err = open(ctx, config.Train, r); err != nil {
			return nil, config.Train.Pos.Errorf("test data: %w", err)
		}
	}
	return e.testSplit(ctx, found, r)
}

func (e *Encoding) request(config job.Data, options Options) request {
	options.Format, config.Resize = e.format(), e.Resize
	return request{Options: options, config: config, trained: e}
}
