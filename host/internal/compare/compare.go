// Package compare ranks stored runs. It reads only their own files, which may be a stranger's: no plugin, no data and no host.
//
// Runs that differ only in their seed are a row. Rows whose scores mean the same, being of the same test rows and the same
// kind, are a table. Only within a table is anything ranked. The files, in the order of the work:
//
//	find.go        from the arguments to run directories; sweep.go stands in for runs that left no job file
//	run.go         reads one run; saved_scores.go finds the scores of its saved model
//	sources.go     paths and plugins, by their content; test_rows.go tells which runs had the same test rows
//	rank.go        rows and tables, by the score of score.go; target.go counts the steps and seconds to a value
//	settings.go    the settings in which a table's rows differ
//	notes.go       what a reader must know; noise.go and edge.go judge the best row
//	layout.go      a table as text; results.go has one record a run, and page.go the charts
package compare

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/trainhost/trainhost/internal/job"
)

// Options say what to rank by. host.CompareOptions documents them.
type Options struct {
	By, Mode, Target string
	OmitSeconds      bool
}

// Comparison is runs, in tables.
type Comparison struct {
	// name is that of the folder which holds them all.
	name   string
	runs   []*run
	tables []*table
	// columns are the settings that differ among all rows.
	columns []column
	// notes are about all tables.
	notes []string
}

// Compare reads the runs in dirs, each of which is a run, a sweep or a folder of those. A mistake in them is a *job.Error.
func Compare(ctx context.Context, dirs []string, options Options) (*Comparison, error) {
	c, err := compare(ctx, dirs, options)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, job.Position{}.Errorf("%w", err)
	}
	return c, nil
}

func compare(ctx context.Context, dirs []string, options Options) (*Comparison, error) {
	if options.Mode != "" && options.Mode != lowerIsBetter && options.Mode != higherIsBetter {
		return nil, fmt.Errorf("--mode is min or max, not %.40q", options.Mode)
	}
	wanted, err := parseTarget(options.Target)
	if err != nil {
		return nil, err
	}
	found, err := findRuns(ctx, dirs)
	if err != nil {
		return nil, err
	}
	if err := readRuns(ctx, found.runs); err != nil {
		return nil, err
	}
	for _, s := range found.sweeps {
		if err := s.completeStandIns(); err != nil {
			return nil, err
		}
	}
	c := &Comparison{runs: found.runs, name: nameRuns(found.runs)}
	identifySources(c.runs)
	markSharedTime(c.runs)
	rows := groupSeeds(c.runs)
	c.columns = differingSettings(rows)
	if c.tables, err = rank(rows, options); err != nil {
		return nil, err
	}
	for _, t := range c.tables {
		t.columns = differingSettings(t.rows)
		t.omitsSeconds = options.OmitSeconds
		if err := t.chooseTarget(wanted, c.runs); err != nil {
			return nil, err
		}
	}
	c.notes = append(overallNotes(rows, c.tables), found.notes()...)
	return c, nil
}

// readRuns reports the error of the first run that has one, whichever is read first.
func readRuns(ctx context.Context, runs []*run) error {
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	errs := make([]error, len(runs))
	for i, r := range runs {
		readers.Go(func() error {
			if ctx.Err() == nil {
				errs[i] = r.read(ctx)
			}
			return nil
		})
	}
	_ = readers.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	return ctx.Err()
}

// Notes returns what holds for all tables.
func (c *Comparison) Notes() []string { return safeLines(c.notes) }

// groupBy keeps the order of the items, and that of each group's first.
func groupBy[T any, K comparable](items []T, keyOf func(T) K) (groups [][]T) {
	positions := map[K]int{}
	for _, item := range items {
		key := keyOf(item)
		position, known := positions[key]
		if !known {
			position = len(groups)
			positions[key] = position
			groups = append(groups, nil)
		}
		groups[position] = append(groups[position], item)
	}
	return groups
}

// varies reports whether the items have more than one key.
func varies[T any, K comparable](items []T, keyOf func(T) K) bool {
	if len(items) == 0 {
		return false
	}
	first := keyOf(items[0])
	return slices.ContainsFunc(items[1:], func(item T) bool { return keyOf(item) != first })
}

func filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
