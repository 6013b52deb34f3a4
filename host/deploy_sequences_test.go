package host_test

import (
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// padded returns rows whose last steps are zeros. Row 0 has none of those, each further row one more, and some row only those.
func padded(row tensor.Type, count int) *tensor.Tensor {
	x := random(row.DType, 4, append([]int{count}, row.Shape...)...)
	steps, width := row.Shape[0], row.Shape[1:].Size()
	for at := range x.Shape.Size() {
		index, step := at/(steps*width), at/width%steps
		if step >= steps-index%(steps+1) {
			x.Set(at, 0)
		}
	}
	return x
}

func TestExportedSequenceModelsMatchPredict(t *testing.T) {
	t.Parallel()
	runtime := tooltest.NeedONNXRuntime(t)
	ids := tensor.Type{DType: tensor.Int32, Shape: tensor.Shape{6}}
	series := tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{6, 2}}
	image := tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{3, 4, 2}}
	for name, c := range map[string]struct {
		x    tensor.Type
		sets []string
	}{
		"recurrent": {ids, []string{`model=[{type: embedding, input_dim: 4, output_dim: 3, mask_zero: true},
			{type: bidirectional, layer: {type: lstm, units: 4, return_sequences: true, dropout: 0.2}},
			{type: gru, units: 5, go_backwards: true}, {type: dense, units: 3}]`}},
		"mixed": {series, []string{"train.precision=mixed_float16", `model=[masking,
			{type: gru, units: 4, reset_after: false, return_sequences: true, go_backwards: true}, global_avg_pool1d, {type: dense, units: 3}]`}},
		"attention": {series, []string{`model=[masking, {type: dense, units: 4}, rms_norm,
			{type: multi_head_attention, num_heads: 2, key_dim: 3, use_causal_mask: true}, silu,
			{type: conv1d, filters: 4, kernel_size: 3, dilation_rate: 2, padding: causal}, global_avg_pool1d, {type: dense, units: 3}]`}},
		"upsampling": {image, []string{`model=[{type: conv2d_transpose, filters: 4, kernel_size: 3, strides: 2, padding: same},
			{type: group_norm, groups: 2}, leaky_relu, up_sampling2d, flatten, {type: dense, units: 3}]`}},
	} {
		model := open(t, train(t, save(t, tensors{"x": padded(c.x, 16), "y": random(tensor.Int32, 3, 16)}), c.sets...).Dir, 50)
		path := export(t, model, 0)
		for _, rows := range []int{1, 2, 13} {
			x := padded(c.x, rows)
			want := predict(t, model, x)
			runtime.Add(t, path, tensors{"x": x}, func(result tooltest.ONNXResult) {
				if err := result.Differs("y", want, 1e-4); err != nil {
					t.Errorf("%s with %d rows: %v", name, rows, err)
				}
			})
		}
		tooltest.Check(t, model.Close())
	}
	runtime.Finish(t)
}
