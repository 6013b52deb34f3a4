package stock_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/tensor"
)

// span is where a padded row's real positions are.
type span struct{ first, length int }

const (
	paddedLength = 7
	features     = 3
	maskValue    = -9
	// startMask leaves padding that is not 0, so that a layer which reads it gives another result.
	startMask = "{type: masking, mask_value: -9}, "
	spoil     = "{type: dense, name: x, units: 4, bias_initializer: 0.5}, "
)

// The rows are whole, padded at the end, padded on both sides, and all padding.
var spans = []span{{0, paddedLength}, {0, 4}, {1, 5}, {0, 0}}

func paddedRows() *tensor.Tensor {
	x := noise(1, -1, 1, len(spans), paddedLength, features)
	for i := range x.Shape.Size() {
		s, position := spans[i/features/paddedLength], i/features%paddedLength
		if position < s.first || position >= s.first+s.length {
			x.Set(i, maskValue)
		}
	}
	return x
}

// cut returns some positions of one row of [rows, positions, ...], or a whole row of [rows, width].
func cut(all []float64, shape tensor.Shape, row int, s span) []float64 {
	size := shape[1:].Size()
	own := all[row*size:][:size]
	if len(shape) == 2 {
		return own
	}
	width := shape[2:].Size()
	return own[s.first*width:][:s.length*width]
}

// realPositions returns those of all rows, as the rows of a matrix.
func realPositions(x *tensor.Tensor) *tensor.Tensor {
	var kept []float64
	for row, s := range spans {
		kept = append(kept, cut(x.Float64s(), tensor.Shape{len(spans), paddedLength, x.Shape[2:].Size()}, row, s)...)
	}
	return tensor.FromFloat64s(x.DType, slices.Concat(tensor.Shape{len(kept) / x.Shape[2:].Size()}, x.Shape[2:]), kept)
}

// descent is one step at rate 1, and so holds the gradients of the layers' variables.
func descent(t *testing.T, c config) (p passed, gradients values) {
	t.Helper()
	m := prepare(t, c)
	gradients = values{}
	for _, name := range m.Names() {
		if !strings.HasPrefix(name, "in/") && !strings.HasPrefix(name, "out/") {
			gradients[name] = m.Value(name)
		}
	}
	m.Step()
	for name, before := range gradients {
		for i, after := range m.Value(name) {
			before[i] -= after
		}
	}
	return passed{m, m.Value("out/seen"), m.Value("in/offset")}, gradients
}

func TestAPaddedRowGivesWhatItGivesAlone(t *testing.T) {
	same := func(s span) span { return s }
	windows := func(size, stride int) func(span) span {
		return func(s span) span { return span{0, (s.length-size)/stride + 1} }
	}
	const heads = "{type: multi_head_attention, num_heads: 2, key_dim: 3"
	for _, c := range []struct {
		layers string
		// output is the shape of a padded row's result, and place says where its real positions are.
		output tensor.Shape
		place  func(span) span
	}{
		{"{type: lstm, units: 3, return_sequences: true}, {type: gru, units: 2, go_backwards: true}", tensor.Shape{2}, same},
		{"{type: gru, units: 2, reset_after: false, go_backwards: true, return_sequences: true}", tensor.Shape{7, 2},
			func(s span) span { return span{paddedLength - s.first - s.length, s.length} }},
		{"two_way_gru, {type: bidirectional, layer: {type: lstm, units: 2}, merge_mode: sum}", tensor.Shape{2}, same},
		{"gated_block, rms_norm, silu, " + heads + ", use_causal_mask: true, sliding_window: 3}", tensor.Shape{7, 3}, same},
		{"{type: conv1d, filters: 2, kernel_size: 2, strides: 2}, " + heads + ", inputs: [conv1d, x]}, global_avg_pool1d", tensor.Shape{2}, same},
		{"{type: conv1d, filters: 4, kernel_size: 4, padding: same}, {type: add, inputs: [conv1d, x]}, {type: group_norm, groups: 2}, " +
			"{type: conv1d, filters: 2, kernel_size: 2, dilation_rate: 2, padding: causal}, {type: softmax, axis: 1}", tensor.Shape{7, 2}, same},
		{"{type: conv1d, filters: 2, kernel_size: 3}", tensor.Shape{5, 2}, func(s span) span { return span{s.first, s.length - 2} }},
		{"{type: conv1d, filters: 2, kernel_size: 3, strides: 2}", tensor.Shape{3, 2}, windows(3, 2)},
		{"{type: conv1d, filters: 2, kernel_size: 4, strides: 3, padding: same}", tensor.Shape{3, 2}, windows(1, 3)},
		{"{type: conv1d, filters: 2, kernel_size: 3, strides: 2, padding: causal}", tensor.Shape{4, 2}, windows(1, 2)},
		{"layer_norm, {type: multiply, name: m, inputs: [layer_norm, x]}, {type: concat, name: long, axis: 1, inputs: [m, x]}, " +
			"tanh, {type: concat, inputs: [tanh, long]}, {type: lstm, units: 2}", tensor.Shape{2}, same},
	} {
		t.Run(c.layers, func(t *testing.T) {
			t.Parallel()
			x, dy := paddedRows(), noise(2, -1, 1, slices.Concat(tensor.Shape{len(spans)}, c.output)...)
			if len(c.output) == 1 { // A row of padding still has a result, which nothing is asked of.
				clear(dy.Rows(len(spans)-1, len(spans)).Data)
			}
			// One replica has no rows.
			padded, gradients := descent(t, config{Job: tapped(startMask+spoil+c.layers, "float32"), X: x, Y: dy, Device: "cpu", Replicas: 5})
			for row, s := range spans[:len(spans)-1] {
				out := c.place(s)
				own := config{Job: tapped(spoil+c.layers, "float32")}
				own.X = shaped(tensor.Shape{1, s.length, features}, cut(x.Float64s(), x.Shape, row, s)...)
				own.Y = floats(1, cut(dy.Float64s(), dy.Shape, row, out)...)
				if len(c.output) > 1 {
					own.Y.Shape = tensor.Shape{1, out.length, c.output[1]}
				}
				alone, share := descent(t, own)
				near(t, fmt.Sprint("y of row ", row), cut(padded.y, dy.Shape, row, out), alone.y[:own.Y.Shape.Size()], 1e-5)
				near(t, fmt.Sprint("dx of row ", row), cut(padded.dx, x.Shape, row, s), alone.dx[:own.X.Shape.Size()], 1e-5)
				for name, gradient := range share {
					for i := range gradient {
						gradients[name][i] -= gradient[i]
					}
				}
			}
			for name, rest := range gradients {
				near(t, "the gradient of "+name+", less those of the rows", rest, make([]float64, len(rest)), 2e-5)
			}
		})
	}
}

func TestBatchNormTakesItsStatisticsFromRealPositions(t *testing.T) {
	for options, replicas := range map[string]int{"unbiased_moving_variance: true": 1, "renorm: true": 1, "synchronized: true": 5} {
		t.Run(options, func(t *testing.T) {
			layers := spoil + "{type: batch_norm, momentum: 0.5, " + options + "}"
			x, dy := paddedRows(), noise(2, -1, 1, len(spans), paddedLength, 4)
			padded, got := descent(t, config{Job: tapped(startMask+layers, "float32"), X: x, Y: dy, Device: "cpu", Replicas: replicas})
			flat, want := descent(t, config{Job: tapped(layers, "float32"), X: realPositions(x), Y: realPositions(dy)})
			near(t, "y", realPositions(shaped(dy.Shape, padded.y[:dy.Shape.Size()]...)).Float64s(), flat.y, 1e-5)
			for name := range want {
				near(t, "the change of "+name, got[name], want[name], 2e-5)
			}
			statistics, err := padded.MovingStatistics(t.Context(), padded.Batch(x, dy).Signature())
			if err != nil || len(statistics) < 2 {
				t.Errorf("found %d moving statistics to refit, and the error %v", len(statistics), err)
			}
		})
	}
}

func TestBatchNormLearnsNothingFromPaddingAlone(t *testing.T) {
	x := filled(maskValue, 2, paddedLength, features)
	_, changes := descent(t, config{Job: tapped(startMask+"{type: batch_norm, synchronized: true}", "float32"), X: x, Y: x, Replicas: 2})
	for name, change := range changes {
		near(t, "the change of "+name, change, make([]float64, features), 0)
	}
}

func TestLossesAndMetricsLeaveOutPadding(t *testing.T) {
	classes := tensor.New(tensor.Int32, tensor.Shape{len(spans), paddedLength})
	x := paddedRows()
	for i := range classes.Shape.Size() {
		classes.Set(i, float64(i*i%4))
		if x.At(i*features) == maskValue {
			classes.Set(i, 99) // not a class
		}
	}
	amounts := noise(3, 0, 1, len(spans), paddedLength, 4)
	for scoring, y := range map[string]*tensor.Tensor{
		"loss: softmax_cross_entropy, metrics: [{type: top_k_accuracy, k: 2}, f1]": classes,
		"loss: {type: softmax_cross_entropy, host: {ignore_label: 0}}":             classes,
		"loss: huber, metrics: [mean_absolute_error]":                              amounts,
		"loss: mae, method: {type: sam, rho: 0.5}":                                 amounts,
		"loss: position_energy":                                                    amounts,
	} {
		t.Run(scoring, func(t *testing.T) {
			results := func(layers string, x, y *tensor.Tensor, replicas int) map[string]float64 {
				job := "{model: [" + layers + "], optimizer: {type: sgd, learning_rate: 1}, " + scoring + "}"
				c := config{Job: job, X: x, Y: y, Replicas: replicas, Labels: data.Values}
				if y.DType.IsInt() {
					c.Labels = data.ClassNumbers
				}
				m := prepare(t, c)
				loss := m.Step().Loss
				scores := m.Score(x, y)
				scores["the step's loss"] = loss
				return scores
			}
			got, want := results(startMask+spoil, x, y, 5), results(spoil, realPositions(x), realPositions(y), 1)
			for _, name := range slices.Sorted(maps.Keys(want)) {
				near(t, name, []float64{got[name]}, []float64{want[name]}, 1e-5)
			}
		})
	}
}

func TestAColumnsMaskReachesTheLayers(t *testing.T) {
	const layers = spoil + "{type: gru, units: 2}"
	x, y := paddedRows(), noise(2, -1, 1, len(spans), 2)
	m := prepare(t, config{Job: linearJob(layers, "type: sgd", ""), X: x, Y: y})
	batch := m.Batch(x, y)
	for i, c := range batch.Columns {
		if c.Values == x {
			mask := tensor.New(tensor.Bool, x.Shape)
			for at, value := range x.Float64s() {
				if value != maskValue {
					mask.Set(at, 1)
				}
			}
			batch.Columns[i].Mask = mask
		}
	}
	step, err := m.Train(t.Context(), batch)
	must(t, err)
	want := prepare(t, config{Job: linearJob(startMask+layers, "type: sgd", ""), X: x, Y: y}).Step()
	near(t, "the loss", []float64{step.Loss}, []float64{want.Loss}, 1e-6)
}

func TestAMaskIsNeverDroppedSilently(t *testing.T) {
	const wayOut = "use a layer that honours masks, or put {type: drop_mask} before it to treat the padding as zeros"
	x := paddedRows()
	for layers, want := range map[string]string{
		"flatten":          "its input has a mask of shape [4, 7], whose axes are not kept in float32[4, 21]; " + wayOut,
		"running_sum":      `the op transpose in "running_sum" may mix padding with real positions; ` + wayOut,
		"activity_penalty": `the op sum in "activity_penalty" may mix padding with real positions; ` + wayOut,
		"{type: bidirectional, layer: running_sum}": `"bidirectional/forward_running_sum" may mix padding with real positions; ` + wayOut,
		"{type: rms_norm, axis: 1}":                 wayOut,
		"{type: batch_norm, axis: 1}":               "normalize along the features",
		"{type: batch_norm, virtual_batch_size: 2}": "or put a drop_mask layer before this one",
	} {
		refused(t, config{Job: linearJob(startMask+layers, "type: sgd", ""), X: x, Y: x}, want)
	}
	refused(t, config{Job: "{model: [" + startMask + "tanh], loss: row_distance, optimizer: sgd}", X: x, Y: x},
		"use one that gives a value for each position, or end the mask with {type: drop_mask}")

	got := pass(t, config{Job: tapped(startMask+spoil+"drop_mask, flatten", "float32"), X: x, Y: filled(1, len(spans), 4*paddedLength)})
	near(t, "a row of padding after drop_mask", cut(got.y, tensor.Shape{len(spans), 4 * paddedLength}, 3, span{}), make([]float64, 28), 0)
}

func TestAnOutputsMaskDoesNotHideItsLogits(t *testing.T) {
	x, y := paddedRows(), tensor.New(tensor.Int32, tensor.Shape{len(spans), paddedLength})
	lossOf := func(layers string) []float64 {
		job := "{model: [" + startMask + spoil + layers + "], loss: softmax_cross_entropy, optimizer: sgd}"
		return []float64{modeltest.New(t, config{Job: job, X: x, Y: y}).Step().Loss}
	}
	near(t, "the loss after a softmax", lossOf("softmax"), lossOf(""), 1e-6)
}
