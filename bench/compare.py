#!/usr/bin/env python3
"""Times `trainhost compare` on 200 runs of 10,000 steps: the table, the JSON and the page.

Exits with 1 if one of them takes more than 10 seconds.
"""

import argparse
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import Check, find_binary, heading, report, row

STEPS, MOST_SECONDS, REPEATS = 10_000, 10.0, 3
OPTIMIZERS = ["adamw", "lion", "rmsprop", "sgd"]
RATES = [0.0001 * 2**power for power in range(10)]
SEEDS = range(5)
JOB = {
    "model": [{"type": "dense", "units": 16}, "relu", {"type": "dense", "units": 4}],
    "loss": "softmax_cross_entropy",
    "optimizer": "sgd",
    "data": {"train": "random:16:4", "validation_split": 0.1},
    "train": {"batch_size": 32, "steps": STEPS},
}


def write_runs(binary: Path, scratch: Path) -> Path:
    """Trains one run for each optimizer. The others are copies under other settings, which cost as much to read."""
    job, runs = scratch / "job.json", scratch / "runs"
    job.write_text(json.dumps(JOB))
    for optimizer in OPTIMIZERS:
        trained = scratch / optimizer
        settings = ["--set", f"optimizer={{type: {optimizer}, learning_rate: 0.005}}"]
        subprocess.run(
            [binary, "run", job, "--threads", "1", "--out", trained, *settings], check=True, capture_output=True
        )
        text = (trained / "job.yaml").read_text()
        for rate, seed in itertools.product(RATES, SEEDS):
            copy = runs / f"{optimizer}-{rate}-{seed}"
            shutil.copytree(trained, copy, ignore=shutil.ignore_patterns("plugins"))
            (copy / "job.yaml").write_text(
                text.replace("rate: 0.005", f"rate: {rate}").replace("seed: 0", f"seed: {seed}")
            )
    return runs


def seconds_of(command: list[Path | str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trainhost", type=Path, metavar="FILE", help="the binary (default: build this checkout)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        binary = find_binary(arguments.trainhost, scratch)
        runs, page = write_runs(binary, scratch), scratch / "page.html"
        results = json.loads(
            subprocess.run([binary, "compare", runs, "--json"], check=True, capture_output=True).stdout
        )
        ranked = sum(result["rank"] is not None and result["steps"] == STEPS for result in results)
        wanted = len(OPTIMIZERS) * len(RATES) * len(SEEDS)
        checks = [Check("runs that are ranked", ranked, str(wanted), ranked == wanted)]
        outputs: dict[str, list[Path | str]] = {"table": [], "JSON": ["--json"], "page": ["-o", page]}
        heading(f"{wanted} runs of {STEPS:,} steps", "output", "seconds")
        for name, flags in outputs.items():
            seconds = min(seconds_of([binary, "compare", runs, *flags]) for _ in range(REPEATS))
            row(name, seconds)
            checks.append(Check(f"seconds for the {name}", seconds, f"at most {MOST_SECONDS}", seconds <= MOST_SECONDS))
        print(f"\nThe page has {page.stat().st_size / 1e3:.0f} kB.")
    return report(checks)


if __name__ == "__main__":
    sys.exit(main())
