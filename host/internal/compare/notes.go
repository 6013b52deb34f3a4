package compare

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/trainhost/trainhost/internal/safetext"
)

// mostNamed is how many sets of test rows or runs a note names.
const mostNamed = 4

func safeLines(lines []string) []string {
	safe := make([]string, len(lines))
	for i, line := range lines {
		safe[i] = safetext.Line(line)
	}
	return safe
}

// overallNotes says why there are several tables.
func overallNotes(rows []*row, tables []*table) (notes []string) {
	sets := groupBy(rows, (*row).testRows)
	by := tables[0].score.name
	if len(sets) > 1 && (len(tables) > 1 || tables[0].isRest) && (by != trainLoss || tables[0].rows[0].first().testRows == nil) {
		var names []string
		for _, set := range sets {
			names = append(names, describeTestRows(set[0]))
		}
		notes = append(notes, fmt.Sprintf("The runs had different test rows, and cannot be ranked together: %s. "+
			"`trainhost eval DIR --data SOURCE` scores each on the same rows.", listSome(names, mostNamed)))
	}
	home := map[*row]*table{}
	for _, t := range tables {
		for _, r := range t.rows {
			home[r] = t
		}
	}
	isDivided := func(set []*row) bool {
		return len(set) > 1 && (home[set[0]].isRest || varies(set, func(r *row) *table { return home[r] }))
	}
	if slices.ContainsFunc(sets, isDivided) {
		notes = append(notes, "The runs' scores differ in kind, as with another loss, other weights or scaled labels, or other "+
			"validation or training rows. So they are not comparable, and cannot be ranked together. --by picks another score.")
	}
	return notes
}

// notes says what is in no table.
func (f *finder) notes() (notes []string) {
	if f.waiting > 0 {
		notes = append(notes, fmt.Sprintf("%s not started.", english.Plural(f.waiting, "run has", "runs have")))
	}
	if len(f.files) > 0 {
		notes = append(notes, fmt.Sprintf("Files are no runs, and are left out: %s.", listSome(f.files, mostNamed)))
	}
	return notes
}

func describeTestRows(r *row) string {
	if r.testRows() == nil {
		return "no test split"
	}
	return r.testRows().String()
}

func (t *table) notes() []string {
	if t.isRest {
		return nil
	}
	notes := []string{t.scoreNote(), t.testRowsNote(), t.noiseNote(), t.rivalNote()}
	notes = slices.Concat(notes, t.edgeNotes(), t.secondsNotes(), []string{t.repeatsNote()})
	return filter(notes, func(note string) bool { return note != "" })
}

func (t *table) scoreNote() string {
	first := t.rows[0].first()
	switch {
	case t.isFallback && t.score.name != "":
		return fmt.Sprintf("The runs' losses differ in kind, so their test losses are not comparable. They are ranked by %s.", t.score.name)
	case t.score.name == "" && first.testRows == nil:
		return "The runs have no test split and no loss, so they are not ranked. A method's own loss does not say which model is better."
	case t.score.name == "":
		return "The runs have no loss, and no metric that says which way is better, so they are not ranked. --by and --mode name a score."
	case t.score.name == trainLoss && first.testRows == nil:
		return "The runs have no test split. A training loss does not show how a model does on new rows; " +
			"set data.test or data.validation_split."
	}
	return ""
}

func (t *table) testRowsNote() string {
	presumed := filter(t.runs(), (*run).presumesTestRows)
	if len(t.rows) == 1 || t.score.name == trainLoss || len(presumed) == 0 {
		return ""
	}
	return fmt.Sprintf("%s no checksum of the test rows. The source and the split are the same, "+
		"but a change to the file may go unnoticed.", english.Plural(len(presumed), "run has", "runs have"))
}

func (t *table) secondsNotes() (notes []string) {
	if t.target == nil || t.omitsSeconds || len(t.ranked()) < 2 {
		return nil
	}
	runs := filter(runsOf(t.ranked()), (*run).isFinished)
	var counts []int
	for _, r := range runs {
		counts = append(counts, r.threads()...)
	}
	slices.Sort(counts)
	if counts = slices.Compact(counts); len(counts) > 1 {
		notes = append(notes, fmt.Sprintf("Seconds are not comparable, as the runs had from %d to %d threads. Steps are.",
			counts[0], counts[len(counts)-1]))
	}
	if slices.ContainsFunc(t.rows, func(r *row) bool { return strings.HasPrefix(t.secondsText(r), "~") }) {
		notes = append(notes, "Seconds with ~ are rough: those runs trained at the same time as others, and may have shared cores.")
	}
	return notes
}

func (t *table) repeatsNote() string {
	var names []string
	for _, r := range t.rows {
		for _, repeat := range r.repeats {
			names = append(names, repeat.name)
		}
	}
	if names == nil {
		return ""
	}
	return fmt.Sprintf("A run with the settings and the seed of another is not counted again: %s.", listSome(names, mostNamed))
}
