"""Compares trainhost's calls of cuDNN's attention with those that JAX lowers for the same shapes. It needs no GPU."""

import json
import os
import sys
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
from jax import numpy as jnp
from jax._src.cudnn import fused_attention_stablehlo as cudnn
from jax._src.interpreters import mlir
from jaxlib.mlir import ir


def without_defaults(value):
    """Protobuf reads a missing field as its default."""
    if not isinstance(value, dict):
        return value
    defaults = ("0", 0, [], "PRIMITIVE_TYPE_INVALID")
    return {key: without_defaults(field) for key, field in value.items() if field not in defaults}


def custom_calls(text):
    """Describes each call, with where each operand comes from: an argument or another call, perhaps transposed."""
    found, sources = [], {}
    with mlir.make_ir_context():
        module = ir.Module.parse(text)
        block = module.body.operations[0].regions[0].blocks[0]
        sources = {argument: f"argument {i}" for i, argument in enumerate(block.arguments)}
        for op in (view.operation for view in block.operations):
            if op.name == "stablehlo.transpose":
                sources[op.results[0]] = f"{sources[op.operands[0]]} {op.attributes['permutation']}"
            if op.name != "stablehlo.custom_call":
                continue
            sources |= {result: f"result {i}" for i, result in enumerate(op.results)}
            names = ("call_target_name", "api_version", "operand_layouts", "result_layouts")
            call = {name: str(op.attributes[name]) for name in names}
            call["config"] = without_defaults(json.loads(op.attributes["backend_config"].value))
            call["operands"] = [f"{sources[operand]} {operand.type}" for operand in op.operands]
            call["results"] = [str(result.type) for result in op.results]
            found.append(call)
    return found


def lowered_by_jax(kernel):
    batch, heads, queries, keys, width = (kernel[name] for name in ("Batch", "Heads", "Queries", "Keys", "Width"))
    has_bias = kernel["BiasBatch"] > 0
    settings = {
        "scale": kernel["Scale"],
        "seed": 0,
        "dropout_rate": 0.0,
        "variadic_args": (has_bias, kernel["BiasGradient"]),
        "mask_type": cudnn.MaskType.CAUSAL if kernel["Causal"] else cudnn.MaskType.NO_MASK,
        "layout": cudnn.AttentionLayout.BTNH.value,
        "sliding_window_length": None,
    }

    def calls(q, k, v, *rest):
        unused = jnp.zeros(0, q.dtype)
        operands = (q, k, v, rest[0] if has_bias else unused, *[unused] * 6)
        results = cudnn._dot_product_attention_fwd_p.bind(*operands, **settings, is_training=kernel["Gradients"])
        if not kernel["Gradients"]:
            return results
        gradient = rest[-1].transpose(0, 2, 1, 3)
        return cudnn._dot_product_attention_bwd_p.bind(*operands, results[1], results[0], gradient, **settings)

    shapes = [(batch, queries, heads, width), *[(batch, keys, kernel["KeyHeads"], width)] * 2]
    shapes += [(kernel["BiasBatch"], kernel["BiasHeads"], queries, keys)] * has_bias
    shapes += [(batch, heads, queries, width)] * kernel["Gradients"]
    arguments = [jax.ShapeDtypeStruct(shape, kernel["DType"]) for shape in shapes]
    return jax.jit(calls).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()


count = 0
for kernel in json.loads(Path(sys.argv[1]).read_text()):
    for ours, theirs in zip(custom_calls(kernel["Text"]), custom_calls(lowered_by_jax(kernel)), strict=True):
        count += 1
        for name in theirs:
            if ours[name] != theirs[name]:
                sys.exit(f"call {count} has the {name}\n{ours[name]}\nand JAX's has\n{theirs[name]}")
print(count, "calls agree")
