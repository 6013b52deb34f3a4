package layers

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

// questions reads a classifier's outputs as yes-or-no questions: a column for each, and a row for each prediction.
type questions struct {
	// outputs are floats. actual has the true answers, and kept is false where one does not count.
	outputs, actual, kept guest.Tensor
	// exclusive says that the columns are classes, of which each prediction has one. Otherwise each has a label of its own.
	exclusive bool
}

var classifierInputs = []guest.Input{
	{Name: "predictions", Shape: []int{4}},
	{Name: "labels", DType: "any", Range: []float64{0, 1}},
}

func questionsOf(outputs, labels, mask guest.Tensor) questions {
	kind := guest.LabelKind()
	if kind == "values" {
		guest.Fail("it needs classes, but the labels are quantities, as in a regression; " +
			"use mean_absolute_error, or train with softmax_cross_entropy or sigmoid_cross_entropy")
	}
	columns := 1
	if outputs.Rank() > 1 {
		columns = outputs.Dim(-1)
	}
	rows := outputs.Size() / columns
	q := questions{outputs: outputs.Reshape(rows, columns)}
	q.exclusive = kind == "class_numbers" || kind == "one_hot" || guest.Activation() == "softmax"
	if q.exclusive && columns < 2 {
		guest.Fail("it needs an output for each class, but the model gives %v; give its last layer at least 2", outputs.Shape())
	}
	if kind == "class_numbers" {
		q.actual = isClass(classesFor(outputs, labels).Reshape(rows), columns)
		q.kept = mask.Reshape(rows, 1).BroadcastTo(rows, columns)
		return q
	}
	labels = shapedLike(outputs, labels).Reshape(rows, columns)
	q.kept = mask.Reshape(rows, columns)
	if q.exclusive {
		q.actual = isClass(labels.Argmax(1), columns)
	} else {
		q.actual = labels.Greater(guest.Scalar(0.5))
	}
	return q
}

// isClass maps class numbers [rows] to bools [rows, classes].
func isClass(numbers guest.Tensor, classes int) guest.Tensor {
	return numbers.OneHot(classes).Greater(guest.Scalar(0))
}

// classes returns the number of columns, but 2 for a single one, which decides between two classes.
func (q questions) classes() int { return max(q.outputs.Dim(1), 2) }

// hasTwoClasses reports whether there is really only one question.
func (q questions) hasTwoClasses() bool {
	return q.outputs.Dim(1) == 1 || q.exclusive && q.outputs.Dim(1) == 2
}

// logOdds returns log(p / (1 - p)) for the softmax p of each class. Unlike p, which rounds to 1, it tells confident rows apart.
func logOdds(logits guest.Tensor) guest.Tensor {
	isTop := isClass(logits.Argmax(1), logits.Dim(1))
	rest := guest.Select(isTop, guest.Scalar(math.Inf(-1)), logits)
	second := rest.MaxKeep(1)
	ofTop := logits.MaxKeep(1).Sub(second).Sub(rest.Sub(second).Exp().SumKeep(1).Log())
	logP := logits.LogSoftmax(1)
	ofRest := logP.Sub(logP.Exp().Neg().Log1p()) // these have p <= 1/2
	return guest.Select(isTop, ofTop, ofRest)
}

// margin maps the logits of two classes [rows, 2] to the logit of class 1, [rows, 1].
func margin(logits guest.Tensor) guest.Tensor {
	return logits.Slice(1, 1, 2).Sub(logits.Slice(1, 0, 1))
}

// weightedMean leaves out the values whose weight is 0, even if they are NaN. It is NaN if that holds for all.
func weightedMean(values, weights guest.Tensor) guest.Tensor {
	weights = weights.Cast(guest.Float32)
	terms := guest.Select(weights.Greater(guest.Scalar(0)), values.Mul(weights), guest.Scalar(0))
	return terms.Sum().Div(weights.Sum())
}

// averaging holds the options that say how the results of several classes become one.
type averaging struct {
	Average *string `option:"average" choices:"macro weighted micro" doc:"macro is the mean over the classes, weighted weighs each by its labels, and micro pools their answers."`
	ClassID *int    `option:"class_id" min:"0" doc:"The one class, or the one of several labels, to report in place of an average."`
}

func (a averaging) is(average string) bool { return a.Average != nil && *a.Average == average }

func (a averaging) check(classes int) {
	if a.ClassID == nil {
		return
	}
	if a.Average != nil {
		guest.Fail("class_id picks one class, and average combines all; remove one of them")
	}
	checkClass(*a.ClassID, classes)
}
