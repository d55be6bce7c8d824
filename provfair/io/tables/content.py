"""The bytes of a table: unpacked, within the limits, and as UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import math
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO

import charset_normalizer

from provfair.core import limits
from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.files.source import Input

_UNPACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_GARBLED = 0.5
_ASCII_SAMPLE_BYTES = 2**16  # More of it tells nothing more.


def first_bytes(source: Input) -> bytes:
    with source.open() as file:
        return file.read(8)


def read_text(source: Input, encoding: str | None) -> tuple[bytes, str]:
    """The text as UTF-8 with Unix line ends and no byte-order mark, and the encoding that it had."""
    raw = _unpacked(source)
    is_ascii = raw.isascii()
    encoding = encoding or _encoding_of(raw[:_ASCII_SAMPLE_BYTES] if is_ascii else raw, source.name)
    text = raw if encoding == "utf_8" and is_ascii else _recoded(raw, encoding, source.name)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if (nul := text.find(b"\0")) >= 0:
        line = text.count(b"\n", 0, nul) + 1
        raise InputError(
            f"{source.name}, line {line}: there is a NUL byte, so this is not a text table. If it is UTF-16 "
            f"without a byte-order mark, give {option('encoding', 'utf-16-le')}."
        )
    return text.removeprefix(codecs.BOM_UTF8), codecs.lookup(encoding).name


def _unpacked(source: Input) -> bytes:
    start = first_bytes(source)
    unpack = next((unpack for mark, unpack in _UNPACKERS.items() if start.startswith(mark)), None)
    try:
        with source.open() as file:
            _check_size(file.seek(0, io.SEEK_END), source.name)
            file.seek(0)
            stream: BinaryIO = unpack(file) if unpack else file
            _check_limits(stream, source.name)
            stream.seek(0)
            return stream.read()
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{source.name} is damaged or cut off: {error}.") from error


def _check_limits(stream: BinaryIO, name: str) -> None:
    """A pass of its own, so that a file past a limit is never held in memory."""
    line, open_bytes = 1, 0
    # A chunk is no longer than the longest line, so only a line that spans chunks can be too long.
    while chunk := stream.read(limits.MAX_LINE_BYTES):
        ends = [end for mark in b"\n\r" for end in (chunk.find(mark), chunk.rfind(mark)) if end >= 0]
        if open_bytes + min(ends, default=len(chunk)) > limits.MAX_LINE_BYTES:
            raise InputError(
                f"{name}, line {line}: the line is past the limit of {limits.MAX_LINE_BYTES >> 20} MiB. "
                "A table has one row on each line."
            )
        line += chunk.count(b"\n")
        open_bytes = len(chunk) - max(ends) - 1 if ends else open_bytes + len(chunk)
        _check_size(stream.tell(), name)


def _check_size(size: int, name: str) -> None:
    if size > limits.MAX_TABLE_BYTES:
        raise InputError(
            f"{name} is past the limit of {limits.MAX_TABLE_BYTES >> 30} GiB of text for one table. "
            "Save it as Parquet."
        )


def _encoding_of(raw: bytes, name: str) -> str:
    # Tables look messy to a detector of prose. Mess counts only against cp1252, which decodes almost all.
    matches = charset_normalizer.from_bytes(
        raw, cp_isolation=_ENCODINGS, preemptive_behaviour=False, threshold=math.inf
    )
    fitting = [match.encoding for match in matches if match.encoding != "cp1252" or match.chaos < _GARBLED]
    if not fitting:
        raise InputError(
            f"{name} is not Parquet, nor text in UTF-8, UTF-16 or cp1252. If it is text, name its encoding "
            f"with {option('encoding')}."
        )
    return min(fitting, key=_ENCODINGS.index)


def _recoded(raw: bytes, encoding: str, name: str) -> bytes:
    try:
        return raw.decode(encoding).encode()
    except LookupError:
        raise OptionError(
            f"{option('encoding')} names {quoted(encoding)}, which is no known encoding."
        ) from None
    except UnicodeError as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{name}, line {line}: this is not {encoding} text. Check {option('encoding')}."
        ) from None
