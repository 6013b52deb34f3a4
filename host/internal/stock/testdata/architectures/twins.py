"""Makes the tiny models that FOLDER/twins.json lists in transformers, and writes each one's weights and results.

    twins.py FOLDER
"""
import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers


def keep_all(x: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> torch.Tensor:
    """Dropout that scales but drops nothing, so that its places and rates can be compared."""
    return x / (1 - p) if training else x


def make(twin: dict) -> Any:
    config = transformers.AutoConfig.for_model(twin["model_type"], **twin["config"])
    causal = twin["task"] == "causal_lm"
    kind = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForSequenceClassification
    model = kind.from_config(config, attn_implementation="eager")
    with torch.no_grad():
        for weight in model.parameters():  # zeros and ones would hide mistakes
            weight.add_(0.2 * torch.randn_like(weight))
    return model


def logits_of(model: Any, twin: dict) -> torch.Tensor:
    """Runs each row alone, so that the answer owes nothing to padding, and pads the logits with zeros."""
    rows = []
    for row, ids in enumerate(twin["ids"]):
        types = {"token_type_ids": torch.tensor([twin["types"][row]])} if twin["types"] else {}
        tokens = torch.tensor([ids])
        rows.append(model(input_ids=tokens, attention_mask=torch.ones_like(tokens), **types).logits[0])
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)


def write(twin: dict, folder: Path) -> None:
    model = make(twin)
    model.save_pretrained(folder / "weights")
    inference, training = logits_of(model.eval(), twin), logits_of(model.train(), twin)
    safetensors.torch.save_file({"inference": inference, "training": training}, folder / "logits.safetensors")

    (training.flatten() * torch.arange(training.numel()).sin()).sum().backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight.copy_(weight.grad)
    model.save_pretrained(folder / "gradients")  # under the checkpoint's names

    fields = dataclasses.fields(model.config)
    defaults = {field.name: field.default for field in fields if isinstance(field.default, (int, float, str))}
    facts = {"class": type(model).__name__, "prefix": model.base_model_prefix, "defaults": defaults}
    (folder / "facts.json").write_text(json.dumps(facts))


def main() -> None:
    folder = Path(sys.argv[1])
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.nn.functional.dropout = keep_all
    for number, twin in enumerate(json.loads((folder / "twins.json").read_text())):
        write(twin, folder / str(number))


if __name__ == "__main__":
    main()
