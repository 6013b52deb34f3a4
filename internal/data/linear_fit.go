package data

// The survey tells how nearly linear a regression on a table is, by a ridge regression on its standardized columns of numbers.
// Each row is scored as if it had been left out of the fit, which has a closed form: its residual over 1 - its leverage.
// The fit takes all rows or is not made, since a sample could miss the one wild value that flattens a column.

import (
	"cmp"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/data/quantile"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/tensor"
)

// LinearFit is how well a linear model predicts a table's label from its columns of numbers.
type LinearFit struct {
	// Unexplained is its mean squared error on rows that it has not seen, as a share of the labels' variance.
	Unexplained float64
	// UnexplainedIfRestrained is the same with outliers clipped and a stronger penalty. It is the smaller where outliers mislead.
	UnexplainedIfRestrained float64
	// Farthest is the most standard deviations that a value lies from its column's mean.
	Farthest float64
}

const (
	// These bound the fit's memory and its time, which grows with the rows times the square of the columns.
	mostFittedColumns  = 256
	mostFittedValues   = 1 << 18
	mostFittedProducts = 1 << 24
	// With fewer rows, a close fit could be chance.
	fewestFittedRows = 50
	// weakPenalty only keeps collinear columns solvable.
	weakPenalty = 0.1
	// strongPenaltyPerRow costs as much as noise of a tenth of a deviation in each column would.
	strongPenaltyPerRow = 0.01
	// outlierDistance is in the unit of robust standardization.
	outlierDistance = 5
)

// fitLinear takes one label for each row. It returns nil for a table that is beyond the limits or has no numbers.
func (rows *rowSet) fitLinear(fields []table.Column, labels *tensor.Tensor) (*LinearFit, error) {
	numbers := slices.DeleteFunc(slices.Clone(fields), func(c table.Column) bool { return c.Kind != table.Number })
	count, width := rows.count(), len(numbers)
	isTooLarge := width > mostFittedColumns || count*width > mostFittedValues || count*width*width > mostFittedProducts
	if width == 0 || count < fewestFittedRows || isTooLarge {
		return nil, nil
	}
	columns, err := rows.schema.ReadNumbers(rows.table, numbers)
	if err != nil {
		return nil, err
	}
	y := make([]float64, count)
	for row := range y {
		y[row] = labels.At(row)
	}
	toStandardScores(y)

	fit := &LinearFit{}
	clipped := make([][]float64, width)
	for i, column := range columns {
		fillWithMedian(column)
		clipped[i] = clipOutliers(column)
		toStandardScores(clipped[i])
		toStandardScores(column)
		fit.Farthest = max(fit.Farthest, slices.Max(column), -slices.Min(column))
	}
	fit.Unexplained = leaveOneOutError(columns, y, weakPenalty)
	fit.UnexplainedIfRestrained = leaveOneOutError(clipped, y, strongPenaltyPerRow*float64(count))
	return fit, nil
}

func fillWithMedian(values []float64) {
	present := slices.DeleteFunc(slices.Clone(values), math.IsNaN)
	median := 0.0
	if len(present) > 0 {
		median = quantile.Quantiles(present, 0.5)[0]
	}
	for i, value := range values {
		if math.IsNaN(value) {
			values[i] = median
		}
	}
}

// clipOutliers returns a copy.
func clipOutliers(values []float64) []float64 {
	clipped := slices.Clone(values)
	median, spread := medianAndSpread(clipped, 0)
	for i, value := range values {
		clipped[i] = min(max(value, median-outlierDistance*spread), median+outlierDistance*spread)
	}
	return clipped
}

// toStandardScores gives the values a mean of 0, and a deviation of 1 unless they are all equal.
func toStandardScores(values []float64) {
	var d distances
	for _, value := range values {
		d.add(value)
	}
	for i, value := range values {
		values[i] = value - d.origin - d.sum/d.count
	}
	std := cmp.Or(math.Sqrt(dot(values, values)/d.count), 1)
	for i := range values {
		values[i] /= std
	}
}

// leaveOneOutError returns the mean squared error of a ridge regression on centred values.
//
// Ridge is least squares with one more row for each column, which holds the root of the penalty in that column and has the label 0.
// Gram-Schmidt makes the columns so lengthened orthonormal. A row's leverage is then the sum of its squares.
func leaveOneOutError(columns [][]float64, labels []float64, penalty float64) float64 {
	rows := len(labels)
	padding := make([]float64, len(columns))
	residuals := slices.Concat(labels, padding)
	leverages := slices.Repeat([]float64{1 / float64(rows)}, rows) // that of the intercept
	var basis [][]float64
	for i, column := range columns {
		direction := slices.Concat(column, padding)
		direction[rows+i] = math.Sqrt(penalty)
		for _, earlier := range basis {
			removeProjection(direction, earlier)
		}
		length := math.Sqrt(dot(direction, direction))
		for row := range direction {
			direction[row] /= length
		}
		basis = append(basis, direction)
		removeProjection(residuals, direction)
		for row, value := range direction[:rows] {
			leverages[row] += float64(value * value)
		}
	}
	for row, leverage := range leverages {
		residuals[row] /= 1 - leverage
	}
	return dot(residuals[:rows], residuals[:rows]) / float64(rows)
}

// removeProjection takes from values their part along a direction of length 1.
func removeProjection(values, direction []float64) {
	along := dot(values, direction)
	for i := range values {
		values[i] -= float64(along * direction[i])
	}
}

func dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += float64(a[i] * b[i]) // the conversion forbids fusing, which differs by CPU
	}
	return sum
}
