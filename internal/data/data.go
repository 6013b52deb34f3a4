// Package data turns data sources into batches of named columns.
//
// A job has a Need for each column that it reads. Package source loads those as they are stored. Load fits an Encoding to
// the training rows, with one Column for each need, and the Encoding makes a Split of those rows or of any other source's.
// A Split keeps the stored values, and its Stream converts them one Batch at a time.
//
// The files follow that way:
//
//   - What is asked for: data.go (a run's splits), open.go (a finished run's new rows) and request.go.
//   - What is learned: fit.go, with inputs.go, labels.go, weights.go, held_out.go and inherit.go. It is stored as
//     encoding.go and column.go say, and version1.go reads the older form.
//   - How rows get to a batch: apply.go, with tables.go and text.go, then split.go, gather.go and stream.go. If ranks
//     divide the rows, they pass through window.go.
//   - The rows of a pretrained model: tokens.go.
package data

import (
	"context"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/job"
)

// Options are what reading needs from the run.
type Options struct {
	// Needs lists the columns that the job reads. Without any, as while a job is chosen, they are x and y.
	Needs []Need
	// Tokens is set for a pretrained model. The columns are then x and y, whatever Needs has.
	Tokens *Tokens
	// Seed decides which rows validation_split holds out of a run that began with encoding version 1.
	Seed int64
	// EarlyStopping says that the run chooses its model by evaluations, which the test split should then be spared.
	EarlyStopping bool
	// MostBytes, unless it is 0, is the size of the largest source that may be read into memory (--max-memory).
	MostBytes int64
	// Ranks, unless it is nil, divide large sources among them, and MostBytes is then for one's share. All must make the same
	// calls, within Ranks.Together until they are known to have the same job and data.
	Ranks *share.Group
	// Root, unless it is empty, is the folder that the files which a table names must be in.
	Root string
	// Inherited matters only while an encoding is fitted.
	Inherited Inheritance
	// Split chooses the rows that Encoding.Open takes from a divided source: "train", "val" or "test". Empty is "test".
	Split string
	// Dialect says how the source of Encoding.Open is written, where the user stated it.
	Dialect Dialect
	// Keep names columns of a table whose cells Encoding.OpenInputs puts in Split.Kept.
	Keep []string
	// Supplied holds the sources that a job calls "supplied:NAME".
	Supplied map[string]Supplier
	// Inform, if set, is told what was guessed or left out. Its arguments may hold any text from the source.
	Inform func(format string, args ...any)
}

// Supplier is rows that an embedding program provides. It may be a [source.ColumnSupplier] too.
type Supplier = source.Supplier

// Dialect says how a text file or a table is written, as the keys of data with these names do. What is zero is not stated.
type Dialect struct {
	Encoding, Separator, Decimal, DateOrder, Sheet string
	Header                                         *bool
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
	found source.Contents
	// needs are the columns that it was read for.
	needs []Need
}

// Load is Read followed by Training.Load. The errors of all three have a position in the job.
func Load(ctx context.Context, config job.Data, options Options) (*Set, error) {
	training, err := Read(ctx, config, options)
	if err != nil {
		return nil, err
	}
	return training.Load(ctx, config, options)
}

// Read reads a job's training source.
func Read(ctx context.Context, config job.Data, options Options) (*Training, error) {
	if options.Tokens != nil {
		return &Training{}, nil // no encoding is chosen between Read and Load, so Load reads it
	}
	if err := refuseTokenKeys(config); err != nil {
		return nil, err
	}
	return readTraining(ctx, fittingRequest(config, options))
}

func readTraining(ctx context.Context, r request) (*Training, error) {
	from := r.config.Train
	r.training = true
	found, err := r.open(ctx, from)
	if err == nil && found.Train == nil {
		err = fmt.Errorf("%v has only a test split", from)
	}
	if err != nil {
		return nil, r.errorf(from, "training data: %w", err)
	}
	return &Training{found: found, needs: r.Needs}, nil
}

// Load fits an encoding to the training rows, and makes all splits with it. It reads the source again if Read was told of other columns.
func (t *Training) Load(ctx context.Context, config job.Data, options Options) (*Set, error) {
	r := fittingRequest(config, options)
	if options.Tokens != nil {
		return loadTokens(ctx, nil, r)
	}
	isTable := t.found.Train.Table != nil // which has all its columns, whichever were asked for
	if !isTable && !slices.EqualFunc(t.needs, r.Needs, func(a, b Need) bool { return a.Name == b.Name }) {
		t.found = source.Contents{}
		return Load(ctx, config, options)
	}
	set, err := fit(ctx, t.found.Train, r)
	if err != nil {
		return nil, r.errorf(config.Train, "training data: %v: %w", config.Train, r.Inherited.explain(err))
	}
	held := set.Test
	if err := set.addEvaluationSplits(ctx, t.found, set.Encoding.request(config, options)); err != nil {
		return nil, err
	}
	if held != nil && held == set.Test {
		err = r.Inherited.checkUnseen(set.Encoding, r)
	}
	return set, err
}

// Load makes the splits of the run that the encoding belongs to, as they were when it began.
func (e *Encoding) Load(ctx context.Context, config job.Data, options Options) (*Set, error) {
	if need, ok := e.UnmetNeed(options.Needs); ok {
		return nil, need.Pos.Errorf("cannot resume: the run began without this use of the column %.80q; "+
			"take it out, or start a new run with --init", need.Name)
	}
	r := e.request(config, options)
	r.own = true
	if err := e.checkTokens(options.Tokens); err != nil {
		return nil, config.Train.Pos.Errorf("cannot resume: %w", err)
	}
	if e.Text != nil {
		return loadTokens(ctx, e, r)
	}
	t, err := readTraining(ctx, r)
	if err != nil {
		return nil, err
	}
	set, err := e.applyToTraining(ctx, t.found.Train, r)
	if err != nil {
		return nil, r.errorf(config.Train, "training data: %v: %w", config.Train, err)
	}
	set.isStored = true
	return set, set.addEvaluationSplits(ctx, t.found, r)
}

// addEvaluationSplits completes a set whose Test has the rows that validation_split holds out, if any.
func (s *Set) addEvaluationSplits(ctx context.Context, found source.Contents, r request) error {
	e, held := s.Encoding, s.Test
	sparesTest := r.EarlyStopping && !e.BeganWithVersion1()
	if held != nil && !sparesTest {
		return nil
	}
	r.heldBytes = max(found.Bytes(), int64(s.Train.Bytes()))
	test, err := e.testSplit(ctx, found, r)
	if test == nil {
		return err
	}
	s.Test, s.Validation = test, held
	if held != nil || !sparesTest || !hasValidation(found, r.config) {
		return nil
	}
	from := r.config.Train
	if s.Validation, err = e.apply(ctx, from, found.Validation, r); err != nil {
		return r.errorf(from, "validation data: %v: %w", from, err)
	}
	return nil
}

// hasValidation reports whether the source has a validation split that does not serve as the test split.
func hasValidation(found source.Contents, config job.Data) bool {
	return found.Validation != nil && (found.Validation != found.Test || source.HasOtherTestSource(config))
}

// testSplit returns the rows of data.test, or else the test split that the training source holds, or nil.
func (e *Encoding) testSplit(ctx context.Context, found source.Contents, r request) (split *Split, err error) {
	from := r.config.Test
	switch {
	case from.String() == "" && (found.Test == nil || found.Test == found.Train):
		return nil, nil
	case from.String() == "":
		from = r.config.Train
	case source.HasOtherTestSource(r.config) || found == source.Contents{}:
		found, err = r.open(ctx, from)
	}
	if err == nil && found.Test == nil {
		err = fmt.Errorf("%v has only a training split", from)
	}
	if err != nil {
		return nil, r.errorf(from, "test data: %w", err)
	}
	if split, err = e.apply(ctx, from, found.Test, r); err != nil {
		return nil, r.errorf(from, "test data: %v: %w", from, err)
	}
	return split, nil
}
