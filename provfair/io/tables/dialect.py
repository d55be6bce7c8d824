"""What separates the cells of a text table."""

import io
import re
import threading
from itertools import islice

SEPARATOR_NAMES = {
    ",": "commas",
    ";": "semicolons",
    "\t": "tabs",
    "|": "bars",
    ":": "colons",
    "::": "double colons",
    " ": "spaces",
}
SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": " "}
_SAMPLE_LINES = 100
_SAMPLE_LINE_BYTES = 2_000
_DECLARED = re.compile(rb'"?sep=([,;\t|])"?\n')
# CleverCSV changes its own global limit on a cell's size while it works, and then puts it back.
_DETECTING = threading.Lock()


def find_separator(text: bytes, asked: str | None) -> str:
    """The one asked for, Excel's `sep=`, the only mark that splits the lines evenly, or CleverCSV's."""
    if asked:
        return SPELLED_OUT.get(asked, asked)
    if declared := _DECLARED.match(text):
        return declared[1].decode()
    lines = islice(filter(bytes.strip, io.BytesIO(text)), _SAMPLE_LINES)
    sample = [line[:_SAMPLE_LINE_BYTES].strip(b" \n").decode(errors="ignore") for line in lines]
    counts = {mark: {line.count(mark) for line in sample} for mark in "\t,;| :"}
    even = [mark for mark, own in counts.items() if len(own) == 1 and 0 not in own]
    if even in (["\t"], [","], [";"]):
        return even[0]
    from clevercsv import Detector  # its import takes longer than reading a small file

    with _DETECTING:
        dialect = Detector().detect("\n".join(sample), delimiters=[",", ";", "\t", "|", ":", " "])
    separator: str = (dialect and dialect.delimiter) or ","
    if separator == ":" and "::" in sample[-1]:
        return "::"
    # Colons and bars are more often inside cells, as in spotify:track:1 and ann|bo.
    is_decimal = separator == "|" and all(re.search(r"\d,\d+(\||$)", line) for line in sample)
    likelier = [mark for mark in even if mark in ("\t,;| " if separator == ":" else "\t,;")]
    return likelier[0] if separator in ":|" and likelier and not is_decimal else separator


def is_quoted(text: bytes, separator: str) -> bool:
    """Whether any cell stands in quotes. If none does, a quote is a character like any other, as in 12"."""
    edge = re.escape(separator.encode())
    cell = rb'(?:^|%b) *"(?:[^"]|"")*+" *(?:%b|$)' % (edge, edge)
    return separator != "::" and b'"' in text and bool(re.search(cell, text, re.MULTILINE))
