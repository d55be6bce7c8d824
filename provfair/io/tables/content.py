"""The bytes of a table: which files of a folder are its parts, unpacked, within the limits, and as UTF-8."""

import codecs
import filecmp
import io
import lzma
import math
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import numpy as np

from provfair.core import limits
from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.files.source import MARKER, PARQUET_ENDINGS, PARQUET_SIGNATURE, ZIP_SIGNATURE, Input

CHUNK_BYTES = 2**23

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_COMPRESSORS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY": "bz2", rb"\xfd7zXZ": "lzma", rb"\x28\xb5\x2f\xfd": _ZSTD}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BOM = "\ufeff"  # Files that were joined end to end have one each.
_GARBLED = 0.5
_NOT_MEMBERS = re.compile(r"(^|/)(\.|__MACOSX/)|/$")

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_EXPORT = "Read the table with {}, and write the rows to a plain Parquet file outside it."
# These formats keep deleted and replaced rows on disk, and only their logs say which are live.
_TABLE_LOGS = {
    "a Delta Lake": ("_delta_log", "Name the table's own folder."),
    "an Iceberg": ("metadata/[v0-9]*.metadata.json*", _EXPORT.format("polars.scan_iceberg")),
    "a Hudi": (".hoodie", _EXPORT.format("Spark")),
    "a Spark streaming": ("_spark_metadata", _EXPORT.format("Spark")),
}
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zst|zip|snappy)$")
# After its ending, a rotated log has a number or a date.
_TABLE_ENDING = re.compile(
    r"(?i).*\.([ct]sv|txt|dat|log|(nd)?jsonl?|parquet|pq|arrows?|feather|ipc|xls[xb]?|ods)([-._][-._\dT]+)?"
)
_LEAST_COPY_BYTES = 4_096  # Smaller parts may be alike by chance, as empty ones are.


@dataclass(frozen=True)
class TextBlock:
    """Whole lines of UTF-8 with Unix line ends. `encoding` is the one that the file has shown so far."""

    content: bytes
    first_line: int
    encoding: str
    is_last: bool


@contextmanager
def unpacked(source: Input) -> Iterator[IO[bytes]]:
    """The content of a plain file, a compressed one, or a ZIP archive of one file."""
    with source.open() as file:
        start = file.read(8)
        file.seek(0)
        name = next((name for mark, name in _COMPRESSORS.items() if re.match(mark, start)), None)
        library = import_module(name) if name else None
        try:
            if library:
                stream = library.open(file)
                # Python's readers of bzip2 and xz otherwise ignore whatever follows the last whole stream.
                stream._buffer.raw._trailing_error = ()
                yield stream
            elif start.startswith(ZIP_SIGNATURE):
                with zipfile.ZipFile(file) as archive:
                    yield _only_member(archive, source.name)
            else:
                yield file
        except (*_DAMAGE, getattr(library, "ZstdError", OSError)) as error:
            raise InputError(
                f"{source.name} is damaged or cut off, or has bytes after its end: {error}."
            ) from error


def check_unpacked_size(source: Input) -> None:
    """Refuse a table that unpacks to more than the limit, in a separate pass before any parsing."""
    with unpacked(source) as stream:
        size = stream.seek(0, io.SEEK_END) if isinstance(stream, io.BufferedReader | io.BytesIO) else 0
        while size <= limits.MAX_TABLE_BYTES and (block := stream.read(CHUNK_BYTES)):
            size += len(block)
    check_size(size, source.name)


def check_size(size: int, name: str) -> None:
    if size > limits.MAX_TABLE_BYTES:
        raise InputError(
            f"{name} is past the limit of {limits.MAX_TABLE_BYTES >> 30} GiB for one unpacked table. "
            "Save it as Parquet, or as several files in a folder."
        )


def _only_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    members = [member for member in archive.namelist() if not _NOT_MEMBERS.search(member)]
    if min(member.header_offset for member in archive.infolist()):
        raise InputError(f"{name} is several ZIP archives joined end to end. Put them in a folder instead.")
    if len(members) != 1:
        raise InputError(
            f"{name} is a ZIP archive of {count(len(members), 'file')}, such as {sample(members)}. "
            "Unpack it, and name the one that holds the table."
        )
    try:
        return archive.open(members[0])
    except (RuntimeError, NotImplementedError) as error:  # a password, or a rare compression method
        raise InputError(f"Cannot unpack {name}: {error}.") from error


def text_blocks(source: Input, encoding: str | None, limit_lines: bool) -> Iterator[TextBlock]:
    name, size = source.name, min(CHUNK_BYTES, limits.MAX_LINE_BYTES) if limit_lines else -1
    decoder = _decoder(encoding) if encoding else None
    line, rest = 1, b""
    with unpacked(source) as stream:
        raw = _read(stream, size)
        while raw:
            following = _read(stream, size)
            if decoder is None and not (raw.isascii() and b"\0" not in raw):
                encoding = _encoding_of(raw, name, is_whole=not following)
                decoder = _decoder(encoding)
            try:
                text = rest + (
                    decoder.decode(raw, not following).replace(_BOM, "").encode() if decoder else raw
                )
            except UnicodeError as error:
                line += (rest + raw[: getattr(error, "start", 0)]).count(b"\n")
                raise InputError(
                    f"{name}, line {line}: this is not {encoding} text. Check {option('encoding')}."
                ) from None
            text, rest = _whole_lines(text, name, line) if following else (_unix_lines(text, name, line), b"")
            if limit_lines:
                _check_line_lengths(text or rest, name, line)
            if text or not following:
                yield TextBlock(text, line, codecs.lookup(encoding or "ascii").name, not following)
            line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
            raw = following


def _read(stream: IO[bytes], size: int) -> bytes:
    """Read a block and try to finish its last line, which saves splitting and rejoining it later."""
    return stream.read(size) + stream.readline(size // 64)


def _whole_lines(text: bytes, name: str, line: int) -> tuple[bytes, bytes]:
    """The lines that are complete, and the rest. A cell in quotes may span lines, and is kept whole."""
    end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
    whole = _unix_lines(text[:end], name, line)
    is_in_quotes = b'"' in whole and whole.count(b'"') % 2 and end <= 2 * limits.MAX_LINE_BYTES
    return (whole, text[end:]) if end and not is_in_quotes else (b"", text)


def _unix_lines(text: bytes, name: str, line: int) -> bytes:
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if (nul := text.find(b"\0")) >= 0:
        line += text.count(b"\n", 0, nul)
        raise InputError(
            f"{name}, line {line}: there is a NUL byte, so this is not a text table. If it is "
            f"UTF-16 without a byte-order mark, give {option('encoding', 'utf-16-le')}."
        )
    return text


def _check_line_lengths(text: bytes, name: str, line: int) -> None:
    # Jumping to the last line end within the limit finds a longer line without looking at every one.
    start = 0
    while len(text) - start > limits.MAX_LINE_BYTES:
        end = text.rfind(b"\n", start, start + limits.MAX_LINE_BYTES + 1)
        if end < 0:
            line += text.count(b"\n", 0, start)
            raise InputError(
                f"{name}, line {line}: the line is past the limit of {limits.MAX_LINE_BYTES >> 20} MiB. "
                "A table has one row on each line."
            )
        start = end + 1


def _encoding_of(raw: bytes, name: str, is_whole: bool) -> str:
    import charset_normalizer

    if not is_whole:  # The block may end inside a character.
        raw = raw[: len(raw) // 2 * 2] if b"\0" in raw else raw.rstrip(bytes(range(128, 256))) or raw
    # The detector expects prose, so its mess score counts only against cp1252, which decodes anything.
    matches = charset_normalizer.from_bytes(
        raw, cp_isolation=_ENCODINGS, preemptive_behaviour=False, threshold=math.inf
    )
    fitting = [match.encoding for match in matches if match.encoding != "cp1252" or match.chaos < _GARBLED]
    if not fitting:
        raise InputError(
            f"{name} is not in a table format that provfair reads, nor text in UTF-8, UTF-16 or cp1252. "
            f"If it is text, name its encoding with {option('encoding')}."
        )
    return min(fitting, key=_ENCODINGS.index)


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        b"a".decode(encoding, "ignore")  # refuses codecs that are not for text, such as zip
        return codecs.getincrementaldecoder(encoding)()
    except (LookupError, UnicodeError):
        raise OptionError(
            f"{option('encoding')} names {quoted(encoding)}, which is no known encoding."
        ) from None


def parts_in(folder: Path) -> tuple[list[Path], int]:
    """The parts in order, relative to the folder, and the number of markers and hidden files beside them."""
    for above in folder.resolve().parents:
        _refuse_logged_table(above, folder)
    try:
        files = [path.relative_to(folder) for path in _files(folder, folder, set())]
        parts = [file for file in files if _is_part(folder, file)]
        if not parts:
            raise InputError(f"{folder} is a folder with no parts of a table in it. Name a file.")
        for path, problem in _strays([folder / part for part in parts]):
            raise InputError(
                f"{path} {problem}. If it is no part of the table, move it out, or rename it "
                f"{quoted('.' + path.name)}. To read one file, name it."
            )
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return parts, len(files) - len(parts)


def is_delta_table(folder: Path) -> bool:
    return (folder / "_delta_log").is_dir()


def partition_values(part: Path) -> dict[str, str | None]:
    """The columns that Hive-style folders give a part. They are text, as ids are.

    >>> partition_values(Path("user=007/tag=a%2Fb/part-0.parquet"))
    {'user': '007', 'tag': 'a/b'}
    """
    pairs = (step.split("=", 1) for step in part.parent.parts if "=" in step)
    return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}


def _files(folder: Path, given: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:
        raise InputError(f"{folder} leads to a folder that is already part of {given}. Remove the link.")
    seen.add(folder.resolve())
    _refuse_logged_table(folder, given)
    for path in sorted(folder.iterdir()):
        yield from _files(path, given, seen) if path.is_dir() else [path]


def _is_part(folder: Path, file: Path) -> bool:
    """Spark hides what starts with a dot or an underscore, unless it is a partition such as `_day=1`."""
    path, steps = folder / file, file.parts
    hidden = [step for step in steps if step[0] in "._" and ("=" not in step or step is steps[-1])]
    if not hidden:
        return path.stat().st_size > 0 and (_is_parquet(path) or not MARKER.fullmatch(path.name))
    is_aside = any(step.startswith((".", "_temporary")) for step in hidden)
    if not is_aside and path.suffix.lower() in PARQUET_ENDINGS:
        raise InputError(
            f"{path} holds Parquet data, under a name that hides it from Spark and Hive. If it belongs to "
            "the table, remove the leading '_'. If not, move it out."
        )
    return False


def _strays(parts: list[Path]) -> Iterator[tuple[Path, str]]:
    """The files that are unlike the other parts, or that would give some rows twice, each with its fault."""
    if len(others := [path for path in parts if not _is_parquet(path)]) < len(parts):
        yield from ((path, "is not Parquet, as other parts of the folder are") for path in others)
    unpacked = {path: path.with_name(_COMPRESSED.sub("", path.name)) for path in parts}
    usual = [path for path in parts if _TABLE_ENDING.fullmatch(unpacked[path].name)]
    by_size: dict[tuple[object, ...], list[Path]] = {}
    for path, plain in unpacked.items():
        is_odd = re.search(r"\.[^\d.]*$|~$", plain.name) and not _TABLE_ENDING.fullmatch(plain.name)
        if is_odd and (usual or plain.with_name(plain.stem.rstrip("~") or "~") in unpacked):
            yield path, "does not end as the other parts do, so it may be a backup or an unfinished file"
        if plain != path and plain in unpacked:
            yield path, f"seems to be {plain.name}, compressed"
        alike = by_size.setdefault((size := path.stat().st_size, *partition_values(path).items()), [])
        for other in alike[:3] if size >= _LEAST_COPY_BYTES else ():
            if filecmp.cmp(path, other, shallow=False):
                yield path, f"is a copy of {other}"
        alike.insert(0, path)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET_ENDINGS or Input(path.name, path).starts_with(PARQUET_SIGNATURE)


def _refuse_logged_table(folder: Path, given: Path) -> None:
    for kind, (log, remedy) in _TABLE_LOGS.items():
        if any(folder.glob(log)):
            place = f"{given} is" if folder == given else f"{given} overlaps {folder}, which is"
            raise InputError(
                f"{place} {kind} table. Its files may include deleted or uncommitted rows, and provfair "
                f"does not read the log that says which from here. {remedy}"
            )
