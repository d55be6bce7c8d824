"""Paths that name an open file descriptor, such as /dev/stdout and /dev/fd/3."""

import os
import re
from pathlib import Path
from typing import NamedTuple

# Linux keeps descriptors under /proc, and macOS in /dev/fd.
_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d{1,9})")
_MAX_LINKS = 40


class Descriptor(NamedTuple):
    number: int
    is_ours: bool
    """False for another process's descriptor, such as /proc/1/fd/1 in a container."""


def descriptor_at(path: str | os.PathLike[str]) -> Descriptor | None:
    """The descriptor that a path names, if any."""
    # Follow links one at a time, since the last one leads from the descriptor to the file that it has open.
    step = Path(path)
    for _ in range(_MAX_LINKS):
        step = Path(os.path.realpath(step.parent), step.name)
        if found := _DESCRIPTOR.fullmatch(str(step)):
            is_ours = found["process"] in (None, Path(os.path.realpath("/proc/self")).name)
            return Descriptor(int(found["number"]), is_ours)
        if not step.is_symlink():
            break
        step = step.parent / step.readlink()
    return None
