package model

import (
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/data"
)

// HasValuePerClass reports whether the output's last axis has a value for each class, of which the largest is the predicted one.
func (o Output) HasValuePerClass() bool {
	if o.Target == nil || len(o.Shape) == 0 {
		return false
	}
	kind := o.Target.Labels
	return (kind == data.ClassNumbers || kind == data.OneHot) && o.lastAxis() > 1
}

// HasClasses reports whether the output predicts classes: with a value for each, or with each value deciding between two.
func (o Output) HasClasses() bool {
	return o.HasValuePerClass() || (o.Target != nil && o.Target.Labels == data.Binary)
}

func (o Output) lastAxis() int { return o.Shape[len(o.Shape)-1] }

// Classes names all that the output can predict, in the order of their numbers. It is nil unless the output HasClasses.
func (o Output) Classes() []string {
	if !o.HasClasses() {
		return nil
	}
	names := make([]string, 2)
	if o.HasValuePerClass() {
		names = make([]string, o.lastAxis())
	}
	for class := range names {
		names[class] = o.className(class)
	}
	return names
}

// className also knows the classes of a table that has a label column for each.
func (o Output) className(class int) string {
	target := o.Target
	if target.Labels == data.OneHot && target.Classes == nil && class < len(target.Headers) {
		return target.Headers[class]
	}
	return target.ClassName(class)
}

// Classify takes a row of an output that HasClasses, as Predictor.Predict gives it, and names the class at each of its positions.
// It returns nil if a value is NaN, which would pass for the first class.
func (o Output) Classify(row []float64) []string {
	if slices.ContainsFunc(row, math.IsNaN) {
		return nil
	}
	var names []string
	if o.HasValuePerClass() {
		for position := range slices.Chunk(row, o.lastAxis()) {
			names = append(names, o.className(slices.Index(position, slices.Max(position))))
		}
		return names
	}
	for _, value := range row {
		class := 0
		if value > o.Threshold {
			class = 1
		}
		names = append(names, o.className(class))
	}
	return names
}
