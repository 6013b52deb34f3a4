#!/usr/bin/env python3
"""Checks that a loop costs no more to prepare for being long, and that a branch costs only when it is taken.

Exits with 1 if a check fails.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from common import Check, find_binary, heading, report, row
from measure import Meter
from peers.job import Job

UNITS, BATCH_SIZE, CHANNELS = 128, 16, 8
SHORT, LONG = 64, 4096
MOST_MIB = 1e9 / (1 << 20)
# The longer sequences are 64 times the data to read, and the clock has its noise.
MOST_GROWTH = 1.25
UPDATE_EVERY, TOLERANCE = 20, 0.2
SHAMPOO_STEPS = 10 * UPDATE_EVERY
REPEATS = 5


def recurrence(folder: Path, length: int) -> Job:
    data = folder / f"sequences{length}.npz"
    random = np.random.default_rng(0)
    np.savez(data, x=random.random((BATCH_SIZE, length, CHANNELS), np.float32), y=np.arange(BATCH_SIZE) % 2)
    return {
        "model": [{"type": "gru", "units": UNITS}, {"type": "dense", "units": 2}],
        "loss": "softmax_cross_entropy",
        "optimizer": "adam",
        "data": {"train": str(data)},
        "train": {"batch_size": BATCH_SIZE},
    }


def seconds_to_prepare(meter: Meter, jobs: list[Job]) -> list[float]:
    """Times explain, which does all that run does before its first step. The jobs take turns, and the best time counts."""
    paths = [meter.write(job, f"job{i}") for i, job in enumerate(jobs)]
    rounds = [[meter.execute([meter.binary, "explain", path], {}).seconds for path in paths] for _ in range(REPEATS)]
    return [min(times) for times in zip(*rounds)]


def check_recurrence(meter: Meter) -> list[Check]:
    jobs = [recurrence(meter.scratch, length) for length in (SHORT, LONG)]
    short, long = seconds_to_prepare(meter, jobs)  # which also fills the cache of compiled plugins
    peak = meter.train(jobs[1], steps=3).peak_mb
    heading(f"A gru of {UNITS} units at batch {BATCH_SIZE}", "length", "seconds to the first step")
    row(SHORT, short)
    row(LONG, long)
    growth = long / short
    return [
        Check(f"peak MiB at length {LONG}", peak, f"under {MOST_MIB:.0f}", peak < MOST_MIB),
        Check("growth of the time to the first step", growth, f"under {MOST_GROWTH}", growth < MOST_GROWTH),
    ]


def milliseconds_on_roots(meter: Meter, update_every: int) -> float:
    """Adds up the profile's eigendecompositions and the kernels in branches, which this job has only for its roots."""
    job = {
        "model": [{"type": "dense", "units": 128}, "relu", {"type": "dense", "units": 10}],
        "loss": "softmax_cross_entropy",
        "optimizer": {"type": "shampoo", "update_every": update_every},
        "data": {"train": "random:128:10"},
        "train": {"batch_size": 256},
    }
    table = meter.train(job, SHAMPOO_STEPS, "--profile").output.partition("Kernels, in milliseconds a batch\n")[2]
    header, *lines = [re.split(r" {2,}", line.strip()) for line in table.split("\n\n")[0].splitlines()]
    kernels = [dict(zip(header, line)) for line in lines]
    roots = [k for k in kernels if "eigh" in k["OPS"] or k.get("TURNS", "-") != "-"]
    if not roots:
        sys.exit("the profile has no kernel for the roots")
    return sum(float(k["TIME"]) for k in roots)


def check_branch(meter: Meter) -> list[Check]:
    rounds = [[milliseconds_on_roots(meter, every) for every in (1, UPDATE_EVERY)] for _ in range(REPEATS)]
    always, seldom = (min(times) for times in zip(*rounds))
    heading("Shampoo's inverse roots", "update_every", "milliseconds a step")
    row(1, always)
    row(UPDATE_EVERY, seldom)
    share = UPDATE_EVERY * seldom / always
    wanted = f"{1 - TOLERANCE} to {1 + TOLERANCE}"
    return [
        Check(f"time on roots, over 1/{UPDATE_EVERY} of that at every step", share, wanted, abs(share - 1) <= TOLERANCE)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trainhost", type=Path, metavar="FILE", help="the binary (default: build this checkout)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        meter = Meter(find_binary(args.trainhost, Path(scratch)), pythons={}, scratch=Path(scratch), seconds=0)
        checks = check_recurrence(meter) + check_branch(meter)
    return report(checks)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
