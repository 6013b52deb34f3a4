"""The jobs that are timed: those in examples/, and variations of them."""

import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from common import ROOT
from peers.job import Job

EXAMPLES = ("mlp", "cnn", "resnet20")


@dataclass(frozen=True)
class Pretrained:
    name: str  # on the hub
    task: str
    targets: list[str]
    dropouts: list[str]  # the keys of its config.json


PRETRAINED = [
    Pretrained("distilbert/distilgpt2", "causal_lm", ["c_attn"], ["attn_pdrop", "embd_pdrop", "resid_pdrop"]),
    Pretrained(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "classification",
        ["q_lin", "v_lin"],
        ["attention_dropout", "dropout", "seq_classif_dropout"],
    ),
    Pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", "causal_lm", ["q_proj", "v_proj"], []),
]


def lora(model: Pretrained, scratch: Path) -> Job:
    """Writes rows that are all cut at 128 tokens, so that no batch has padding."""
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
        "data": {"train": str(path), "text": "text", "max_length": 128},
        "train": {"batch_size": 4},
    }


def example(name: str) -> Job:
    """Leaves out the refit of moving statistics, which is no part of a step."""
    job = yaml.safe_load((ROOT / "examples" / f"{name}.yaml").read_text())
    return with_section(job, "train", refit_statistics=False)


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
    return example("mlp") | {"model": model, "data": {"train": "random:50x50x1:4000"}, "train": {"batch_size": 8}}


def deep(layers: int) -> Job:
    block = [{"type": "dense", "units": 16}, {"type": "batch_norm"}, {"type": "relu"}]
    return example("mlp") | {"model": [block[i % 3] for i in range(layers)], "data": {"train": "random:16:10"}}
