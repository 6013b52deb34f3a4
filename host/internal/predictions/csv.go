package predictions

import (
	"encoding/csv"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/tensor"
)

func startCSV(w io.Writer, c Content) (func(*tensor.Tensor) error, error) {
	out, classify, next := csv.NewWriter(w), c.classifier(), 0
	var record []string
	write := func(outputs *tensor.Tensor) error {
		for row := range slices.Chunk(tensor.View[float32](outputs.Data), c.Shape[1:].Size()) {
			if record = record[:0]; c.Files != nil {
				record = append(record, inert(c.Files[next]))
			}
			if classify != nil {
				record = append(record, inert(classify(row)))
			}
			for _, value := range row {
				record = append(record, strconv.FormatFloat(float64(value), 'g', -1, 32))
			}
			if err := out.Write(record); err != nil {
				return err
			}
			next++
		}
		out.Flush()
		return out.Error()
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
	e, width := c.Encoding, c.Shape[1:].Size()
	for i := range width {
		name := strconv.Itoa(i)
		switch {
		case c.hasOutputPerClass() && len(c.Shape) == 2:
			name = e.ClassName(i)
		case e.Table != nil && len(e.Table.Labels) == width:
			name = e.Table.Labels[i].Name
		}
		names = append(names, inert("y_"+name))
	}
	return names
}

func (c Content) hasOutputPerClass() bool {
	kind := c.Encoding.Labels
	return (kind == data.ClassNumbers || kind == data.OneHot) && len(c.Shape) > 1 && c.Shape[len(c.Shape)-1] > 1
}

// classifier returns the function that names the classes of a row's outputs, or nil if they stand for none.
func (c Content) classifier() func(outputs []float32) string {
	e, separator := c.Encoding, " "
	if e.Text {
		separator = ""
	}
	group, decide := 1, func(output []float32) int {
		if float64(output[0]) > c.Threshold {
			return 1
		}
		return 0
	}
	if c.hasOutputPerClass() {
		group, decide = c.Shape[len(c.Shape)-1], firstLargest
	} else if e.Labels != data.Binary {
		return nil
	}
	return func(outputs []float32) string {
		var names []string
		for position := range slices.Chunk(outputs, group) {
			names = append(names, e.ClassName(decide(position)))
		}
		return strings.Join(names, separator)
	}
}

func firstLargest(values []float32) (best int) {
	for i, value := range values {
		if value > values[best] {
			best = i
		}
	}
	return best
}

var (
	// formula finds the start of one, also after what some spreadsheets take for the end of a cell.
	formula = regexp.MustCompile(`(^|[;\t\r\n])([ "]*[-+=@＝＋－＠])`)
	number  = regexp.MustCompile(`^[-+]?\d+(\.\d+)?$`)
)

// inert puts an apostrophe before text that a spreadsheet would run.
func inert(text string) string {
	if number.MatchString(text) {
		return text
	}
	return formula.ReplaceAllString(text, "$1'$2")
}
