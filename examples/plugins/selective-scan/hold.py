"""Writes the data of hold.yaml: rows of random signs, a few of them marked. The label is the latest marked sign."""

from pathlib import Path

import numpy as np

LENGTH = 64
MARKED_SHARE = 0.1


def write(name: str, rows: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    bits = random.integers(2, size=(rows, LENGTH))
    marks = random.random((rows, LENGTH)) < MARKED_SHARE
    marks[:, 0] = True
    latest_mark = np.maximum.accumulate(marks * np.arange(LENGTH), axis=1)
    x = np.stack([2 * bits - 1, marks], axis=-1).astype(np.float32)
    y = np.take_along_axis(bits, latest_mark, axis=1).astype(np.int32)
    np.savez_compressed(Path(__file__).with_name(name), x=x, y=y)


if __name__ == "__main__":
    write("hold-train.npz", rows=256, seed=0)
    write("hold-test.npz", rows=64, seed=1)
