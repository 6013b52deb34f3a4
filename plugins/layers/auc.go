package layers

// The area under the ROC curve is the chance that a positive scores higher than a negative, with a tie counting half. That
// follows exactly from the ranks of all the scores (Mann and Whitney's U), so this metric keeps each row and has no thresholds.

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	guest.RegisterTallyMetric("auc", auc{}, guest.Info{
		Doc: "The exact area under the ROC curve, as scikit-learn's roc_auc_score. Of several classes, each is scored against " +
			"the rest, and the default is their macro average. A class without both positives and negatives has none, and is left out.",
		Inputs: classifierInputs, Better: "higher",
	})
}

type auc struct{ averaging }

func (a auc) Tally(predictions, labels, mask guest.Tensor) guest.Tally {
	a.check(questionsOf(predictions, labels, mask).classes())
	if a.ClassID != nil {
		guest.NameClass(*a.ClassID)
	}
	return guest.Tally{Rows: []guest.Tensor{predictions, labels, mask}}
}

func (a auc) Result(tally guest.Tally) guest.Tensor {
	q := a.selectColumns(questionsOf(tally.Rows[0], tally.Rows[1], tally.Rows[2]))
	isPositive := q.actual.And(q.kept).Cast(guest.Float32)
	positives := isPositive.Sum(0)
	pairs := positives.Mul(q.kept.Cast(guest.Float32).Sum(0).Sub(positives))

	ranks := guest.Select(q.kept, q.outputs, guest.Scalar(math.NaN())).RankData(0)
	// A product, and not a selection, so that the NaN of any score that counts reaches the result.
	rankSums := guest.Select(q.kept, ranks.Mul(isPositive), guest.Scalar(0)).Sum(0)
	amongPositives := positives.Mul(positives.Shift(1)).Scale(0.5)
	areas := rankSums.Sub(amongPositives).Div(pairs)

	isDefined := pairs.Greater(guest.Scalar(0))
	if a.is("weighted") {
		return weightedMean(areas, guest.Select(isDefined, positives, guest.Scalar(0)))
	}
	return weightedMean(areas, isDefined)
}

// selectColumns returns the questions to average over, with outputs that rise with the probability of a yes.
func (a auc) selectColumns(q questions) questions {
	isSoftmax := guest.Activation() == "softmax"
	switch {
	case q.outputs.Dim(1) == 1: // both classes have the same area
		return q
	case isSoftmax && q.hasTwoClasses():
		return questions{outputs: margin(q.outputs), actual: q.actual.Slice(1, 1, 2), kept: q.kept.Slice(1, 1, 2)}
	case isSoftmax:
		q.outputs = logOdds(q.outputs)
	}
	pick := func(x guest.Tensor) guest.Tensor {
		switch {
		case a.ClassID != nil:
			return x.Slice(1, *a.ClassID, *a.ClassID+1)
		case a.is("micro"):
			return x.Reshape(x.Size(), 1)
		}
		return x
	}
	return questions{outputs: pick(q.outputs), actual: pick(q.actual), kept: pick(q.kept)}
}
