"""The checks of the acceptance run. Each is a function that runs in a process of its own, and returns an Outcome."""

import json
import math
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import jobs
import random_llama
from common import ROOT, lacks
from measure import Meter
from peers.job import Job

JOBS, PRECISIONS = ("resnet20", "gpt", "lora"), ("float32", "mixed_bfloat16")
OURS, OURS_IN_ANY_ORDER = "trainhost", "trainhost-nondeterministic"
PEERS = ("jax", "torch", "torch-compile")
# The device suite is cut by the first letter of an op or a part, so that no piece takes long.
LETTERS = ("a", "b", "c", "d-e", "f-l", "m", "n-r", "s", "t-z")
TOO_FEW_DEVICES = "too few devices"


@dataclass(frozen=True)
class Outcome:
    status: str  # passed, failed or skipped
    remark: str = ""
    step_ms: float = 0


@dataclass(frozen=True)
class Setting:
    out: Path
    device: str
    library: str
    jax: str
    torch: str
    small: bool

    @property
    def tools(self) -> Path:
        return self.out / "tools"

    def meter(self, scratch: Path) -> Meter:
        shutil.copy(self.tools / "layers.wasm", scratch)  # where the meter would build it
        pythons = {peer: self.jax if peer == "jax" else self.torch for peer in PEERS}
        flags = ["--device", self.device, "--max-prepare-time", "10m"]
        return Meter(self.tools / "trainhost", pythons, scratch, seconds=0.5 if self.small else 3, flags=flags)

    def job(self, name: str, precision: str, scratch: Path) -> Job:
        if name == "lora":
            random_llama.write(random_llama.SMALL if self.small else random_llama.CONFIG, scratch / "llama")
            job = jobs.with_section(jobs.lora(jobs.SMOLLM2, scratch), "pretrained", **{"from": str(scratch / "llama")})
        else:
            job = json.loads((self.tools / f"{name}.json").read_text())
            job = shrunk(name, job) if self.small else job
        # The peers read the device from here, and trainhost from its flag.
        job = jobs.with_section(job, "strategy", device="cuda" if self.device == "cuda" else "cpu")
        return jobs.with_section(job, "train", precision=precision)


def shrunk(name: str, job: Job) -> Job:
    """Keeps one block of resnet20, or two of gpt."""
    layers, data = (10, "random:8x8x3:10") if name == "resnet20" else (18, "random:16:8192")
    job = job | {"model": job["model"][:layers] + job["model"][-2:], "data": {"train": data}}
    return jobs.with_section(job, "train", batch_size=2)


def read_go_test(output: str, status: int) -> Outcome:
    """Reads the output of -test.v. A test that needs more devices than there are counts as skipped."""
    messages: dict[str, str] = {}
    for name, text in re.findall(r"(?m)^=== (?:RUN|CONT|NAME) +(\S+)\n((?:(?!=== | *--- ).*\n)*)", output):
        messages[name] = messages.get(name, "") + text
    verdicts = {name: verdict for verdict, name in re.findall(r"(?m)^ *--- (PASS|FAIL|SKIP): (\S+)", output)}
    groups = {name[: match.start()] for name in verdicts for match in re.finditer("/", name)}
    passed = [name for name, verdict in verdicts.items() if verdict == "PASS" and name not in groups]
    # A group fails with its tests, and also by itself if it has a message of its own.
    failed = [n for n, verdict in verdicts.items() if verdict == "FAIL" and (n not in groups or messages.get(n))]
    lacking = [name for name in failed if TOO_FEW_DEVICES in messages.get(name, "")]
    broken = [name for name in failed if name not in lacking]
    if broken:
        return Outcome("failed", f"{len(broken)} failed, first {broken[0]}: {messages.get(broken[0], '')}")
    if not re.search(r"(?m)^(PASS|FAIL)$", output) or status and not lacking:
        return Outcome("failed", f"the tests ended with {status}: {output[-300:]}")
    remark = f"{len(passed)} passed" + (f", and {len(lacking)} need more devices" if lacking else "")
    if not passed and not lacking:
        remark = next((text for text in messages.values() if text), "no test has such a name")
    return Outcome("passed" if passed else "skipped", remark)


def go_test(package: str, pattern: str, setting: Setting, scratch: Path) -> Outcome:
    binary = setting.tools / f"{Path(package).name}.test"
    command = [str(binary), "-test.v", "-test.timeout=0", f"-test.run={pattern}"]
    env = os.environ | {"TRAINHOST_TEST_PJRT": setting.library, "TRAINHOST_TEST_THOROUGH": "true", "CI": ""}
    done = subprocess.run(
        command, cwd=ROOT / package, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    print(done.stdout)
    return read_go_test(done.stdout, done.returncode)


def repeats(name: str, precision: str, setting: Setting, scratch: Path) -> Outcome:
    meter, job = setting.meter(scratch), setting.job(name, precision, scratch)

    def train(run: str, steps: int) -> bytes:
        meter.execute([*meter.command(job, steps, run), "--resume"], {})
        return (scratch / run / "model.safetensors").read_bytes()

    first, halfway = train("first", 6), train("resumed", 3)
    if first == halfway:
        return Outcome("failed", "the model does not change")
    if train("resumed", 6) != first:
        is_resuming = train("second", 6) == first
        return Outcome("failed", "a resumed run differs" if is_resuming else "a second run differs")
    return Outcome("passed", "a second run, stopped and resumed, has the same bits")


def fuses(name: str, setting: Setting, scratch: Path) -> Outcome:
    """Looks for the kernel in what XLA compiled, and compares the losses with those of plain ops."""
    meter, job = setting.meter(scratch), setting.job(name, "mixed_bfloat16", scratch)

    def losses(run: str, environment: dict[str, str]) -> list[float]:
        meter.execute(meter.command(job, 5, run), environment)
        records = map(json.loads, (scratch / run / "metrics.jsonl").read_text().splitlines())
        return [record["loss"] for record in records if "loss" in record]

    fused = losses("fused", {"XLA_FLAGS": f"{os.environ.get('XLA_FLAGS', '')} --xla_dump_to={scratch / 'dump'}"})
    warning = re.search(r"attention runs as plain ops.*", (scratch / "stderr").read_text())
    plain = losses("plain", {"TRAINHOST_FUSED_ATTENTION": "false"})
    if not all(math.isclose(x, y, rel_tol=0.01) for x, y in zip(fused, plain, strict=True)):
        return Outcome("failed", f"the losses are {fused}, and {plain} with plain ops")
    programs = [path.read_text() for path in (scratch / "dump").glob("*after_optimizations.txt")]
    if not programs:
        return Outcome("failed", "XLA wrote no program")
    if setting.device != "cuda":
        return Outcome("skipped", "only a GPU has the kernel")
    calls = max(program.count('custom_call_target="__cudnn$fmhaSoftmaxBackward"') for program in programs)
    if warning or calls < 2:  # the kernel's trial has one
        return Outcome("failed", warning[0] if warning else "the step has no fused attention")
    return Outcome("passed", f"{calls} layers use it, and the losses are within 1% of those of plain ops")


def times(name: str, precision: str, trainer: str, setting: Setting, scratch: Path) -> Outcome:
    meter = setting.meter(scratch)
    if trainer in PEERS:
        modules = ["jax"] if trainer == "jax" else ["torch", "peft"] if name == "lora" else ["torch"]
        for module in modules:
            if lacks(meter.pythons[trainer], module):
                return Outcome("skipped", f"{meter.pythons[trainer]} lacks {module}")
        return Outcome("passed", step_ms=meter.peer(trainer, setting.job(name, precision, scratch)).step_ms)
    if trainer == OURS_IN_ANY_ORDER:
        flags = f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_deterministic_ops=false"
        meter = replace(meter, environment={"XLA_FLAGS": flags})
    return Outcome("passed", step_ms=meter.trainhost(setting.job(name, precision, scratch)).step_ms)


def all_checks(small: bool) -> dict[str, Callable[[Setting, Path], Outcome]]:
    """Returns the checks by their names, which start with that of a part."""
    checks: dict[str, Callable[[Setting, Path], Outcome]] = {}
    device_tests = partial(partial, go_test, "devices/pjrt")
    for letters in ["t-z"] if small else LETTERS:
        checks[f"suite/ops/{letters}"] = device_tests(f"^TestDevice$/^ops$/^samples$/^[{letters}]")
    for letters in ["t-z"] if small else ["a-b", "c-k", "l", "m-r", "s", "t-z"]:
        checks[f"suite/programs/{letters}"] = device_tests(f"^TestDevice$/^programs$/^[{letters}]")
    checks["suite/repeated-indices"] = device_tests("^TestDeviceWithOrderedSums$")

    cases = sorted(path.parent.name for path in (ROOT / "testdata/reference/cases").glob("*/job.yaml"))
    for case in cases[::30] if small else cases:
        checks[f"cases/{case}"] = partial(go_test, "host", f"^TestReferenceCasesOnAccelerators$/^{case}$/^pjrt$")

    checks["attention/spellings"] = device_tests("^TestFusedAttentionOnAGPU$")
    for name in ("gpt", "lora"):
        checks[f"attention/{name}"] = partial(fuses, name)
    for name in JOBS:
        for precision in PRECISIONS[1:] if small else PRECISIONS:
            checks[f"repeat/{name}/{precision}"] = partial(repeats, name, precision)
    # The slow compiler comes last, so that a run that is cut short has a figure for every job.
    for trainers in ((OURS, "jax", "torch", OURS_IN_ANY_ORDER), () if small else ("torch-compile",)):
        for name in JOBS:
            for precision in PRECISIONS:
                checks |= {f"speed/{name}/{precision}/{t}": partial(times, name, precision, t) for t in trainers}
    return checks
