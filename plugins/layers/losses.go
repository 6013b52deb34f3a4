package layers

import (
	"slices"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	guest.RegisterLoss("softmax_cross_entropy", guest.LossFunc(softmaxCrossEntropy), guest.Info{
		Doc:    "logsumexp(z) - z[y], for logits z along the last axis and a class number y.",
		Inputs: []guest.Input{{Name: "logits", Shape: []int{4}}, {Name: "labels", DType: "int", Shape: []int{}, Range: []float64{0, 3}}},
	})
	guest.RegisterLoss("sigmoid_cross_entropy", guest.LossFunc(sigmoidCrossEntropy), guest.Info{
		Doc:    "The mean over the last axis of softplus(z) - y z, for logits z and labels y from 0 to 1.",
		Inputs: []guest.Input{{Name: "logits", Shape: []int{4}}, {Name: "labels", Shape: []int{4}, Range: []float64{0, 1}}},
	})
	guest.RegisterLoss("mse", guest.LossFunc(meanSquaredError), guest.Info{Doc: "The mean over the last axis of (z - y)^2."})
	guest.RegisterLoss("mae", guest.LossFunc(absoluteErrorLoss), guest.Info{Doc: "The mean over the last axis of abs(z - y)."})
	guest.RegisterLoss("huber", huber{Delta: 1}, guest.Info{
		Doc: "The mean over the last axis of e^2 / 2 where e = abs(z - y) is at most delta, and of delta (e - delta / 2) elsewhere.",
	})
}

// softmaxCrossEntropy maps [batch, ..., classes] and [batch, ...] to [batch, ...].
func softmaxCrossEntropy(logits, labels guest.Tensor) guest.Tensor {
	return logits.SoftmaxCrossEntropy(classesFor(logits, labels))
}

// classesFor gives labels the shape of logits without their last axis.
func classesFor(logits, labels guest.Tensor) guest.Tensor {
	needFeatures(logits)
	positions := logits.Shape()[:logits.Rank()-1]
	if !sameButForOnes(labels.Shape(), positions) {
		guest.Fail("the model gives logits of shape %v, so the labels must be class numbers of shape %v, not %v; "+
			"a flatten or pooling layer before the last dense one gives one prediction a row", logits.Shape(), positions, labels.Shape())
	}
	return labels.Reshape(positions...)
}

func sigmoidCrossEntropy(logits, labels guest.Tensor) guest.Tensor {
	return meanOfOutputs(logits.Softplus().Sub(shapedLike(logits, labels).Mul(logits)))
}

func meanSquaredError(predictions, labels guest.Tensor) guest.Tensor {
	return meanOfOutputs(predictions.Sub(shapedLike(predictions, labels)).Square())
}

func absoluteErrorLoss(predictions, labels guest.Tensor) guest.Tensor {
	return meanOfOutputs(predictions.Sub(shapedLike(predictions, labels)).Abs())
}

type huber struct {
	Delta float64 `option:"delta" above:"0" doc:"The error at which the loss changes from quadratic to linear."`
}

// Loss maps [batch, ..., outputs] to [batch, ...]. Its two pieces meet at delta with the same value and slope.
func (h huber) Loss(predictions, labels guest.Tensor) guest.Tensor {
	distance := predictions.Sub(shapedLike(predictions, labels)).Abs()
	quadratic := distance.Square().Scale(0.5)
	linear := distance.Shift(-h.Delta / 2).Scale(h.Delta)
	isSmall := distance.LessEqual(guest.Scalar(h.Delta))
	return meanOfOutputs(guest.Select(isSmall, quadratic, linear))
}

func meanOfOutputs(losses guest.Tensor) guest.Tensor {
	if losses.Rank() == 1 {
		return losses
	}
	return losses.Mean(-1)
}

// shapedLike gives labels the predictions' shape. Broadcasting [n] against [n, 1] would silently compare all pairs.
func shapedLike(predictions, labels guest.Tensor) guest.Tensor {
	if !sameButForOnes(labels.Shape(), predictions.Shape()) {
		guest.Fail("the model gives outputs of shape %v, so the labels must have that shape, not %v", predictions.Shape(), labels.Shape())
	}
	return labels.Reshape(predictions.Shape()...)
}

func sameButForOnes(a, b []int) bool {
	squeezed := func(shape []int) []int {
		return slices.DeleteFunc(slices.Clone(shape), func(dim int) bool { return dim == 1 })
	}
	return slices.Equal(squeezed(a), squeezed(b))
}
