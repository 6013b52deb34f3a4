#!/usr/bin/env python3
"""Reproduces the figures of docs/performance.md. Exits with 1 if one of them misses its target."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jobs
import machine
from common import find_binary, lacks
from measure import Meter
from parts import PARTS, Bench

FRAMEWORKS = {"torch": "torch", "torch-onednn": "torch", "torch-compile": "torch", "jax": "jax", "tf": "tf_keras"}
QUICK_PARTS = ["speed", "adam", "options", "startup", "depth"]
PARTS_OF_TORCH = {"bfloat16", "lora", "avx2", "adam", "ranks"}
PARTS_WITHOUT_PEERS = {"generate", "wasm", "options", "depth"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    add("--job", action="append", choices=jobs.NAMES, help="time only this job; may repeat")
    add("--peer", action="append", choices=FRAMEWORKS, help="time only this peer; may repeat")
    for name in ("torch", "jax", "tf"):
        add(f"--{name}", default=sys.executable, metavar="PYTHON", help=f"a Python with {name} (default: this one)")
    add("--llama-bench", default="llama-bench", metavar="FILE", help="llama.cpp's benchmark (default: on the path)")
    add("--trainhost", type=Path, metavar="FILE", help="the binary to time (default: build this checkout)")
    add("--rounds", type=int, choices=range(1, 100), metavar="N", help="alternate N times (default: 3)")
    length = parser.add_mutually_exclusive_group().add_argument
    length("--quick", action="store_true", help=f"one short round, of {', '.join(QUICK_PARTS)}, against torch alone")
    length("--thorough", action="store_true", help="more and longer rounds, and every peer on every variant")
    args = parser.parse_args()
    for part in set(args.parts) - set(PARTS):
        parser.error(f"there is no part {part!r}; the parts are {', '.join(PARTS)}")
    return args


def find_peers(args: argparse.Namespace, parts: list[str]) -> dict[str, str]:
    """Returns each peer's Python, and stops now rather than minutes later if one lacks its framework."""
    pythons = {}
    only_torch = args.quick or set(parts) <= PARTS_OF_TORCH | PARTS_WITHOUT_PEERS
    for peer in args.peer or (["torch"] if only_torch else FRAMEWORKS):
        flag, module = peer.partition("-")[0], FRAMEWORKS[peer]
        pythons[peer] = getattr(args, flag)
        if lacks(pythons[peer], module):
            sys.exit(f"{pythons[peer]} lacks {module}; name another Python with --{flag}, or choose peers with --peer")
    return pythons


def main() -> int:
    args = parse_arguments()
    parts = args.parts or (QUICK_PARTS if args.quick else list(PARTS))
    pythons = {} if set(parts) <= PARTS_WITHOUT_PEERS else find_peers(args, parts)
    if "avx2" in parts and not machine.IS_X86:
        parts.remove("avx2")
    if "torch" not in pythons and PARTS_OF_TORCH & set(parts):
        sys.exit(f"the parts {', '.join(sorted(PARTS_OF_TORCH))} need --peer torch")
    if "generate" in parts and not shutil.which(args.llama_bench):
        sys.exit(f"there is no program {args.llama_bench}; name it with --llama-bench, or leave out the part generate")
    names = args.job or list(jobs.NAMES)
    if pythons and not any(peer.startswith("torch") for peer in pythons):
        if args.job and not set(names) <= set(jobs.EXAMPLES):
            sys.exit(f"only PyTorch runs other jobs than {', '.join(jobs.EXAMPLES)}; add --peer torch")
        names = [name for name in names if name in jobs.EXAMPLES]
    if "lora" in parts and lacks(pythons["torch"], "peft"):
        sys.exit(f"{pythons['torch']} lacks peft; name another Python with --torch, or leave out the part lora")
    rounds, seconds = (1, 1.0) if args.quick else (5, 3.0) if args.thorough else (3, 1.2)
    with tempfile.TemporaryDirectory() as scratch:
        binary = find_binary(args.trainhost, Path(scratch))
        meter = Meter(binary, pythons, Path(scratch), seconds)
        meter.train(jobs.named("mlp"), 1)  # fills the cache of compiled plugins
        bench = Bench(meter, names, args.rounds or rounds, args.thorough, args.llama_bench)
        for part in parts:
            PARTS[part](bench)
    for miss in bench.missed:
        print(miss, file=sys.stderr)
    return 1 if bench.missed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
