"""What the benchmarks of speed and of memory share. It needs only the standard library."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MAXRSS_PER_MB = 1 << (20 if sys.platform == "darwin" else 10)


def find_binary(given: Path | None, scratch: Path) -> Path:
    """Builds this checkout unless a binary is given."""
    binary = (given or scratch / "trainhost").resolve()
    if not given:
        subprocess.run(["go", "build", "-o", binary, "./cmd/trainhost"], cwd=ROOT, check=True)
    return binary


def lacks(python: str, module: str) -> bool:
    probe = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({module!r}))"
    return subprocess.run([python, "-c", probe], check=False).returncode != 0


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def shown(value: float) -> float:
    """Rounds a float as a table does."""
    return float(f"{value:.3g}") if isinstance(value, float) else value


def row(*cells: object) -> None:
    print("|", " | ".join(f"{shown(c):g}" if isinstance(c, float) else str(c) for c in cells), "|", flush=True)


@dataclass(frozen=True)
class Check:
    name: str
    value: float
    wanted: str
    holds: bool


def report(checks: list[Check]) -> int:
    """Prints the checks, and returns the exit status."""
    heading("Checks", "check", "measured", "wanted", "result")
    for check in checks:
        row(check.name, check.value, check.wanted, "holds" if check.holds else "missed")
    return 0 if all(check.holds for check in checks) else 1
