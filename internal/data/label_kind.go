package data

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/internal/data/share"
)

// labelKind goes by the loss and by a sample of the stored labels, but for the ignored one.
func labelKind(c *splitColumn, sample *share.Elements, need Need) LabelKind {
	switch {
	case need.Integer:
		return ClassNumbers
	case c.spans != nil:
		return OneHot
	case c.entry.Classes != nil:
		return Binary
	case !need.Unit:
		return Values
	case c.scale != 1 || c.resizer != nil || (c.entry.isFromFiles() && c.entry.ByteUnit != 1):
		return Probabilities
	}
	ignored, err := strconv.ParseFloat(need.IgnoredLabel, 64)
	if err != nil || ignored == 0 || ignored == 1 {
		ignored = math.NaN()
	}
	return unitLabelKind(sample, ignored)
}

// unitLabelKind is for labels from 0 to 1, among which one value, or NaN for none, does not count.
func unitLabelKind(labels *share.Elements, ignored float64) LabelKind {
	if !math.IsNaN(ignored) {
		ignored = labels.DType.Convert(ignored)
	}
	length := lastAxis(labels.Shape[1:])
	// A one-hot vector is ignored whole or not at all.
	oneHot := length > 1
	for begin, size := 0, labels.Shape.Size(); begin < size; begin += length {
		var ones, hidden int
		for i := range length {
			switch labels.At(begin + i) {
			case ignored:
				hidden++
			case 1:
				ones++
			case 0:
			default:
				return Probabilities
			}
		}
		oneHot = oneHot && (hidden == length || (hidden == 0 && ones == 1))
	}
	if oneHot {
		return OneHot
	}
	return Binary
}

// isInUnitRange allows for rounding, also that of a scale which is written with a few digits.
func isInUnitRange(label float64) bool {
	const rounding = 1e-3
	return label >= -rounding && label <= 1+rounding
}

// checkUnitLabels refuses a sample of labels that leaves the range of its loss, which would then fall without end.
func checkUnitLabels(c *splitColumn, sample *share.Elements, need Need) error {
	ignored, err := strconv.ParseFloat(need.IgnoredLabel, 64)
	if err != nil {
		ignored = math.NaN()
	}
	for i := range sample.Shape.Size() {
		label := sample.At(i) * c.scale
		if !isInUnitRange(label) && float32(label) != float32(ignored) {
			return fmt.Errorf("row %d (counted from 0) has %.8g in %s, and its loss takes labels from 0 to 1; scale them into that range, "+
				"as data.columns: {%[3]s: {scale: 0.00392}} does bytes, or name that one in ignore_label",
				c.fileRows.Of(i/c.width), label, c.entry.shown())
		}
	}
	return nil
}

func isBinary(y *share.Elements) bool {
	values := distinct(y, 2)
	return values != nil && !slices.ContainsFunc(values, func(v float64) bool { return v != 0 && v != 1 })
}

// countLabels returns how many labels each class has, if the classes have names that are not all numbers.
func (c *Column) countLabels(labels *share.Elements) []int {
	if !slices.ContainsFunc(c.Classes, func(name string) bool { return !isNumber(name) }) {
		return nil
	}
	counts := make([]int, len(c.Classes))
	for i := range labels.Shape.Size() {
		class := int(labels.At(i))
		if class >= 0 && class < len(counts) {
			counts[class]++
		}
	}
	return counts
}
