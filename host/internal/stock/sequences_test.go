package stock_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
)

func TestBidirectionalReversesAThirdPartysLayer(t *testing.T) {
	job := tapped("{type: bidirectional, layer: running_sum}", "float32")
	got := pass(t, config{Job: job, X: shaped(tensor.Shape{1, 3, 1}, 1, 2, 4), Y: filled(1, 1, 3, 2)})
	near(t, "the sums from each end", got.y, []float64{1, 7, 3, 6, 7, 4}, 0)
}

func TestStartingValuesAreThoseOfKeras(t *testing.T) {
	const layers = "{type: bidirectional, name: both, layer: {type: lstm, units: 2, return_sequences: true, kernel_initializer: 0.25}}, " +
		"{type: multi_head_attention, name: attend, num_heads: 16, key_dim: 8, bias_initializer: ones, key/bias_initializer: 2}"
	m := prepare(t, config{Job: linearJob(layers, "type: sgd", ""), X: filled(1, 1, 2, 1), Y: filled(1, 1, 2, 4)})
	near(t, "the bias", m.Value("both/backward_lstm/bias"), []float64{0, 0, 1, 1, 0, 0, 0, 0}, 0)
	near(t, "the kernel", m.Value("both/forward_lstm/kernel"), slices.Repeat([]float64{0.25}, 8), 0)
	rows := m.Value("both/forward_lstm/recurrent_kernel")
	near(t, "the products of the recurrent rows", []float64{dot(rows[:8], rows[:8]), dot(rows[:8], rows[8:])}, []float64{1, 0}, 1e-6)
	near(t, "the biases", []float64{m.Value("attend/query/bias")[0], m.Value("attend/key/bias")[0]}, []float64{1, 2}, 0)
	// The heads count as outputs, and not as the window of a convolution.
	near(t, "the largest weight", []float64{slices.Max(m.Value("attend/query/kernel"))}, []float64{math.Sqrt(6.0 / (4 + 16*8))}, 0.005)
}

// With weights of 1 and no activations, a GRU's first output is (1 - z) candidate, where each is the input that its gate saw.
func TestRecurrentDropout(t *testing.T) {
	const rows, time = 16, 4
	outputs := func(options string, x float64) []float64 {
		layer := "{type: gru, units: 1, activation: null, recurrent_activation: null, use_bias: false, return_sequences: true, " +
			"kernel_initializer: ones, recurrent_initializer: zeros, dropout: 0.5" + options + "}"
		return pass(t, config{Job: tapped(layer, "float32"), X: filled(x, rows, time, 1), Y: filled(0, rows, time, 1)}).y
	}
	distinctRows := func(y []float64) []string {
		var seen []string
		for row := range slices.Chunk(y, time) {
			seen = append(seen, fmt.Sprint(row))
		}
		slices.Sort(seen)
		return slices.Compact(seen)
	}
	// A row keeps its input, doubled, at every step or at none.
	dropped, kept := "[0 0 0 0]", "[0.25 0.375 0.4375 0.46875]"
	if got := distinctRows(outputs("", 0.25)); !slices.Equal(got, []string{dropped, kept}) {
		t.Errorf("with dropout the rows are %v", got)
	}
	if got := distinctRows(outputs(", recurrent_dropout: 0.5", 0.25)); !slices.Equal(got, []string{dropped, kept, "[0.5 0.5 0.5 0.5]"}) {
		t.Errorf("where each gate drops its own inputs, the rows are %v", got)
	}
}

func TestSequenceLayersInMixedPrecision(t *testing.T) {
	const layers = startMask + "{type: conv1d, filters: 4, kernel_size: 2, strides: 2, padding: same}, {type: group_norm, groups: 2}, " +
		"{type: bidirectional, layer: {type: lstm, units: 2, return_sequences: true}}, {type: gru, units: 3, return_sequences: true}, " +
		"{type: multi_head_attention, num_heads: 2, key_dim: 2}, leaky_relu, global_avg_pool1d"
	results := func(precision string) []float64 {
		c := config{Job: tapped(layers, precision), X: paddedRows(), Y: filled(0.01, len(spans), 3), Device: "cpu"}
		return pass(t, c).y
	}
	want := results("float32")
	near(t, "float16", results("mixed_float16"), want, 0.003)
	near(t, "bfloat16", results("mixed_bfloat16"), want, 0.02)
}

func TestSequenceAndImageRefusals(t *testing.T) {
	const (
		heads = "{type: multi_head_attention, num_heads: 1, key_dim: 1, "
		image = "{type: reshape, target_shape: [2, 2, 3]}, "
	)
	x := filled(1, 2, 4, 3)
	for layers, want := range map[string]string{
		"{type: gru, units: 2}, {type: lstm, units: 2}":                                   "or set return_sequences: true",
		"{type: gru, units: 2, stateful: true}":                                           `has no option "stateful"`,
		"{type: gru, units: 2, activation: tan}":                                          `there is no activation "tan"; choose from elu, `,
		"{type: gru, units: 2, recurrent_initializer: eye}":                               `there is no initializer "eye"; choose from`,
		"{type: dense, units: 2, bias_initializer: orthogonal}":                           "needs a variable with at least 2 axes",
		"{type: lstm, units: 2, bias_initializer: ones}":                                  "set it to false to use bias_initializer",
		"{type: gru, units: 2}, {type: tanh, inputs: ['gru:state_h']}":                    `"gru" does not give the output "state_h"`,
		"{type: gru, units: 2}, {type: lstm, units: 2, inputs: [input, gru]}":             "only 1 of its 2 parts",
		"{type: gru, units: 2}, {type: gru, units: 3, inputs: [input, gru]}":              "must be [batch, 3]",
		"{type: bidirectional, layer: {type: lstn}}":                                      `has the layer "lstn"; did you mean "lstm"?`,
		"{type: bidirectional, layer: {type: gru, units: true}}":                          "units must be a whole number",
		"{type: bidirectional, layer: {type: gru, units: 2, go_backwards: true}}":         "layer is the forward direction",
		"{type: bidirectional, layer: tanh, backward_layer: flatten}":                     "with the same return_sequences",
		"flatten, " + heads + "}":                                                         "must all be [batch, positions, width]",
		heads + "attention_axes: -1}":                                                     "which holds the features",
		heads + "inputs: [input, input, input, input]}":                                   "has shape [2 4 3], but must have [2 4 4]",
		image + heads + "use_causal_mask: true}":                                          "need one axis to attend over",
		"{type: conv1d, filters: 2, kernel_size: 5}":                                      "a window spans 5 steps, but the input has only 4",
		"{type: conv1d, filters: 2, kernel_size: [2, 2]}":                                 "kernel_size must be one number",
		"{type: conv1d, filters: 2, kernel_size: 2, groups: 2}":                           "groups 2 must divide",
		image + "global_avg_pool1d":                                                       "must be [batch, time, features]",
		"{type: group_norm, groups: 2}":                                                   "must divide the input's 3 channels",
		"{type: rms_norm, axis: [2, -1]}":                                                 "name axis 2 twice",
		"{type: softmax, axis: 0}":                                                        "has no axis 0 besides the batch",
		"up_sampling2d":                                                                   "must be [batch, height, width, channels]",
		image + "{type: up_sampling2d, interpolation: bicubic}":                           `interpolation cannot be "bicubic"`,
		image + "{type: conv2d_transpose, filters: 1, kernel_size: 2, output_padding: 1}": "must be less than strides",
	} {
		_, err := modeltest.Prepare(t, withProbes(t, config{Job: linearJob(layers, "type: sgd", ""), X: x, Y: x}))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "job.yaml:1: ") {
			t.Errorf("%s\n got %v\nwant %s", layers, err, want)
		}
	}
}
