"""Loads exports with transformers and PEFT, and prints their losses. export_peers_test.go describes the cases."""

import json
import sys
import warnings
from pathlib import Path

import peft
import torch
import transformers


def mean_loss(model, tokenizer, case):
    if "labels" in case:
        # One padded batch, which works only if the tokenizer and the model agree on the padding.
        return model(**tokenizer(case["texts"], padding=True, return_tensors="pt"), labels=torch.tensor(case["labels"])).loss
    rows = [torch.tensor([*ids, tokenizer.eos_token_id]) for ids in tokenizer(case["texts"]).input_ids]
    targets = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    return model(input_ids=targets.clamp(min=0), attention_mask=targets >= 0, labels=targets).loss


def trained_losses(auto, case):
    model = auto.from_pretrained(case["source"], dtype=torch.float32)  # in evaluation mode, so without dropout
    tokenizer = transformers.AutoTokenizer.from_pretrained(case["source"])
    optimizer = torch.optim.SGD(model.parameters(), lr=case["rate"])
    for _ in range(case["steps"]):
        loss = mean_loss(model, tokenizer, case)
        yield loss.item()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    yield mean_loss(model, tokenizer, case).item()


def adapter_loss(auto, case):
    config = transformers.AutoConfig.from_pretrained(Path(case["adapter"], "base_config.json"))
    base = auto.from_pretrained(case["source"], config=config, ignore_mismatched_sizes=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # PEFT only warns of missing weights and of settings that it overrules
        model = peft.PeftModel.from_pretrained(base, case["adapter"])
    return mean_loss(model, transformers.AutoTokenizer.from_pretrained(case["adapter"]), case).item()


def losses(case):
    auto = transformers.AutoModelForSequenceClassification if "labels" in case else transformers.AutoModelForCausalLM
    if "steps" in case:
        yield from trained_losses(auto, case)
    model, report = auto.from_pretrained(case["folder"], output_loading_info=True)
    if any(report.values()) or model.config.architectures != [type(model).__name__]:
        sys.exit(f"{type(model).__name__} does not fit {model.config.architectures}: {report}")
    yield mean_loss(model, transformers.AutoTokenizer.from_pretrained(case["folder"]), case).item()
    if "adapter" in case:
        yield adapter_loss(auto, case)


torch.set_num_threads(1)
json.dump({name: list(losses(case)) for name, case in json.loads(Path(sys.argv[1]).read_text()).items()}, sys.stdout)
