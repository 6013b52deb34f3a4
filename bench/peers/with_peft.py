"""transformers with PEFT's LoRA and a fused optimizer."""

import peft
import torch
import transformers

from .job import Job, Step, is_mixed
from .with_torch import choose_device


def build(job: Job, compiled: bool) -> Step:
    pretrained, lora = job["pretrained"], job["pretrained"]["lora"]
    device = choose_device(job)
    is_causal = pretrained["task"] == "causal_lm"
    kind = transformers.AutoModelForCausalLM if is_causal else transformers.AutoModelForSequenceClassification
    base = kind.from_pretrained(pretrained["from"].removeprefix("hf:"), dtype=torch.float32, **pretrained["config"])
    adapters = peft.LoraConfig(
        r=lora["rank"],
        lora_alpha=lora["alpha"],
        target_modules=lora["targets"],
        task_type="CAUSAL_LM" if is_causal else "SEQ_CLS",
    )
    model = peft.get_peft_model(base, adapters).to(device).train()
    forward = torch.compile(model) if compiled else model
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.Adam(trained, job["optimizer"]["learning_rate"], fused=True)

    rows = job["train"]["batch_size"]
    # As few different ids as trainhost's rows have.
    ids = torch.randint(200, 300, (rows, job["data"]["max_length"]), device=device)
    labels = ids if is_causal else torch.arange(rows, device=device) % 2

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=is_mixed(job)):
            loss = forward(input_ids=ids, labels=labels).loss
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step
