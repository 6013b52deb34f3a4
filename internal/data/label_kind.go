package data

import (
	"math"
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/internal/tensor"
)

// labelKind goes by the loss and by a sample of the stored labels, but for the ignored one.
func labelKind(c *splitColumn, sample *tensor.Tensor, need Need) LabelKind {
	switch {
	case need.Integer:
		return ClassNumbers
	case c.spans != nil:
		return OneHot
	case c.entry.Classes != nil:
		return Binary
	case !need.Unit:
		return Values
	case c.entry.isFromFiles() || c.resizer != nil:
		return Probabilities
	}
	ignored, err := strconv.ParseFloat(need.IgnoredLabel, 64)
	if err != nil || ignored == 0 || ignored == 1 {
		ignored = math.NaN()
	}
	return unitLabelKind(sample, ignored)
}

// unitLabelKind is for labels from 0 to 1, among which one value, or NaN for none, does not count.
func unitLabelKind(labels *tensor.Tensor, ignored float64) LabelKind {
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

func isBinary(y *tensor.Tensor) bool {
	values := distinct(y, 2)
	return values != nil && !slices.ContainsFunc(values, func(v float64) bool { return v != 0 && v != 1 })
}

// countLabels returns how many labels each class has, if the classes have names that are not all numbers.
func (c *Column) countLabels(labels *tensor.Tensor) []int {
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
