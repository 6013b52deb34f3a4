"""Times trainhost and its peers, each in a process of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from statistics import median

from common import MAXRSS_PER_MB, ROOT
from jobs import write_tokens
from peers.job import Job, reads_tokens
from turns import take_turns

SHORT_RUN = 3
ENDLESS = 100_000_000  # steps
LEAST_PACES = 3  # so that the median is not that of warming up
# Keeping freed blocks in the heap spares the peers a page fault on every large tensor.
PEER_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(1 << 32), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}
# Open MPI's launcher, with a core for each rank, held to loopback and shared memory.
MPIRUN = ["timeout", "120", shutil.which("mpirun.openmpi") or "mpirun", "--allow-run-as-root", "--bind-to", "core"]
LOOPBACK = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
}


@dataclass(frozen=True)
class Process:
    seconds: float
    peak_mb: int
    output: str


@dataclass(frozen=True)
class Timing:
    step_ms: float
    peak_mb: int


@dataclass(frozen=True)
class PeerTiming(Timing):
    name: str
    first_step_s: float


@dataclass
class Meter:
    binary: Path
    pythons: dict[str, str]  # by peer
    scratch: Path
    seconds: float  # for one timing
    environment: dict[str, str] = field(default_factory=dict)
    steps: dict[str, int] = field(default_factory=dict)  # that fill those seconds, by job
    launcher: Sequence[str] = ()  # goes before each command
    flags: Sequence[str] = ()  # go after each `trainhost run`

    def execute(self, command: Sequence[str | Path], environment: Mapping[str, str]) -> Process:
        with (self.scratch / "stdout").open("w+") as output, (self.scratch / "stderr").open("w+") as errors:
            start = time.perf_counter()
            env = {**os.environ, **self.environment, **environment}
            child = subprocess.Popen([*self.launcher, *command], stdout=output, stderr=errors, env=env)
            _, child.returncode, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
            output.seek(0)
            errors.seek(0)
            if child.returncode:
                sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-1000:]}")
            return Process(seconds, usage.ru_maxrss // MAXRSS_PER_MB, output.read())

    def write(self, job: Job | list[Job], name: str = "job") -> Path:
        path = self.scratch / f"{name}.yaml"
        path.write_text(json.dumps(job))
        return path

    def plugin(self, folder: str) -> Path:
        """Builds a plugin of bench/, once."""
        path = self.scratch / f"{folder}.wasm"
        if not path.exists():
            self.execute([self.binary, "plugin", "build", ROOT / "bench" / folder, "-o", path], {})
        return path

    def command(self, job: Job, steps: int, name: str) -> list[str | Path]:
        job = job | {"train": job["train"] | {"checkpoint_every": ENDLESS}}
        if any(layer["type"].startswith("plain_") for layer in job.get("model", [])):
            job["plugins"] = [str(self.plugin("layers"))]
        if reads_tokens(job):
            tokens = self.scratch / f"{name}-tokens.safetensors"
            write_tokens(job, tokens)
            job["data"] = {"train": str(tokens)}
        path = self.write(job, name)
        return [self.binary, "run", path, "--steps", str(steps), "--out", self.scratch / name, *self.flags]

    def check_and_remove(self, name: str, steps: int) -> None:
        records = (self.scratch / name / "metrics.jsonl").read_text().splitlines()
        if sum("loss" in json.loads(line) for line in records) != steps:
            sys.exit(f"trainhost did not log {steps} steps")
        shutil.rmtree(self.scratch / name)

    def train(self, job: Job, steps: int, *flags: str) -> Process:
        process = self.execute([*self.command(job, steps, "run"), *flags], {})
        self.check_and_remove("run", steps)
        return process

    def steps_for(self, job: Job) -> int:
        key = json.dumps(job)
        if key not in self.steps:
            self.steps[key] = max(5, int(self.seconds * 1e3 / self.profile(job, SHORT_RUN)["(all)"]))
        return self.steps[key]

    def trainhost(self, job: Job) -> Timing:
        """Times a step from outside, by the median pace at which a run logs its steps."""
        command, run = self.command(job, ENDLESS, "run"), self.scratch / "run"
        with (self.scratch / "stderr").open("w+") as errors:
            env = os.environ | self.environment
            child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, env=env)
            try:
                paces = self.watch(run / "metrics.jsonl", child)
            except ChildProcessError:
                errors.seek(0)
                sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-1000:]}")
            finally:
                child.kill()
            _, child.returncode, usage = os.wait4(child.pid, 0)
        shutil.rmtree(run)
        return Timing(median(paces), usage.ru_maxrss // MAXRSS_PER_MB)

    def watch(self, log: Path, child: subprocess.Popen[bytes]) -> list[float]:
        """Returns the milliseconds a step between each two writes of a log."""
        written: dict[int, float] = {}  # the time, by the number of steps
        size = 0
        while len(written) <= LEAST_PACES or max(written.values()) - min(written.values()) < self.seconds:
            time.sleep(0.02)
            if child.poll() is not None:
                raise ChildProcessError
            if log.exists() and (status := log.stat()).st_size > size:
                size = status.st_size
                written.setdefault(log.read_bytes()[:size].count(b'"loss"'), status.st_mtime)
        return [(end - start) * 1e3 / (last - first) for (first, start), (last, end) in pairwise(written.items())]

    def by_difference(self, job: Job) -> float:
        """Returns the milliseconds a step of a long run less a short one. No run is killed, which suits a launcher."""
        while True:
            steps = self.steps_for(job)
            short, long = self.train(job, SHORT_RUN), self.train(job, SHORT_RUN + steps)
            if long.seconds > 1.5 * short.seconds:
                return (long.seconds - short.seconds) * 1e3 / steps
            self.steps[json.dumps(job)] *= 2  # the noise of start-up would swamp so small a difference

    def side_by_side(self, *jobs: Job) -> list[float]:
        """Returns each job's milliseconds a step, from long runs that take turns."""
        steps, names = self.steps_for(jobs[0]), [f"run{i}" for i in range(len(jobs))]
        shorts = [self.train(job, SHORT_RUN).seconds for job in jobs]
        longs = take_turns([self.command(job, SHORT_RUN + steps, name) for job, name in zip(jobs, names)])
        for name in names:
            self.check_and_remove(name, SHORT_RUN + steps)
        return [(long - short) * 1e3 / steps for short, long in zip(shorts, longs)]

    def profile(self, job: Job, steps: int, *flags: str) -> dict[str, float]:
        """Returns the milliseconds a step of each layer."""
        output = self.train(job, steps, "--profile", *flags).output
        return {name: float(ms) for name, ms in re.findall(r"(?m)^  (\S+) +\S+ +\S+ +(\S+) +\S+%$", output)}

    def on_ranks(self, ranks: int) -> "Meter":
        return replace(self, launcher=[*MPIRUN, "-n", str(ranks)], environment=self.environment | LOOPBACK)

    def on_separate_ranks(self) -> "Meter":
        """Launches two runs that have nothing to do with each other, which shows what the machine allows."""
        elsewhere = '[ "$OMPI_COMM_WORLD_RANK" = 0 ] || { rm -rf "$0"; set -- "$@" --out "$0"; }; exec "$@"'
        ranks = self.on_ranks(2)
        launcher = [*ranks.launcher, "sh", "-c", elsewhere, str(self.scratch / "other")]
        return replace(ranks, launcher=launcher, environment=ranks.environment | {"TRAINHOST_MPI": "none"})

    def ddp(self, job: Job, steps: int) -> float:
        """Returns the milliseconds a step of DistributedDataParallel, on the meter's ranks."""
        store = self.scratch / "store"
        store.unlink(missing_ok=True)
        command = [self.pythons["torch"], "-m", "peers.ddp", str(self.write(job)), str(steps), str(store)]
        return float(self.execute(command, PEER_HEAP | {"PYTHONPATH": str(ROOT / "bench")}).output.splitlines()[-1])

    def peer_on_each(self, name: str, jobs: list[Job], python: str = "") -> list[PeerTiming]:
        """Uses one process, so the memory is that of the largest job, and only the first pays for the imports."""
        command = [python or self.pythons[name], "-m", "peers", name, str(self.write(jobs)), str(self.seconds)]
        process = self.execute(command, PEER_HEAP | {"PYTHONPATH": str(ROOT / "bench")})
        results = json.loads(process.output.splitlines()[-1])
        return [PeerTiming(name=name, peak_mb=process.peak_mb, **result) for result in results]

    def peer(self, name: str, job: Job, python: str = "") -> PeerTiming:
        return self.peer_on_each(name, [job], python)[0]
