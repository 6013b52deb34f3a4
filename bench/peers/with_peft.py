"""transformers with PEFT's LoRA, in float32, with a fused optimizer."""

import peft
import torch
import transformers

from .job import Job, Step


def build(job: Job) -> Step:
    pretrained, lora = job["pretrained"], job["pretrained"]["lora"]
    is_causal = pretrained["task"] == "causal_lm"
    kind = transformers.AutoModelForCausalLM if is_causal else transformers.AutoModelForSequenceClassification
    base = kind.from_pretrained(pretrained["from"].removeprefix("hf:"), dtype=torch.float32, **pretrained["config"])
    adapters = peft.LoraConfig(
        r=lora["rank"],
        lora_alpha=lora["alpha"],
        target_modules=lora["targets"],
        task_type="CAUSAL_LM" if is_causal else "SEQ_CLS",
    )
    model = peft.get_peft_model(base, adapters).train()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.Adam(trained, job["optimizer"]["learning_rate"], fused=True)

    rows = job["train"]["batch_size"]
    ids = torch.randint(1000, 1100, (rows, job["data"]["max_length"]))  # as few different ones as trainhost's rows have
    labels = ids if is_causal else torch.arange(rows) % 2

    def step() -> float:
        optimizer.zero_grad()
        loss = model(input_ids=ids, labels=labels).loss
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step
