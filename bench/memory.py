#!/usr/bin/env python3
"""Checks that peak memory stays within 1.2 times --max-memory plus 100 MB. Exits with 1 if a case does not."""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from common import MAXRSS_PER_MB, ROOT, find_binary, heading, row
from memory_cases import CASES, JOBS, Case

SLACK_MIB = 100e6 / (1 << 20)
FAILED, REFUSED = 1, 2
# The lowest limit is this many times less than a case's `enough`. Four bisections then end within 14% of the least one.
FAR, BISECTIONS = 8, 4
INPUT_ENDINGS = (
    ".parquet",
    ".jsonl",
    ".xlsx",
    ".csv",
    ".gz",
    ".txt",
    ".npz",
    "unused.safetensors",
    "images",
    "posters",
)


@dataclass(frozen=True)
class Attempt:
    limit: int  # in MiB, as the peak is
    peak: int
    status: int
    errors: str

    def share(self) -> float:
        """Returns the peak as a part of what is allowed."""
        return self.peak / (1.2 * self.limit + SLACK_MIB)

    def __str__(self) -> str:
        return f"{self.peak} of {self.limit}" + (", refused" if self.status else "")


@dataclass
class Workshop:
    """A folder with the binary's inputs, each of which is made when it is first needed."""

    binary: Path
    folder: Path

    def provide(self, word: str) -> None:
        name = Path(word).parts[0]
        path = self.folder / name
        if path.exists() or path.stem == "out":
            return
        if path.suffix == ".yaml":
            job = JOBS[path.stem]
            for needed in [job["data"]["train"], *job.get("plugins", [])]:
                self.provide(needed)
            path.write_text(json.dumps(job))
        elif path.suffix == ".wasm":
            self.call(self.binary, "plugin", "build", ROOT / "bench" / path.stem, "-o", name)
            self.call(self.binary, "plugin", "inspect", name)  # fills the cache of compiled plugins
        elif path.suffix == ".run":
            self.provide(f"{path.stem}.yaml")
            self.call(self.binary, "run", f"{path.stem}.yaml", "--out", name)
        elif name.endswith(INPUT_ENDINGS):
            # In another process, since a child's peak starts at its parent's.
            self.call(sys.executable, ROOT / "bench" / "memory_inputs.py", name)

    def call(self, *command: str | Path) -> None:
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if result.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr[-1000:]}")

    def attempt(self, case: Case, limit: int) -> Attempt:
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        if case.resumes:
            shutil.copytree(self.folder / case.resumes, self.folder / "out")
        command: list[str | Path] = [self.binary, *case.command.split(), "--max-memory", f"{limit}MiB"]
        with tempfile.TemporaryFile("w+") as errors:
            child = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=errors)
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
            errors.seek(0)
            return Attempt(limit, usage.ru_maxrss // MAXRSS_PER_MB, child.returncode, errors.read()[-400:].strip())

    def search(self, case: Case) -> list[Attempt]:
        """Tries a limit that is enough, one that is far too low, and then closes in on the least that works."""
        for word in [*case.command.split(), case.resumes or "out"]:
            self.provide(word)
        high, low = self.attempt(case, case.enough), self.attempt(case, case.enough // FAR)
        attempts = [high, low]
        for _ in range(BISECTIONS if low.status and not high.status else 0):
            middle = self.attempt(case, round(math.sqrt(low.limit * high.limit)))
            attempts.append(middle)
            low, high = (middle, high) if middle.status else (low, middle)
        return attempts


def misses(case: Case, attempts: list[Attempt]) -> list[str]:
    found = []
    for a in attempts:
        if a.share() > 1:
            found.append(f"peaks at {a.peak} MiB under a limit of {a.limit}")
        succeeds = a.status == 0 and not case.invalid
        if case.stopped_by:
            succeeds = a.status == FAILED and case.stopped_by in a.errors
        may_be_refused = case.invalid or (a.limit < case.enough and "--max-memory" in a.errors)
        if not succeeds and not (a.status == REFUSED and may_be_refused):
            found.append(f"exits with {a.status} under a limit of {a.limit} MiB: {a.errors.splitlines()[-1:]}")
    return [f"{case.name} {miss}" for miss in found]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help="run only the cases with one of these in their name")
    parser.add_argument("--trainhost", type=Path, metavar="FILE", help="the binary (default: build this checkout)")
    args = parser.parse_args()
    cases = [case for case in CASES if not args.words or any(word in case.name for word in args.words)]
    if not cases:
        parser.error("no case has such a name")
    missed = []
    with tempfile.TemporaryDirectory() as scratch:
        workshop = Workshop(find_binary(args.trainhost, Path(scratch)), Path(scratch))
        workshop.provide("small.run")  # fills the cache of compiled plugins
        heading("Peak memory and its limit, in MiB", "case", "far over", "just under", "worst share of the allowance")
        for case in cases:
            attempts = sorted(workshop.search(case), key=lambda attempt: attempt.limit)
            least = next((attempt for attempt in attempts if not attempt.status), attempts[-1])
            own = misses(case, attempts)
            worst = max(attempt.share() for attempt in attempts)
            row(case.name, attempts[0], least, f"{worst:.0%}" + (" (missed)" if own else ""))
            missed += own
    for miss in missed:
        print(miss, file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
