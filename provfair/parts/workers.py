"""Who does the work on each piece and shard, and the temporary folder that they share."""

import os
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from provfair.core.errors import OptionError, ProvfairError
from provfair.core.progress import Progress, Update
from provfair.core.spelling import option
from provfair.parts.options import PieceOptions
from provfair.runtime.executors import capacity_of, executor_for
from provfair.runtime.jit import available_threads

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_MOST_LOCAL_TASKS = 4  # Each holds a piece, so this bounds memory on a machine of many cores.
_QUEUED_PER_TASK = 4


@dataclass(frozen=True)
class Scratch:
    """The temporary folder. No file is written twice, so a task that is run again disturbs nothing."""

    folder: Path

    def new_file(self) -> Path:
        return self.folder / os.urandom(12).hex()

    def store(self, array: NDArray[Any]) -> Path:
        with (path := self.new_file()).open("xb") as file:
            np.save(file, array)
        return path

    @contextmanager
    def in_use(self) -> Iterator[None]:
        if not os.access(self.folder, os.W_OK):
            raise OptionError(
                f"A worker cannot write to {self.folder}. Give {option('scratch')} a folder that this "
                "machine and every worker see under the same path, as the same user."
            )
        try:
            yield
        except OSError as error:
            raise _unusable(self.folder.parent, error) from error


def fetch(path: Path) -> NDArray[Any]:
    """A stored array. It is mapped, so only what is used is read."""
    return np.asarray(np.load(path, mmap_mode="c"))


@dataclass(frozen=True, eq=False)
class Workers:
    executor: Executor
    capacity: int
    scratch: Scratch
    progress: Progress

    def map(self, task: str, work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> Iterator[Result]:
        """Results come in order, so neither sums nor the first error depend on who did the work."""
        queued: deque[Future[Result]] = deque()
        try:
            for done in range(len(pieces)):
                self.progress(Update(task, done, len(pieces)))
                for piece in pieces[done + len(queued) : done + _QUEUED_PER_TASK * self.capacity]:
                    queued.append(self.executor.submit(_attempt, self.scratch, work, piece))
                yield queued.popleft().result()
        finally:
            for future in queued:
                future.cancel()


@contextmanager
def workers_for(options: PieceOptions, progress: Progress) -> Iterator[Workers]:
    """Threads, or the cluster's workers. However the work ends, the temporary folder is removed."""
    tasks = min(available_threads(), _MOST_LOCAL_TASKS)
    with _scratch_in(options.scratch) as scratch:
        if options.cluster is not None:
            with executor_for(options.cluster, tasks) as executor:
                yield Workers(executor, capacity_of(executor), scratch, progress)
            return
        threads = ThreadPoolExecutor(tasks)
        try:
            yield Workers(threads, tasks, scratch, progress)
        finally:
            threads.shutdown(cancel_futures=True)


@contextmanager
def _scratch_in(parent: str | os.PathLike[str] | None) -> Iterator[Scratch]:
    try:
        outer = Path(tempfile.mkdtemp(prefix="provfair-", dir=parent)).absolute()
    except OSError as error:
        raise _unusable(parent or tempfile.gettempdir(), error) from error
    folder = outer / "shards"
    try:
        folder.mkdir()
        yield Scratch(folder)
    finally:
        # A cluster may still be running a task. Once the folder has another name, it cannot add a file.
        with suppress(OSError):
            folder.rename(outer / "ended")
        shutil.rmtree(outer, ignore_errors=True)


def _attempt(scratch: Scratch, work: Callable[[Piece], Result], piece: Piece) -> Result:
    with scratch.in_use():
        return work(piece)


def _unusable(folder: str | os.PathLike[str], error: OSError) -> ProvfairError:
    return ProvfairError(
        f"Cannot keep temporary files in {os.fspath(folder)}: {error.strerror or error}. Give "
        f"{option('scratch')} another folder, with room for them."
    )
