package data

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// fitClasses numbers labels that are names, and two numbers such as -1 and 1 where the loss takes 0 and 1.
func (e *Encoding) fitClasses(c *Column, a *array, r request) (err error) {
	if err := checkLongLabels(a); err != nil {
		return err
	}
	if a.File == nil && a.Values.Shape[0] > 1 && distinct(a.Elements(), 1) != nil {
		r.inform("%v: every row has the same label%s, so there is nothing to learn from it", r.config.Train, c.within())
	}
	old, need := r.Inherited.target(c.Name), r.need(c.Name)
	if leader := e.Column(need.ClassesOf); leader != nil && leader.isLabels() {
		c.Classes, c.MatchCase = leader.Classes, leader.MatchCase
		return nil
	}
	switch {
	case c.Fields != nil:
		c.MatchCase = c.Fields[0].MatchCase
	case old != nil:
		c.MatchCase = old.MatchCase
	default:
		if c.MatchCase, err = vocabulary.MatchCase(a.Texts, r.config.MatchCase); err != nil {
			return fmt.Errorf("the classes %w", err)
		}
	}
	switch {
	case old != nil:
		c.Classes = old.Classes
	case a.Texts != nil:
		c.Classes = vocabulary.Fit(a.Texts, c.MatchCase)
	case need.KeepLabels || c.Weight || c.Scale != 0:
	case a.ClassNames != nil && need.Integer:
		c.Classes = a.ClassNames
	case need.Unit && a.Values.Shape[1:].Size() == 1:
		values := distinct(a.Elements(), 2)
		if len(values) == 2 && (values[0] < 0 || values[1] > 1) {
			c.Classes = numberNames(values)
		}
	}
	return nil
}

// fitTarget completes the entry of a target that is no input.
func fitTarget(ctx context.Context, c *splitColumn, train *Split, r request) error {
	entry, need := c.entry, r.need(c.entry.Name)
	sample, err := c.array().Sample()
	if err != nil {
		return err
	}
	entry.Labels = labelKind(c, sample, need)
	if entry.Labels == Probabilities {
		if err := checkUnitLabels(c, sample, need); err != nil {
			return err
		}
	}
	entry.ClassCounts = entry.countLabels(sample)
	return fitLabelScale(ctx, c, train, r)
}

// countNames returns how many classes the spellings of labels make.
func countNames(spellings []string, config job.Data) int {
	matchCase, _ := vocabulary.MatchCase(spellings, config.MatchCase) // reading them has refused any doubt
	return len(vocabulary.Fit(spellings, matchCase))
}

// checkLongLabels refuses labels of 64 bits that differ by less than float64 can tell, as ids may.
func checkLongLabels(a *array) error {
	y := a.Elements()
	if a.File != nil || (y.DType != tensor.Int64 && y.DType != tensor.Uint64) {
		return nil
	}
	const exactUpTo, mostValues = 1 << 53, 1000 // more are quantities, which may be rounded
	seen := map[float64]uint64{}
	for i := range y.Shape.Size() {
		value := y.At(i)
		if math.Abs(value) < exactUpTo {
			continue
		}
		bits := tensor.View[uint64](y.Bytes(i))[0]
		if other, found := seen[value]; found && other != bits {
			return fmt.Errorf("row %d (counted from 0) has a label with too many digits to tell it from another; "+
				"number the labels from 0, or save them as strings in a .npz file", i/y.Shape[1:].Size())
		}
		seen[value] = bits
		if len(seen) > mostValues {
			break
		}
	}
	return nil
}

// distinct returns the different values in order, or nil if there are more than most.
func distinct(t *share.Elements, most int) []float64 {
	seen := map[float64]bool{}
	recent := [2]float64{math.NaN(), math.NaN()}
	for i := range t.Shape.Size() {
		value := t.At(i)
		if value == recent[0] || value == recent[1] { // spares two classes the map
			continue
		}
		recent = [2]float64{value, recent[0]}
		seen[value] = true
		if len(seen) > most {
			return nil
		}
	}
	return slices.Sorted(maps.Keys(seen))
}

func numberName(value float64) string { return strconv.FormatFloat(value+0, 'f', -1, 64) }

func numberNames(values []float64) []string {
	names := make([]string, len(values))
	for i, value := range values {
		names[i] = numberName(value)
	}
	return names
}

func isNumber(name string) bool {
	_, err := strconv.ParseFloat(name, 64)
	return err == nil
}

// convertLabels gives a loss that takes floats one label for two classes, and one-hot labels for more.
func (c *Column) convertLabels(a *array) (*splitColumn, error) {
	labels, err := c.numberLabels(&a.Array, a.fileRows)
	if err != nil {
		return nil, err
	}
	converted := newSplitColumn(c, *labels, cmp.Or(c.Scale, 1))
	shape := converted.row.Shape
	oneHot := !c.isInteger() && len(c.Classes) > 2
	if (c.isInteger() || oneHot) && len(shape) > 0 && lastAxis(shape) == 1 {
		shape = shape[:len(shape)-1]
	}
	if oneHot {
		converted.spans = slices.Repeat([]table.Span{{OneHot: len(c.Classes)}}, converted.width)
		shape = append(slices.Clone(shape), len(c.Classes))
	}
	converted.row.Shape = shape
	return converted, nil
}

// numberLabels replaces each label with the number of its class. Numbers stay unless the classes are named by numbers.
func (c *Column) numberLabels(a *source.Array, fileRows table.FileRows) (_ *source.Array, err error) {
	if a.Texts == nil && c.Classes == nil {
		return a, nil
	}
	if a.File != nil {
		return nil, fmt.Errorf("%s is too large to load, so it cannot be matched with the names of the training classes; "+
			"use fewer rows", c.shown())
	}
	number, shape := c.newNumbering(a.Texts, fileRows), a.Values.Shape
	if a.Divided == nil {
		numbered := tensor.New(tensor.Int32, shape)
		return &source.Array{Values: numbered}, number(tensor.View[int32](numbered.Data), a.Values, 0)
	}
	numbered := &source.Array{Values: &tensor.Tensor{DType: tensor.Int32, Shape: shape}}
	labels := &tensor.Tensor{DType: a.Values.DType, Shape: shape.With(0, 1)}
	numbered.Divided, err = a.Divided.Map(tensor.Type{DType: tensor.Int32, Shape: shape[1:]}, func(row int, to, from []byte) error {
		labels.Data = from
		return number(tensor.View[int32](to), labels, row)
	})
	return numbered, err
}

// numbering writes the class of each label in some rows, of which the first has that number.
type numbering func(numbers []int32, labels *tensor.Tensor, first int) error

// newNumbering is for labels that are indices into texts, if there are any.
func (c *Column) newNumbering(texts []string, fileRows table.FileRows) numbering {
	index := vocabulary.NewIndex(c.Classes, c.MatchCase)
	byName := texts != nil || slices.ContainsFunc(c.Classes, isNumber)
	find := func(name string) (number int, found bool) {
		if byName && c.Classes != nil {
			return index.Find(name)
		}
		parsed, err := strconv.ParseInt(vocabulary.Key(name), 10, 32)
		return int(parsed), err == nil && (c.Classes == nil || (parsed >= 0 && int(parsed) < len(c.Classes)))
	}
	known := map[float64]int32{}
	var recent [64]struct { // spares most rows the map
		label  float64
		number int32
		isSet  bool
	}
	return func(numbers []int32, labels *tensor.Tensor, first int) error {
		for i := range numbers {
			label := labels.At(i)
			slot := &recent[uint(int(label))%uint(len(recent))]
			if slot.isSet && slot.label == label {
				numbers[i] = slot.number
				continue
			}
			if _, ok := known[label]; !ok {
				name := numberName(label)
				if texts != nil {
					name = texts[int(label)]
				}
				number, found := find(name)
				if !found {
					row := fileRows.Of(first + i/labels.Shape[1:].Size())
					return fmt.Errorf("row %d (counted from 0) has the label %.60q, %s", row, name, c.unknownClass(name))
				}
				known[label] = int32(number)
			}
			numbers[i] = known[label]
			slot.label, slot.number, slot.isSet = label, numbers[i], true
		}
		return nil
	}
}

func (c *Column) unknownClass(name string) string {
	if c.Classes == nil {
		return "but the training labels" + c.within() + " are numbers"
	}
	return "which is not a class of the training data" + c.within() + suggest.Hint(name, c.Classes)
}

// within says in a message which labels are meant, unless they are the usual ones.
func (c *Column) within() string {
	if c.Name == job.DefaultTarget {
		return ""
	}
	return " in " + c.shown()
}

// MatchOutputs takes, by target, the length of the last axis of the output that is trained on it, and checks the classes against it.
// Class numbers that lie outside it, such as 1 to 3 for 3 outputs, become names if there is exactly one for each output.
func (s *Set) MatchOutputs(widths map[string]int, options Options) error {
	for i, c := range s.Encoding.Columns {
		outputs, hasOutput := widths[c.Name]
		isFixed := s.isStored || options.need(c.Name).KeepLabels || options.Inherited.target(c.Name) != nil || c.Input || c.Weight
		leader := s.Encoding.Column(options.need(c.Name).ClassesOf)
		switch {
		case leader != nil && !isFixed && c.isInteger() && c.Classes == nil && leader.Classes != nil:
			if err := s.numberClasses(i, leader.Classes); err != nil {
				return err
			}
		case !hasOutput || c.Labels != ClassNumbers:
		case len(c.Classes) > outputs:
			return fmt.Errorf("%s has %d classes%s (%s), but the model has %d outputs; give its last layer %[2]d",
				s.Train.Name, len(c.Classes), c.within(), source.Preview(c.Classes), outputs)
		case c.Tokens:
		case c.Classes == nil && leader == nil && !isFixed && s.Train.columns[i].file == nil:
			if err := s.renumber(i, outputs, options); err != nil {
				return err
			}
		}
	}
	return nil
}

// renumber makes names of the class numbers in column i, if they only fit the outputs that way.
func (s *Set) renumber(i, outputs int, options Options) error {
	c := s.Encoding.Columns[i]
	values := distinct(s.Train.columns[i].array().Elements(), outputs)
	if outputs < 2 || len(values) != outputs || (values[0] == 0 && int(values[outputs-1]) == outputs-1) {
		return nil
	}
	classes := numberNames(values)
	options.inform("%s: the labels %s%s stand for the model's outputs 0 to %d", s.Train.Name, source.Preview(classes), c.within(), outputs-1)
	return s.numberClasses(i, classes)
}

// numberClasses gives column i classes, and replaces its labels in every split by their numbers.
func (s *Set) numberClasses(i int, classes []string) error {
	c := s.Encoding.Columns[i]
	c.Classes = classes
	for _, split := range []*Split{s.Train, s.Validation, s.Test} {
		if split == nil {
			continue
		}
		numbered, err := c.numberLabels(split.columns[i].array(), split.columns[i].fileRows)
		if err != nil {
			return fmt.Errorf("%s: %w", split.Name, err)
		}
		own := *split.columns[i] // splits may share their columns
		own.stored, own.divided = numbered.Values, numbered.Divided
		split.fingerprint, split.identity = "", nil
		split.columns = slices.Clone(split.columns)
		split.columns[i] = &own
	}
	return nil
}
