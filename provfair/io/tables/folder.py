"""Which files of a folder are the parts of its table, and what their folders' names add to them."""

import filecmp
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from provfair.core.errors import InputError
from provfair.core.text import quoted
from provfair.files.source import MARKER, PARQUET_ENDINGS, PARQUET_SIGNATURE, Input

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
