package graphtest

import "github.com/trainhost/trainhost/internal/tensor"

func productSamples() []Sample {
	return []Sample{
		sample("matmul", floats, nil, random(7, 9), random(9, 17)),
		sample("matmul", floats, attrs{"transpose_a": true}, random(9, 7), random(9, 5)),
		sample("matmul", floats, attrs{"transpose_b": true}, random(2, 3, 5), random(7, 5)),
		sample("matmul", floats, attrs{"transpose_a": true, "transpose_b": true}, random(2, 5, 3), random(2, 7, 5)),
		sample("matmul", floats, nil, random(2, 1, 3, 4), random(3, 4, 2)),
		sample("matmul", single, nil, random(3, 4), random(2, 4, 1)),
		sample("matmul", single, nil, random(1, 1), random(1, 1)),
		sample("matmul", floats, nil, random(0, 3), random(3, 2)),
		sample("matmul", floats, nil, random(2, 0), random(0, 3)),
		sample("matmul", single, nil, random(2, 3), random(3, 0)),
		sample("matmul", single, nil, random(0, 2, 3), random(0, 3, 2)),
	}
}

func windowSamples() []Sample {
	samples := []Sample{
		sample("conv2d", floats, nil, random(2, 5, 4, 3), random(3, 2, 3, 5)),
		sample("conv2d", floats, attrs{"padding": "same"}, random(1, 4, 7, 1), random(3, 3, 1, 17)),
		sample("conv2d", floats, attrs{"padding": "same", "strides": 2}, random(2, 6, 5, 2), random(3, 3, 2, 3)),
		sample("conv2d", single, attrs{"strides": []int{2, 3}}, random(1, 4, 5, 9), random(1, 1, 9, 8)),
		sample("conv2d", single, attrs{"dilations": []int{2, 3}, "padding": "same"}, random(1, 5, 5, 2), random(2, 3, 2, 2)),
		sample("conv2d", floats, attrs{"groups": 2, "pads": []int{1, 0, 0, 2}}, random(1, 3, 3, 4), random(2, 2, 2, 6)),
		sample("conv2d", single, attrs{"groups": 9, "padding": "same"}, random(1, 3, 3, 9), random(3, 3, 1, 9)),
		sample("conv2d", single, attrs{"pads": []int{3, 4, 3, 0}, "strides": 2, "dilations": 2}, random(1, 2, 3, 2), random(2, 2, 2, 1)),
		sample("conv2d", single, attrs{"padding": "same"}, random(2, 1, 1, 2), random(5, 5, 2, 2)),
		sample("conv2d", floats, nil, random(0, 3, 3, 2), random(2, 2, 2, 3)),
		sample("conv2d_transpose", floats, attrs{"size": []int{6, 5}, "strides": 2, "padding": "same"}, random(2, 3, 3, 3), random(3, 3, 2, 3)),
		sample("conv2d_transpose", single, attrs{"size": 6, "strides": 3, "groups": 2}, random(1, 2, 2, 4), random(2, 2, 1, 4)),
		sample("conv2d_transpose", single, attrs{"size": 3}, random(0, 2, 2, 1), random(2, 2, 1, 1)),
	}
	for _, op := range []string{"max_pool2d", "avg_pool2d"} {
		samples = append(samples,
			sample(op, floats, attrs{"size": 2}, random(2, 5, 4, 9)),
			sample(op, floats, attrs{"size": 3, "strides": 2, "padding": "same"}, random(1, 6, 5, 3)),
			sample(op, single, attrs{"size": []int{2, 3}, "strides": 1, "pads": []int{1, 0, 2, 1}}, between(-3, -1, 1, 3, 3, 17)),
			sample(op, single, attrs{"size": 1, "strides": 2}, random(1, 3, 4, 1)),
			sample(op, single, attrs{"size": 7, "padding": "same"}, random(2, 2, 3, 2)),
			sample(op, single, attrs{"size": 2}, random(0, 4, 4, 2)),
			sample(op, single, attrs{"size": 2}, random(1, 4, 4, 0)))
	}
	return append(samples, steered(sample("max_pool2d", floats, attrs{"size": 2, "strides": 1}, values(shape{1, 3, 3, 9}, 1))))
}

func normSamples() (samples []Sample) {
	for _, op := range []string{"softmax", "log_softmax"} {
		samples = append(samples,
			sample(op, floats, nil, between(-5, 5, 3, 17)), sample(op, floats, attrs{"axis": 1}, random(2, 5, 3)),
			sample(op, single, nil, between(95, 100, 2, 3)), sample(op, single, nil, random(3, 1)),
			sample(op, single, nil, random(0, 3)), sample(op, single, nil, random(3, 0)))
	}
	batchNorm := func(a attrs, channels int, x input) Sample {
		return sample("batch_norm", floats, a, x, between(0.5, 2, channels).as(tensor.Float32), random(channels).as(tensor.Float32))
	}
	return append(samples,
		batchNorm(nil, 9, random(2, 3, 2, 9)), batchNorm(attrs{"epsilon": 0.1}, 17, random(5, 17)),
		batchNorm(attrs{"axis": 1}, 3, random(2, 3, 5)), batchNorm(attrs{"axis": 0}, 2, random(2, 7)),
		batchNorm(attrs{"epsilon": 0.5}, 3, random(1, 3)), batchNorm(attrs{"epsilon": 0.5}, 3, random(3)),
		batchNorm(nil, 3, random(0, 3)), batchNorm(nil, 0, random(3, 0)))
}
