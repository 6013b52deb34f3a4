#!/usr/bin/env python3
"""Times a plugin in Python against the same in Go: a step, a run's start, and builds.

Exits with 1 if a check fails.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import ROOT, Check, find_binary, heading, report, row
from measure import Meter
from peers.job import Job

MOST_STEP_RATIO, MOST_LATER_START, MOST_REBUILD = 1.03, 1.0, 25.0
REPEATS = 5


def job_with(plugin: Path) -> Job:
    return {
        "plugins": [{"path": str(plugin)}],
        "model": [{"type": "gated"}, {"type": "gated"}, {"type": "dense", "units": 10}],
        "loss": "softmax_cross_entropy",
        "optimizer": "signum",
        "data": {"train": "random:256:10"},
        "train": {"batch_size": 128},
    }


def seconds_to_build(meter: Meter, source: Path, module: Path) -> float:
    return meter.execute([meter.binary, "plugin", "build", source, "-o", module], {}).seconds


def check_builds(meter: Meter, source: Path) -> list[Check]:
    module = source.with_suffix(".wasm")
    first = seconds_to_build(meter, source, module)
    rebuilds = []
    for edit in range(REPEATS):
        source.write_text(source.read_text() + f"EDIT = {edit}\n")
        rebuilds.append(seconds_to_build(meter, source, module))
    rebuild = min(rebuilds)
    heading("Building", "first, seconds", "after an edit, seconds", "module, MiB")
    row(first, rebuild, module.stat().st_size / (1 << 20))
    return [Check("seconds to build after an edit", rebuild, f"under {MOST_REBUILD}", rebuild < MOST_REBUILD)]


def check_runs(meter: Meter, go: Job, python: Job) -> list[Check]:
    """The two take turns, and the best time counts. So the first round, which fills the cache, does not."""
    starts = [[meter.train(job, steps=1).seconds for job in (go, python)] for _ in range(REPEATS)]
    go_start, python_start = (min(times) for times in zip(*starts))
    steps = [[meter.trainhost(job).step_ms for job in (go, python)] for _ in range(REPEATS)]
    go_step, python_step = (min(times) for times in zip(*steps))
    heading("Training", "language", "seconds for a run of one step", "milliseconds a step")
    row("Go", go_start, go_step)
    row("Python", python_start, python_step)
    ratio, later = python_step / go_step, python_start - go_start
    return [
        Check("a step, over Go's", ratio, f"at most {MOST_STEP_RATIO}", ratio <= MOST_STEP_RATIO),
        Check("seconds that a run starts later", later, f"at most {MOST_LATER_START}", later <= MOST_LATER_START),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trainhost", type=Path, metavar="FILE", help="the binary (default: build this checkout)")
    parser.add_argument("--seconds", type=float, default=5, help="the length of one timing of steps (default: 5)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["TRAINHOST_CACHE"] = str(scratch / "cache")
        meter = Meter(find_binary(args.trainhost, scratch), pythons={}, scratch=scratch, seconds=args.seconds)
        source, go_module = scratch / "gated.py", scratch / "go.wasm"
        shutil.copy(ROOT / "bench/gated/gated.py", source)
        seconds_to_build(meter, ROOT / "bench/gated", go_module)
        checks = check_builds(meter, source) + check_runs(meter, job_with(go_module), job_with(source))
    return report(checks)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
