package layers

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	guest.RegisterTallyMetric("f1", f1{}, guest.Info{
		Doc: "The harmonic mean of precision and recall, as scikit-learn's f1_score. By default it is that of the positive one " +
			"of two classes, which the run names, and the macro average of more.",
		Inputs: classifierInputs, Better: "higher",
	})
}

type f1 struct {
	averaging
	Threshold *float64 `option:"threshold" above:"0" below:"1" example:"0.4" doc:"A probability above this is a yes. Unless set, the likeliest class is predicted, or each label above 0.5."`
}

// Tally counts, for each class, the right predictions of it, all predictions of it, its labels, and the answers that count.
func (f f1) Tally(predictions, labels, mask guest.Tensor) guest.Tally {
	q := questionsOf(predictions, labels, mask)
	f.check(q.classes())
	class, isSingle := f.class(q.hasTwoClasses())
	if isSingle {
		guest.NameClass(class)
	}
	predicted := f.predict(q)
	actual := q.actual
	if q.outputs.Dim(1) == 1 {
		actual = bothClasses(actual)
	}
	count := func(where guest.Tensor) guest.Tensor { return countByColumn(where.And(q.kept)) }
	// With one output, no is a class too. With several labels it is not, and a label that never comes up still counts.
	relevant := count(predicted.Or(actual))
	if !q.exclusive && !q.hasTwoClasses() {
		relevant = count(q.kept)
	}
	totals := []guest.Tensor{count(predicted.And(actual)), count(predicted), count(actual), relevant}
	if isSingle {
		for i, total := range totals {
			totals[i] = total.Slice(0, class, class+1)
		}
	}
	return guest.Tally{Totals: totals}
}

func (f f1) Result(tally guest.Tally) guest.Tensor {
	correct, predicted, actual, relevant := tally.Totals[0], tally.Totals[1], tally.Totals[2], tally.Totals[3]
	both := predicted.Add(actual)
	if f.is("micro") || correct.Size() == 1 {
		return correct.Sum().Scale(2).Div(both.Sum())
	}
	scores := correct.Scale(2).Div(both.Maximum(guest.Scalar(1)))
	if f.is("weighted") {
		return weightedMean(scores, actual)
	}
	return weightedMean(scores, relevant.Greater(guest.Scalar(0)))
}

// countByColumn maps bools [rows, columns] to int32 counts [columns]. Floats add faster, and are exact up to 2^24.
func countByColumn(where guest.Tensor) guest.Tensor {
	if where.Dim(0) > 1<<24 {
		return where.Cast(guest.Int32).Sum(0)
	}
	return where.Cast(guest.Float32).Sum(0).Cast(guest.Int32)
}

// class returns the one to report, unless the result is an average.
func (f f1) class(hasTwoClasses bool) (class int, isSingle bool) {
	switch {
	case f.ClassID != nil:
		return *f.ClassID, true
	case hasTwoClasses:
		return min(guest.PositiveClass(), 1), f.Average == nil
	}
	return 0, false
}

// predict returns [rows, classes], which is true where the model says yes.
func (f f1) predict(q questions) guest.Tensor {
	if q.exclusive && f.Threshold == nil {
		return isClass(q.outputs.Argmax(1), q.classes())
	}
	threshold := 0.5
	if f.Threshold != nil {
		threshold = *f.Threshold
	}
	if !q.hasTwoClasses() {
		return isAbove(q.outputs, threshold)
	}
	// The threshold is on the positive class, and the other class is whatever falls short of it.
	positive, _ := f.class(true)
	if q.outputs.Dim(1) == 1 {
		if positive == 0 {
			threshold = 1 - threshold
		}
		return bothClasses(isAbove(q.outputs, threshold))
	}
	isYes := isAbove(q.outputs, threshold).Slice(1, positive, positive+1)
	if positive == 0 {
		return bothClasses(isYes.Not())
	}
	return bothClasses(isYes)
}

// isAbove reports where the probability that an output stands for is above the threshold.
func isAbove(outputs guest.Tensor, threshold float64) guest.Tensor {
	switch guest.Activation() {
	case "sigmoid":
		return outputs.Greater(guest.Scalar(math.Log(threshold / (1 - threshold))))
	case "softmax":
		outputs = outputs.Softmax(1)
	}
	return outputs.Greater(guest.Scalar(threshold))
}

// bothClasses maps the answers to "is it class 1?" [rows, 1] to those for each class, [rows, 2].
func bothClasses(isOne guest.Tensor) guest.Tensor { return guest.Concat(1, isOne.Not(), isOne) }
