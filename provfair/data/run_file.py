"""The run file: one NPZ archive that opens with plain `numpy.load` and holds no pickle."""

import json
import math
import os
import zipfile
import zlib
from contextlib import closing
from typing import BinaryIO, cast

import numpy as np

from provfair.core.errors import InputError
from provfair.data.run import Run
from provfair.data.run_layout import FORMAT_VERSION, from_arrays, to_arrays
from provfair.files.atomic import atomic_write
from provfair.files.source import Input, Source, as_input
from provfair.runtime.storage import release

# Runs are written uncompressed. Compressing one afterwards gains far less than this.
_MAX_COMPRESSION_RATIO = 200
_ARCHIVE_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError
_CONTENT_ERRORS = LookupError, SyntaxError, TypeError, ValueError


def save(run: Run, path: str | os.PathLike[str]) -> None:
    with atomic_write(path) as file:
        write(run, file)


def write(run: Run, file: BinaryIO) -> None:
    """Write front to back. Unlike `np.savez`, this leaves no valid archive behind when it is interrupted."""
    with closing(_Unseekable(file)) as stream:
        archive = zipfile.ZipFile(cast(BinaryIO, stream), "w")
        for name, array in to_arrays(run).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asanyarray(array), allow_pickle=False)
            release(array)
        archive.close()


class _Unseekable:
    """Keeps `zipfile` from seeking back: a file in append mode, or a pipe on Windows, only pretends to."""

    def __init__(self, file: BinaryIO) -> None:
        self._file: BinaryIO | None = file

    def write(self, data: bytes) -> int:
        return len(data) if self._file is None else self._file.write(data)

    def flush(self) -> None:
        if self._file is not None:
            self._file.flush()

    def close(self) -> None:
        """Discard later writes, since an unfinished archive writes its directory when it is collected."""
        self._file = None


def load(source: Run | Source) -> Run:
    """Open a run file, as written by `Run.save` or by a command's `-o`.

    Args:
        source: a path or a binary file. A `Run` is returned as it is.

    Returns:
        The run. A file that is damaged, or is not a run, raises `InputError`.

    Example:
        >>> load("trained.npz").stages[-1].name  # doctest: +SKIP
        'train'
    """
    if isinstance(source, Run):
        return source
    given = as_input(source)
    if given.is_policy:
        raise InputError(f"{given.name} is a policy, and not a run. `provfair apply` and `inspect` read one.")
    if not given.is_run:
        raise InputError(f"{given.name} is not a run. Make one from interactions with `provfair prepare`.")
    try:
        with given.open() as file:
            _check_archive(file, given)
            file.seek(0)
            with np.load(file, allow_pickle=False) as arrays:
                header = json.loads(arrays["header"].tobytes())
                if header["format_version"] > FORMAT_VERSION:
                    raise InputError(
                        f"{given.name} has run format {header['format_version']}, and this provfair reads "
                        f"up to {FORMAT_VERSION}. Upgrade provfair."
                    )
                return from_arrays(arrays, header)
    except (*_ARCHIVE_ERRORS, *_CONTENT_ERRORS) as error:
        raise InputError(
            f"{given.name} is cut off or damaged ({error}). Run the stage that made it again."
        ) from error


def _check_archive(file: BinaryIO, given: Input) -> None:
    """Refuse foreign archives, and arrays that claim more bytes than there are, before any is read."""
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        if "header.npy" not in archive.namelist():
            raise InputError(
                f"{given.name} is a ZIP archive, but not a provfair run. "
                "If it is a spreadsheet or holds a table, save that as CSV."
            )
        if sum(entry.file_size for entry in archive.infolist()) > size * _MAX_COMPRESSION_RATIO:
            raise ValueError("it claims far more data than it holds")
        for entry in archive.infolist():
            with archive.open(entry) as member:
                np.lib.format.read_magic(member)
                shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            if math.prod(shape) * max(dtype.itemsize, 1) > entry.file_size:
                raise ValueError(f"{entry.filename} claims more data than it holds")
