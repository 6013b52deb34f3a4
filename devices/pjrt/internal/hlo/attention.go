package hlo

// Attention's kernels are the custom calls that XLA's CUDA library gives to cuDNN. Their configuration is XLA's
// GpuBackendConfig in JSON. A test compares all of it with what JAX writes.

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/devices/pjrt/internal/attention"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

type object = map[string]any

func (w *writer) fusedAttention(n *graph.Node, in []value) ([]value, error) {
	k, isBackward := attention.KernelOf(n), n.Op == attention.Backward
	target := "__cudnn$fmhaSoftmax"
	if k.HasBias() {
		target = "__cudnn$fmhaScaleBiasSoftmax"
	}
	byPosition := 1 // how many results lie in memory as [batch, positions, heads, width]
	if isBackward {
		target += "Backward"
		byPosition = 3
	}
	config, err := json.Marshal(object{"operation_queue_id": "0", "cudnn_fmha_backend_config": attentionConfig(k, isBackward)})
	if err != nil {
		return nil, err
	}
	var types []tensor.Type
	for _, output := range n.Outputs {
		types = append(types, output.Type)
	}
	workspace := typed(tensor.Uint8, tensor.Shape{0}) // XLA sets its size
	types = append(types, workspace)
	layouts := slices.Concat(slices.Repeat([]string{layout(3, 1, 2, 0)}, byPosition), rowMajor(types[byPosition:]))
	attrs := fmt.Sprintf("call_target_name = %q, api_version = 2 : i32, backend_config = %q, operand_layouts = [%s], result_layouts = [%s]",
		target, config, strings.Join(rowMajor(typesOf(in)), ", "), strings.Join(layouts, ", "))
	return w.emitAll("custom_call", types, attrs, in), nil
}

// layout takes the axes from the innermost.
func layout(axes ...int) string {
	return fmt.Sprintf("dense<%s> : tensor<%dxindex>", list(axes), len(axes))
}

func rowMajor(types []tensor.Type) (layouts []string) {
	for _, t := range types {
		axes := span(0, len(t.Shape))
		slices.Reverse(axes)
		layouts = append(layouts, layout(axes...))
	}
	return layouts
}

func attentionConfig(k attention.Kernel, isBackward bool) object {
	mask := "NO_MASK"
	if k.Causal {
		mask = "CAUSAL"
	}
	config := object{
		"algorithm": object{
			"algo_id": "0", "math_type": "TENSOR_OP_MATH", "tuning_knobs": object{"17": "1", "24": "0"},
			"is_cudnn_frontend": true, "workspace_size": "0",
		},
		"intermediate_tensor_shape": object{
			"element_type":         strings.ToUpper(elementNames[k.DType]),
			"dimensions":           int64s(k.Batch, k.Heads, k.Queries, k.Keys),
			"is_dynamic_dimension": make([]bool, 4),
			"layout":               object{"minor_to_major": int64s(3, 2, 1, 0)},
		},
		"fmha_scale": k.Scale, "mask_type": mask, "is_flash_attention": true, "max_seg_per_batch": 1,
	}
	// Scores are [batch, heads, queries, keys], and all other operands [batch, positions, heads, width].
	scores, operand := int64s(0, 1), int64s(0, 2)
	product := func(leftBatch []string, left, right int) object {
		return object{
			"lhs_batch_dimensions": leftBatch, "lhs_contracting_dimensions": int64s(left),
			"rhs_batch_dimensions": operand, "rhs_contracting_dimensions": int64s(right),
		}
	}
	overWidth, overKeys, overQueries := product(operand, 3, 3), product(scores, 3, 1), product(scores, 2, 1)
	if isBackward {
		config["bmm1_grad_gemm1_dot_dimension_numbers"] = overQueries // the keys' gradient
		config["bmm1_grad_gemm2_dot_dimension_numbers"] = overKeys    // the queries'
		config["bmm2_grad_gemm1_dot_dimension_numbers"] = overQueries // the values'
		config["bmm2_grad_gemm2_dot_dimension_numbers"] = overWidth   // the weights'
	} else {
		config["bmm1_dot_dimension_numbers"] = overWidth
		config["bmm2_dot_dimension_numbers"] = overKeys
	}
	return config
}

// int64s writes numbers as protobuf's JSON does.
func int64s(numbers ...int) (texts []string) {
	for _, number := range numbers {
		texts = append(texts, strconv.Itoa(number))
	}
	return texts
}
