"""Times generation in trainhost and in llama.cpp."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import jobs
from measure import Meter

MODEL = jobs.SMOLLM2
TOKENS = 128
SHORT_PROMPT, LONG_PROMPT = 32, 1000


@dataclass(frozen=True)
class Case:
    name: str
    prompt_tokens: int
    adapted: bool = False
    flags: tuple[str, ...] = ()


CASES = [
    Case("short, greedy", SHORT_PROMPT, flags=("--temperature", "0")),
    Case("short, sampled, after LoRA", SHORT_PROMPT, adapted=True),
    Case("long, sampled", LONG_PROMPT),
]


def counting(tokens: int) -> str:
    """Returns a text that a model does not end, and in which SmolLM2 has a token for each character."""
    return ", ".join(map(str, range(1, tokens)))[:tokens]


class Generators:
    """A run with adapters on every linear layer, and its exports for llama.cpp."""

    def __init__(self, meter: Meter, llama_bench: str) -> None:
        self.binary, self.meter, self.llama_bench = meter.binary, meter, llama_bench
        self.run = meter.scratch / "adapted"
        job = jobs.with_section(jobs.lora(MODEL, meter.scratch), "pretrained", lora={})
        meter.execute(meter.command(jobs.with_section(job, "train", batch_size=1), 1, self.run.name), {})
        self.files = {dtype: meter.scratch / f"{dtype}.gguf" for dtype in ("float16", "bfloat16")}
        for dtype, path in self.files.items():
            meter.execute([self.binary, "export", self.run, "--dtype", dtype, "-o", path], {})

    def faster_dtype(self, threads: int) -> str:
        return min(self.files, key=lambda dtype: self.llama(dtype, threads, SHORT_PROMPT, TOKENS // 4))

    def llama(self, dtype: str, threads: int, prompt_tokens: int, tokens: int = TOKENS) -> float:
        """Returns the milliseconds a token, which leave out sampling."""
        flags = f"-t {threads} -d {prompt_tokens} -n {tokens} -p 0 -r 1 -ngl 0 -o json".split()
        output = self.meter.execute([self.llama_bench, "-m", self.files[dtype], *flags], {}).output
        return 1e3 / float(json.loads(output)[0]["avg_ts"])

    def trainhost(self, case: Case, threads: int) -> float:
        """Returns the milliseconds a token, from the first one that is written to the last."""
        source = self.run if case.adapted else f"hf:{MODEL.name}"
        flags = f"--threads {threads} --max-tokens {TOKENS + 1} --seed 0".split()
        command: list[str | Path] = [self.binary, "generate", source, *flags, *case.flags]
        command += ["--prompt", counting(case.prompt_tokens)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
            assert child.stdout and child.stderr
            times = []
            while os.read(child.stdout.fileno(), 1 << 16):
                times.append(time.perf_counter())
            remarks = child.stderr.read().decode()
        if child.returncode or f"cut short after {TOKENS + 1} tokens" not in remarks:
            sys.exit(f"trainhost did not generate {TOKENS + 1} tokens:\n{remarks[-1000:]}")
        return (times[-1] - times[0]) * 1e3 / TOKENS
