package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/internal/data"
)

// testRows is a set of rows that runs were scored on.
type testRows struct {
	number int
	// source is where the first of those runs took them from.
	source string
	// count is 0 if no run has recorded it.
	count int
	// chosenBy names the seed, if that held them out.
	chosenBy string
	// readings has one run for each way in which the rows were read.
	readings []*run
}

func (t *testRows) String() string {
	if t.count == 0 {
		return t.source + t.chosenBy
	}
	return fmt.Sprintf("%s rows of %s", humanize.Comma(int64(t.count)), t.source+t.chosenBy)
}

// testIdentity is nil if the run has no test split, or has not recorded it.
func (r *run) testIdentity() *data.Identity {
	if r.conditions == nil || r.isStandIn {
		return nil
	}
	return r.conditions.Test
}

// hasNoTestSplit is false where that is not known yet.
func (r *run) hasNoTestSplit() bool {
	if r.conditions != nil {
		return r.conditions.Test == nil
	}
	for name := range r.curves {
		if name != trainLoss {
			return false
		}
	}
	return r.isFinished()
}

func (r *run) testSource() string {
	return cmp.Or(r.settings.text("data", "test"), r.settings.text("data", "train"))
}

// preparation is the same for runs that turn the same rows into the same numbers.
func (r *run) preparation() string { return r.encoding.sum + r.pretrainedSum() }

// haveSameTestRows takes runs that recorded theirs. Inputs that were prepared differently, as when a column is dropped,
// have other checksums. They count as the same rows if they have the same origin, and the same targets in the same order.
func haveSameTestRows(a, b *run) bool {
	x, y := a.testIdentity(), b.testIdentity()
	switch {
	case x.Rows != y.Rows:
		return false
	case x.Checksum == y.Checksum:
		return true
	case a.conditions.TestOrigin == "" || a.conditions.TestOrigin != b.conditions.TestOrigin || a.preparation() == b.preparation():
		return false
	}
	shared := 0
	for name, sum := range x.Targets {
		if other, ok := y.Targets[name]; ok && other != sum {
			return false
		} else if ok {
			shared++
		}
	}
	return shared > 0
}

func (r *run) wasTestedOn(class *testRows) bool {
	return slices.ContainsFunc(class.readings, func(other *run) bool { return haveSameTestRows(r, other) })
}

// harmlessDataKeys change how rows are prepared or batched, and never which are tested on.
var harmlessDataKeys = []string{
	"train", "test", "shuffle", "drop_remainder", "augment", "stride", "scale", "standardize", "standardize_labels", "columns",
	"resize", "channels",
}

// choosesTestRows reports whether a setting can give other test rows from the same source.
func (c column) choosesTestRows() bool {
	return len(c.path) > 1 && (c.path[0] == "pretrained" || (c.path[0] == "data" && !slices.Contains(harmlessDataKeys, c.path[1])))
}

// statedTestRows is all that a run's job and encoding say of its test rows.
func (r *run) statedTestRows() string {
	stated := []any{r.testSource(), r.settings.sub("data").without(harmlessDataKeys...), r.pretrainedSum()}
	if r.holdsOut() {
		stated = append(stated, r.encoding.heldOut, r.hasValidation)
	}
	if r.encoding.splitsBySeed {
		stated = append(stated, r.seed)
	}
	return keyOf(stated)
}

// classifyTestRows goes by the recorded checksums. A run that has none joins those that state the same.
func classifyTestRows(runs []*run) {
	var classes []*testRows
	newClass := func(r *run) *testRows {
		class := &testRows{number: len(classes) + 1, source: r.testSource()}
		if r.encoding.splitsBySeed {
			class.chosenBy = fmt.Sprint(" as split by seed ", r.seed)
		}
		classes = append(classes, class)
		return class
	}
	byStatement := map[string][]*run{}
	var unrecorded []*run
	for _, r := range runs {
		switch {
		case r.testIdentity() != nil:
			if i := slices.IndexFunc(classes, r.wasTestedOn); i >= 0 {
				r.testRows = classes[i]
			} else {
				r.testRows = newClass(r)
			}
			r.testRows.addReading(r)
		case !r.hasNoTestSplit():
			unrecorded = append(unrecorded, r)
			continue
		}
		byStatement[r.statedTestRows()] = append(byStatement[r.statedTestRows()], r)
	}
	for _, r := range unrecorded {
		alike := byStatement[r.statedTestRows()]
		if i := slices.IndexFunc(alike, r.mayShareTestRows); i >= 0 {
			r.testRows = alike[i].testRows
			continue
		}
		r.testRows = newClass(r)
		byStatement[r.statedTestRows()] = append(alike, r)
	}
	for _, r := range runs { // the path is no difference where the rows are the same
		if r.testRows != nil && r.settings.at("data", "test") != nil {
			r.settings.sub("data")["test"] = r.testRows.source
		}
	}
	for _, namesakes := range groupBy(classes, (*testRows).String) {
		for i, class := range namesakes {
			if len(namesakes) > 1 && class.count > 0 {
				class.source += fmt.Sprintf(" (set %d)", i+1)
			}
		}
	}
}

func (t *testRows) addReading(r *run) {
	t.count = r.testIdentity().Rows
	isAlike := func(other *run) bool {
		return other.testIdentity().Checksum == r.testIdentity().Checksum && other.conditions.TestOrigin == r.conditions.TestOrigin
	}
	if !slices.ContainsFunc(t.readings, isAlike) {
		t.readings = append(t.readings, r)
	}
}

// mayShareTestRows takes a run that states the same. Rows that are held out of a training source change with that.
func (r *run) mayShareTestRows(other *run) bool {
	if other.testRows == nil && r.isFinished() {
		return false
	}
	hasChanged := r.trainRows != "" && other.trainRows != "" && r.trainRows != other.trainRows && readingOfData(r) == readingOfData(other)
	return !hasChanged || r.settings.at("data", "test") != nil
}

// presumesTestRows reports whether the run's test rows are known only by the name of a file.
func (r *run) presumesTestRows() bool {
	return r.conditions == nil && !r.isStandIn && r.testRows != nil && strings.Contains(r.testSource(), "/")
}
