"""The SHA-256 of each input, as `sha256sum` gives it."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from provfair.files.source import Input

FOLDER_COMMAND = (
    "find -L . -type f ! -path '*/.*' -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum"
)
"""Gives a folder's digest when it is run in the folder."""

_State = dict[Path, tuple[int, int]]


@dataclass(frozen=True)
class Digest:
    """`sha256` is None if the input changed after it was opened. Only a folder has a number of `files`."""

    name: str
    size: int
    sha256: str | None
    files: int | None = None


class Digests:
    """Notes inputs as they are opened, and hashes them once the work has succeeded."""

    def __init__(self) -> None:
        self._opened: dict[object, Digest | tuple[str, Path, _State | None]] = {}

    def add(self, given: Input) -> None:
        """A pipe is hashed at once, so that its bytes need not be kept. A data frame has no bytes."""
        name, content = given.name, given.content
        if isinstance(content, bytes):
            digest = Digest(name, len(content), hashlib.sha256(content).hexdigest())
            self._opened[digest] = digest
        elif isinstance(content, Path):
            self._opened.setdefault(content, (name, content, _state_of(content)))

    def __iter__(self) -> Iterator[Digest]:
        return (
            opened if isinstance(opened, Digest) else _digest(*opened) for opened in self._opened.values()
        )


def _digest(name: str, path: Path, state: _State | None) -> Digest:
    files, is_folder = state or {}, path.is_dir()
    try:
        sha256 = _of_folder(path, files) if is_folder else _of_file(path)
    except OSError:
        sha256 = None
    # A log may grow while it is measured, and a digest of other bytes would be false evidence.
    is_unchanged = state is not None and _state_of(path) == state
    size = sum(size for size, _ in files.values())
    return Digest(name, size, sha256 if is_unchanged else None, len(files) if is_folder else None)


def _state_of(path: Path) -> _State | None:
    """Each file's size and time of change. None if they cannot be read, which the reader will report."""
    try:
        statuses = {file: file.stat() for file in _files(path, ())}
    except OSError:
        return None
    return {file: (status.st_size, status.st_mtime_ns) for file, status in statuses.items()}


def _files(path: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and (real := path.resolve()) not in above:
        for member in path.iterdir():
            if not member.name.startswith("."):
                yield from _files(member, (*above, real))


def _of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _of_folder(folder: Path, files: _State) -> str:
    """The digest of the lines that `sha256sum` prints for its files, which escape three characters."""
    names = {b"./" + os.fsencode(file.relative_to(folder).as_posix()): file for file in files}
    listing = hashlib.sha256()
    for name in sorted(names):
        escaped = name.replace(b"\\", b"\\\\").replace(b"\n", b"\\n").replace(b"\r", b"\\r")
        if escaped != name:
            listing.update(b"\\")
        listing.update(f"{_of_file(names[name])}  ".encode() + escaped + b"\n")
    return listing.hexdigest()
