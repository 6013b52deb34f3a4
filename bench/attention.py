#!/usr/bin/env python3
"""Checks that the memory of attention grows linearly with the length, and that a mask saves the time of what it hides.

Exits with 1 if a check fails.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from common import Check, find_binary, heading, report, row
from measure import Meter
from peers.job import Job

LENGTHS = (512, 1024, 2048, 4096, 8192)
WIDTH, HEADS, LAYERS, VOCABULARY, STEPS = 256, 4, 2, 64, 3
WINDOW, MASKED_LENGTH = 256, 4096
# With linear growth, twice the length adds twice the memory. With quadratic growth it adds four times as much.
MOST_GROWTH = 2.5
MOST_CAUSAL_SHARE, MOST_WINDOW_SHARE = 0.65, 0.2


@dataclass(frozen=True)
class Measurement:
    peak_mb: int
    attention_ms: float


def transformer(length: int, options: dict[str, object]) -> Job:
    attention = {"type": "multi_head_attention", "num_heads": HEADS, "key_dim": WIDTH // HEADS} | options
    return {
        "model": [
            {"type": "embedding", "input_dim": VOCABULARY, "output_dim": WIDTH},
            *[attention] * LAYERS,
            {"type": "dense", "units": VOCABULARY},
        ],
        "loss": "softmax_cross_entropy",
        "optimizer": "adam",
        "data": {"train": f"random:{length}:{VOCABULARY}"},
        "train": {"batch_size": 1},
    }


def measure(meter: Meter, length: int, **options: object) -> Measurement:
    process = meter.train(transformer(length, options), STEPS, "--profile")
    times = re.findall(r"(?m)^ +(\S+) .* attention(?:-grad)?/", process.output)
    if not times:
        sys.exit("the profile has no kernel of attention")
    return Measurement(process.peak_mb, sum(map(float, times)))


def under(name: str, value: float, limit: float) -> Check:
    return Check(name, value, f"under {limit}", value < limit)


def check_memory(meter: Meter) -> list[Check]:
    measure(meter, LENGTHS[0])  # which fills the cache of compiled plugins
    heading(f"{LAYERS} causal layers with dropout, at batch 1", "tokens", "peak MB", "milliseconds in attention")
    peaks = []
    for length in LENGTHS:
        measured = measure(meter, length, use_causal_mask=True, dropout=0.1)
        row(length, measured.peak_mb, measured.attention_ms)
        peaks.append(measured.peak_mb)
    # Against the shortest length, which takes out the memory that no length changes.
    growth = (peaks[-1] - peaks[0]) / (peaks[-2] - peaks[0])
    return [under(f"memory added by {LENGTHS[-1]} tokens, over that by {LENGTHS[-2]}", growth, MOST_GROWTH)]


def check_masks(meter: Meter) -> list[Check]:
    full = measure(meter, MASKED_LENGTH).attention_ms
    causal = measure(meter, MASKED_LENGTH, use_causal_mask=True).attention_ms
    window = measure(meter, MASKED_LENGTH, use_causal_mask=True, sliding_window=WINDOW).attention_ms
    heading(f"Masks at {MASKED_LENGTH} tokens", "mask", "milliseconds in attention")
    row("none", full)
    row("causal", causal)
    row(f"a window of {WINDOW}", window)
    return [
        under("time with a causal mask, over that with none", causal / full, MOST_CAUSAL_SHARE),
        under("time with a window, over that with no mask", window / full, MOST_WINDOW_SHARE),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trainhost", type=Path, metavar="FILE", help="the binary (default: build this checkout)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        meter = Meter(find_binary(args.trainhost, Path(scratch)), pythons={}, scratch=Path(scratch), seconds=0)
        checks = check_memory(meter) + check_masks(meter)
    return report(checks)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
