"""What the processor has, and how fast it can multiply."""

import os
import platform
import re
import subprocess
from pathlib import Path
from statistics import median

from common import ROOT

IS_X86 = platform.machine() == "x86_64"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def description() -> str:
    """Returns what Linux says of the processor, and elsewhere nothing."""
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


def has_bfloat16_products() -> bool:
    return "avx512_bf16" in description() or "amx_bf16" in description()


def has_split_adders() -> bool:
    """Reports whether it is AMD's Zen 3 or later."""
    family = re.search(r"AuthenticAMD\s+cpu family\s*: (\d+)", description())
    return family is not None and int(family[1]) >= 0x19


def peak_gflops(scratch: Path, threads: int) -> float:
    """Runs peak.c on that many cores at once."""
    program = scratch / "peak"
    if not program.exists():
        flags = ["-O3", "-ffp-contract=fast", *(["-march=native"] if IS_X86 else [])]
        subprocess.run(["cc", *flags, ROOT / "bench" / "peak.c", "-o", program], check=True)
    children = [subprocess.Popen([program], stdout=subprocess.PIPE, text=True) for _ in range(threads)]
    return sum(median(map(float, child.communicate()[0].split())) for child in children)
