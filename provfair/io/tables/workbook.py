"""A sheet of an Excel or OpenDocument workbook, as the CSV that a spreadsheet would save."""

import csv
import io
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any
from xml.etree import ElementTree

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_SHEET_CELLS
from provfair.core.spelling import option
from provfair.core.text import sample
from provfair.files.source import ZIP_SIGNATURE, Input
from provfair.io.tables.content import check_size
from provfair.io.tables.options import TABLE_NAMES, TableOptions
from provfair.io.tables.table import UNSAVED_FORMULA

_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_WORKBOOK_FILES = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="[^"]*?([A-Z]{1,3}\d+)"')
_FORMULA = re.compile(rb'<(\w+:)?f[ >/]| t="e"')
_Rows = list[list[Any]]


def is_workbook(source: Input) -> bool:
    if source.starts_with(ZIP_SIGNATURE):
        with suppress(zipfile.BadZipFile), source.open() as file, zipfile.ZipFile(file) as archive:
            return not _WORKBOOK_FILES.isdisjoint(archive.namelist())
    return source.starts_with(_XLS_SIGNATURE)


def as_csv(source: Input, options: TableOptions, kind: str) -> tuple[bytes, str]:
    """The sheet as CSV, with a line for each row, and a description of the sheet."""
    import python_calamine as calamine

    try:
        _check_limits(source)
        with source.open() as file:
            book = calamine.load_workbook(file)
        visible = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        names = _chosen(book.sheet_names, options.sheet, (*options.scope, kind), source.name) or visible
        filled = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height]
        if len(filled) > 1:
            raise OptionError(
                f"{source.name} has the sheets {sample((sheet.name for sheet in filled), 12)}. Choose one "
                f"with {option('sheet', 'NAME')}."
            )
        rows: _Rows = filled[0].to_python(skip_empty_area=False) if filled else []
        if filled and source.starts_with(ZIP_SIGNATURE):
            _complete_cells(source, filled[0].name, rows)
        for first, last in (filled[0].merged_cell_ranges if filled else None) or ():
            _fill_merged(rows, first, last)
    except (calamine.CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise InputError(f"Cannot read {source.name} as a workbook: {error}.") from error
    start = min((place for row in rows for place, cell in enumerate(row) if cell != ""), default=0)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_as_typed, row[start:]) for row in rows)
    return text.getvalue().encode(), f"sheet {sample(sheet.name for sheet in filled)}"


def _as_typed(cell: object) -> object:
    """Turn a whole float, such as the id 7.0, into the integer that the spreadsheet displays."""
    return int(Decimal(repr(cell))) if isinstance(cell, float) and cell.is_integer() else cell


def _fill_merged(rows: _Rows, first: tuple[int, int], last: tuple[int, int]) -> None:
    """Copy a merged range's value to all of its cells, unless it is a title that is alone in its row."""
    (top, left), (bottom, right) = first, last
    for value in rows[top][left : left + 1] if top < len(rows) else ():
        if sum(cell != "" for cell in rows[top]) > 1 or left == right:
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [value] * len(row[left : right + 1])


def _complete_cells(source: Input, sheet: str, rows: _Rows) -> None:
    """Add what calamine omits: errors such as #REF!, zero padding, and formulas with no saved value."""
    with source.open() as file, zipfile.ZipFile(file) as archive:
        names = archive.namelist()
        if "content.xml" in names and re.search(rb'rows-spanned="(?!1")', archive.read("content.xml")):
            raise InputError(f"{source.name} has cells that are merged down a column. Save it as .xlsx.")
        if "xl/workbook.xml" not in names:
            return
        book, links = (
            ElementTree.XML(archive.read(f"xl/{n}")) for n in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        entry = next(entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(element.attrib["Target"] for element in links if element.get("Id") == link)
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
        styles = ElementTree.XML(archive.read("xl/styles.xml") if "xl/styles.xml" in names else "<none/>")
    codes = {entry.get("numFmtId"): entry.get("formatCode", "") for entry in styles.iterfind(".//{*}numFmt")}
    formats = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    widths = {str(place): len(code) for place, code in enumerate(formats) if re.fullmatch("00+", code)}
    # A program that cannot calculate writes 0 as each formula's value, and asks the spreadsheet to do it.
    is_stale = any(entry.get("fullCalcOnLoad") in ("1", "true") for entry in book)
    for _, cell in ElementTree.iterparse(io.BytesIO(content)) if widths or _FORMULA.search(content) else ():
        if cell.tag.endswith("}c") and "r" in cell.attrib:
            row, column = _place(cell.attrib["r"])
            value = cell.findtext("{*}v")
            is_unsaved = (value == "0" and is_stale) or (not value and cell.get("t") != "str")
            if cell.get("t") == "e" or (cell.find("{*}f") is not None and is_unsaved):
                rows += ([] for _ in range(row + 1 - len(rows)))
                rows[row] += [""] * (column + 1 - len(rows[row]))
                rows[row][column] = value if value and cell.get("t") == "e" else UNSAVED_FORMULA
            elif value and cell.get("s") in widths and isinstance(rows[row][column], float):
                rows[row][column] = str(_as_typed(rows[row][column])).zfill(widths[cell.attrib["s"]])
        elif cell.tag.endswith("}row"):
            cell.clear()


def _place(reference: str) -> tuple[int, int]:
    """A cell's row and column, from 0.

    >>> _place("AB12")
    (11, 27)
    """
    letters = reference.rstrip("0123456789")
    column = sum(26**power * (ord(letter) - 64) for power, letter in enumerate(reversed(letters)))
    return int(reference[len(letters) :]) - 1, column - 1


def _chosen(sheets: Sequence[str], asked: Sequence[str], scopes: Sequence[str], name: str) -> list[str]:
    """The sheet that is named for this table, or else for any, if one is."""
    scoped = (
        [text.removeprefix(f"{scope}=") for text in asked if text.startswith(f"{scope}=")] for scope in scopes
    )
    for_table = next(filter(None, scoped), None)
    wanted = for_table or [text for text in asked if text.partition("=")[0] not in TABLE_NAMES]
    found = [sheet for sheet in sheets if sheet.casefold() in map(str.casefold, wanted)]
    if len(found) > 1 or (wanted and not found and (for_table or len(sheets) > 1 or len(asked) == 1)):
        raise OptionError(
            f"{option('sheet')} names {sample(wanted)}, and {name} has the sheets {sample(sheets, 12)}. "
            f"Name one for each kind of table, as in {option('sheet', scopes[-1] + '=NAME')}."
        )
    return found


def _check_limits(source: Input) -> None:
    """Refuse a sheet that is too large. calamine allocates every cell up to the last, even empty ones."""
    if not source.starts_with(ZIP_SIGNATURE):
        return
    with source.open() as file, zipfile.ZipFile(file) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), source.name)
        for name in (name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/.*\.xml", name)):
            with archive.open(name) as sheet:
                last = found[1].decode() if (found := _LAST_CELL.search(sheet.read(2**12))) else "A1"
            row, column = _place(last)
            if (row + 1) * (column + 1) > MAX_SHEET_CELLS:
                raise InputError(
                    f"A sheet of {source.name} reaches the cell {last}, past the limit of "
                    f"{MAX_SHEET_CELLS:,} cells. Remove the stray cells, or save the table as CSV."
                )
