package compare

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/trainhost/trainhost/host/internal/report"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/files"
)

const (
	// In a table with more rows than hues, only usualHues get one, which keeps the charts legible.
	usualHues = 6
	// mostStrips is how many values of a setting that is no number get a chart.
	mostStrips = 40
)

// WritePage writes the comparison as one HTML file, whole or not at all. It replaces only an earlier such page.
func (c *Comparison) WritePage(path string) error {
	if err := files.CheckOutput(path, report.ComparisonFile); err != nil {
		return fmt.Errorf("%s %w", path, err)
	}
	return files.Replace(path, func(w io.Writer) error { return report.WriteComparison(w, c.page()) })
}

func (c *Comparison) page() report.Comparison {
	page := report.Comparison{Name: c.name, Lead: english.Plural(len(c.runs), "run", ""), Notes: c.notes}
	for _, state := range []rundir.State{rundir.StateDiverged, rundir.StateFailed, rundir.StateUnfinished} {
		if count := len(filter(c.runs, func(r *run) bool { return r.state == state })); count > 0 {
			page.Lead += fmt.Sprintf(", %s %s", humanize.Comma(int64(count)), state)
		}
	}
	if len(c.tables) == 1 {
		page.Figures = c.tables[0].figures()
	}
	for _, t := range c.tables {
		section := t.section()
		section.Title = cmp.Or(c.scope(t), "Ranking")
		page.Sections = append(page.Sections, section)
	}
	return page
}

func (t *table) figures() (figures []report.Figure) {
	const most = 4
	for _, r := range t.leaders(most) {
		name := fmt.Sprintf("#%d by %s", r.rank, t.score.name)
		figures = append(figures, report.Figure{Name: name, Value: formatScore(r.mean(t.score.name)), Note: t.labeller()(r)})
	}
	return figures
}

// labeller returns what names a row in a chart: its settings, or its folder where those are many.
func (t *table) labeller() func(*row) string {
	const mostInLabel = 3
	columns := t.shownColumns()
	if len(columns) > mostInLabel && t.needsNames() {
		columns = nil
	}
	return func(r *row) string { return cmp.Or(label(r, columns), shorten(nameText(r))) }
}

// hues colours the best row of each category, so that a baseline stays in view however far down it is, and then the best of the rest.
func (t *table) hues() map[*row]int {
	chosen := t.rows
	if len(t.rows) > report.Hues {
		chosen = nil
		for _, category := range t.categories() {
			chosen = append(chosen, category[0])
		}
		count := min(max(len(chosen), usualHues), report.Hues)
		chosen = append(chosen, filter(t.rows[:count], func(r *row) bool { return !slices.Contains(chosen, r) })...)[:count]
	}
	hues := map[*row]int{}
	for i, r := range chosen {
		hues[r] = i + 1
	}
	return hues
}

func (t *table) section() report.Section {
	section := report.Section{Lead: t.lead(), Notes: t.allNotes()}
	fields := t.fields()
	// A wide table scrolls. The score should stay in view, and long names of folders need not.
	const longName = 24
	hasLongNames := slices.ContainsFunc(t.rows, func(r *row) bool { return len(nameText(r)) > longName })
	if t.needsNames() && hasLongNames && len(t.columns) > 0 {
		fields = slices.Concat(fields[:1], fields[2:], fields[1:2])
	}
	if i := slices.IndexFunc(fields, func(f field) bool { return f.Name == t.score.name }); i > 0 {
		fields = slices.Concat(fields[:1], fields[i:i+1], fields[1:i], fields[i+1:])
	}
	for _, f := range fields {
		section.Columns = append(section.Columns, f.Column)
	}
	hues, rowLabel := t.hues(), t.labeller()
	var lines []line
	for i, r := range t.rows {
		row := report.Row{ID: i + 1, Hue: hues[r], Cells: cellsOf(r, fields), IsRanked: r.rank > 0 || t.isRest || t.score.name == ""}
		section.Rows = append(section.Rows, row)
		if i >= report.MostLines {
			continue
		}
		l := line{report.Series{ID: row.ID, Hue: row.Hue, Label: rowLabel(r)}, t.typical(r)}
		if l.IsCut = !l.run.isFinished(); r.rank > 0 {
			l.Label = fmt.Sprintf("#%d %s", r.rank, l.Label)
		}
		if lines = append(lines, l); l.Hue > 0 {
			section.Keys = append(section.Keys, l.Series)
		}
	}
	section.Overlays, section.CurvesLead = t.overlays(lines), t.curvesLead()
	if len(t.ranked()) > 0 {
		section.Responses = t.responses()
	}
	return section
}

// line is a row's place in the charts, and the run that is drawn for it.
type line struct {
	report.Series
	run *run
}

// typical returns the seed with the median score, the worse of two. Of a broken row it returns one that broke.
func (t *table) typical(r *row) *run {
	if i := slices.IndexFunc(r.runs, func(r *run) bool { return r.state == rundir.StateDiverged }); i >= 0 {
		return r.runs[i]
	}
	finished := r.finished()
	if len(finished) == 0 {
		return slices.MaxFunc(r.runs, func(a, b *run) int { return cmp.Compare(a.step, b.step) })
	}
	slices.SortStableFunc(finished, func(a, b *run) int {
		return cmp.Compare(t.score.badness(a.score(t.score.name)), t.score.badness(b.score(t.score.name)))
	})
	return finished[len(finished)/2]
}

func (t *table) curvesLead() string {
	lead := "Point at a row or a line to bring it out."
	if t.hasSeeds() {
		lead = "A line is the median seed of a row. " + lead
	}
	if slices.ContainsFunc(t.rows, func(r *row) bool { return !t.typical(r).isFinished() }) {
		lead += " Dashed runs did not reach their end."
	}
	if len(t.rows) > report.MostLines {
		lead += fmt.Sprintf(" The first %d rows are drawn.", report.MostLines)
	}
	return lead
}

func (t *table) overlays(lines []line) (overlays []report.Overlay) {
	runs := t.runs()
	ranked := cmp.Or(t.score, score{testLoss, lowerIsBetter})
	curves := []score{{curveOf(ranked.name, runs), ranked.mode}}
	if t.target != nil && t.target.name != curves[0].name && t.target.name != trainLoss {
		curves = append(curves, t.target.score)
	}
	if ranked.name != trainLoss {
		curves = append(curves, score{trainLoss, lowerIsBetter})
	}
	for _, s := range curves {
		name := s.name
		if name == trainLoss {
			name = "Smoothed training loss"
		}
		byStep := report.Overlay{Title: name + " by step", XLabel: "step", Falls: s.mode == lowerIsBetter, Target: math.NaN()}
		if t.target != nil && t.target.name == s.name {
			byStep.Target = t.target.value
		}
		byTime := byStep
		byTime.Title, byTime.XLabel = name+" by time", "seconds of training"
		for _, l := range lines {
			l.Points = l.run.curve(s.name)
			byStep.Lines = append(byStep.Lines, l.Series)
			l.Points = inSeconds(l.Points, l.run.clock)
			byTime.Lines = append(byTime.Lines, l.Series)
		}
		overlays = append(overlays, byStep, byTime)
	}
	return overlays
}

func inSeconds(points []report.Point, clock report.Clock) (timed []report.Point) {
	for _, p := range points {
		if p.X = clock.SecondsAt(p.X); !math.IsNaN(p.X) {
			timed = append(timed, p)
		}
	}
	return timed
}

// responses has a chart of the score for each setting, the numeric ones first.
func (t *table) responses() (responses []report.Response) {
	hues, categorical, rowLabel := t.hues(), t.categorical(), t.labeller()
	// A category has the hue of its best row.
	var groups []report.Group
	categories := t.categories()
	for _, category := range categories {
		groups = append(groups, report.Group{Label: label(category[0], categorical), Hue: hues[category[0]]})
	}
	for _, c := range t.shownColumns() {
		if !c.isNumeric(t.rows) {
			continue
		}
		response, isSwept := t.newResponse(c), false
		for i, category := range categories {
			group := groups[i]
			values := groupBy(filter(category, func(r *row) bool { return c.value(r) != nil && t.isMarked(r) }), c.text)
			for _, same := range values {
				value, _ := c.number(same[0])
				group.Marks = append(group.Marks, t.mark(same[0], value, rowLabel(same[0])))
				if len(same) > 1 {
					response.Note = "other numbers at their best"
				}
			}
			slices.SortFunc(group.Marks, func(a, b report.Mark) int { return cmp.Compare(a.X, b.X) })
			if isSwept = isSwept || len(values) > 1; len(values) > 0 {
				response.Groups = append(response.Groups, group)
			}
		}
		if isSwept {
			responses = append(responses, response)
		}
	}
	for _, c := range categorical {
		values := groupBy(filter(t.rows, t.isMarked), c.text)
		if len(values) < 2 || len(values) > mostStrips {
			continue
		}
		response := t.newResponse(c)
		response.XLabel = t.score.name
		for i, same := range values {
			response.Names = append(response.Names, shorten(c.text(same[0])))
			for _, r := range slices.Backward(same) {
				mark := t.mark(r, float64(i), rowLabel(r))
				response.Groups = append(response.Groups, report.Group{Hue: hues[r], Marks: []report.Mark{mark}})
			}
		}
		responses = append(responses, response)
	}
	return responses
}

func (t *table) newResponse(c column) report.Response {
	return report.Response{Title: t.score.name + " by " + shorten(c.name), XLabel: shorten(c.name), Falls: t.score.mode == lowerIsBetter}
}

// isMarked is false for a row whose score is yet to come.
func (t *table) isMarked(r *row) bool { return r.rank > 0 || r.isBroken() }

func (t *table) mark(r *row, x float64, label string) report.Mark {
	mark := report.Mark{Point: report.Point{X: x, Y: r.mean(t.score.name)}, Label: label + ": " + t.statusText(r)}
	if values := r.values(t.score.name); r.rank > 0 {
		mark.Low, mark.High = slices.Min(values), slices.Max(values)
		mark.Label = label + ": " + scoreText(r, t.score.name)
	}
	return mark
}
