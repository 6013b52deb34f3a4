package predictions

import (
	"cmp"
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/tensor"
)

func startCSV(file io.WriterAt, c Content) (func([]*tensor.Tensor) error, error) {
	out := csv.NewWriter(io.NewOffsetWriter(file, 0))
	var record []string
	writeRows := c.eachRow(func(row int, predictions []prediction) error {
		record = record[:0]
		for _, kept := range c.Kept {
			record = append(record, inert(kept.At(row)))
		}
		if c.Files != nil {
			record = append(record, inert(c.Files[row]))
		}
		for i, output := range c.Outputs {
			record = appendCells(record, output, predictions[i])
		}
		return out.Write(record)
	})
	write := func(batch []*tensor.Tensor) error {
		err := writeRows(batch)
		out.Flush()
		return cmp.Or(err, out.Error())
	}
	return write, out.WriteAll([][]string{allInert(c.header())})
}

func appendCells(record []string, output model.Output, p prediction) []string {
	if output.HasClasses() {
		record = append(record, inert(classCell(output, output.Classify(p.raw))))
	}
	bits := 8 * output.DType().Size()
	for _, value := range p.values {
		record = append(record, strconv.FormatFloat(value, 'g', -1, bits))
	}
	return record
}

func allInert(texts []string) []string {
	cells := make([]string, len(texts))
	for i, text := range texts {
		cells[i] = inert(text)
	}
	return cells
}

// signs and number are what may start like a formula, but holds no name, no call and no sum.
const (
	signs  = `[-+=@/<>＝＋－＠]+`
	number = `[-+]?(\p{Sc}?[.,]?\d+([.,'\x{a0}\x{202f}]\d+)*\.?(e[-+]?\d+)?([ \x{a0}]?[%\p{Sc}])?|inf(inity)?)`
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
	if !strings.ContainsAny(text, "-+=@＝＋－＠") {
		return text
	}
	return part.ReplaceAllStringFunc(text, func(cell string) string {
		if formula.MatchString(cell) && !harmless.MatchString(cell) {
			return "'" + cell
		}
		return cell
	})
}
