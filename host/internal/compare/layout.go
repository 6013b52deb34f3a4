package compare

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/trainhost/trainhost/host/internal/report"
	"github.com/trainhost/trainhost/host/internal/rundir"
)

const (
	// mostSettings is how many get a column. Results has them all.
	mostSettings, mostSettingsOfRest = 12, 4
	// mostCellRunes is the longest text in a cell.
	mostCellRunes = 64
)

// Table is one table as text that is safe to show. host.ComparisonTable documents the fields.
type Table struct {
	Title string
	Head  []string
	Rows  [][]string
	Notes []string
}

// Tables returns the tables, the largest first.
func (c *Comparison) Tables() (tables []Table) {
	for _, t := range c.tables {
		fields := t.fields()
		text := Table{Title: safeLines([]string{strings.TrimSpace(c.scope(t) + " " + t.lead())})[0], Notes: safeLines(t.allNotes())}
		for _, f := range fields {
			text.Head = append(text.Head, f.Name)
		}
		text.Head = safeLines(text.Head)
		for _, r := range t.rows {
			text.Rows = append(text.Rows, safeLines(cellsOf(r, fields)))
		}
		tables = append(tables, text)
	}
	return tables
}

func (t *table) allNotes() []string {
	notes := t.notes()
	if hidden := len(t.columns) - len(t.shownColumns()); hidden > 0 {
		notes = append(notes, english.Plural(hidden, "more setting differs", "more settings differ")+" too; --json has them all.")
	}
	return notes
}

// scope says what sets a table apart from the others. It is empty for the only one.
func (c *Comparison) scope(t *table) string {
	switch {
	case t.isRest:
		return "Not comparable with any other run, and so not ranked."
	case len(c.tables) == 1:
		return ""
	}
	first := t.rows[0]
	scope := "Test rows: " + describeTestRows(first) + "."
	var tested []*row
	for _, other := range c.tables {
		tested = append(tested, filter(other.rows, func(r *row) bool { return r.testRows() == first.testRows() })...)
	}
	hasSibling := len(tested) > len(t.rows)
	causes := filter(c.columns, column.choosesTestRows)
	if hasSibling {
		causes = differingSettings(tested)
	}
	var shared []string
	for _, setting := range causes {
		if !varies(t.rows, setting.text) && (setting.value(first) != nil || setting.path[0] == "loss") {
			shared = append(shared, setting.name+" "+shorten(setting.text(first)))
		}
	}
	switch {
	case shared != nil:
		return scope + " With " + listSome(shared, mostNamed) + "."
	case hasSibling:
		return scope + " Like " + first.first().name + "."
	}
	return scope
}

// lead says how a table is ranked.
func (t *table) lead() string {
	if t.isRest {
		return ""
	}
	lead := english.Plural(len(t.runs()), "run", "")
	if t.score.name != "" {
		best := map[string]string{lowerIsBetter: "lowest", higherIsBetter: "highest"}[t.score.mode]
		lead += fmt.Sprintf(" by %s, %s first", t.score.name, best)
	}
	if t.hasSeeds() {
		lead += ", as the mean ± standard deviation over seeds"
	}
	if t.target != nil {
		lead += ". Target: " + t.target.String()
	}
	return lead + "."
}

func (t *table) hasSeeds() bool { return len(t.runs()) > len(t.rows) }

// field is a column of a table as it is shown.
type field struct {
	report.Column
	cell func(*row) string
}

func cellsOf(r *row, fields []field) []string {
	cells := make([]string, len(fields))
	for i, f := range fields {
		cells[i] = shorten(f.cell(r))
	}
	return cells
}

// shorten keeps both ends, since long names tend to differ at one of them.
func shorten(text string) string {
	runes := []rune(text)
	if len(runes) <= mostCellRunes {
		return text
	}
	return string(runes[:mostCellRunes/2]) + "…" + string(runes[len(runes)-mostCellRunes/2+1:])
}

// shownColumns has few for the rest, whose runs may have nothing in common. Those that keep them apart come first.
func (t *table) shownColumns() []column {
	if !t.isRest || len(t.columns) <= mostSettingsOfRest {
		return t.columns[:min(len(t.columns), mostSettings)]
	}
	divides := func(c column) bool { return c.path[0] == "data" || c.path[0] == "loss" }
	others := filter(t.columns, func(c column) bool { return !divides(c) })
	return slices.Concat(filter(t.columns, divides), others)[:mostSettingsOfRest]
}

func (t *table) fields() (fields []field) {
	add := func(name string, isNumber bool, cell func(*row) string) {
		fields = append(fields, field{report.Column{Name: shorten(name), IsNumber: isNumber}, cell})
	}
	add("#", true, rankText)
	if t.needsNames() {
		add("run", false, nameText)
	}
	for _, c := range t.shownColumns() {
		add(c.name, c.isNumeric(t.rows), c.text)
	}
	if t.isRest && varies(t.rows, (*row).testRows) {
		add("test rows", false, describeTestRows)
	}
	if t.hasSeeds() {
		add("seeds", true, func(r *row) string { return fmt.Sprint(len(r.runs)) })
	}
	for _, name := range t.shownScores() {
		add(name, true, func(r *row) string { return scoreText(r, name) })
	}
	if t.target != nil {
		add("steps to target", true, t.stepsText)
	}
	if t.target != nil && !t.omitsSeconds {
		add("seconds to target", true, t.secondsText)
	}
	if slices.ContainsFunc(t.rows, func(r *row) bool { return t.statusText(r) != "" }) {
		add("status", false, t.statusText)
	}
	return fields
}

// needsNames is false where the settings name a row: in a sweep, whose folders only repeat them, and where each row has several runs.
func (t *table) needsNames() bool {
	hasLoneRun := slices.ContainsFunc(t.rows, func(r *row) bool { return len(r.runs) == 1 && !r.runs[0].isInSweep })
	isDistinct := len(groupBy(t.rows, func(r *row) string { return textsOf(r, t.shownColumns()) })) == len(t.rows)
	return hasLoneRun || !isDistinct || len(t.columns) == 0
}

// shownScores has the ranked one first. It leaves out any that would invite a comparison which does not hold.
func (t *table) shownScores() (names []string) {
	runs := t.runs()
	candidates := slices.Concat(mainScores, t.otherScores())
	if t.score.name != "" {
		names = append(names, t.score.name)
	}
	for _, name := range candidates {
		isScored := slices.ContainsFunc(runs, func(r *run) bool { return !math.IsNaN(r.score(name)) })
		if isScored && !slices.Contains(names, name) && (t.isRest || meansTheSame(runs, name) || name == trainLoss) {
			names = append(names, name)
		}
	}
	const mostScores = 4
	return names[:min(len(names), mostScores)]
}

// otherScores returns the jobs' metrics, or the training loss for runs that have nothing else.
func (t *table) otherScores() (names []string) {
	runs := filter(t.runs(), (*run).isFinished)
	for _, name := range scoreNames(runs) {
		isMetric := slices.ContainsFunc(runs, func(r *run) bool { return r.metric(baseName(name)) != nil })
		if strings.HasPrefix(name, testPrefix) && isMetric {
			names = append(names, name)
		}
	}
	if slices.ContainsFunc(runs, func(r *run) bool { return r.testRows == nil }) {
		names = append(names, trainLoss)
	}
	return names
}

func rankText(r *row) string {
	if r.rank == 0 {
		return absent
	}
	return fmt.Sprint(r.rank)
}

func nameText(r *row) string {
	if len(r.runs) > 1 {
		return fmt.Sprintf("%s +%d", r.runs[0].name, len(r.runs)-1)
	}
	return r.runs[0].name
}

// formatScore has the digits that `trainhost run` prints.
func formatScore(value float64) string {
	if size := math.Abs(value); size >= 1e5 || (size < 1e-3 && size > 0) {
		return fmt.Sprintf("%.2e", value)
	}
	return fmt.Sprintf("%.4f", value)
}

func scoreText(r *row, name string) string {
	centre, values := r.mean(name), r.values(name)
	switch {
	case math.IsNaN(centre):
		return absent
	case len(values) == 1:
		return formatScore(centre)
	}
	spread := math.Sqrt(variance(values))
	if strings.Contains(formatScore(centre), "e") {
		return fmt.Sprintf("%s ± %.1e", formatScore(centre), spread)
	}
	return fmt.Sprintf("%s ± %.4f", formatScore(centre), spread)
}

// toTarget returns a measure of each finished seed that has one.
func toTarget(r *row, measure func(*run) float64) (values []float64) {
	for _, member := range r.finished() {
		if value := measure(member); !math.IsNaN(value) {
			values = append(values, value)
		}
	}
	return values
}

// stepsText gives a mean only if all seeds got there, since that of the others would flatter the row.
func (t *table) stepsText(r *row) string {
	steps := toTarget(r, t.target.stepsOf)
	switch {
	case r.rank == 0 || r.finished()[0].curve(t.target.name) == nil:
		return absent
	case len(steps) == 0:
		return "never"
	case len(steps) < len(r.finished()):
		return fmt.Sprintf("%d of %d seeds", len(steps), len(r.finished()))
	}
	return humanize.Comma(int64(math.Round(mean(steps))))
}

func (t *table) secondsText(r *row) string {
	seconds := toTarget(r, t.target.secondsOf)
	if r.rank == 0 || len(seconds) < len(r.finished()) {
		return absent
	}
	text := fmt.Sprintf("%.3g", mean(seconds))
	if mean(seconds) >= 100 {
		text = humanize.Comma(int64(math.Round(mean(seconds))))
	} else if mean(seconds) < 1 {
		text = fmt.Sprintf("%.3f", mean(seconds))
	}
	if slices.ContainsFunc(r.runs, func(r *run) bool { return r.sharedTime }) {
		return "~" + text
	}
	return text
}

// statusText is empty for a row whose seeds have all finished with a score.
func (t *table) statusText(r *row) string {
	var parts []string
	for _, state := range []rundir.State{rundir.StateDiverged, rundir.StateFailed, rundir.StateUnfinished} {
		runs := filter(r.runs, func(r *run) bool { return r.state == state })
		switch {
		case len(runs) == 0:
		case len(r.runs) > 1:
			parts = append(parts, fmt.Sprintf("%d of %d %s", len(runs), len(r.runs), state))
		case state == rundir.StateDiverged:
			parts = append(parts, "diverged at step "+humanize.Comma(runs[0].failedAt))
		default:
			parts = append(parts, fmt.Sprintf("%s after step %s", state, humanize.Comma(runs[0].step)))
		}
	}
	if slices.ContainsFunc(r.runs, func(r *run) bool { return r.isLogCut }) {
		parts = append(parts, "metrics.jsonl is cut short")
	}
	if t.score.name != "" && slices.ContainsFunc(r.values(t.score.name), math.IsNaN) {
		parts = append(parts, "no "+t.score.name)
	}
	return strings.Join(parts, ", ")
}

// categorical returns the settings that are no numbers, such as an optimizer's type.
func (t *table) categorical() []column {
	return filter(t.shownColumns(), func(c column) bool { return !c.isNumeric(t.rows) })
}

// categories groups the rows by those settings.
func (t *table) categories() [][]*row {
	columns := t.categorical()
	return groupBy(t.rows, func(r *row) string { return textsOf(r, columns) })
}

// leaders returns the best row of each of the leading categories, such as optimizers. With only one, it returns the best rows.
func (t *table) leaders(most int) (leaders []*row) {
	for _, category := range t.categories() {
		if category[0].rank > 0 {
			leaders = append(leaders, category[0])
		}
	}
	if len(leaders) < 2 {
		leaders = t.ranked()
	}
	return leaders[:min(len(leaders), most)]
}

// label names a row by some of its settings. A type speaks for itself, and any other value gets its key.
func label(r *row, columns []column) string {
	var parts []string
	for _, c := range columns {
		key := c.path[len(c.path)-1]
		if c.path[0] == "model" && len(c.path) > 1 {
			key = strings.Join(c.path[1:], ".")
		}
		switch {
		case c.value(r) == nil:
		case c.path[len(c.path)-1] == "type":
			parts = append(parts, shorten(c.text(r)))
		default:
			parts = append(parts, key+" "+shorten(c.text(r)))
		}
	}
	if parts == nil && len(columns) > 0 {
		return "no " + strings.TrimSuffix(columns[0].name, ".type")
	}
	return strings.Join(parts, ", ")
}
