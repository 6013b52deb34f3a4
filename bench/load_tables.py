"""Writes one of the seeded tables that load.py reads: python load_tables.py KIND ROWS PATH."""

import gzip
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

COLUMNS = 30
BLOCK_ROWS = 100_000

# A column's cells, from a source of random numbers and the numbers of the rows.
Cells = Callable[[np.random.Generator, range], list[str]]


def floats(form: str) -> Cells:
    return lambda random, rows: [form % value for value in random.normal(size=len(rows)).tolist()]


def choices(names: list[str]) -> Cells:
    return lambda random, rows: [names[i] for i in random.integers(len(names), size=len(rows)).tolist()]


def integers(count: int) -> Cells:
    return choices([str(i) for i in range(count)])


def categories(count: int, form: str = "kind_%d") -> Cells:
    return choices([form % i for i in range(count)])


def with_gaps(cells: Cells) -> Cells:
    def write(random: np.random.Generator, rows: range) -> list[str]:
        gaps = (random.random(len(rows)) < 0.1).tolist()
        return ["" if gap else cell for cell, gap in zip(cells(random, rows), gaps)]

    return write


def ids(_: np.random.Generator, rows: range) -> list[str]:
    return [f"user-{row:08d}" for row in rows]


def times(random: np.random.Generator, rows: range) -> list[str]:
    seconds = random.integers(1_500_000_000, 1_700_000_000, size=len(rows))
    return [text.replace("T", " ") for text in seconds.astype("datetime64[s]").astype(str).tolist()]


MIXED = [ids, times, categories(5000), categories(40, '"Town %d, North"'), with_gaps(categories(5))]
MIXED += [categories(12)] * 4 + [integers(1000)] * 5 + [with_gaps(floats("%.4f"))] * 5
# The inputs of each kind. The last one fills the table.
KINDS: dict[str, list[Cells]] = {
    "floats": [floats("%.6f")],
    "long-floats": [floats("%r")],
    "exponents": [floats("%.18e")],
    "integers": [integers(100)],
    "categories": [categories(10)],
    "gaps": [with_gaps(floats("%.4f"))],
    "mixed": [*MIXED, floats("%.6f")],
}


def write(kind: str, rows: int, path: Path) -> None:
    inputs = KINDS[kind] + KINDS[kind][-1:] * (COLUMNS - 1 - len(KINDS[kind]))
    columns = [*inputs, choices(["yes", "no"])]
    names = [f"c{i}" for i in range(len(inputs))] + ["label"]
    random = np.random.default_rng(0)
    with gzip.open(path, "wt", compresslevel=1) if path.suffix == ".gz" else path.open("w") as file:
        file.write(",".join(names) + "\n")
        for first in range(0, rows, BLOCK_ROWS):
            block = range(first, min(first + BLOCK_ROWS, rows))
            cells = [column(random, block) for column in columns]
            file.writelines(",".join(row) + "\n" for row in zip(*cells))


if __name__ == "__main__":
    write(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
