"""Times the step of each job of a list in one peer, and prints a line of JSON.

    python -m peers PEER JOBS.json SECONDS

The batch is random and stays in memory, so a peer pays nothing for input.
"""

import json
import statistics
import sys
import time
from pathlib import Path

from .job import Job, Step, is_on_gpu, random_batch

# A GPU gets that many steps before the host waits for it, so that a peer may queue them as it would for a user.
GPU_BURST = 20


def build(peer: str, job: Job) -> Step:
    """Imports only the peer's own framework, as part of the time to its first step."""
    if "pretrained" in job and peer == "jax":
        from . import jax_llama

        return jax_llama.build(job)
    if "pretrained" in job:
        from . import with_peft

        return with_peft.build(job, compiled=peer == "torch-compile")
    x, y = random_batch(job)
    if peer in ("torch", "torch-onednn", "torch-compile", "torch-update"):
        from . import with_torch

        if peer == "torch-onednn":
            with_torch.multiply_with_onednn()
        return with_torch.build(job, x, y, compiled=peer == "torch-compile", update_only=peer == "torch-update")
    if peer == "jax":
        from . import with_jax

        return with_jax.build(job, x, y)
    if peer == "tf":
        from . import with_tf

        return with_tf.build(job, x, y)
    sys.exit(f"there is no peer {peer!r}")


def finish(step: Step, count: int) -> None:
    """Runs that many steps, and waits until the last one has ended."""
    for _ in range(count):
        loss = step()
    if loss is not None:
        float(loss)


def measure(peer: str, job: Job, seconds: float) -> dict[str, float]:
    start = time.perf_counter()
    step = build(peer, job)
    finish(step, 1)
    first_step = time.perf_counter() - start
    burst = GPU_BURST if is_on_gpu(job) else 1
    times: list[float] = []
    while len(times) < 2 or sum(times) < seconds:
        before = time.perf_counter()
        finish(step, burst)
        times.append(time.perf_counter() - before)
    # Of just two steps the quicker counts, as the other may still be warming up.
    return {"step_ms": statistics.median_low(times) * 1e3 / burst, "first_step_s": first_step}


def main() -> None:
    peer, path, seconds = sys.argv[1:]
    print(json.dumps([measure(peer, job, float(seconds)) for job in json.loads(Path(path).read_text())]))


main()
