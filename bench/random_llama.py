"""Writes a model folder with the shapes of SmolLM2-135M and random weights, for a machine that cannot download one."""

import json
import math
import random
import struct
from pathlib import Path
from typing import Any

CONFIG: dict[str, Any] = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100000,
    "tie_word_embeddings": True,
    "eos_token_id": 256,
}
SMALL = CONFIG | {"vocab_size": 512, "hidden_size": 144, "intermediate_size": 96, "num_hidden_layers": 2}
END = "<|endoftext|>"


def shapes(config: dict[str, Any]) -> dict[str, list[int]]:
    width, inner = config["hidden_size"], config["intermediate_size"]
    shared = width // config["num_attention_heads"] * config["num_key_value_heads"]
    block = {
        "input_layernorm": [width],
        "post_attention_layernorm": [width],
        "self_attn.q_proj": [width, width],
        "self_attn.k_proj": [shared, width],
        "self_attn.v_proj": [shared, width],
        "self_attn.o_proj": [width, width],
        "mlp.gate_proj": [inner, width],
        "mlp.up_proj": [inner, width],
        "mlp.down_proj": [width, inner],
    }
    found = {"embed_tokens": [config["vocab_size"], width], "norm": [width]}
    for layer in range(config["num_hidden_layers"]):
        found |= {f"layers.{layer}.{name}": shape for name, shape in block.items()}
    return {f"model.{name}.weight": shape for name, shape in found.items()}


def bfloat16(number: float) -> bytes:
    return struct.pack("<f", number)[2:]


def write_weights(config: dict[str, Any], path: Path) -> None:
    """Cuts each matrix from one repeated stretch of numbers, whose length is a prime, so that its rows differ."""
    draw = random.Random(0)
    stretch = b"".join(bfloat16(draw.gauss(0, 0.02)) for _ in range(100_003))
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    data = bytearray()
    for name, shape in shapes(config).items():
        size, start = 2 * math.prod(shape), 2 * draw.randrange(100_003)
        pattern = bfloat16(1) if len(shape) == 1 else stretch[start:] + stretch[:start]
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [len(data), len(data) + size]}
        data += (pattern * (size // len(pattern) + 1))[:size]
    encoded = json.dumps(header).encode()
    encoded += b" " * (-len(encoded) % 8)
    path.write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)


def tokenizer() -> dict[str, Any]:
    """Returns a byte-level tokenizer with no merges."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = map(chr, [*printable, *range(256, 512 - len(printable))])
    stage = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "added_tokens": [{"id": 256, "content": END, "special": True, **flags}],
        "pre_tokenizer": stage,
        "model": {"type": "BPE", "vocab": {token: i for i, token in enumerate([*letters, END])}, "merges": []},
        "decoder": stage,
    }


def write(config: dict[str, Any], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    write_weights(config, folder / "model.safetensors")
    settings = {"tokenizer_class": "GPT2Tokenizer", "eos_token": END}
    for name, content in {"tokenizer": tokenizer(), "tokenizer_config": settings, "config": config}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
