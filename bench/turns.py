"""Times commands under the same noise, by letting them take short turns on the machine."""

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

TURN_SECONDS = 0.1


class Runner:
    def __init__(self, command: Sequence[str | Path]) -> None:
        self.command, self.seconds = command, 0.0
        self.child: subprocess.Popen[bytes] | None = None
        self.ended = -1  # a pipe that closes when the child exits

    def take_turn(self) -> bool:
        """Reports whether the command needs another."""
        start = time.perf_counter()
        if self.child is None:
            self.ended, held = os.pipe()
            quiet = subprocess.DEVNULL
            self.child = subprocess.Popen(self.command, stdout=quiet, stderr=quiet, pass_fds=[held])
            os.close(held)
        self.child.send_signal(signal.SIGCONT)
        running = not select.select([self.ended], [], [], TURN_SECONDS)[0]
        if running:
            self.child.send_signal(signal.SIGSTOP)
        elif self.child.wait():
            sys.exit(f"{' '.join(map(str, self.command))} failed")
        self.seconds += time.perf_counter() - start
        return running

    def close(self) -> None:
        if self.child is not None:
            self.child.kill()
            self.child.wait()
            os.close(self.ended)


def take_turns(commands: Sequence[Sequence[str | Path]]) -> list[float]:
    """Returns the seconds that each command ran for."""
    runners = [Runner(command) for command in commands]
    try:
        running = runners
        while running:
            running = [runner for runner in running if runner.take_turn()]
    finally:
        for runner in runners:
            runner.close()
    return [runner.seconds for runner in runners]
