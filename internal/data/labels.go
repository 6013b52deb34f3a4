package data

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// fitClasses numbers labels that are names, and two numbers such as -1 and 1 where the loss takes 0 and 1.
func (e *Encoding) fitClasses(a *arrays, options Options) {
	if a.classes != nil {
		e.Classes = vocabulary.Fit(a.classes, e.matchesCase())
	} else if a.meanings != nil && options.Format.IntegerLabels && !options.KeepLabels {
		e.Classes = a.meanings
	} else if options.Format.UnitLabels && !options.KeepLabels && a.y.Shape[1:].Size() == 1 {
		if values := distinct(a.y, 2); len(values) == 2 && (values[0] < 0 || values[1] > 1) {
			e.Classes = numberNames(values)
		}
	}
}

// countNames returns how many classes the spellings of labels make.
func countNames(spellings []string, config job.Data) int {
	matchCase, _ := vocabulary.MatchCase(spellings, config.MatchCase) // reading them has refused any doubt
	return len(vocabulary.Fit(spellings, matchCase))
}

// checkLongLabels refuses labels of 64 bits that differ by less than float64 can tell, as ids may.
func checkLongLabels(y *tensor.Tensor) error {
	if y == nil || y.Data == nil || (y.DType != tensor.Int64 && y.DType != tensor.Uint64) {
		return nil
	}
	const exactUpTo, mostValues = 1 << 53, 1000 // more are quantities, which may be rounded
	seen := map[float64]uint64{}
	for i, bits := range tensor.View[uint64](y.Data) {
		value := y.At(i)
		if math.Abs(value) < exactUpTo {
			continue
		}
		if other, found := seen[value]; found && other != bits {
			return fmt.Errorf("row %d (counted from 0) has a label with too many digits to tell it from another; "+
				"number the labels from 0, or save them as strings in a .npz file", i/y.Shape[1:].Size())
		}
		if seen[value] = bits; len(seen) > mostValues {
			break
		}
	}
	return nil
}

// distinct returns the different values in order, or nil if there are more than most.
func distinct(t *tensor.Tensor, most int) []float64 {
	seen := map[float64]bool{}
	for i := range t.Shape.Size() {
		if seen[t.At(i)] = true; len(seen) > most {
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

// labelColumn gives a loss that takes floats one label for two classes, and one-hot labels for more.
func (e *Encoding) labelColumn(a *arrays, format Format) (*column, error) {
	y, err := e.numberLabels(a)
	if err != nil {
		return nil, err
	}
	c := newColumn(y, format.IntegerLabels, 1)
	c.file = a.yFile
	oneHot := !format.IntegerLabels && len(e.Classes) > 2
	if last := len(c.row.Shape) - 1; (format.IntegerLabels || oneHot) && last >= 0 && c.row.Shape[last] == 1 {
		c.row.Shape = c.row.Shape[:last]
	}
	if oneHot {
		c.spans = slices.Repeat([]int{len(e.Classes)}, c.width)
		c.row.Shape = append(slices.Clone(c.row.Shape), len(e.Classes))
	}
	return c, c.check("y", "the loss")
}

// numberLabels replaces each label with the number of its class. Numbers stay unless the classes are named by numbers.
func (e *Encoding) numberLabels(a *arrays) (*tensor.Tensor, error) {
	if a.classes == nil && e.Classes == nil {
		return a.y, nil
	}
	if a.y.Data == nil {
		return nil, errors.New("y is too large to load, so it cannot be matched with the names of the training classes; use fewer rows")
	}
	index := vocabulary.NewIndex(e.Classes, e.matchesCase())
	byName := a.classes != nil || slices.ContainsFunc(e.Classes, isNumber)
	find := func(label float64) (name string, number int, found bool) {
		if name = numberName(label); a.classes != nil {
			name = a.classes[int(label)]
		}
		if byName && e.Classes != nil {
			number, found = index.Find(name)
			return name, number, found
		}
		parsed, err := strconv.ParseInt(vocabulary.Key(name), 10, 32)
		return name, int(parsed), err == nil && (e.Classes == nil || (parsed >= 0 && int(parsed) < len(e.Classes)))
	}
	numbered, known := tensor.New(tensor.Int32, a.y.Shape), map[float64]int32{}
	numbers := tensor.View[int32](numbered.Data)
	for i := range numbers {
		label := a.y.At(i)
		if _, ok := known[label]; !ok {
			name, number, found := find(label)
			if !found {
				return nil, fmt.Errorf("row %d (counted from 0) has the label %.60q, %s", i/a.y.Shape[1:].Size(), name, e.unknownClass(name))
			}
			known[label] = int32(number)
		}
		numbers[i] = known[label]
	}
	return numbered, nil
}

func (e *Encoding) unknownClass(name string) string {
	if e.Classes == nil {
		return "but the training labels are numbers"
	}
	return "which is not a class of the training data" + suggest.Hint(name, e.Classes)
}

func (e *Encoding) labelKind(y *column, format Format) LabelKind {
	switch {
	case format.IntegerLabels:
		return ClassNumbers
	case y.spans != nil:
		return OneHot
	case e.Classes != nil:
		return Binary
	case !format.UnitLabels:
		return Values
	case !isBinary(y.stored):
		return Probabilities
	case isOneHot(y.stored):
		return OneHot
	}
	return Binary
}

func isBinary(y *tensor.Tensor) bool {
	values := distinct(y, 2)
	return values != nil && !slices.ContainsFunc(values, func(v float64) bool { return v != 0 && v != 1 })
}

// isOneHot takes binary labels.
func isOneHot(y *tensor.Tensor) bool {
	classes := y.Shape[len(y.Shape)-1]
	if len(y.Shape) < 2 || classes < 2 {
		return false
	}
	for begin, size := 0, y.Shape.Size(); begin < size; begin += classes {
		sum := 0.0
		for i := range classes {
			sum += y.At(begin + i)
		}
		if sum != 1 {
			return false
		}
	}
	return true
}

// MatchOutputs checks the classes against the length of the model's last axis. Class numbers that lie
// outside it, such as 1 to 3 for 3 outputs, become names if there is exactly one for each output.
func (s *Set) matchOutputs(outputs int, options Options) error {
	e := s.Encoding
	switch {
	case e.Labels != ClassNumbers:
		return nil
	case len(e.Classes) > outputs:
		return fmt.Errorf("%s has %d classes (%s), but the model has %d outputs; give its last layer %[2]d",
			s.Train.Name, len(e.Classes), preview(e.Classes), outputs)
	case e.Classes != nil || options.KeepLabels || s.Train.y.file != nil:
		return nil
	}
	values := distinct(s.Train.y.stored, outputs)
	if outputs < 2 || len(values) != outputs || (values[0] == 0 && int(values[outputs-1]) == outputs-1) {
		return nil
	}
	e.Classes = numberNames(values)
	options.inform("%s: the labels %s stand for the model's outputs 0 to %d", s.Train.Name, preview(e.Classes), outputs-1)
	for _, split := range []*Split{s.Train, s.Test} {
		if split == nil {
			continue
		}
		y := *split.y // the two splits may share it
		var err error
		if y.stored, err = e.numberLabels(&arrays{y: y.stored}); err != nil {
			return fmt.Errorf("%s: %w", split.Name, err)
		}
		split.y = &y
	}
	return nil
}

// preview quotes the first few names.
func preview(names []string) string {
	const most = 8
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.40q", name))
	}
	if len(names) > most {
		quoted = append(quoted, "...")
	}
	return strings.Join(quoted, ", ")
}
