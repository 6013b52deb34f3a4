"""Times the step of each job of a list in one peer, and prints a line of JSON.

    python -m peers PEER JOBS.json SECONDS

The batch is random and stays in memory, so a peer pays nothing for input.
"""

import json
import statistics
import sys
import time
from pathlib import Path

from .job import Job, Step, random_batch


def build(peer: str, job: Job) -> Step:
    """Imports only the peer's own framework, as part of the time to its first step."""
    if peer == "peft":
        from . import with_peft

        return with_peft.build(job)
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


def measure(peer: str, job: Job, seconds: float) -> dict[str, float]:
    start = time.perf_counter()
    step = build(peer, job)
    step()
    first_step = time.perf_counter() - start
    times: list[float] = []
    while len(times) < 2 or sum(times) < seconds:
        before = time.perf_counter()
        step()
        times.append(time.perf_counter() - before)
    # Of just two steps the quicker counts, as the other may still be warming up.
    return {"step_ms": statistics.median_low(times) * 1e3, "first_step_s": first_step}


def main() -> None:
    peer, path, seconds = sys.argv[1:]
    print(json.dumps([measure(peer, job, float(seconds)) for job in json.loads(Path(path).read_text())]))


main()
