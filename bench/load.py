"""Times a run on a large table up to its first step, beside pandas.read_csv, which only loads it.

    python bench/load.py                      # every kind of table, with 1,000,000 rows and 30 columns
    python bench/load.py floats --growth      # and with ten times the rows

It needs numpy and pandas, and writes its tables into a temporary folder.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from common import MAXRSS_PER_MB, ROOT, find_binary, heading, row

# Those of load_tables.py, which is not imported: a child's peak memory starts from that of its parent.
KINDS = ["floats", "long-floats", "exponents", "integers", "categories", "gaps", "mixed"]
FIRST_STEP = re.compile(r"step +1/")
READ_CSV = """
import sys, time, pandas
start = time.perf_counter()
table = pandas.read_csv(sys.argv[1])
print(time.perf_counter() - start, flush=True)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: int
    # From the start of the process, which for pandas includes its import.
    whole_seconds: float


def peak_of(child: subprocess.Popen[str]) -> int:
    _, child.returncode, usage = os.wait4(child.pid, 0)
    return usage.ru_maxrss // MAXRSS_PER_MB


def first_step(binary: Path, table: Path) -> Cost:
    """Counts from the start of the process, and ends it once it has reported that step."""
    out = table.parent / "run"
    shutil.rmtree(out, ignore_errors=True)
    command: list[str | Path] = [binary, "run", "--data", table, "--out", out]
    start = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        said = ""
        for line in child.stderr or ():
            said += line
            if FIRST_STEP.search(line):
                seconds = time.perf_counter() - start
                child.kill()
                return Cost(seconds, peak_of(child), seconds)
    sys.exit(f"trainhost took no step:\n{said}")


def read_csv(table: Path) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", READ_CSV, table], stdout=subprocess.PIPE, text=True) as child:
        said = next(iter(child.stdout or ()), "")
        whole_seconds = time.perf_counter() - start
        peak_mb = peak_of(child)
    if child.returncode:
        sys.exit("pandas failed")
    return Cost(float(said), peak_mb, whole_seconds)


def best_of(rounds: int, measures: Sequence[Callable[[], Cost]]) -> list[Cost]:
    """Takes turns, so that a busy moment hurts all alike."""
    turns = [[measure() for measure in measures] for _ in range(rounds)]
    return [
        Cost(min(c.seconds for c in costs), max(c.peak_mb for c in costs), min(c.whole_seconds for c in costs))
        for costs in zip(*turns)
    ]


def write_table(kind: str, rows: int, path: Path) -> Path:
    subprocess.run([sys.executable, ROOT / "bench" / "load_tables.py", kind, str(rows), path], check=True)
    return path


def compare(kind: str, binary: Path, scratch: Path, options: argparse.Namespace) -> None:
    path = scratch / ("table.csv.gz" if options.gzip else "table.csv")
    table = write_table(kind, options.rows, path)
    ours, theirs = best_of(options.rounds, [lambda: first_step(binary, table), lambda: read_csv(table)])
    cells: list[object] = [kind, table.stat().st_size >> 20]
    cells += [ours.seconds, theirs.seconds, ours.seconds / theirs.seconds]
    cells += [theirs.whole_seconds, ours.seconds / theirs.whole_seconds]
    cells += [ours.peak_mb, theirs.peak_mb, ours.peak_mb / theirs.peak_mb]
    if options.growth:
        write_table(kind, 10 * options.rows, path)
        (large,) = best_of(options.rounds, [lambda: first_step(binary, table)])
        cells += [large.seconds / ours.seconds, large.peak_mb / ours.peak_mb]
    row(*cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=KINDS, help=f"any of {', '.join(KINDS)}")
    parser.add_argument("--binary", type=Path, help="instead of building this checkout")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--gzip", action="store_true", help="compress the tables")
    parser.add_argument("--growth", action="store_true", help="also run on ten times the rows")
    options = parser.parse_args()
    for kind in options.kinds:
        if kind not in KINDS:
            parser.error(f"no table is called {kind}; choose from {', '.join(KINDS)}")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        binary = find_binary(options.binary, scratch)
        first_step(binary, write_table("floats", 1000, scratch / "small.csv"))  # fills the cache of compiled plugins
        columns = ["table", "file MB", "first step s", "read_csv s", "ratio", "with import s", "ratio"]
        columns += ["peak MB", "pandas MB", "ratio"]
        if options.growth:
            columns += ["time at 10x", "memory at 10x"]
        heading(f"A table of {options.rows:,} rows and 30 columns", *columns)
        for kind in options.kinds:
            compare(kind, binary, scratch, options)


if __name__ == "__main__":
    main()
