"""The jobs that are timed: those in examples/ and models/, and variations of them."""

import array
import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import ROOT
from peers.job import Job, data_shape

EXAMPLES = ("mlp", "cnn", "resnet20")
NAMES = (*EXAMPLES, "mobilenet", "wide", "gpt", "lstm", "stock-lstm")
LORA_ROWS, LORA_LENGTH = 4, 128


@dataclass(frozen=True)
class Pretrained:
    name: str  # on the hub
    task: str
    targets: list[str]
    dropouts: list[str]  # the keys of its config.json
    multiplied_weights: int  # by each token
    attention_width: int  # the channels of the queries, over all blocks


DISTILGPT2 = Pretrained(
    "distilbert/distilgpt2",
    "causal_lm",
    targets=["c_attn"],
    dropouts=["attn_pdrop", "embd_pdrop", "resid_pdrop"],
    multiplied_weights=768 * (6 * 12 * 768 + 50257),
    attention_width=6 * 768,
)
DISTILBERT = Pretrained(
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "classification",
    targets=["q_lin", "v_lin"],
    dropouts=["attention_dropout", "dropout", "seq_classif_dropout"],
    multiplied_weights=768 * 6 * 12 * 768,
    attention_width=6 * 768,
)
SMOLLM2 = Pretrained(
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "causal_lm",
    targets=["q_proj", "v_proj"],
    dropouts=[],
    multiplied_weights=576 * (30 * (2 * 576 + 2 * 192 + 3 * 1536) + 49152),
    attention_width=30 * 576,
)


def lora(model: Pretrained, scratch: Path) -> Job:
    """Writes rows that are all cut at LORA_LENGTH tokens, so that no batch has padding."""
    words = "the river ran past a quiet town where old boats waited for morning light".split()
    draw, path = random.Random(0), scratch / "rows.jsonl"
    with path.open("w") as file:
        for number in range(400):
            label = {"label": number % 2} if model.task == "classification" else {}
            print(json.dumps({"text": " ".join(draw.choices(words, k=200)), **label}), file=file)
    return {
        "pretrained": {
            "from": f"hf:{model.name}",
            "task": model.task,
            "config": dict.fromkeys(model.dropouts, 0.0),
            "lora": {"rank": 8, "alpha": 16, "targets": model.targets},
        },
        "optimizer": {"type": "adam", "learning_rate": 0.0001},
        "data": {"train": str(path), "text": "text", "max_length": LORA_LENGTH},
        "train": {"batch_size": LORA_ROWS},
    }


def named(name: str) -> Job:
    """Leaves out the refit of moving statistics, which is no part of a step."""
    import yaml  # which the machine of an acceptance run may lack

    if name == "stock-lstm":
        return with_layers(named("lstm"), "plain_lstm", type="lstm", return_sequences=True)
    folder = ROOT / "examples" if name in EXAMPLES else ROOT / "bench" / "models"
    return with_section(yaml.safe_load((folder / f"{name}.yaml").read_text()), "train", refit_statistics=False)


def write_tokens(job: Job, path: Path) -> None:
    """Writes a safetensors file of random tokens and as many labels, which the source `random:` does not make."""
    rows, ((length,), vocabulary) = 960, data_shape(job)
    ids = array.array("i", random.Random(0).choices(range(vocabulary), k=2 * rows * length)).tobytes()
    half = len(ids) // 2
    places = {"x": [0, half], "y": [half, 2 * half]}
    entries = {name: {"dtype": "I32", "shape": [rows, length], "data_offsets": at} for name, at in places.items()}
    header = json.dumps(entries).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + ids)


def with_section(job: Job, section: str, **keys: Any) -> Job:
    return job | {section: job.get(section, {}) | keys}


def with_layers(job: Job, kind: str, **options: Any) -> Job:
    return job | {"model": [layer | options if layer["type"] == kind else layer for layer in job["model"]]}


def with_width(job: Job, width: int) -> Job:
    """Gives every layer but the last that many units or filters."""
    job, logits = with_layers(with_layers(job, "dense", units=width), "conv2d", filters=width), job["model"][-1]
    return job | {"model": [*job["model"][:-1], logits]}


def variants(job: Job) -> dict[str, Job]:
    found = {f"batch {rows}": with_section(job, "train", batch_size=rows) for rows in (32, 100, 512)}
    found |= {f"width {width}": with_width(job, width) for width in (24, 40, 100)}
    model = [layer | {"kernel_size": 5} if layer.get("kernel_size") == 3 else layer for layer in job["model"]]
    if model != job["model"]:
        found["5x5 kernels"] = job | {"model": model}
    return found


def ten_million_parameters() -> Job:
    model = [{"type": "flatten"}, {"type": "dense", "units": 4000, "use_bias": False}]
    return named("mlp") | {"model": model, "data": {"train": "random:50x50x1:4000"}, "train": {"batch_size": 8}}


def deep(layers: int) -> Job:
    block = [{"type": "dense", "units": 16}, {"type": "batch_norm"}, {"type": "relu"}]
    return named("mlp") | {"model": [block[i % 3] for i in range(layers)], "data": {"train": "random:16:10"}}
