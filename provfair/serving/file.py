"""The policy file: one JSON object that names its kind and format."""

import json
import os
import re
import zlib
from functools import partial
from itertools import islice
from typing import NoReturn

from provfair.core.errors import InputError
from provfair.core.limits import MAX_POLICY_BYTES
from provfair.core.spelling import option
from provfair.data.fields import DamagedError, Document, Stored, load
from provfair.files.atomic import atomic_write
from provfair.files.source import POLICY_KIND as KIND
from provfair.files.source import Input
from provfair.serving import format1
from provfair.serving.engine import Engine, PolicyRecord

FORMAT = 2

_LIMIT = f"the limit of {MAX_POLICY_BYTES >> 20} MiB for a policy"
_MAKE_ONE = f"`provfair rerank` writes one with {option('save_policy', 'FILE')}."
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


def loads(content: bytes, name: str) -> Engine:
    try:
        document = json.loads(content, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        if KIND.encode() in content[:100]:
            raise InputError(f"{name} is damaged or cut short: {error}. Restore it, or fit again.") from None
        document = None
    if not isinstance(document, dict) or document.get("kind") != KIND:
        raise InputError(f"{name} is not a policy file. {_MAKE_ONE}")
    try:
        if (version := load(int, document.get("format"), "format", Stored(1))) > FORMAT:
            raise InputError(
                f"{name} is a policy of format {version}, and this provfair reads up to {FORMAT}. Upgrade it."
            )
        engine = format1.upgraded(document) if version == 1 else Engine(load(PolicyRecord, document))
    except DamagedError as error:
        raise InputError(f"{name} is damaged: {error}. Restore it, or fit again.") from None
    if (head := _CHECKED.match(content)) and int(head[1]) != zlib.crc32(content[head.end() :].rstrip()):
        raise InputError(
            f"{name} has changed since it was saved. Restore it or, if you edited it, set its crc32 to null."
        )
    return engine


def content_of(source: Input) -> bytes:
    try:
        with source.open() as file:
            content = b"".join(
                islice(iter(partial(file.read, _CHUNK_BYTES), b""), MAX_POLICY_BYTES // _CHUNK_BYTES + 1)
            )
    except OSError as error:
        raise InputError(f"Cannot read {source.name}: {error.strerror}.") from error
    if len(content) > MAX_POLICY_BYTES:
        raise InputError(f"{source.name} is past {_LIMIT}.")
    return content


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")
