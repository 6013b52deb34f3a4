package layers

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	binary := []guest.Input{{Name: "logits", Shape: []int{4}}, {Name: "labels", Shape: []int{4}, Range: []float64{0, 1}}}
	guest.RegisterMetric("top_k_accuracy", topKAccuracy{K: 5}, guest.Info{
		Doc:    "The share of labels among the k largest logits. Of equal logits the first counts as larger.",
		Inputs: []guest.Input{{Name: "logits", Shape: []int{8}}, {Name: "labels", DType: "int", Shape: []int{}, Range: []float64{0, 7}}},
		Better: "higher",
	})
	guest.RegisterMetric("binary_accuracy", binaryAccuracy{},
		guest.Info{Doc: "The share of yes-or-no predictions that are right.", Inputs: binary, Better: "higher"})
	guest.RegisterMetric("precision", precision{},
		guest.Info{Doc: "The share of positive predictions that are right.", Inputs: binary, Better: "higher"})
	guest.RegisterMetric("recall", recall{},
		guest.Info{Doc: "The share of positive labels that are predicted.", Inputs: binary, Better: "higher"})
	guest.RegisterMetric("mean_absolute_error", meanAbsoluteError{},
		guest.Info{Doc: "The mean of abs(z - y) over all outputs.", Better: "lower"})
}

func countTrue(condition guest.Tensor) guest.Tensor { return condition.Cast(guest.Float32).Sum() }

func sizeOf(x guest.Tensor) guest.Tensor { return guest.Fill(guest.Float32, float64(x.Size())) }

type topKAccuracy struct {
	K int `option:"k" min:"1" doc:"How many guesses count."`
}

func (a topKAccuracy) Measure(logits, labels guest.Tensor) (sum, count guest.Tensor) {
	labels = classesFor(logits, labels)
	column := append(labels.Shape(), 1)
	classes, label := guest.Iota(logits.Dim(-1)), labels.Cast(guest.Int32).Reshape(column...)
	own := guest.Select(classes.Equal(label), logits, guest.Scalar(0)).SumKeep(-1)
	behind := logits.Less(own).Or(logits.Equal(own).And(classes.GreaterEqual(label)))
	ahead := behind.Not().Cast(guest.Float32).Sum(-1)
	return countTrue(ahead.Less(guest.Scalar(float64(a.K)))), sizeOf(labels)
}

// decision turns outputs and labels into yes or no.
type decision struct {
	Threshold float64 `option:"threshold" doc:"With a label for each output, an output above this is positive. 0 suits logits, and 0.5 probabilities."`
	ClassID   *int    `option:"class_id" min:"0" doc:"With one class for each prediction, the class that is positive. Unless set, the rarest of named classes, or else 1."`
}

func (d decision) decide(logits, labels guest.Tensor) (predicted, actual guest.Tensor) {
	class := 1
	if d.ClassID != nil {
		class = *d.ClassID
	}
	if !sameButForOnes(labels.Shape(), logits.Shape()) {
		labels = classesFor(logits, labels)
		checkClass(class, logits.Dim(-1))
		positive := guest.Scalar(float64(class))
		return logits.Argmax(-1).Equal(positive), labels.Equal(positive)
	}
	predicted, actual = logits.Greater(guest.Scalar(d.Threshold)), shapedLike(logits, labels).Greater(guest.Scalar(0.5))
	if guest.Product(logits.Shape()[1:]) > 1 { // Each output is a question of its own.
		return predicted, actual
	}
	checkClass(class, 2)
	if class == 0 {
		return predicted.Not(), actual.Not()
	}
	return predicted, actual
}

func checkClass(class, classes int) {
	if class >= classes {
		guest.Fail("class_id is %d, but the model has the classes 0 to %d", class, classes-1)
	}
}

type binaryAccuracy struct{ decision }

func (a binaryAccuracy) Measure(logits, labels guest.Tensor) (sum, count guest.Tensor) {
	predicted, actual := a.decide(logits, labels)
	return countTrue(predicted.And(actual).Or(predicted.Or(actual).Not())), sizeOf(actual)
}

type precision struct{ decision }

func (p precision) Measure(logits, labels guest.Tensor) (sum, count guest.Tensor) {
	predicted, actual := p.decide(logits, labels)
	return countTrue(predicted.And(actual)), countTrue(predicted)
}

type recall struct{ decision }

func (r recall) Measure(logits, labels guest.Tensor) (sum, count guest.Tensor) {
	predicted, actual := r.decide(logits, labels)
	return countTrue(predicted.And(actual)), countTrue(actual)
}

type meanAbsoluteError struct{}

func (meanAbsoluteError) Measure(predictions, labels guest.Tensor) (sum, count guest.Tensor) {
	return predictions.Sub(shapedLike(predictions, labels)).Abs().Sum(), sizeOf(predictions)
}
