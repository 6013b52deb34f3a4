#!/usr/bin/env python3
"""The acceptance run for a machine with a GPU. It needs no network, and with --tools neither Go nor pyyaml.

Each check runs in a process of its own and leaves its result in --out, so the same command goes on where it stopped.
It exits with 1 if a check failed or a job is slower than a peer, and else with 3 if checks are left.
"""

import argparse
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import jobs
import machine
from acceptance_checks import JOBS, OURS, OURS_IN_ANY_ORDER, PEERS, PRECISIONS, Outcome, Setting, all_checks
from common import ROOT, heading, lacks, row

PARTS = ("attention", "repeat", "speed", "cases", "suite")
# These share the card with little effect on each other. Timings and larger jobs have it to themselves.
SMALL_PARTS = ("cases", "suite")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("names", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}, or the start of a check's name (default: all)")
    add("--pack", type=Path, metavar="FILE", help="only build the binaries, into this .tar.xz")
    add("--tools", type=Path, metavar="FILE", help="the binaries, from --pack (default: build this checkout)")
    add("--out", type=Path, default=Path("runs/acceptance"), metavar="DIR", help="for results (default: %(default)s)")
    add("--minutes", type=float, default=math.inf, metavar="N", help="stop after N minutes; run it again for the rest")
    add("--again", action="store_true", help="repeat the checks that have failed or were skipped")
    add("--device", default="cuda", help="cuda, or pjrt:PATH for XLA's CPU library (default: cuda)")
    add("--small", action="store_true", help="a few tests and tiny jobs, to try the command; speed is not judged")
    for name in ("jax", "torch"):
        add(f"--{name}", default=sys.executable, metavar="PYTHON", help=f"a Python with {name} (default: this one)")
    add("--check", help=argparse.SUPPRESS)  # how a check's own process starts
    args = parser.parse_args()
    for name in args.names:
        if not any(check.startswith(name) for check in all_checks(args.small)):
            parser.error(f"no check starts with {name!r}; the parts are {', '.join(PARTS)}")
    return args


def build(folder: Path) -> None:
    if not shutil.which("go") or lacks(sys.executable, "yaml"):
        sys.exit("building needs Go and pyyaml; install them, or pass --tools the file of a --pack elsewhere")

    def go(*arguments: str | Path) -> None:
        subprocess.run(["go", *arguments], cwd=ROOT, check=True)

    go("build", "-ldflags=-s -w", "-o", folder / "trainhost", "./cmd/trainhost")
    go("test", "-c", "-vet=off", "-ldflags=-s -w", "-o", f"{folder}/", "./devices/pjrt", "./host")
    source, module = ROOT / "bench" / "layers", folder / "layers.wasm"
    subprocess.run([folder / "trainhost", "plugin", "build", source, "-o", module], check=True, stdout=subprocess.DEVNULL)
    for name in ("resnet20", "gpt"):
        (folder / f"{name}.json").write_text(json.dumps(jobs.named(name)))


def pack(path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        build(Path(scratch))
        with tarfile.open(path, "w:xz", preset=1) as archive:
            for file in Path(scratch).iterdir():
                archive.add(file, file.name)


def install_tools(packed: Path | None, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if not packed:
        build(folder)
        return
    with tarfile.open(packed) as archive:
        for member in archive:
            if content := archive.extractfile(member):
                path = folder / Path(member.name).name
                path.write_bytes(content.read())
                path.chmod(0o755)


def prepare(args: argparse.Namespace) -> Setting:
    """Finds the library as trainhost does, and records the setting for the checks' processes."""
    out = args.out.resolve()
    if (out / "tools").exists() and not (out / "results").exists():
        sys.exit(f"{out} has a folder tools that is not this command's; choose another --out")
    (out / "results").mkdir(parents=True, exist_ok=True)
    install_tools(args.tools, out / "tools")
    if python := shutil.which(args.jax):  # trainhost takes the library from the first Python on the path
        os.environ["PATH"] = f"{Path(python).absolute().parent}{os.pathsep}{os.environ['PATH']}"
    device = "pjrt:" + os.path.abspath(args.device[5:]) if args.device.startswith("pjrt:") else args.device
    command = [out / "tools" / "trainhost", "devices", "--device", device]
    listing = subprocess.run(command, capture_output=True, text=True, check=False)
    library = re.search(r"(?m)^(?:cuda|pjrt) +(.*), platform ", listing.stdout)
    if listing.returncode or not library:
        sys.exit(listing.stderr or f"--device {device} has no PJRT library; give cuda or pjrt:PATH")
    print(listing.stdout[library.start() :])

    setting, path = Setting(out, device, library[1], args.jax, args.torch, args.small), out / "setting.json"
    recorded = json.loads(path.read_text()) if path.exists() else {"device": device, "small": args.small}
    if (recorded["device"], recorded["small"]) != (device, args.small):
        sys.exit(f"{out} has the results of another --device or size; choose another --out")
    path.write_text(json.dumps(asdict(setting), default=str))
    return setting


def file_of(out: Path, check: str, ending: str) -> Path:
    return out / "results" / (check.replace("/", ".") + ending)


def outcome_of(out: Path, check: str) -> Outcome | None:
    path = file_of(out, check, ".json")
    return Outcome(**json.loads(path.read_text())) if path.exists() else None


def record(out: Path, check: str, outcome: Outcome) -> None:
    file_of(out, check, ".json").write_text(json.dumps(asdict(outcome)))


def run_check(out: Path, check: str) -> None:
    setting = Setting(**json.loads((out / "setting.json").read_text()) | {"out": out})
    record(out, check, all_checks(setting.small)[check](setting, Path(tempfile.gettempdir())))


@dataclass
class Running:
    check: str
    process: subprocess.Popen[bytes]
    scratch: Path

    @classmethod
    def start(cls, out: Path, check: str) -> "Running":
        scratch = Path(tempfile.mkdtemp())
        command = [sys.executable, __file__, "--out", str(out), "--check", check]
        file_of(out, check, ".json").unlink(missing_ok=True)
        with file_of(out, check, ".log").open("w") as log:
            env = os.environ | {"TMPDIR": str(scratch)}
            process = subprocess.Popen(command, stdout=log, stderr=log, env=env, start_new_session=True)
        return cls(check, process, scratch)

    def end(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        shutil.rmtree(self.scratch, ignore_errors=True)


def run_checks(out: Path, checks: list[str], deadline: float) -> None:
    """A check that the deadline cuts off starts again next time, but fails if it had all of the time."""
    waiting = list(checks)
    running: list[Running] = []
    try:
        while (waiting or running) and time.monotonic() < deadline:
            may_share = all(check.startswith(SMALL_PARTS) for check in [*waiting[:1], *(r.check for r in running)])
            if waiting and (not running or may_share and len(running) < min(8, machine.cores() // 2)):
                running.append(Running.start(out, waiting.pop(0)))
            time.sleep(0.05)
            for done in [r for r in running if r.process.poll() is not None]:
                running.remove(done)
                done.end()
                outcome = outcome_of(out, done.check)
                if not outcome:
                    outcome = Outcome("failed", file_of(out, done.check, ".log").read_text(errors="replace")[-300:])
                    record(out, done.check, outcome)
                print(f"{outcome.status:8}{done.check}", flush=True)
        if running and running[0].check == checks[0]:
            record(out, checks[0], Outcome("failed", "it took all of --minutes"))
    finally:
        for cut in running:
            cut.end()


def report_speed(outcomes: dict[str, Outcome | None], is_judged: bool) -> bool:
    """Reports whether no job is slower than its fastest peer."""
    trainers, holds = (OURS, OURS_IN_ANY_ORDER, *PEERS), True
    heading("Milliseconds a step", "job", "precision", *trainers, "speed against the fastest peer")
    for name in JOBS:
        for precision in PRECISIONS:
            found = {trainer: outcomes.get(f"speed/{name}/{precision}/{trainer}") for trainer in trainers}
            ms = {trainer: outcome.step_ms for trainer, outcome in found.items() if outcome and outcome.step_ms}
            peers, verdict = [ms[peer] for peer in PEERS if peer in ms], "-"
            if peers and OURS in ms:
                is_missed = is_judged and min(peers) < ms[OURS]
                verdict = f"{min(peers) / ms[OURS]:.2f}x" + (" (missed)" if is_missed else "")
                holds = holds and not is_missed
            row(name, precision, *(ms.get(trainer, "-") for trainer in trainers), verdict)
    return holds


def report(setting: Setting, checks: list[str]) -> int:
    outcomes = {check: outcome_of(setting.out, check) for check in checks}
    statuses = {check: outcome.status if outcome else "left" for check, outcome in outcomes.items()}
    columns = ("passed", "failed", "skipped", "left")
    heading("Checks", "part", *columns)
    for part in PARTS:
        if own := [status for check, status in statuses.items() if check.startswith(part)]:
            row(part, *map(own.count, columns))
    heading(f"Remarks; the logs are in {setting.out / 'results'}", "check", "result", "remark")
    for check, outcome in outcomes.items():
        if outcome and outcome.remark and not re.fullmatch(r"[1-9]\d* passed", outcome.remark):
            row(check, outcome.status, " ".join(outcome.remark.split())[:400])
    is_fast = not any(check.startswith("speed") for check in checks) or report_speed(outcomes, not setting.small)
    if "failed" in statuses.values() or not is_fast:
        return 1
    return 3 if "left" in statuses.values() else 0


def main() -> int:
    args = parse_arguments()
    deadline = time.monotonic() + 60 * args.minutes
    if args.check:
        run_check(args.out, args.check)
        return 0
    if args.pack:
        pack(args.pack)
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the checks end too
    setting = prepare(args)
    checks = [check for name in args.names or PARTS for check in all_checks(args.small) if check.startswith(name)]
    checks = list(dict.fromkeys(checks))
    known = {check: outcome_of(setting.out, check) for check in checks}
    due = [check for check, outcome in known.items() if not outcome or args.again and outcome.status != "passed"]
    run_checks(setting.out, due, deadline)
    return report(setting, checks)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError, tarfile.TarError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("interrupted; the same command goes on from here")
