package graph_test

import (
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func TestShapeRulesSayWhatIsWrong(t *testing.T) {
	var b graph.Builder
	f := func(dims ...int) *graph.Value { return b.Input("f", tensor.Type{DType: f32, Shape: dims}, true) }
	i := func(dims ...int) *graph.Value { return b.Cast(f(dims...), tensor.Int32) }
	image, kernel := f(1, 4, 4, 3), f(3, 3, 1, 2)
	for _, test := range []struct {
		inputs []*graph.Value
		attrs  attrs
		want   string // which starts with the op
	}{
		{list(f(2)), nil, "add(float32[2]): it takes (x, y), but got 1 inputs"},
		{nil, attrs{"axis": 0}, "concat(): it takes (x...), but got 0 inputs"},
		{list(f(2), i(2)), nil, "add(float32[2], int32[2]): float32 and int32 do not mix; cast one of them"},
		{list(i()), nil, "exp(int32[]): it needs floating-point values, not int32; cast first"},
		{list(f(), f(), f()), nil, "select(float32[], float32[], float32[]): the condition is float32, not bool"},
		{list(f(1<<30, 1), f(1<<30)), nil, "mul(float32[1073741824, 1], float32[1073741824]): shape [1073741824, 1073741824] has more than 2^40 elements"},
		{list(f(2)), attrs{"axis": 0}, `sum(float32[2]): there is no attribute "axis"; did you mean "axes"?`},
		{list(f(2)), attrs{"axes": []int{0, -1}}, "sum(float32[2]): axis 0 is listed twice"},
		{list(f(2)), attrs{"keep_dims": 2}, `sum(float32[2]): attribute "keep_dims" must be 0 or 1, not 2`},
		{list(i()), nil, "softmax(int32[]): there is no axis -1 in a tensor of rank 0"},
		{list(f()), nil, `cast(float32[]): attribute "dtype" is required`},
		{list(f()), attrs{"dtype": "float64"}, `cast(float32[]): attribute "dtype" must be float32, float16, bfloat16, int32, int64 or bool, not float64`},
		{nil, attrs{"length": 1 << 41}, `iota(): attribute "length" must be one integer within ±2^40, not 2199023255552`},
		{nil, attrs{"length": -1}, "iota(): shape [-1] has a negative dimension"},
		{nil, attrs{"values": []int{1, 2}, "shape": 3}, "constant(): 2 values do not fill shape [3]"},
		{nil, attrs{"shape": 3}, "random_normal(): there are no random numbers here"},
		{list(f(6)), attrs{"shape": []int{4, -1}}, "reshape(float32[6]): 6 elements do not fit shape [4, -1]"},
		{list(f(6)), attrs{"shape": []int{-1, -1}}, "reshape(float32[6]): only one dimension of [-1, -1] may be -1"},
		{list(f(0, 2)), attrs{"shape": []int{0, -1}}, "reshape(float32[0, 2]): -1 in [0, -1] could be anything, as another dimension is 0; on a replica with no rows, put -1 on the batch axis"},
		{list(f(2)), attrs{"shape": 1}, "broadcast_to(float32[2]): it does not broadcast to [1]"},
		{list(f(2, 2)), attrs{"permutation": []int{0, 0}}, "transpose(float32[2, 2]): permutation [0 0] must list each of the 2 axes once"},
		{list(f(2)), attrs{"axis": 0, "end": 3}, "slice(float32[2]): [0, 3) is not within axis 0, of length 2"},
		{list(f(1, 2), f(1, 3)), attrs{"axis": 0}, "concat(float32[1, 2], float32[1, 3]): shapes [1, 2] and [1, 3] may differ only on axis 0"},
		{list(f(2)), attrs{"pads": []int{1, -1}}, "pad(float32[2]): pads must be 2 counts, none negative, not [1 -1]"},
		{list(f(0)), nil, "argmax(float32[0]): the axis is empty"},
		{list(f(1 << 32)), nil, "argmax(float32[4294967296]): the axis is too long for int32 positions"},
		{list(f(2), f(2, 2)), nil, "matmul(float32[2], float32[2, 2]): both operands need at least 2 axes"},
		{list(f(2, 3), f(2, 3)), nil, "matmul(float32[2, 3], float32[2, 3]): a has 3 columns but b has 2 rows"},
		{list(f(2, 1, 1), f(3, 1, 1)), nil, "matmul(float32[2, 1, 1], float32[3, 1, 1]): the leading axes do not broadcast"},
		{list(f(2), f()), nil, "gather(float32[2], float32[]): it needs integer values, not float32; cast first"},
		{list(f(2, 3), i(4), f(4)), nil, "index_add(float32[2, 3], int32[4], float32[4]): the updates must have shape [4, 3], a row for each index"},
		{list(f(2, 3), i(2, 1)), nil, "softmax_cross_entropy(float32[2, 3], int32[2, 1]): the labels must have shape [2], one for each row of logits"},
		{list(f(2, 3), f(2), f(3)), nil, "batch_norm(float32[2, 3], float32[2], float32[3]): gamma and beta must be float32[3]"},
		{list(f(1), f(1), f(1)), attrs{"epsilon": -1}, "batch_norm(float32[1], float32[1], float32[1]): epsilon must be 0 or more, not -1"},
		{list(f(2, 2), kernel), nil, "conv2d(float32[2, 2], float32[3, 3, 1, 2]): the input must be [batch, height, width, channels], not [2, 2]"},
		{list(f(1, 2, 4, 1), kernel), nil, "conv2d(float32[1, 2, 4, 1], float32[3, 3, 1, 2]): a window that spans 3 pixels does not fit images of 2x4"},
		{list(image, kernel), nil, "conv2d(float32[1, 4, 4, 3], float32[3, 3, 1, 2]): the kernel takes 1 channels per group, but the images have 3"},
		{list(image, kernel), attrs{"groups": 3}, "conv2d(float32[1, 4, 4, 3], float32[3, 3, 1, 2]): 3 groups do not divide 3 input and 2 output channels"},
		{list(image, kernel), attrs{"size": 5}, "conv2d_transpose(float32[1, 4, 4, 3], float32[3, 3, 1, 2]): convolving images of 5x5 gives [1, 3, 3, 2], not x's shape"},
		{list(image), attrs{"size": 0}, "max_pool2d(float32[1, 4, 4, 3]): the window's size must be one or two numbers from 1 to 2^20, not [0]"},
		{list(image), attrs{"size": 2, "padding": "full"}, `max_pool2d(float32[1, 4, 4, 3]): padding must be valid or same, not "full"`},
		{list(image), attrs{"size": 2, "pads": []int{2, 0, 0, 0}}, "avg_pool2d(float32[1, 4, 4, 3]): pads must be smaller than the window, or a window would hold no pixel"},
	} {
		op, _, _ := strings.Cut(test.want, "(")
		_, err := b.Apply(graph.Lookup(op), test.inputs, test.attrs)
		mustSay(t, err, test.want)
	}
}
