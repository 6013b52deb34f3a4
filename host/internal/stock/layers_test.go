package stock_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

// The values are those of PyTorch's conv2d, max_pool2d and avg_pool2d with count_include_pad=False.
func TestExplicitPadding(t *testing.T) {
	const conv = "{type: conv2d, filters: 1, kernel_size: 2, "
	image := shaped(tensor.Shape{1, 3, 4, 1}, -8, -1, -5, 2, -2, -6, 1, -3, -7, 0, -4, -8)
	for layer, want := range map[string]*tensor.Tensor{
		conv + "padding: 1, strides: 2}":                           floats(2, -4, -5.5, 6, 0.5, -10, -27),
		conv + "padding: [0, 2], dilation_rate: 2}":                floats(1, 12.5, 2, -21, -9, -17, -22),
		conv + "padding: [2, 0, 0, 1], strides: [2, 1]}":           floats(2, 0, 0, 0, 0, -15, -8.5, -7.5, -7),
		"{type: max_pool2d, pool_size: 3, strides: 2, padding: 1}": floats(2, -1, 2, 0, 1),
		"{type: max_pool2d, padding: [1, 0]}":                      floats(2, -1, 2, 0, 1),
		"{type: avg_pool2d, pool_size: 3, strides: 2, padding: 1}": floats(2, -4.25, -2, -3.75, -3.333333),
		"{type: avg_pool2d, padding: [0, 1]}":                      floats(1, -5, -2.75, -0.5),
	} {
		onDevices(t, layer, func(t *testing.T, device string) {
			dy := noise(1, -1, 1, 1, want.Shape[0], want.Shape[1], 1)
			c := config{Job: tapped(layer, "float32"), X: image, Y: dy, Device: device}
			if strings.HasPrefix(layer, conv) {
				c.Init = values{"conv2d/kernel": {1, -2, 3, 0.5}}
			}
			got := pass(t, c)
			near(t, "y", got.y, want.Float64s(), 1e-6)
			// Each of these layers scales with its input, so x . dx = y . dy.
			near(t, "x . dx", []float64{dot(image.Float64s(), got.dx)}, []float64{dot(want.Float64s(), dy.Float64s())}, 1e-5)
		})
	}
}

func TestSequencesTrainLikeRowsOfPositions(t *testing.T) {
	x, classes, targets := noise(1, -1, 1, 3, 2, 4), ids(tensor.Shape{3, 2}, 0, 2, 1, 1, 2, 0), noise(2, 0, 1, 3, 2, 3)
	asRows := func(x *tensor.Tensor) *tensor.Tensor {
		return &tensor.Tensor{DType: x.DType, Shape: slices.Concat(tensor.Shape{6}, x.Shape[2:]), Data: x.Data}
	}
	for loss, y := range map[string]*tensor.Tensor{"softmax_cross_entropy": classes, "sigmoid_cross_entropy": targets, "mse": targets} {
		onDevices(t, loss, func(t *testing.T, device string) {
			train := func(x, y *tensor.Tensor) []float64 {
				job := "{model: [layer_norm, {type: dense, units: 3}], loss: " + loss + ", optimizer: {type: sgd, learning_rate: 0.5}}"
				m := prepare(t, config{Job: job, X: x, Y: y, Device: device, Replicas: 2})
				step := m.Step()
				totals, err := m.Evaluate(t.Context(), m.Batch(x, y))
				must(t, err)
				return append(m.Value("dense/kernel"), step.Loss, totals.Losses[0].Sum, totals.Losses[0].Count, totals.Measures[0].Sum, totals.Measures[0].Count)
			}
			near(t, "the kernel, the loss and the totals", train(x, y), train(asRows(x), asRows(y)), 1e-5)
		})
	}
}

func TestLossesAndAccuracyOfExtremeLogits(t *testing.T) {
	logits := shaped(tensor.Shape{2, 2, 2}, 1000, 0, 0, 1000, -1000, 0, 1, 1)
	classes, targets := ids(tensor.Shape{2, 2}, 0, 0, 1, 0), shaped(logits.Shape, 1, 0, 0, 0, 0, 1, 1, 0)
	for loss, c := range map[string]struct {
		y    *tensor.Tensor
		want []float64
	}{
		"softmax_cross_entropy": {classes, []float64{1000 + math.Ln2, 4, 3, 4}},
		"sigmoid_cross_entropy": {targets, []float64{(1000 + 3*math.Ln2 + 2*math.Log1p(math.E) - 1) / 2, 4, 0, 0}},
	} {
		onDevices(t, loss, func(t *testing.T, device string) {
			m := prepare(t, config{Job: "{model: [tap], optimizer: sgd, loss: " + loss + "}", X: logits, Y: c.y, Device: device})
			totals, err := m.Evaluate(t.Context(), m.Batch(logits, c.y))
			must(t, err)
			near(t, "the totals", []float64{totals.Losses[0].Sum, totals.Losses[0].Count, totals.Measures[0].Sum, totals.Measures[0].Count}, c.want, 1e-6)
		})
	}
}

func TestDropout(t *testing.T) {
	onDevices(t, "", func(t *testing.T, device string) {
		const width = 5000
		x := filled(3, 2, width)
		got := pass(t, config{Job: tapped("{type: dropout, rate: 0.25}", "float32"), X: x, Y: x, Device: device, Replicas: 2})
		kept := slices.DeleteFunc(slices.Clone(got.y), func(y float64) bool { return y == 0 })
		near(t, "the share kept", []float64{float64(len(kept)) / (2 * width)}, []float64{0.75}, 0.015)
		near(t, "the least and the greatest value kept", []float64{slices.Min(kept), slices.Max(kept)}, []float64{4, 4}, 1e-6)
		if !slices.Equal(got.dx, got.y) {
			t.Error("the backward pass has another mask")
		}
		if slices.Equal(got.y[:width], got.y[width:]) {
			t.Error("the replicas have one mask")
		}
		got.Set("in/offset", make([]float64, got.Variable("in/offset").Shape.Size())...)
		if got.Step(); slices.Equal(got.Value("out/seen")[:2*width], got.y) {
			t.Error("two steps have one mask")
		}
		totals, err := got.Evaluate(t.Context(), got.Batch(x, x))
		must(t, err)
		near(t, "the inference loss", []float64{totals.Losses[0].Sum}, []float64{9 * 2 * width}, 0)
	})
}

func TestDropoutKeepsTheMeanIn16Bits(t *testing.T) {
	onDevices(t, "", func(t *testing.T, device string) {
		x := noise(1, 1, 2, 1, 100).Cast(tensor.BFloat16).Cast(tensor.Float32)
		for i, y := range pass(t, config{Job: tapped("{type: dropout, rate: 0.1}", "mixed_bfloat16"), X: x, Y: x, Device: device}).y {
			if want := tensor.BFloat16.Convert(x.At(i) / 0.9); y != 0 && y != want {
				t.Fatalf("%v became %v, want %v", x.At(i), y, want)
			}
		}
	})
}

func TestLayerRefusals(t *testing.T) {
	vector, matrix, images := filled(1, 2), filled(1, 2, 6), filled(1, 2, 4, 4, 3)
	const (
		conv      = "{type: conv2d, filters: 4, kernel_size: "
		noAxis    = "the input has shape [2], with no axis besides the batch; add {type: reshape, target_shape: [1]}"
		notImages = "the input has shape [2 6], but must be [batch, height, width, channels]; a reshape layer can add the missing axes"
	)
	for _, c := range []struct {
		x            *tensor.Tensor
		layers, want string
	}{
		{vector, "{type: dense, units: 1}", noAxis},
		{vector, "layer_norm", noAxis},
		{matrix, "dense", `needs the option "units"`},
		{matrix, "{type: dropout, rate: 1}", "rate must be below 1, not 1"},
		{matrix, "{type: embedding, input_dim: 2, output_dim: 2}", `its input "ids" must hold int values, but it got float32[2, 6]`},
		{matrix, conv + "1}", notImages},
		{matrix, "max_pool2d", notImages},
		{matrix, "global_avg_pool2d", notImages},
		{images, conv + "[1, 1, 1]}", "kernel_size must be one number or [height, width], not [1 1 1]"},
		{images, conv + "1, strides: []}", "strides must be one number or [height, width], not []"},
		{images, conv + "1, groups: 2}", "groups 2 must divide the input's 3 channels and the 4 filters"},
		{images, conv + "1, padding: [1, 1, 1]}", "padding must be one number, [height, width] or [top, bottom, left, right], not [1 1 1]"},
		{images, conv + "1, padding: -1}", "padding must be at least 0, not -1"},
		{images, conv + "1, padding: sane}", `padding cannot be "sane"; did you mean "same"?`},
		{images, conv + "5}", "a window that spans 5 pixels does not fit images of 4x4"},
		{images, "{type: avg_pool2d, padding: 2}", "pads must be smaller than the window, or a window would hold no pixel"},
		{matrix, "{type: reshape, target_shape: [4, -1]}", "rows of shape [6] have 6 values, which do not fit target_shape [4 -1]"},
		{matrix, "{type: reshape, target_shape: [-1, -1]}", "target_shape [-1 -1] has more than one -1; give the other lengths, and leave out the batch axis"},
		{images, "flatten, {type: add, inputs: [input, flatten]}", "shapes [2, 4, 4, 3] and [2, 1, 1, 48] do not broadcast"},
		{matrix, "{type: dense, units: 2}, {type: add, inputs: [input, dense]}", "shapes [2, 6] and [2, 2] do not broadcast"},
		{matrix, "{type: concat, axis: -2, inputs: [input, input]}", "axis -2 is the batch, whose rows must stay in step with their labels"},
		{matrix, "{type: concat, axis: 2, inputs: [input, input]}", "there is no axis 2 in a tensor of rank 2"},
	} {
		refused(t, config{Job: linearJob(c.layers, "type: sgd", ""), X: c.x, Y: c.x}, c.want)
	}
	const model = "{model: [{type: dense, units: 3}], optimizer: sgd, loss: "
	refused(t, config{Job: model + "mse}", X: matrix, Y: vector}, "the model gives outputs of shape [2 3], so the labels must have that shape, not [2]")
	refused(t, config{Job: model + "softmax_cross_entropy}", X: images, Y: ids(tensor.Shape{2}, 0, 1)},
		"the labels must be class numbers of shape [2 4 4], not [2]; a flatten or pooling layer before the last dense one gives one prediction a row")
}
