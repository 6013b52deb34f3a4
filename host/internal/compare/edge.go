package compare

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

const (
	// Of two values, the best is always at an edge.
	fewestValues = 3
	// mostEdges is how many groups one note names.
	mostEdges = 6
)

// edgeNotes tells of each numeric setting whose best value is the smallest or the largest that was tried.
// Rows are judged in groups that agree in what is no number, since each optimizer has a range of its own.
func (t *table) edgeNotes() (notes []string) {
	groups, categorical := t.categories(), t.categorical()
	for _, c := range t.columns {
		var edges []string
		for _, group := range groups {
			edge := t.edgeOf(c, group)
			if edge != "" && len(groups) > 1 {
				edge = "for " + label(group[0], categorical) + " " + edge
			}
			if edge != "" {
				edges = append(edges, edge)
			}
		}
		if len(edges) > 0 {
			notes = append(notes, fmt.Sprintf("The best %s lies at the edge of the range tried: %s. A better one may lie beyond.",
				c.name, listSome(edges, mostEdges)))
		}
	}
	return notes
}

// edgeOf takes rows in their order. Those that diverged count as tried.
func (t *table) edgeOf(c column, rows []*row) string {
	best, isNumber := c.number(rows[0])
	if !isNumber || rows[0].rank == 0 {
		return ""
	}
	var tried []float64
	for _, r := range rows {
		value, isNumber := c.number(r)
		if isNumber && r.rank == rows[0].rank && value != best {
			return "" // the setting makes no difference
		}
		if isNumber {
			tried = append(tried, value)
		}
	}
	slices.Sort(tried)
	switch tried = slices.Compact(tried); {
	case len(tried) < fewestValues || best == 0:
	case best == tried[0] && (best != 1 || !c.isCount(tried)):
		return "the smallest, " + brief(best)
	case best == tried[len(tried)-1]:
		return "the largest, " + brief(best)
	}
	return ""
}

// isCount reports whether a setting seems to count things, so that nothing lies below 1.
func (c column) isCount(values []float64) bool {
	isWhole := !slices.ContainsFunc(values, func(value float64) bool { return value != math.Trunc(value) })
	return isWhole && !slices.Contains([]string{"optimizer", "loss"}, c.path[0])
}

func listSome(items []string, most int) string {
	if len(items) > most {
		return fmt.Sprintf("%s; and %d more", strings.Join(items[:most], "; "), len(items)-most)
	}
	return strings.Join(items, "; ")
}
