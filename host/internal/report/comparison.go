package report

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/trainhost/trainhost/internal/files"
)

// Hues is how many colours the lines of a chart can have. They count from 1, and 0 is grey.
const Hues = 8

// Comparison is what the page of several runs shows. Its text may come from anyone.
type Comparison struct {
	Name, Lead string
	Figures    []Figure
	Notes      []string
	Sections   []Section
}

// Section is a table of runs, and their charts.
type Section struct {
	Title, Lead string
	Notes       []string
	Columns     []Column
	Rows        []Row
	Overlays    []Overlay
	// CurvesLead says what a line of the overlays is.
	CurvesLead string
	// Keys are the lines that have a colour, without their points.
	Keys      []Series
	Responses []Response
}

// Column is the head of a table's column.
type Column struct {
	Name     string
	IsNumber bool
}

// Row is a line of a table. ID is from 1, and ties it to its lines in the section's overlays.
type Row struct {
	ID, Hue int
	Cells   []string
	// IsRanked is false for a row that has no place in the order.
	IsRanked bool
}

// comparisonMark is near the start of a comparison's page, and of no report.
const comparisonMark = `<html lang="en" class="comparison">`

// ComparisonFile is the kind of file that WriteComparison writes.
var ComparisonFile = files.Kind{
	Name:      "a page of `trainhost compare`",
	Extension: ".html",
	Matches:   func(head []byte) bool { return bytes.Contains(head, []byte(comparisonMark)) },
}

//go:embed comparison.css
var comparisonStyle string

// comparisonPage is what the template reads.
type comparisonPage struct {
	Comparison
	Style template.CSS
	Parts []sectionPart
}

type sectionPart struct {
	Section
	OverlayCharts  []overlayChart
	ResponseCharts []responseChart
}

// WriteComparison renders several runs as one page.
func WriteComparison(w io.Writer, c Comparison) error {
	p := comparisonPage{Comparison: c}
	mostRows := 0
	for _, section := range c.Sections {
		part := sectionPart{Section: section}
		for _, overlay := range section.Overlays {
			if chart, ok := overlay.layOut(); ok {
				part.OverlayCharts = append(part.OverlayCharts, chart)
			}
		}
		for _, response := range section.Responses {
			if chart, ok := response.layOut(); ok {
				part.ResponseCharts = append(part.ResponseCharts, chart)
			}
		}
		p.Parts = append(p.Parts, part)
		mostRows = max(mostRows, len(section.Rows))
	}
	p.Style = template.CSS(style + comparisonStyle + pointerStyle(min(mostRows, MostLines)))
	return execute(w, "comparison.html", p)
}

// pointerStyle brings out a row and its lines while one of them is pointed at, or the row has the focus. That needs no script.
func pointerStyle(rows int) string {
	var css strings.Builder
	for id := 1; id <= rows; id++ {
		fmt.Fprintf(&css, "section:has(.r%d:is(:hover, :focus)) .r%[1]d { --on: 1; }\n", id)
	}
	return css.String()
}
