package predictions

import (
	"cmp"
	"encoding/csv"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/tensor"
)

func startCSV(w io.Writer, c Content) (func(*tensor.Tensor) error, error) {
	out, classify, bits := csv.NewWriter(w), c.classifier(), 8*c.dtype().Size()
	var record []string
	writeRows := c.eachRow(func(row int, values []float64) error {
		if record = record[:0]; c.Files != nil {
			record = append(record, inert(c.Files[row]))
		}
		if classify != nil {
			record = append(record, inert(classify(values)))
		}
		for _, value := range values {
			record = append(record, strconv.FormatFloat(value, 'g', -1, bits))
		}
		return out.Write(record)
	})
	write := func(outputs *tensor.Tensor) error {
		err := writeRows(outputs)
		out.Flush()
		return cmp.Or(err, out.Error())
	}
	return write, out.Write(c.header())
}

func (c Content) header() (names []string) {
	if c.Files != nil {
		names = append(names, "file")
	}
	if c.classifier() != nil {
		names = append(names, "class")
	}
	e, width := c.Target, c.Shape[1:].Size()
	for i := range width {
		name := strconv.Itoa(i)
		switch {
		case c.hasOutputPerClass() && len(c.Shape) == 2:
			name = c.className(i)
		case len(e.Headers) == width:
			name = e.Headers[i]
		}
		names = append(names, inert("y_"+name))
	}
	return names
}

// className also knows the classes of a table that has a label column for each.
func (c Content) className(class int) string {
	e := c.Target
	if e.Labels == data.OneHot && e.Classes == nil && class < len(e.Headers) {
		return e.Headers[class]
	}
	return e.ClassName(class)
}

func (c Content) hasOutputPerClass() bool {
	kind := c.Target.Labels
	return (kind == data.ClassNumbers || kind == data.OneHot) && len(c.Shape) > 1 && c.Shape[len(c.Shape)-1] > 1
}

// classifier returns the function that names the classes of a row's outputs, or nil if they stand for none.
func (c Content) classifier() func(outputs []float64) string {
	e, separator := c.Target, " "
	if e.Text {
		separator = ""
	}
	group, decide := 1, func(output []float64) int {
		if output[0] > c.Threshold {
			return 1
		}
		return 0
	}
	if c.hasOutputPerClass() {
		group, decide = c.Shape[len(c.Shape)-1], firstLargest
	} else if e.Labels != data.Binary {
		return nil
	}
	return func(outputs []float64) string {
		if slices.ContainsFunc(outputs, math.IsNaN) { // which would pass for the first class
			return ""
		}
		var names []string
		for position := range slices.Chunk(outputs, group) {
			names = append(names, c.className(decide(position)))
		}
		return strings.Join(names, separator)
	}
}

func firstLargest(values []float64) (best int) {
	for i, value := range values {
		if value > values[best] {
			best = i
		}
	}
	return best
}

// signs and number are what may start like a formula, but holds no name, no call and no sum.
const (
	signs  = `[-+=@/<>＝＋－＠]+`
	number = `[-+]?(\p{Sc}?[.,]?\d+([.,]\d+)*\.?(e[-+]?\d+)?%?|inf(inity)?)`
)

var (
	// part finds the stretches between what some spreadsheets take for the end of a cell.
	part    = regexp.MustCompile(`[^;\t\r\n]+`)
	formula = regexp.MustCompile(`^[ "]*[-+=@＝＋－＠]`)
	// harmless allows several, since the classes of a row's positions are joined by spaces.
	harmless = regexp.MustCompile(`(?i)^ *((` + signs + `( +|$))+|(` + number + `( +|$))+)$`)
)

// inert puts an apostrophe before text that a spreadsheet would run.
func inert(text string) string {
	return part.ReplaceAllStringFunc(text, func(cell string) string {
		if formula.MatchString(cell) && !harmless.MatchString(cell) {
			return "'" + cell
		}
		return cell
	})
}
