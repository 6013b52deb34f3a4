#!/usr/bin/env python3
"""Measures a rank's peak memory, its time to the first step and a step's time, on large data that 1, 2 and 4 ranks divide."""

import argparse
import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from common import MAXRSS_PER_MB, Check, find_binary, heading, report, row
from measure import LOOPBACK

MPIRUN = shutil.which("mpirun.openmpi") or "mpirun"
CLASSES = 10
ROWS_PER_RANK = 64
IMAGE_LAYERS = [
    {"type": "conv2d", "filters": 16, "kernel_size": 4, "strides": 4},
    {"type": "flatten"},
    {"type": "dense", "units": CLASSES},
]
# Runs a rank, and records its peak in a file that is named by its process.
RECORD_PEAK = """import os, subprocess, sys
child = subprocess.Popen(sys.argv[2:], close_fds=False)
_, status, usage = os.wait4(child.pid, 0)
open(f"{sys.argv[1]}/{child.pid}", "w").write(str(usage.ru_maxrss))
sys.exit(os.waitstatus_to_exitcode(status))"""

Job = dict[str, Any]


def write_arrays(scratch: Path, size: int) -> Job:
    random, rows = np.random.default_rng(1), size // (32 * 32 * 3)
    x = random.integers(0, 256, (rows, 32, 32, 3), np.uint8)
    np.savez(scratch / "rows.npz", x=x, y=random.integers(0, CLASSES, rows))
    return {"data": {"train": str(scratch / "rows.npz"), "standardize": True}, "model": IMAGE_LAYERS}


def write_table(scratch: Path, size: int) -> Job:
    """Repeats a block of rows, each of which becomes 100 float32s."""
    columns, block_rows = 100, 10_000
    random = np.random.default_rng(1)
    cells = np.char.mod("%.3f", random.normal(size=(block_rows, columns)))
    block = "".join(f"{','.join(cells[i])},{i % CLASSES}\n" for i in range(block_rows))
    with (scratch / "rows.csv").open("w") as file:
        file.write("".join(f"c{i}," for i in range(columns)) + "label\n")
        file.writelines([block] * max(size // (4 * columns * block_rows), 1))
    layers = [{"type": "dense", "units": 256}, {"type": "relu"}, {"type": "dense", "units": CLASSES}]
    return {"data": {"train": str(scratch / "rows.csv"), "standardize": True}, "model": layers}


def png(side: int, seed: int) -> bytes:
    def chunk(content: bytes) -> bytes:
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    line = b"\0" + np.random.default_rng(seed).bytes(3 * side)
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(line * side, 1)) + chunk(b"IEND")


def write_images(scratch: Path, size: int) -> Job:
    side = 96
    for i in range(size // (side * side * 3)):
        path = scratch / "images" / str(i % CLASSES) / f"{i}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(png(side, i))
    return {"data": {"train": str(scratch / "images")}, "model": IMAGE_LAYERS}


def write_text(scratch: Path, size: int) -> Job:
    letters = 26
    (ord("a") + np.random.default_rng(1).integers(0, letters, size, np.uint8)).tofile(scratch / "letters.txt")
    layers = [{"type": "embedding", "input_dim": letters, "output_dim": 16}, {"type": "dense", "units": letters}]
    return {"data": {"train": str(scratch / "letters.txt"), "window": 256}, "model": layers}


@dataclass(frozen=True)
class Kind:
    write: Callable[[Path, int], Job]
    steps: int  # that take a few seconds


KINDS = {
    "npz": Kind(write_arrays, 4000),
    "table": Kind(write_table, 8000),
    "images": Kind(write_images, 600),
    "text": Kind(write_text, 400),
}


@dataclass(frozen=True)
class Figures:
    peak_mb: int
    first_step_s: float
    step_ms: float


def measure(binary: Path, job: Job, ranks: int, steps: int, scratch: Path) -> Figures:
    """Takes the times from those at which the run writes its log."""
    train = {"batch_size": ROWS_PER_RANK * ranks, "steps": steps, "checkpoint_every": 10 * steps}
    job = job | {"loss": "softmax_cross_entropy", "optimizer": "sgd", "strategy": "multi_worker", "train": train}
    work = scratch / "work"
    shutil.rmtree(work, ignore_errors=True)
    (work / "peaks").mkdir(parents=True)
    (work / "job.yaml").write_text(json.dumps(job))
    launcher = [MPIRUN, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", str(ranks)]
    recorder = [sys.executable, "-c", RECORD_PEAK, str(work / "peaks")]
    command = [str(binary), "run", str(work / "job.yaml"), "--threads", "1", "--out", str(work / "run")]
    log, written, start = work / "run" / "metrics.jsonl", {}, time.time()
    with (work / "output").open("w") as output:
        child = subprocess.Popen(
            [*launcher, *recorder, *command], stdout=output, stderr=output, env=os.environ | LOOPBACK
        )
        size, began = 0, 0.0
        while child.poll() is None:
            time.sleep(0.02)
            if log.exists():
                began = began or time.time()
                if (status := log.stat()).st_size > size:
                    size = status.st_size
                    written[log.read_bytes()[:size].count(b'"loss"')] = status.st_mtime
    if child.returncode:
        sys.exit(f"{' '.join(command)} failed on {ranks} ranks:\n{(work / 'output').read_text()[-1000:]}")
    paces = [(end - begin) * 1e3 / (last - first) for (first, begin), (last, end) in pairwise(written.items())]
    peak = max(int(path.read_text()) for path in (work / "peaks").iterdir())
    return Figures(peak // MAXRSS_PER_MB, began - start, median(paces) if paces else float("nan"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("kinds", nargs="*", metavar="KIND", help=f"{', '.join(KINDS)} (default: all)")
    add("--megabytes", type=int, default=400, metavar="N", help="the size of the rows in memory (default: 400)")
    add("--ranks", type=int, nargs="+", default=[1, 2, 4], metavar="N", help="(default: 1 2 4)")
    add("--steps", type=int, metavar="N", help="(default: enough to time a step)")
    add("--trainhost", type=Path, metavar="FILE", help="the binary to measure (default: build this checkout)")
    add("--before", type=Path, metavar="FILE", help="another binary to measure beside it")
    args = parser.parse_args()
    for kind in set(args.kinds) - set(KINDS):
        parser.error(f"there is no kind {kind!r}; the kinds are {', '.join(KINDS)}")
    checks = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        binaries = {"this": find_binary(args.trainhost, scratch)} | ({"before": args.before} if args.before else {})
        columns = "data", "ranks", "binary", "a rank's peak, MB", "s to the first step", "ms a step"
        heading(f"{args.megabytes} MB of rows", *columns)
        for kind in args.kinds or KINDS:
            job = KINDS[kind].write(scratch, args.megabytes << 20)
            for ranks in args.ranks:
                for name, binary in binaries.items():
                    figures = measure(binary, job, ranks, args.steps or KINDS[kind].steps, scratch)
                    row(kind, ranks, name, figures.peak_mb, figures.first_step_s, figures.step_ms)
                    if name == "this" and ranks > 1:
                        most = round(1.25 * args.megabytes / ranks) + 150
                        what = f"a rank's MB for {kind} on {ranks} ranks"
                        checks.append(Check(what, figures.peak_mb, f"at most {most}", figures.peak_mb <= most))
    return report(checks)


if __name__ == "__main__":
    sys.exit(main())
