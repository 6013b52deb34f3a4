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

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The columns that hold no number.
const (
	fileColumn  = "file"
	classColumn = "class"
)

// csvOutput is one output's columns: its predicted class, if it stands for classes, and then each value.
type csvOutput struct {
	model.Output
	target *data.Column
	// bits is the width of the floats whose digits are written.
	bits int
}

func startCSV(file io.WriterAt, c Content) (func([]*tensor.Tensor) error, error) {
	var outputs []csvOutput
	for _, output := range c.Outputs {
		outputs = append(outputs, csvOutput{Output: output, target: targetOf(output), bits: 8 * dtypeOf(output).Size()})
	}
	out := csv.NewWriter(io.NewOffsetWriter(file, 0))
	var record []string
	writeRows := c.eachRow(func(row int, values [][]float64) error {
		record = record[:0]
		if c.Files != nil {
			record = append(record, inert(c.Files[row]))
		}
		for i, output := range outputs {
			record = output.appendCells(record, values[i])
		}
		return out.Write(record)
	})
	write := func(batch []*tensor.Tensor) error {
		err := writeRows(batch)
		out.Flush()
		return cmp.Or(err, out.Error())
	}
	return write, out.WriteAll([][]string{c.header(outputs)})
}

func (c Content) header(outputs []csvOutput) (names []string) {
	if c.Files != nil {
		names = append(names, fileColumn)
	}
	for _, output := range outputs {
		switch {
		case !output.hasClasses():
		case c.isPlain():
			names = append(names, classColumn)
		default:
			names = append(names, inert(output.Name+"_"+classColumn))
		}
		for i := range output.Shape.Size() {
			names = append(names, inert(output.Name+"_"+output.valueName(i)))
		}
	}
	if !c.isPlain() {
		makeUnique(names)
	}
	return names
}

// makeUnique is for a class that is called "class", and for outputs such as a and a_b.
func makeUnique(names []string) {
	taken := map[string]bool{}
	for i := range names {
		for taken[names[i]] {
			names[i] += "_"
		}
		taken[names[i]] = true
	}
}

// valueName returns the class, the label column or the position of one of a row's values.
func (o csvOutput) valueName(i int) string {
	switch {
	case o.hasValuePerClass() && len(o.Shape) == 1:
		return o.className(i)
	case len(o.target.Headers) == o.Shape.Size():
		return o.target.Headers[i]
	}
	return strconv.Itoa(i)
}

// className also knows the classes of a table that has a label column for each.
func (o csvOutput) className(class int) string {
	if o.target.Labels == data.OneHot && o.target.Classes == nil && class < len(o.target.Headers) {
		return o.target.Headers[class]
	}
	return o.target.ClassName(class)
}

func (o csvOutput) hasValuePerClass() bool {
	kind := o.target.Labels
	return (kind == data.ClassNumbers || kind == data.OneHot) && len(o.Shape) > 0 && o.Shape[len(o.Shape)-1] > 1
}

func (o csvOutput) hasClasses() bool { return o.hasValuePerClass() || o.target.Labels == data.Binary }

func (o csvOutput) appendCells(record []string, values []float64) []string {
	if o.hasClasses() {
		record = append(record, inert(o.classify(values)))
	}
	for _, value := range values {
		record = append(record, strconv.FormatFloat(value, 'g', -1, o.bits))
	}
	return record
}

// classify names the class at each of a row's positions.
func (o csvOutput) classify(values []float64) string {
	if slices.ContainsFunc(values, math.IsNaN) { // which would pass for the first class
		return ""
	}
	var names []string
	if o.hasValuePerClass() {
		for position := range slices.Chunk(values, o.Shape[len(o.Shape)-1]) {
			names = append(names, o.className(firstLargest(position)))
		}
	} else {
		for _, value := range values {
			names = append(names, o.className(o.binaryClass(value)))
		}
	}
	if o.target.Text {
		return strings.Join(names, "")
	}
	return strings.Join(names, " ")
}

func (o csvOutput) binaryClass(value float64) int {
	if value > o.Threshold {
		return 1
	}
	return 0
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
