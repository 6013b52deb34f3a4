package data

import (
	"math"
	"unicode/utf8"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Survey is what choosing a model needs to know of a training source.
type Survey struct {
	// Rows counts the characters of a text.
	Rows int
	// Characters is the size of a text's alphabet, and 0 for any other source.
	Characters int
	// X and Y are the shapes of a row. X is nil for a table, whose width depends on the training rows.
	X, Y tensor.Shape
	// RawBytes says that x is bytes which are not scaled to [0, 1].
	RawBytes bool
	// Bytes says that x is bytes of either kind.
	Bytes bool
	// IsPrepared says that a trained model brings the scale and the standardization of x.
	IsPrepared bool
	// HasValidation says that the source has such a split besides the test split.
	HasTest, HasValidation bool
	// Classes is the number of outputs that a classifier needs, or 0 if the labels are not one class a row.
	Classes int
	// NeedsRawLabels says that they cannot be standardized: they are names, or a trained model predicts them as they are.
	NeedsRawLabels bool
	// Binary says that each label is 0 or 1.
	Binary bool
	// Units has one for each label of a row if they are a short list, such as a table's columns, and else one for all.
	Units []Unit
}

// Unit is the mean and the standard deviation of labels.
type Unit struct {
	Mean, Std float64
}

const mostUnits = 32

// Survey looks at the source and its labels. What is inherited counts as found.
func (t *Training) Survey(config job.Data, kept Inheritance) (Survey, error) {
	s, err := survey(*t.found.train, kept.complete(config), kept)
	if err != nil {
		return s, config.Train.Pos.Errorf("training data: %v: %w", config.Train, kept.explain(err))
	}
	found := t.found
	s.HasTest = config.Test.String() != "" || (found.test != nil && found.test != found.train)
	s.IsPrepared, s.HasValidation = kept.inputs != nil, found.hasValidation(request{config: config})
	if kept.labels != nil {
		s.takeLabels(kept)
	}
	return s, nil
}

// takeLabels makes the task that of a trained model, of whose classes the rows may lack some.
func (s *Survey) takeLabels(kept Inheritance) {
	switch e := kept.labels; {
	case e.Text && s.Characters > 0:
		s.Characters = len(e.Classes)
	case e.Labels == Values:
		s.Classes, s.Binary = 0, false
		s.NeedsRawLabels = e.LabelScale == nil
	case e.Labels == ClassNumbers:
		s.Classes = max(s.Classes, len(e.Classes), kept.Outputs)
	}
}

func survey(a arrays, config job.Data, kept Inheritance) (s Survey, err error) {
	switch {
	case a.text != "":
		return Survey{Rows: utf8.RuneCountInString(a.text), Characters: len(alphabet(a.text))}, nil
	case a.table != nil:
		var schema *table.Schema
		if schema, err = kept.fitSchema(a.table, config.Table, func(string, ...any) {}); err == nil {
			a.y, a.classes, err = schema.ReadLabels(a.table)
		}
	default:
		if err = a.check(WithLabels); err == nil {
			s.X, s.Bytes = a.x.Shape[1:], a.x.DType == tensor.Uint8
			s.RawBytes = s.Bytes && !a.pixels
		}
	}
	if err != nil {
		return s, err
	}
	if config.Resize != nil && len(s.X) >= 2 {
		s.X = s.X.With(0, config.Resize[0]).With(1, config.Resize[1])
	}
	s.Rows, s.Y = a.y.Shape[0], a.y.Shape[1:]
	labels := newColumn(a.y, false, 1)
	labels.file = a.yFile
	if a.y, err = labels.sample(); err == nil {
		err = labels.check("y", "the loss")
	}
	if err != nil {
		return s, err
	}
	s.NeedsRawLabels, s.Binary = a.classes != nil, isBinary(a.y)
	units := 1
	if len(s.Y) == 1 && s.Y[0] <= mostUnits {
		units = s.Y[0]
	}
	for first := range units {
		s.Units = append(s.Units, unitOf(a.y, first, units))
	}
	if a.classes != nil {
		s.Classes = countNames(a.classes, config)
	} else if s.Y.Size() == 1 {
		s.Classes = countClasses(a.y, a.y.DType.IsInt() && (a.pixels || len(s.X) > 1))
	}
	return s, nil
}

// unitOf measures the elements that are a stride apart.
func unitOf(t *tensor.Tensor, first, stride int) Unit {
	var mean, squares float64
	size := t.Shape.Size()
	count := float64(size / stride)
	for i := first; i < size; i += stride {
		mean += t.At(i) / count
	}
	for i := first; i < size; i += stride {
		squares += float64((t.At(i) - mean) * (t.At(i) - mean))
	}
	return Unit{Mean: mean, Std: math.Sqrt(squares / count)}
}

// Whole numbers are classes if a few of them repeat, or if they count up from 0 or 1 about equally often.
const (
	fewClasses  = 20
	mostClasses = 1 << 17
)

// countClasses returns 0 for the labels of a regression. Integers that label images are classes in any case.
func countClasses(y *tensor.Tensor, ofImages bool) int {
	rows, counts := y.Shape.Size(), map[float64]int{}
	low, high := math.Inf(1), math.Inf(-1)
	for i := range rows {
		label := y.At(i)
		if counts[label]++; tensor.Int32.Convert(label) != label || len(counts) > mostClasses {
			return 0
		}
		low, high = min(low, label), max(high, label)
	}
	rarest := rows
	for _, count := range counts {
		rarest = min(rarest, count)
	}
	countsUp := (low == 0 || low == 1) && int(high-low)+1 == len(counts)
	few := len(counts) <= 2 || (len(counts) <= fewClasses && (2*len(counts) <= rows || countsUp))
	balanced := countsUp && rarest > 1 && 4*rarest*len(counts) >= rows
	switch {
	case !few && !balanced && !ofImages:
		return 0
	case ofImages && !countsUp && low >= 0 && high < mostClasses: // the rows may lack some classes
		return int(high) + 1
	case len(counts) == 1 && low >= 0 && high < mostClasses:
		return max(int(high)+1, 2)
	}
	return len(counts)
}
