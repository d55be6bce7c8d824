"""Timing, and one row of the comparison."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

THREADS = 2
PROVFAIR = str(Path(sys.executable).with_name("provfair"))


@dataclass(frozen=True)
class Row:
    """`ratio` should be at least `goal`, or at most if `at_most`. A row with no goal is there for scale."""

    work: str
    ours: str
    against: str
    ratio: float
    goal: float | None = None
    at_most: bool = False

    def __str__(self) -> str:
        verdict = ""
        if self.goal is not None:
            met = self.ratio <= self.goal if self.at_most else self.ratio >= self.goal
            verdict = f"{'≤' if self.at_most else '≥'} {self.goal:g}: {'met' if met else '**missed**'}"
        return f"| {self.work} | {self.ours} | {self.against} | {self.ratio:,.2f} | {verdict} |"


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The fastest of a few runs, which also leaves out compiling."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def seconds_and_gigabytes(*command: str, **environment: str) -> tuple[float, float]:
    """A process's time on the clock, and its peak memory."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * bytes_per_unit / 1e9
