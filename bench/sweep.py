"""Times a sweep against its runs alone, and exits with 1 if it takes 5% longer than they do."""

import argparse
import itertools
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from common import ROOT, Check, find_binary, heading, report, row

MOST_OVERHEAD = 0.05
TABLE_ROWS, TABLE_COLUMNS = 100_000, 20
TABLE_JOB = """
model: [{type: dense, name: hidden, units: 32}, relu, {type: dense, units: 1}]
loss: mse
optimizer: adamw
data: {train: table.csv, validation_split: 0.1}
train: {batch_size: 128, steps: 100}
"""


@dataclass(frozen=True)
class Case:
    name: str
    job: list[str]
    """The job file and the fixed flags."""
    over: dict[str, list[str]]


def cases(scratch: Path) -> list[Case]:
    shapes = str(ROOT / "examples/plugins/lion-go/shapes.yaml")
    seeds = {"train.seed": ["0", "1"]}
    # Each of these values needs a check of its own, which is the worst case.
    decays = {"optimizer.weight_decay": ["0", "0.01", "0.1", "1"]}
    with_plugin = [shapes, "--plugin", str(scratch / "lion.wasm"), "--set", "optimizer.type=lion"]
    return [
        Case("10 steps, over seeds", [shapes, "--steps", "10"], {"train.seed": ["0", "1", "2", "3"]}),
        Case("10 steps of a plugin, over an option", [*with_plugin, "--steps", "10"], decays),
        Case("100 steps on a large table, over widths", [str(scratch / "table.yaml")], {"model.hidden.units": ["8", "16", "32", "64"]}),
        Case("mlp for 3 epochs, over rates and seeds", [str(ROOT / "examples/mlp.yaml"), "--data", "shapes"],
             {"optimizer.learning_rate": ["0.001", "0.003"], **seeds}),
    ]


def write_table(scratch: Path) -> None:
    numbers = random.Random(0)
    lines = [",".join(f"c{column}" for column in range(TABLE_COLUMNS))]
    lines += [",".join(f"{numbers.random():.4f}" for _ in range(TABLE_COLUMNS)) for _ in range(TABLE_ROWS)]
    (scratch / "table.csv").write_text("\n".join(lines) + "\n")
    (scratch / "table.yaml").write_text(TABLE_JOB)


def execute(command: list[str]) -> None:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)}\n{result.stderr}")


def seconds_of(commands: list[list[str]], at_once: int, out: Path) -> float:
    shutil.rmtree(out, ignore_errors=True)
    started = time.perf_counter()
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(execute, commands))
    return time.perf_counter() - started


def measure(binary: Path, case: Case, at_once: int, repeats: int, out: Path) -> tuple[float, float]:
    """Returns the best seconds of the runs as processes of their own, and of the sweep. Both have the same threads and runs at once."""
    sweep = [str(binary), "sweep", *case.job, "--parallel", str(at_once), "--out", str(out)]
    for path, values in case.over.items():
        sweep += ["--over", f"{path}={','.join(values)}"]
    alone_seconds, sweep_seconds = [], []
    for _ in range(repeats):
        sweep_seconds.append(seconds_of([sweep], 1, out))
        threads = json.loads((out / "sweep.json").read_text())["threads"]
        runs = []
        for number, combination in enumerate(itertools.product(*case.over.values())):
            sets = [f"--set={path}={value}" for path, value in zip(case.over, combination, strict=True)]
            runs.append([str(binary), "run", *case.job, *sets, "--threads", str(threads), "--out", str(out / str(number))])
        alone_seconds.append(seconds_of(runs, at_once, out))
    return min(alone_seconds), min(sweep_seconds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="time this trainhost, and do not build one")
    parser.add_argument("--repeats", type=int, default=3, help="take the best of this many timings")
    args = parser.parse_args()
    checks = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        binary = find_binary(args.binary, scratch)
        write_table(scratch)
        execute([str(binary), "plugin", "build", str(ROOT / "examples/plugins/lion-go"), "-o", str(scratch / "lion.wasm")])
        execute([str(binary), "explain", *cases(scratch)[1].job])  # fills the cache of compiled modules
        heading("Four runs, in seconds", "case", "at once", "alone", "sweep", "overhead")
        for case, at_once in itertools.product(cases(scratch), [1, 2]):
            alone, sweep = measure(binary, case, at_once, args.repeats, scratch / "out")
            overhead = sweep / alone - 1
            row(case.name, at_once, alone, sweep, f"{overhead:+.0%}")
            checks.append(Check(f"{case.name}, {at_once} at once", overhead, f"under {MOST_OVERHEAD}", overhead < MOST_OVERHEAD))
    return report(checks)


if __name__ == "__main__":
    sys.exit(main())
