"""Prints transformers' greedy text for each of a JSON list of requests, as a JSON list."""

import json
import sys

import transformers

texts = []
for request in json.loads(sys.argv[1]):
    tokenizer = transformers.AutoTokenizer.from_pretrained(request["Folder"])
    model = transformers.AutoModelForCausalLM.from_pretrained(request["Folder"])
    if request["Chat"]:
        messages = [{"role": "system", "content": "be good"}, {"role": "user", "content": request["Prompt"]}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    else:
        prompt = tokenizer(request["Prompt"], return_tensors="pt")
    settings = transformers.GenerationConfig(max_new_tokens=int(sys.argv[2]), do_sample=False, eos_token_id=tokenizer.eos_token_id)
    ids = model.generate(**prompt, generation_config=settings)[0, prompt["input_ids"].shape[1] :]
    texts.append(tokenizer.decode(ids, skip_special_tokens=True))
print(json.dumps(texts))
