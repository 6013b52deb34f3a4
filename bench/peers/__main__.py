"""Times a job's step in one peer, and prints a line of JSON.

    python -m peers PEER JOB.json SECONDS

The batch is random and stays in memory, so a peer pays nothing for input.
"""

import json
import statistics
import sys
import time
from pathlib import Path

from .job import Job, Step


def build(peer: str, job: Job) -> Step:
    """Imports only the peer's own framework, as part of the time to its first step."""
    import numpy as np

    _, shape, classes = job["data"]["train"].split(":")
    rows, random = job["train"]["batch_size"], np.random.default_rng(0)
    x = random.random((rows, *map(int, shape.split("x"))), np.float32)
    y = random.integers(0, int(classes), rows)
    if peer in ("torch", "torch-compile", "torch-update"):
        from . import with_torch

        return with_torch.build(job, x, y, compiled=peer == "torch-compile", update_only=peer == "torch-update")
    if peer == "jax":
        from . import with_jax

        return with_jax.build(job, x, y)
    if peer == "tf":
        from . import with_tf

        return with_tf.build(job, x, y)
    sys.exit(f"there is no peer {peer!r}")


def main() -> None:
    start = time.perf_counter()
    peer, path, seconds = sys.argv[1:]
    step = build(peer, json.loads(Path(path).read_text()))
    step()
    first_step = time.perf_counter() - start
    step()
    times: list[float] = []
    deadline = time.perf_counter() + float(seconds)
    while len(times) < 3 or time.perf_counter() < deadline:
        before = time.perf_counter()
        step()
        times.append(time.perf_counter() - before)
    print(json.dumps({"step_ms": statistics.median(times) * 1e3, "first_step_s": first_step}))


main()
