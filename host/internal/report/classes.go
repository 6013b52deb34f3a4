package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/model"
)

const (
	// mostTableClasses is the size of the largest matrix that has its counts written out.
	mostTableClasses = 20
	// mostListed is the length of a ranking.
	mostListed = 10
	// shades is the number of colours of cells that are not empty.
	shades = 8
	// mostLabelRunes is what fits beside a heat map.
	mostLabelRunes = 16
)

// classes shows how the classes were told apart: in a Table, in a Map, or for very many only in Rankings.
type classes struct {
	Title, Note string
	Table       *confusionTable
	Map         *heatMap
	Rankings    []table
}

type confusionTable struct {
	// Upright is set if the names are short enough to head columns without being turned.
	Upright bool
	Rows    []confusionRow
}

type confusionRow struct {
	Name, Recall, Precision string
	Cells                   []cell
}

type cell struct{ Class, Count string }

// heatMap has cells of size 1, and one path for each colour.
type heatMap struct {
	Size    int
	ViewBox string
	Letter  float64
	Names   []string
	Paths   map[string]string // by CSS class
}

// table has a first column of text, and numbers in the others.
type table struct {
	Title string
	Head  []string
	Rows  [][]string
}

// classView reads a confusion matrix.
type classView struct {
	model.Confusion
	totals []model.ClassTotals
	name   func(class int) string
}

func newClasses(run Run) *classes {
	v := classView{run.Confusion, run.Confusion.Totals(), func(class int) string { return visible(run.ClassName(class)) }}
	labels := 0.0
	for _, t := range v.totals {
		labels += t.Actual
	}
	if labels == 0 {
		return nil
	}
	c := &classes{Title: "Confusion matrix", Note: fmt.Sprintf("%s in %s classes, after step %s.",
		plural(labels, "test label"), count(v.Classes), count(run.EvaluatedAt))}
	if run.ConfusionTarget != "" {
		c.Note = fmt.Sprintf("Target %s: %s", visible(run.ConfusionTarget), c.Note)
	}
	switch {
	case !v.HasPairs():
		c.Title, c.Rankings = "Classes", v.rankings()
		return c
	case v.Classes <= mostTableClasses:
		c.Table = v.table()
	default:
		c.Map, c.Rankings = v.heatMap(), v.rankings()
	}
	c.Note += " Rows are true classes and columns are predictions."
	return c
}

// colour is a CSS class. The square root makes rare mistakes visible.
func (v classView) colour(actual, predicted int) string {
	n, kind := v.Pair(actual, predicted), "miss"
	if n == 0 {
		return "none"
	} else if actual == predicted {
		kind = "hit"
	}
	return fmt.Sprintf("%s s%.0f", kind, math.Ceil(shades*math.Sqrt(n/v.totals[actual].Actual)))
}

func (v classView) table() *confusionTable {
	const mostUprightBytes = 5
	t := &confusionTable{Upright: true}
	for actual, totals := range v.totals {
		row := confusionRow{Name: v.name(actual), Recall: percent(totals.Correct / totals.Actual), Precision: percent(totals.Correct / totals.Predicted)}
		for predicted := range v.Classes {
			row.Cells = append(row.Cells, cell{v.colour(actual, predicted), count(v.Pair(actual, predicted))})
		}
		t.Rows, t.Upright = append(t.Rows, row), t.Upright && (len(row.Name) <= mostUprightBytes || v.Classes <= 3)
	}
	return t
}

func (v classView) heatMap() *heatMap {
	m := &heatMap{Size: v.Classes, Letter: min(0.85, float64(v.Classes)/64), Paths: map[string]string{}}
	squares, longest := map[string][]byte{}, 0
	for actual := range v.Classes {
		name := []rune(v.name(actual))
		if len(name) > mostLabelRunes {
			name = append(name[:mostLabelRunes-1], '…')
		}
		m.Names, longest = append(m.Names, string(name)), max(longest, len(name))
		for predicted := range v.Classes {
			if v.Pair(actual, predicted) > 0 {
				colour := v.colour(actual, predicted)
				squares[colour] = fmt.Appendf(squares[colour], "M%d %dh1v1h-1z", predicted, actual)
			}
		}
	}
	for colour, path := range squares {
		m.Paths[colour] = string(path)
	}
	const letterWidth = 0.65
	margin := 1 + letterWidth*m.Letter*float64(longest)
	m.ViewBox = fmt.Sprintf("%.1f %.1[1]f %.1f %.1[2]f", -margin, margin+float64(v.Classes)+0.1)
	return m
}

func (v classView) rankings() []table {
	wrong := func(t model.ClassTotals) float64 { return t.Actual - t.Correct }
	other := v.rank("Most frequent classes", func(t model.ClassTotals) float64 { return t.Actual })
	if v.HasPairs() {
		other = v.mistakes()
	}
	return slices.DeleteFunc([]table{other, v.rank("Classes with the most mistakes", wrong)}, func(t table) bool { return len(t.Rows) == 0 })
}

// top returns the indices of the highest scores above 0.
func top(length int, score func(i int) float64) []int {
	var indices []int
	for i := range length {
		if score(i) > 0 {
			indices = append(indices, i)
		}
	}
	slices.SortFunc(indices, func(a, b int) int { return cmp.Or(cmp.Compare(score(b), score(a)), a-b) })
	return indices[:min(len(indices), mostListed)]
}

func (v classView) rank(title string, score func(model.ClassTotals) float64) table {
	t := table{Title: title, Head: strings.Fields("Class Labels Wrong Recall Precision")}
	for _, class := range top(v.Classes, func(i int) float64 { return score(v.totals[i]) }) {
		c := v.totals[class]
		t.Rows = append(t.Rows, []string{v.name(class), count(c.Actual), count(c.Actual - c.Correct), percent(c.Correct / c.Actual), percent(c.Correct / c.Predicted)})
	}
	return t
}

func (v classView) mistakes() table {
	t := table{Title: "Most frequent mistakes", Head: []string{"True → predicted", "Labels", "Of the class"}}
	score := func(i int) float64 {
		if actual, predicted := i/v.Classes, i%v.Classes; actual != predicted {
			return v.Pair(actual, predicted)
		}
		return 0
	}
	for _, i := range top(v.Classes*v.Classes, score) {
		actual, predicted := i/v.Classes, i%v.Classes
		t.Rows = append(t.Rows, []string{v.name(actual) + " → " + v.name(predicted), count(score(i)), percent(score(i) / v.totals[actual].Actual)})
	}
	return t
}
