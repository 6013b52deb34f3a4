package data

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/data/source"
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
	// Input and Label are the shapes of a row of x and of the target. Input is nil for a table, whose width depends on the training rows.
	Input, Label tensor.Shape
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
	// HasRareClass says that one has under half of the rows that it would have if all were equally common.
	HasRareClass bool
	// Fields is the number of a table's columns that x is made of, and LabelNames has those of the target.
	Fields     int
	LabelNames []string
	// Categorical lists a table's columns of text that could go to an embedding.
	Categorical []table.Categorical
	// Units has one for each label of a row if they are a short list, such as a table's columns, and else one for all.
	Units []Unit
	// Linear is set for a table of moderate size whose label is one quantity.
	Linear *LinearFit
}

// Unit is the mean and the standard deviation of labels.
type Unit struct {
	Mean, Std float64
}

const mostUnits = 32

// Survey looks at x and at the target that the source was read for. What is inherited counts as found.
func (t *Training) Survey(config job.Data, kept Inheritance) (Survey, error) {
	r := fittingRequest(config, Options{Needs: t.needs, Inherited: kept})
	e := newEncoding(t.needs)
	y := e.Columns[slices.IndexFunc(e.Columns, func(c *Column) bool { return c.Target })]
	s, err := e.survey(t.found.Train, y, r)
	if err != nil {
		return s, r.errorf(config.Train, "training data: %v: %w", config.Train, kept.explain(err))
	}
	found := t.found
	s.HasTest = config.Test.String() != "" || (found.Test != nil && found.Test != found.Train)
	s.HasValidation = hasValidation(found, config)
	s.IsPrepared = kept.input(job.DefaultInput) != nil
	if old := kept.target(y.Name); old != nil {
		s.takeLabels(old, kept.widths[old.Name])
	}
	return s, nil
}

// takeLabels makes the task that of a trained model with that many outputs, of whose classes the rows may lack some.
func (s *Survey) takeLabels(old *Column, outputs int) {
	switch {
	case old.Text && s.Characters > 0:
		s.Characters = len(old.Classes)
	case old.Labels == Values:
		s.Classes, s.Binary = 0, false
		s.NeedsRawLabels = old.LabelScale == nil
	case old.Labels == ClassNumbers:
		s.Classes = max(s.Classes, len(old.Classes), outputs)
	}
}

var errNeedsJob = errors.New("a model is chosen only to predict labels, and this target is an input or images; " +
	"write a job file, such as examples/autoencoder.yaml")

// survey takes an encoding that has not been fitted, and its target.
func (e *Encoding) survey(part *source.Part, y *Column, r request) (s Survey, err error) {
	if y.Input {
		return s, errNeedsJob
	}
	if part.Text != nil {
		return Survey{Rows: part.Text.Length, Characters: len(part.Text.Alphabet)}, nil
	}
	columns := e.Columns
	if part.Table != nil {
		wanted := r.forTable(e.Columns, r.inform)
		wanted.Offer = func(c table.Categorical) { s.Categorical = append(s.Categorical, c) }
		if err := e.fitTable(part.Table, wanted); err != nil {
			return s, err
		}
		if y.isFromFiles() {
			return s, errNeedsJob
		}
		columns = []*Column{y}
		s.Fields = len(e.Column(job.DefaultInput).Fields)
		for _, field := range y.Fields {
			s.LabelNames = append(s.LabelNames, field.Name)
		}
	}
	rows, err := e.newRowSet(r.config.Train, part, e.Columns, r)
	if err != nil {
		return s, err
	}
	if err := rows.read(context.Background(), part, columns, r); err != nil { // only decoding images could take long
		return s, err
	}
	x, labels := rows.arrays[job.DefaultInput], rows.arrays[y.Name]
	if x != nil {
		s.describeInput(x, r.wanted(r.need(job.DefaultInput)).Resize)
	}
	if err := y.asFloats(labels).check(); err != nil {
		return s, err
	}
	if err := s.describeLabels(labels, len(s.Input) > 1 || (x != nil && x.Pixels), r.config); err != nil {
		return s, err
	}
	if part.Table != nil && s.Classes == 0 && s.Label.Size() == 1 {
		s.Linear, err = rows.fitLinear(e.Column(job.DefaultInput).Fields, labels.Values)
	}
	return s, err
}

func (s *Survey) describeInput(x *array, resize []int) {
	s.Input = x.Values.Shape[1:]
	s.Bytes = x.Values.DType == tensor.Uint8
	s.RawBytes = s.Bytes && !x.Pixels
	if resize != nil && len(s.Input) >= 2 {
		s.Input = s.Input.With(0, resize[0]).With(1, resize[1])
	}
}

func (s *Survey) describeLabels(y *array, ofImages bool, config job.Data) error {
	sample, err := y.Sample()
	if err != nil {
		return err
	}
	s.Rows, s.Label = y.Values.Shape[0], y.Values.Shape[1:]
	s.NeedsRawLabels = y.Texts != nil
	s.Binary = isBinary(sample)
	units := 1
	if len(s.Label) == 1 && s.Label[0] <= mostUnits {
		units = s.Label[0]
	}
	const mostMeasuredRows = 1 << 16
	rowStride := sample.Shape.Size()/units/mostMeasuredRows | 1 // odd, for labels that take turns
	if len(s.Label) > 1 || s.Label.Size() != units {            // a stride could pick the same few places of a row
		rowStride = 1
	}
	for first := range units {
		s.Units = append(s.Units, unitOf(sample, first, units*rowStride))
	}
	if y.Texts != nil {
		s.Classes = countNames(y.Texts, config)
	} else if s.Label.Size() == 1 {
		s.Classes = countClasses(sample, sample.DType.IsInt() && ofImages)
	}
	s.HasRareClass = s.Classes > 0 && hasRareClass(sample, s.Classes)
	return nil
}

// hasRareClass looks at evenly spaced labels, which is enough to tell.
func hasRareClass(labels *share.Elements, classes int) bool {
	size := labels.Shape.Size()
	stride := size/mostSampledRows | 1 // odd, for two classes that take turns
	counts, total := map[float64]int{}, 0
	for i := 0; i < size; i += stride {
		counts[labels.At(i)]++
		total++
	}
	return len(counts) < classes || 2*classes*slices.Min(slices.Collect(maps.Values(counts))) < total
}

// unitOf measures the elements that are a stride apart.
func unitOf(t *share.Elements, first, stride int) Unit {
	var mean, squares float64
	size := t.Shape.Size()
	count := float64((size - first + stride - 1) / stride)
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
func countClasses(y *share.Elements, ofImages bool) int {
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
