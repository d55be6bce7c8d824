"""Timing of calls and of whole processes, and one row of the comparison."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

THREADS = 2
PROVFAIR = str(Path(sys.executable).with_name("provfair"))
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Row:
    """`ratio` is provfair's figure divided by the one that it is set against."""

    work: str
    ours: str
    against: str
    ratio: float

    def __str__(self) -> str:
        return f"| {self.work} | {self.ours} | {self.against} | {self.ratio:.3g} |"


@dataclass(frozen=True, order=True)
class Usage:
    """What one process took and printed. Sizes are peaks, in gigabytes."""

    seconds: float
    cpu_seconds: float
    memory: float
    temporary_files: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.memory:.2f} GB"


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The fastest of a few runs, which also leaves out compiling."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(
    command: Command, cwd: Path | None = None, scratch: Path | None = None, **environment: str
) -> Usage:
    """Run a command to its end. With `scratch`, also watch the size of its files in that folder.

    A child's peak memory starts at its parent's, so this file runs as a small process in between.
    """
    launcher = [sys.executable, "-I", __file__, scratch.resolve() if scratch else "", *command]
    return Usage(*json.loads(subprocess.check_output(launcher, cwd=cwd, env=os.environ | environment)))


def side_by_side(*commands: Command, cwd: Path | None = None, repeats: int = 3) -> list[Usage]:
    """Each command's fastest run. They take turns, so that a slow spell of the machine affects all alike."""
    rounds = [[measure(command, cwd) for command in commands] for _ in range(repeats)]
    return [min(runs) for runs in zip(*rounds, strict=True)]


def _bytes_in(folder: Path, pid: int) -> int:
    """The folder's files, and those without a name that the process has open there, which Linux shows."""
    sizes = {}
    with suppress(OSError):  # files come and go while they are listed
        for path in (*folder.rglob("*"), *Path(f"/proc/{pid}/fd").glob("*")):
            with suppress(OSError):
                if path.is_file() and path.resolve().is_relative_to(folder):
                    sizes[path.stat().st_ino] = path.stat().st_size
    return sum(sizes.values())


def _launch(scratch: str, *command: str) -> None:
    start, sizes, ended = time.perf_counter(), [0], Event()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def watch() -> None:
        while scratch and not ended.wait(0.1):
            sizes.append(_bytes_in(Path(scratch), process.pid))

    Thread(target=watch).start()
    try:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    finally:
        ended.set()
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    memory = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    times = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(json.dumps([*times, memory / 1e9, max(sizes) / 1e9, output]))


if __name__ == "__main__":
    _launch(*sys.argv[1:])
