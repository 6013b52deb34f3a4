package table

// A job reads a table as named columns. Most names are those of the table's own columns. Two are not: y is the label,
// which data.label chooses, and x is all the columns that nothing else takes. So a target or a weight is never part of x.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
)

// Want is a name that a job reads, and how.
type Want struct {
	Name                  string
	Input, Target, Weight bool
	// Integer says that it is wanted as whole numbers, as an embedding takes them.
	Integer bool
	// IsStated says that the job spells the name out, and does not only get it by default.
	IsStated bool
	// Kept is set if a model that was trained before has learned these columns under the name.
	Kept []Column
}

// Request says what to find in a table.
type Request struct {
	job.Table
	Wants []Want
	// Earlier is the schema that the kept columns belong to.
	Earlier *Schema
	// IsImage reports whether a cell is the path of an image.
	IsImage func(cell string) bool
	Inform  Inform
	// Offer, if set, is told of each text that x is or could be made of. If there is one, x may be left without columns.
	Offer func(Categorical)
}

// fitter holds the indices of the columns that have been given a use.
type fitter struct {
	Request
	t        *Table
	evidence marks
	// labels, dropped and texts are those of data.label, data.drop_columns and data.text_columns.
	labels, dropped, texts []int
	// users has for each column that is read under another name than x the want that does so, a target or a weight first.
	users map[int]Want
	// keptFeatures are the columns of an x that is kept, with their positions in this table.
	keptFeatures []Column
	fitted       map[string][]Column
	hasOffered   bool
}

// Fit returns, for each wanted name, the columns that it stands for.
func Fit(t *Table, r Request) (Layout, map[string][]Column, error) {
	t.categoryBytes = 0
	f := &fitter{Request: r, t: t, evidence: t.evidence(), users: map[int]Want{}, fitted: map[string][]Column{}}
	for _, step := range []func() error{f.findOptions, f.fitNamed, f.fitLabel, f.fitFeatures} {
		if err := step(); err != nil {
			return Layout{}, nil, err
		}
	}
	layout := Layout{Header: t.header, Width: len(t.columns), Separator: t.separator}
	if slices.ContainsFunc(r.Wants, func(w Want) bool { return w.Input && w.Kept != nil }) {
		layout.Header = r.Earlier.Header
	}
	return layout, f.fitted, nil
}

func (f *fitter) want(name string) (Want, bool) {
	at := slices.IndexFunc(f.Wants, func(w Want) bool { return w.Name == name })
	if at < 0 {
		return Want{}, false
	}
	return f.Wants[at], true
}

func (f *fitter) findOptions() error {
	var errLabel, errDrop, errText error
	f.labels, errLabel = f.t.find("label", f.Label)
	f.dropped, errDrop = f.t.find("drop_columns", f.DropColumns)
	f.texts, errText = f.t.find("text_columns", f.TextColumns)
	if err := errors.Join(errLabel, errDrop, errText); err != nil {
		return err
	}
	features, _ := f.want(job.DefaultInput)
	var err error
	f.keptFeatures, err = f.relocate(features.Kept)
	return err
}

// relocate returns kept columns with the positions and the decimal marks that they have in this table.
func (f *fitter) relocate(kept []Column) ([]Column, error) {
	if kept == nil {
		return nil, nil
	}
	moved := slices.Clone(kept)
	for k, c := range kept {
		i, err := f.Earlier.locate(f.t, f.t.index(), c)
		if err != nil {
			return nil, err
		}
		moved[k].Position = i + 1
		if c.Kind == Number {
			moved[k].Decimal = cmp.Or(f.t.describe(i, false, f.evidence).Decimal, c.Decimal)
			moved[k].Float64 = c.Float64 || f.t.columns[i].needsFloat64()
		}
	}
	return moved, nil
}

// fitNamed fits the names that are those of the table's own columns.
func (f *fitter) fitNamed() error {
	for _, w := range f.Wants {
		if w.Name == job.DefaultInput || w.Name == job.DefaultTarget {
			continue
		}
		if err := f.fitOneNamed(w); err != nil {
			return &job.ColumnError{Column: w.Name, Err: err}
		}
	}
	return nil
}

func (f *fitter) fitOneNamed(w Want) error {
	i, found := f.t.findOne(w.Name)
	switch {
	case !found && f.t.header:
		return fmt.Errorf("the table has no column %.60q%s", w.Name, suggest.Choices(w.Name, f.t.shownNames()))
	case !found:
		return f.t.noHeaderError(w.Name)
	case slices.Contains(f.dropped, i):
		return fmt.Errorf("the job reads column %.60q, so data.drop_columns cannot list it; it is no part of x anyway", w.Name)
	}
	return f.fitWant(w, []int{i})
}

// shownNames returns the names by which a job can refer to the columns.
func (t *Table) shownNames() (names []string) {
	for _, c := range t.columns {
		names = append(names, c.name)
	}
	return names
}

// fitWant gives a name those columns.
func (f *fitter) fitWant(w Want, indices []int) error {
	if len(w.Kept) != len(indices) {
		w.Kept = nil
	}
	for k, i := range indices {
		c, err := f.fitColumn(w, k, i)
		switch {
		case err != nil:
			return err
		case c.Kind != Number && w.Weight:
			return fmt.Errorf("column %.60q holds text, and weights must be numbers", c.Name)
		case c.Kind != Number && len(indices) > 1:
			return fmt.Errorf("data.label lists several columns, so all must be numbers, and %.60q is text", c.Name)
		}
		f.fitted[w.Name] = append(f.fitted[w.Name], c)
		if _, isUsed := f.users[i]; !isUsed || w.Target || w.Weight {
			f.users[i] = w
		}
	}
	return nil
}

// fitColumn describes the table's column i, which is the k-th of a want.
func (f *fitter) fitColumn(w Want, k, i int) (Column, error) {
	var kept Column
	if w.Kept != nil {
		kept = w.Kept[k]
	}
	isLiteral := slices.Contains(f.texts, i)
	if err := f.t.checkReadable(f.t.columns[i].field); err != nil {
		return Column{}, err
	}
	c := f.t.describe(i, isLiteral || kept.Kind == Text, f.evidence)
	c.Literal = isLiteral || kept.Literal
	canBeImages := c.Kind == Text && !isLiteral && kept.Kind != Text && (w.Name != job.DefaultTarget || f.readsImages())
	switch {
	case w.Input && w.Kept != nil:
		kept.Name, kept.Position = c.Name, c.Position
		kept.Decimal = cmp.Or(c.Decimal, kept.Decimal)
		kept.Float64 = kept.Float64 || (kept.Kind == Number && f.t.columns[i].needsFloat64())
		return kept, nil
	case canBeImages && f.t.namesImages(i, f.IsImage):
		c.Kind = Image
		return c, nil
	case w.Input:
		err := f.t.fitNamedInput(&c, w)
		return c, err
	}
	if err := f.t.fitLabel(&c); err != nil {
		return c, err
	}
	c.MatchCase = c.MatchCase || kept.MatchCase
	return c, nil
}

// readsImages reports whether a named column is images. Only then are paths in the label masks, and not the names of classes.
func (f *fitter) readsImages() bool {
	for _, columns := range f.fitted {
		if columns[0].Kind == Image {
			return true
		}
	}
	return false
}

// fitLabel finds y. A job that does not read it takes no column for a label.
func (f *fitter) fitLabel() error {
	w, isWanted := f.want(job.DefaultTarget)
	if !isWanted {
		return nil
	}
	kept, err := f.relocate(w.Kept)
	isNew := func(i int) bool { return !hasPosition(kept, i) }
	switch {
	case len(f.labels) > 0 && (len(f.labels) != len(kept) || slices.ContainsFunc(f.labels, isNew)):
		w.Kept, err = nil, nil
	case w.Kept != nil: // in their old order
		f.labels = nil
		for _, c := range kept {
			f.labels = append(f.labels, c.Position-1)
		}
	default:
		f.labels, err = f.guessLabel(w)
	}
	if err != nil {
		return &job.ColumnError{Column: w.Name, Err: err}
	}
	own, hasOwn := f.t.findNamed(w.Name)
	if hasOwn && !slices.Contains(f.labels, own) && !slices.Contains(f.dropped, own) && len(f.labels) > 0 {
		if w.Input {
			return &job.ColumnError{Column: w.Name, Err: ambiguousY(own)}
		}
		if w.IsStated || len(f.users) > 0 {
			f.Inform("the target y is the label, %.60q, and not the column that is called %q; data.label chooses it",
				f.t.columns[f.labels[0]].name, f.t.columns[own].name)
		}
	}
	for _, i := range f.labels {
		if f.users[i].Input {
			f.Inform("column %.60q is both an input and the label, so the model can read its answer", f.t.columns[i].name)
		}
	}
	return f.fitWant(w, f.labels)
}

func ambiguousY(own int) error {
	return fmt.Errorf("y stands for the label, and the table has a column of that name too; "+
		"write that column as input:%d, by its position, and choose the label with data.label", own+1)
}

// guessLabel chooses y where data.label does not.
func (f *fitter) guessLabel(w Want) ([]int, error) {
	isFree := func(i int) bool {
		user, isUsed := f.users[i]
		return !slices.Contains(f.dropped, i) && !hasPosition(f.keptFeatures, i) && (!isUsed || user.Target)
	}
	findFree := func(name string) (int, bool) {
		i, found := f.t.findNamed(name)
		return i, found && isFree(i)
	}
	label, hasLabel := findFree("label")
	own, hasOwn := findFree(w.Name)
	// A job that names columns would also mean the one called y. In any other, that may well be a coordinate.
	meansOwn := hasOwn && (len(f.users) > 0 || w.Input || w.IsStated)
	hasOtherTarget := slices.ContainsFunc(f.Wants, func(other Want) bool { return other.Target && other.Name != w.Name })
	switch {
	case meansOwn && w.Input && w.Target:
		return nil, ambiguousY(own)
	case meansOwn && hasLabel && !w.Input:
		return nil, errors.New(`the target y could be the column "y" or the column "label"; choose one with data.label`)
	case meansOwn:
		return []int{own}, nil
	case hasLabel:
		return []int{label}, nil
	case hasOtherTarget:
		return nil, fmt.Errorf("the job reads y, the label, besides other targets; name its column in data.label, "+
			"or give that loss or metric a target%s", suggest.Hint("", f.t.shownNames()))
	}
	for i, c := range slices.Backward(f.t.columns) {
		if isFree(i) {
			which := "the last column"
			if len(f.users) > 0 {
				which += " that nothing else takes"
			}
			f.Inform("the label is %s, %.60q; data.label chooses another", which, c.name)
			return []int{i}, nil
		}
	}
	if len(f.dropped) == 0 {
		return nil, errors.New("the table needs a label, and every column has another use; add one for it")
	}
	return nil, errors.New("the table needs a label, and has no column left for one; list fewer in data.drop_columns, or set data.label")
}

// fitFeatures finds x.
func (f *fitter) fitFeatures() error {
	w, isWanted := f.want(job.DefaultInput)
	switch {
	case !isWanted:
		return nil
	case w.Kept != nil:
		return f.keepFeatures()
	case !w.Input:
		return &job.ColumnError{Column: w.Name, Err: f.notAnInputError()}
	}
	var features []Column
	var leftOut []string
	for i := range f.t.columns {
		if f.isTaken(i) {
			continue
		}
		c := f.t.describe(i, slices.Contains(f.texts, i), f.evidence)
		why, err := f.fitFeature(&c, w)
		if err != nil {
			return err
		}
		if why != "" {
			leftOut = append(leftOut, fmt.Sprintf("column %.60q is left out, since %s", c.Name, why))
			continue
		}
		features = append(features, c)
	}
	if len(features) == 0 && !f.hasOffered {
		return f.noFeaturesError(leftOut)
	}
	for _, notice := range leftOut {
		f.Inform("%s", notice)
	}
	own, hasOwn := f.t.findNamed(w.Name)
	isAlone := len(features) == 1 && hasPosition(features, own)
	if hasOwn && !isAlone && (w.Target || len(f.Wants) > 2) {
		f.Inform("x is all %d columns that nothing else takes; a job names the column that is called %q by its position, %d",
			len(features), f.t.columns[own].name, own+1)
	}
	f.fitted[w.Name] = features
	return nil
}

func (f *fitter) isTaken(i int) bool {
	_, isUsed := f.users[i]
	return isUsed || slices.Contains(f.labels, i) || slices.Contains(f.dropped, i)
}

func (f *fitter) notAnInputError() error {
	const problem = "x stands for the columns that the model takes as its plain input, and no layer reads that"
	own, hasOwn := f.t.findNamed(job.DefaultInput)
	if hasOwn {
		return fmt.Errorf("%s; name the table's own column of that name by its position, %d", problem, own+1)
	}
	return fmt.Errorf("%s; name a column%s", problem, suggest.Hint("", f.t.shownNames()))
}

func (f *fitter) noFeaturesError(leftOut []string) error {
	switch {
	case len(leftOut) > 0:
		return fmt.Errorf("the table has no column to learn from: %s", leftOut[len(leftOut)-1])
	case len(f.dropped) > 0:
		return errors.New("the table needs a label and at least one other column to learn from; list fewer in data.drop_columns")
	case len(f.labels) > 1:
		return errors.New("the table has no column to learn from, since data.label lists them all")
	case len(f.users) > len(f.labels):
		return &job.ColumnError{Column: job.DefaultInput, Err: errors.New("no column is left for the plain input, since the job names " +
			`them all; give the layer its own, as in inputs: ["input:NAME"]`)}
	}
	return fmt.Errorf("the table needs a label and at least one other column to learn from; split at %q, it has %d columns; "+
		"set data.separator if that is wrong", f.t.separator, len(f.t.columns))
}

// keepFeatures gives x the columns that the earlier model took.
func (f *fitter) keepFeatures() error {
	for _, c := range f.keptFeatures {
		i := c.Position - 1
		user := f.users[i]
		switch {
		case slices.Contains(f.labels, i) || slices.Contains(f.dropped, i):
			return fmt.Errorf("the model takes column %.60q as an input, so data.label and data.drop_columns cannot name it", c.Name)
		case user.Target || user.Weight:
			return fmt.Errorf("the model takes column %.60q as an input, so it cannot be a target or a weight", c.Name)
		}
	}
	for i, c := range f.t.columns {
		if !f.isTaken(i) && !hasPosition(f.keptFeatures, i) {
			f.Inform("column %.60q is left out, since the model was trained without it", c.name)
		}
	}
	f.fitted[job.DefaultInput] = f.keptFeatures
	return nil
}

func hasPosition(columns []Column, i int) bool {
	return slices.ContainsFunc(columns, func(c Column) bool { return c.Position == i+1 })
}
