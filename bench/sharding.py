"""Measures a rank's peak memory and a step's time, with and without strategy.shard_optimizer."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import jobs
from common import Check, find_binary, heading, report, row
from measure import SHORT_RUN, Meter
from peers.job import Job

MOST_ABOVE_EVEN = 0.1
# The peak must fall by at least this part of the state that a rank no longer holds. Its share of one new weight is added.
LEAST_SAVED = 0.7


@dataclass(frozen=True)
class Figures:
    peak_mb: int
    resumed_peak_mb: int
    step_ms: float


def large_mlp() -> Job:
    """Has 50 million weights and few rows, so that the optimizer's state is most of its memory."""
    model = [{"type": "dense", "units": units} for units in (4096, 4096, 4096, 4096, 10)]
    job: Job = {"model": model, "loss": "softmax_cross_entropy", "optimizer": "adam"}
    return job | {"data": {"train": "random:64:10"}, "train": {"batch_size": 16}}


def measure(meter: Meter, job: Job, steps: int, rounds: int) -> Figures:
    """Takes a step's time from a long run less a short one. The peaks cover starting, saving and resuming."""
    first = meter.execute(meter.command(job, SHORT_RUN, "run"), {})
    resumed = meter.execute([*meter.command(job, SHORT_RUN + 1, "run"), "--resume"], {})
    shutil.rmtree(meter.scratch / "run")
    short = min([first.seconds, *(meter.train(job, SHORT_RUN).seconds for _ in range(rounds - 1))])
    long = min(meter.train(job, SHORT_RUN + steps).seconds for _ in range(rounds))
    return Figures(first.peak_mb, resumed.peak_mb, (long - short) * 1e3 / steps)


def held_bytes(meter: Meter, job: Job, ranks: int) -> tuple[int, int]:
    """Returns the size of the optimizer's state, and the most that a rank holds of it."""
    path = meter.command(job, SHORT_RUN, "run")[2]
    explanation = meter.execute([meter.binary, "explain", path, "--ranks", str(ranks), "--json"], {})
    sharding = json.loads(explanation.output)["sharding"]
    return sharding["bytes"], max(sharding["held"])


def compare(meter: Meter, name: str, job: Job, args: argparse.Namespace) -> list[Check]:
    plain = jobs.with_section(job, "strategy", type="multi_worker")
    sharded = jobs.with_section(plain, "strategy", shard_optimizer=True)
    total, held = held_bytes(meter, sharded, args.ranks)
    on_ranks = replace(meter.on_ranks(args.ranks), flags=["--threads", "1"])
    before, after = (measure(on_ranks, each, args.steps, args.rounds) for each in (plain, sharded))
    for label, state, figures in (("no", total, before), ("yes", held, after)):
        row(name, label, state >> 20, figures.peak_mb, figures.resumed_peak_mb, figures.step_ms)
    above = held * args.ranks / total - 1
    saved = (before.peak_mb - after.peak_mb) / ((total - held) / (1 << 20))
    resumed = before.resumed_peak_mb - after.resumed_peak_mb
    return [
        Check(f"{name}: the largest share, above an even one", above, f"{MOST_ABOVE_EVEN}", above <= MOST_ABOVE_EVEN),
        Check(f"{name}: the peak's fall, over the state's", saved, f"at least {LEAST_SAVED}", saved >= LEAST_SAVED),
        Check(f"{name}: the fall of a resume's peak, MiB", resumed, "above 0", resumed > 0),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trainhost", type=Path, metavar="FILE", help="the binary (default: build this checkout)")
    parser.add_argument("--ranks", type=int, default=2, help="each takes one core (default: 2)")
    parser.add_argument("--steps", type=int, default=20, help="that are timed (default: 20)")
    parser.add_argument("--rounds", type=int, default=3, help="of which the fastest counts (default: 3)")
    args = parser.parse_args()
    columns = ("job", "sharded", "a rank's state, MiB", "peak, MiB", "peak of a resume", "ms a step")
    with tempfile.TemporaryDirectory() as scratch:
        meter = Meter(find_binary(args.trainhost, Path(scratch)), pythons={}, scratch=Path(scratch), seconds=0)
        heading(f"Adam on {args.ranks} ranks", *columns)
        checks = compare(meter, "gpt", jobs.named("gpt"), args) + compare(meter, "large mlp", large_mlp(), args)
    return report(checks)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
