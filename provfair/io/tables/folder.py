"""Which files of a folder are the parts of its table, and what their folders' names add to them."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from provfair.core.errors import InputError
from provfair.core.text import quoted
from provfair.files.source import NOT_DATA, PARQUET_ENDINGS, PARQUET_SIGNATURE, Input

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_EXPORT = "Read the table with {}, and write the rows to a plain Parquet file outside it."
# These formats keep deleted and replaced rows on disk, and only their logs say which are live.
_TABLE_LOGS = {
    "a Delta Lake": ("_delta_log", "Name the table's own folder."),
    "an Iceberg": ("metadata/[v0-9]*.metadata.json*", _EXPORT.format("polars.scan_iceberg")),
    "a Hudi": (".hoodie", _EXPORT.format("Spark")),
}


def parts_in(folder: Path) -> list[Path]:
    """The parts in order, relative to the folder. No file that may hold rows is left out."""
    for above in folder.resolve().parents:
        _refuse_logged_table(above, folder)
    try:
        parts = [path.relative_to(folder) for path in _files(folder, folder, set()) if _is_part(path)]
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if not parts:
        raise InputError(f"{folder} is a folder with no parts of a table in it. Name a file.")
    others = [part for part in parts if not _is_parquet(folder / part)]
    if others and len(others) < len(parts):
        raise InputError(
            f"{folder / others[0]} is not Parquet, as other parts of the folder are. If it holds rows of "
            "that table, save it as Parquet. If not, move it out, or rename it "
            f"{quoted('_' + others[0].name)}. To read one file, name it."
        )
    return parts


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
        if not path.is_dir():
            yield path
        elif not path.name.startswith((".", "_temporary")):
            for file in _files(path, given, seen):
                if not _is_hidden(path):
                    yield file
                elif file.suffix.lower() in PARQUET_ENDINGS:
                    raise _hidden_part(path)


def _is_part(path: Path) -> bool:
    if _is_hidden(path):
        if path.suffix.lower() in PARQUET_ENDINGS and Input(path.name, path).starts_with(PARQUET_SIGNATURE):
            raise _hidden_part(path)
        return False
    return _is_parquet(path) or (not NOT_DATA.fullmatch(path.name) and path.stat().st_size > 0)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET_ENDINGS or Input(path.name, path).starts_with(PARQUET_SIGNATURE)


def _is_hidden(path: Path) -> bool:
    """Markers and checksums, as Spark names them. `_day=1` is a partition."""
    return path.name[0] in "._" and not ("=" in path.name and path.is_dir())


def _hidden_part(path: Path) -> InputError:
    return InputError(
        f"{path} holds Parquet data, under a name that hides it from Spark and Hive. If it belongs to the "
        f"table, remove the leading {quoted(path.name[0])}. If not, move it out."
    )


def _refuse_logged_table(folder: Path, given: Path) -> None:
    for kind, (log, remedy) in _TABLE_LOGS.items():
        if any(folder.glob(log)):
            place = f"{given} is" if folder == given else f"{given} overlaps {folder}, which is"
            raise InputError(
                f"{place} {kind} table. Its Parquet files may include deleted or replaced rows, and provfair "
                f"does not read the log that says which from here. {remedy}"
            )
