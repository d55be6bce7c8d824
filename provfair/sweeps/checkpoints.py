"""Checkpoints of an unfinished sweep, kept in the user's cache folder until it finishes."""

import hashlib
import json
import os
import shutil
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from provfair import __version__
from provfair.core.errors import ProvfairError
from provfair.data.run import Run
from provfair.data.run_file import load
from provfair.data.run_layout import to_arrays
from provfair.evaluation.result import Measurement
from provfair.files.atomic import atomic_write
from provfair.sweeps.trial import Trial

_ABANDONED_AFTER_SECONDS = 14 * 24 * 3600


@dataclass
class Checkpoints:
    """Trials and trained runs, by the key of their plan. Without a folder, nothing is kept.

    An entry that cannot be written or read is never an error: the work is simply done again.
    """

    folder: Path | None
    unwritable: bool = False

    @classmethod
    def for_sweep(cls, run: Run, options: object) -> "Checkpoints":
        """The checkpoints for exactly this run's content, these options and this version of provfair."""
        digest = hashlib.sha256(repr((__version__, options)).encode())
        for name, values in sorted(to_arrays(run).items()):
            array = np.ascontiguousarray(values)
            digest.update(repr((name, array.dtype.str, array.shape)).encode())
            digest.update(array.data)
        try:
            cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        except RuntimeError:  # no home folder, as for an arbitrary user id in a container
            return cls(None, unwritable=True)
        return cls(Path(cache, "provfair", "sweeps", digest.hexdigest()))

    def trial(self, key: str) -> Trial | None:
        if path := self._path(key, ".json"):
            with suppress(OSError, ValueError, LookupError, TypeError):
                kept = json.loads(path.read_bytes())
                choice, test = (Measurement.from_fields(kept[name]) for name in ("choice", "test"))
                return Trial(choice, test, kept["notes"])
        return None

    def model(self, key: str) -> Run | None:
        if path := self._path(key, ".npz"):
            with suppress(ProvfairError):
                return load(path)
        return None

    def save(self, key: str, result: Trial | Run) -> None:
        path = self._path(key, ".npz" if isinstance(result, Run) else ".json")
        if path is None:
            return
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if isinstance(result, Run):
                result.save(path)
            else:
                with atomic_write(path) as file:
                    file.write(json.dumps(asdict(result)).encode())
        except (OSError, ProvfairError):
            self.unwritable = True

    def drop_model(self, key: str) -> None:
        if path := self._path(key, ".npz"):
            with suppress(OSError):
                path.unlink()

    def discard(self) -> None:
        """Remove these checkpoints, abandoned ones, and the folders that this leaves empty."""
        if self.folder is None:
            return
        shutil.rmtree(self.folder, ignore_errors=True)
        with suppress(OSError):
            for other in self.folder.parent.iterdir():
                if time.time() - other.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    shutil.rmtree(other, ignore_errors=True)
            for folder in self.folder.parents[:2]:
                folder.rmdir()

    def _path(self, key: str, ending: str) -> Path | None:
        return self.folder and self.folder / (hashlib.sha256(key.encode()).hexdigest() + ending)
