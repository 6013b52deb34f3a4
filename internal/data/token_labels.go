package data

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/format/jsonl"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
)

// noLabel is the class of a row that has none. The hub's data sets write it too, where they withhold the answer.
const noLabel = -1

// textLabels is the labels of a source.
type textLabels struct {
	records *source.Records
	field   *source.Field
	// names has each label once, in the order of the rows, and firstRows the first row that has it.
	names     []string
	firstRows map[string]int
}

func readTextLabels(records *source.Records, name string) (*textLabels, error) {
	l := &textLabels{records: records, field: records.Field(name), firstRows: map[string]int{}}
	var held int64
	for row, record := range records.Rows {
		if record.Value(l.field).Kind == jsonl.Nested {
			err := errors.New("this is a list or an object; give each row one class, as a name or a number")
			return nil, fieldError(records, row, l.field, err)
		}
		label := l.at(row)
		if _, seen := l.firstRows[label]; seen || label == "" {
			continue
		}
		held += vocabulary.Bytes(label)
		if err := records.Admit(held); err != nil {
			return nil, err
		}
		l.names = append(l.names, label)
		l.firstRows[label] = row
	}
	return l, nil
}

// at returns a row's label, with one spelling for each whole number. It is empty if there is none.
func (l *textLabels) at(row int) string {
	label := strings.TrimSpace(l.records.Rows[row].Value(l.field).Text)
	const exactBelow = 1 << 53
	if number, isNumber := parseLabel(label); isNumber && number == math.Trunc(number) && math.Abs(number) < exactBelow {
		return numberName(number)
	}
	return label
}

func parseLabel(label string) (number float64, isNumber bool) {
	if label == "" || !strings.ContainsAny(label[:1], "+-.0123456789") {
		return 0, false
	}
	number, err := strconv.ParseFloat(label, 64)
	return number, err == nil
}

func (l *textLabels) errorAt(label string, err error) error {
	return fieldError(l.records, l.firstRows[label], l.field, err)
}

// classNames returns the labels that stand for a class in a training source. Among numbers, a word such as NA is a gap.
func (l *textLabels) classNames() ([]string, error) {
	numbers := slices.DeleteFunc(slices.Clone(l.names), table.IsGap)
	isWord := func(label string) bool {
		_, isNumber := parseLabel(label)
		return !isNumber
	}
	if len(numbers) == 0 || slices.ContainsFunc(numbers, isWord) {
		return l.names, nil
	}
	var values []float64
	for _, label := range numbers {
		value, _ := parseLabel(label)
		if value != math.Trunc(value) {
			return nil, l.errorAt(label, fmt.Errorf("%.40s is a fraction, and a pretrained model predicts only classes; "+
				"give each row a name or a whole number", label))
		}
		values = append(values, value)
	}
	// -1 is a class in a scale around 0, and no class beside classes that count from 0.
	if slices.Min(values) == noLabel && slices.Max(values) > 1 {
		numbers = slices.DeleteFunc(numbers, func(label string) bool { return label == numberName(noLabel) })
	}
	return numbers, nil
}

// fitTextClasses gives y the classes of the head that the run starts from if the labels are among them, and else the labels' own.
func (e *Encoding) fitTextClasses(records *source.Records, r request) error {
	y, text, inform := e.Columns[1], e.Text, r.about(r.config.Train)
	if old := r.Inherited.target(y.Name); old != nil && r.Inherited.model.Text != nil && old.Classes != nil {
		y.Classes, y.MatchCase = old.Classes, old.MatchCase
		text.KeepsHead, text.ByNumber = r.Inherited.model.Text.KeepsHead, r.Inherited.model.Text.ByNumber
		return nil
	}
	labels, err := readTextLabels(records, text.Fields.Label)
	if err != nil {
		return err
	}
	names, err := labels.classNames()
	if err != nil {
		return err
	}
	if y.MatchCase, err = vocabulary.MatchCase(names, r.config.MatchCase); err != nil {
		return fmt.Errorf("the classes %w", err)
	}
	y.Classes = slices.Clone(r.Tokens.Labels)
	for _, byNumber := range []bool{false, true} {
		find := y.classFinder(byNumber)
		if len(y.Classes) > 1 && len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return find(name) == noLabel }) {
			text.KeepsHead, text.ByNumber = true, byNumber
			return nil
		}
	}
	y.Classes = vocabulary.Fit(names, y.MatchCase)
	const fewClasses = 100
	switch {
	case len(y.Classes) < 2:
		return fmt.Errorf("the field %.60q has fewer than two classes (%s), so there is nothing to learn; give rows of each class, "+
			"or name another field with data.label", labels.field.Name, cmp.Or(source.Preview(y.Classes), "it is empty"))
	case len(y.Classes) > fewClasses && 2*len(y.Classes) > len(records.Rows):
		return fmt.Errorf("the field %.60q has %d different values in %d rows, so those are no classes; name the label with data.label",
			labels.field.Name, len(y.Classes), len(records.Rows))
	case slices.Contains(y.Classes, numberName(noLabel)):
		inform("the label -1 is a class, beside %s; if it marks rows without a label, leave it empty there", source.Preview(y.Classes[1:]))
	}
	return nil
}

// classFinder returns what gives a label its class, or noLabel. A label is a class's name, or else its number.
func (c *Column) classFinder(byNumber bool) func(label string) int {
	index := vocabulary.NewIndex(c.Classes, c.MatchCase)
	return func(label string) int {
		class, found := index.Find(label)
		if byNumber {
			number, err := strconv.Atoi(label)
			class, found = number, err == nil && number >= 0 && number < len(c.Classes)
		}
		if !found {
			return noLabel
		}
		return class
	}
}

// numberTextLabels returns each row's class, or noLabel.
func (e *Encoding) numberTextLabels(records *source.Records, field string) ([]int32, error) {
	labels, err := readTextLabels(records, field)
	if err != nil {
		return nil, err
	}
	y, text := e.Columns[1], e.Text
	find, findOtherwise := y.classFinder(text.ByNumber), y.classFinder(!text.ByNumber)
	takesBoth := text.KeepsHead && !slices.ContainsFunc(y.Classes, isNumber)
	known := map[string]int{"": noLabel}
	for _, label := range labels.names {
		class := find(label)
		if class == noLabel && takesBoth {
			class = findOtherwise(label)
		}
		if class == noLabel && label != numberName(noLabel) && !table.IsGap(label) {
			return nil, labels.errorAt(label, fmt.Errorf("%.60q is not a class of the model%s", label, suggest.Choices(label, y.Classes)))
		}
		known[label] = class
	}
	classes := make([]int32, len(records.Rows))
	for row := range classes {
		classes[row] = int32(known[labels.at(row)])
	}
	return classes, nil
}

func fieldError(records *source.Records, row int, field *source.Field, err error) error {
	if records.SampleBy == job.ByDocument {
		return err
	}
	return fmt.Errorf("%s, field %.60q: %w", records.Place(row), field.Name, err)
}
