"""A sheet of an Excel or OpenDocument workbook, as the CSV that a spreadsheet would save."""

import csv
import io
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from typing import get_args

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_SHEET_CELLS
from provfair.core.spelling import option
from provfair.core.text import sample
from provfair.files.source import ZIP_SIGNATURE, Input
from provfair.io.tables.columns import Kind
from provfair.io.tables.content import check_size

_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_WORKBOOK_FILES = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="[^"]*?([A-Z]{1,3})(\d+)"')


def is_workbook(source: Input) -> bool:
    if source.starts_with(ZIP_SIGNATURE):
        with suppress(zipfile.BadZipFile), source.open() as file, zipfile.ZipFile(file) as archive:
            return not _WORKBOOK_FILES.isdisjoint(archive.namelist())
    return source.starts_with(_XLS_SIGNATURE)


def as_csv(source: Input, asked: Sequence[str], kind: Kind) -> tuple[bytes, str]:
    """The text, whose lines are the sheet's rows, and the sheet in words."""
    import python_calamine

    try:
        _check_limits(source)
        with source.open() as file:
            book = python_calamine.load_workbook(file)
        name = _chosen(book.sheet_names, asked, kind, source.name)
        filled = [
            own for own in book.sheet_names if name in (None, own) and book.get_sheet_by_name(own).height
        ]
        if len(filled) > 1:
            raise OptionError(
                f"{source.name} has the sheets {sample(filled, 12)}. Choose one with "
                f"{option('sheet', 'NAME')}."
            )
        rows = book.get_sheet_by_name(filled[0]).to_python(skip_empty_area=False) if filled else []
    except (python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {source.name} as a workbook: {error}.") from error
    first = min((place for row in rows for place, cell in enumerate(row) if cell != ""), default=0)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_as_typed, row[first:]) for row in rows)
    return text.getvalue().encode(), f"sheet {sample(filled)}"


def _as_typed(cell: object) -> object:
    """A spreadsheet holds the id 7 as 7.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _chosen(sheets: Sequence[str], asked: Sequence[str], kind: Kind, name: str) -> str | None:
    """The sheet that is named for this kind of table, or else for any."""
    for_kind = [text.removeprefix(f"{kind}=") for text in asked if text.startswith(f"{kind}=")]
    wanted = for_kind or [text for text in asked if text.partition("=")[0] not in get_args(Kind)]
    found = [own for own in sheets if own.casefold() in map(str.casefold, wanted)]
    if len(found) > 1 or (wanted and not found and (for_kind or len(sheets) > 1 or len(asked) == 1)):
        raise OptionError(
            f"{option('sheet')} names {sample(wanted)}, and {name} has the sheets {sample(sheets, 12)}. "
            f"Name one for each kind of table, as in {option('sheet', kind + '=NAME')}."
        )
    return next(iter(found), None)


def _check_limits(source: Input) -> None:
    """The library makes room for every cell up to the last, however empty the sheet is."""
    if not source.starts_with(ZIP_SIGNATURE):
        return
    with source.open() as file, zipfile.ZipFile(file) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), source.name)
        for name in (name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/.*\.xml", name)):
            with archive.open(name) as sheet:
                last = _LAST_CELL.search(sheet.read(2**12))
            columns = (
                sum(26**place * (letter - 64) for place, letter in enumerate(last[1][::-1])) if last else 0
            )
            if last and columns * int(last[2]) > MAX_SHEET_CELLS:
                raise InputError(
                    f"A sheet of {source.name} reaches the cell {(last[1] + last[2]).decode()}, past the "
                    f"limit of {MAX_SHEET_CELLS:,} cells. Remove the stray cells, or save the table as CSV."
                )
