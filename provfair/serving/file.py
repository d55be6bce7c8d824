"""The policy file: one JSON object that names its kind and format."""

import json
import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

from provfair.core.errors import InputError
from provfair.core.limits import MAX_POLICY_BYTES
from provfair.core.spelling import option
from provfair.files.atomic import atomic_write
from provfair.files.source import POLICY_KIND as KIND
from provfair.serving.document import DamagedError, Document, Fields

Result = TypeVar("Result")

FORMAT = 1

_LIMIT = f"the limit of {MAX_POLICY_BYTES >> 20} MiB for a policy"
MAKE_ONE = f"`provfair rerank` writes one with {option('save_policy', 'FILE')}."
_CHUNK_BYTES = 2**22
_CHECKED = re.compile(rb'\{"kind":"%b","format":\d+,"crc32":(\d{1,20}),' % KIND.encode())
"""The checksum is over bytes, so it says nothing of a file that was laid out anew."""


def dumps(document: Document) -> bytes:
    rest = json.dumps(document, separators=(",", ":"), allow_nan=False).encode()[1:]
    return b'{"kind":"%b","format":%d,"crc32":%d,%b\n' % (KIND.encode(), FORMAT, zlib.crc32(rest), rest)


def write(document: Document, path: str | os.PathLike[str]) -> None:
    if len(content := dumps(document)) > MAX_POLICY_BYTES:
        raise InputError(
            f"Cannot write {os.fspath(path)}: it would be past {_LIMIT}. Forget removed items, or use a "
            "smaller catalog."
        )
    with atomic_write(path) as file:
        file.write(content)


def read(path: str | os.PathLike[str], build: Callable[[Fields], Result]) -> Result:
    return loads(_content(Path(path)), os.fspath(path), build)


def loads(content: bytes | bytearray, name: str, build: Callable[[Fields], Result]) -> Result:
    try:
        document = json.loads(content, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        if KIND.encode() in content[:100]:
            raise InputError(f"{name} is damaged or cut short: {error}. Restore it, or fit again.") from None
        document = None
    if not isinstance(document, dict) or document.get("kind") != KIND:
        raise InputError(f"{name} is not a policy file. {MAKE_ONE}")
    try:
        fields = Fields(document)
        if (version := fields.integer("format", low=1)) > FORMAT:
            raise InputError(
                f"{name} is a policy of format {version}, and this provfair reads up to {FORMAT}. Upgrade it."
            )
        built = build(fields)
    except DamagedError as error:
        raise InputError(f"{name} is damaged: {error}. Restore it, or fit again.") from None
    if (head := _CHECKED.match(content)) and int(head[1]) != zlib.crc32(content[head.end() :].rstrip()):
        raise InputError(
            f"{name} has changed since it was saved. Restore it or, if you edited it, set its crc32 to null."
        )
    return built


def _content(path: Path) -> bytearray:
    content = bytearray()
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            while max(size, len(content)) <= MAX_POLICY_BYTES:
                if not (chunk := file.read(_CHUNK_BYTES)):
                    return content
                content += chunk
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    raise InputError(f"{path} is past {_LIMIT}.")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")
