import csv
import io
from concurrent.futures import ThreadPoolExecutor

import clevercsv
import pytest

from provfair.core.errors import InputError
from provfair.io.tables.read import read_table
from tests.io.files import file, options_of


def cells_of(text):
    return read_table(file(text), options_of()).cells.rows()


def songs(separator, titles, title_place):
    rows = [["item", "gender"], *([f"s{n}", "fm"[n % 2]] for n in range(len(titles)))]
    for row, title in zip(rows, ["title", *titles], strict=True):
        row.insert(title_place, title)
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.mark.parametrize("separator", "\t,;|")
@pytest.mark.parametrize("title_place", [0, 1, 2])
@pytest.mark.parametrize("before", [[], ['"Quoted"'], ["Song"] * 150])
@pytest.mark.parametrize(
    "titles",
    [
        ['"Open', 'Single 7"'],
        ['"Open', "Ash", "Bay", 'Single 7"', "Cove"],
        ['"', "Ash", '"', "Bay"],
        ['Single 7"', "Ash", 'Single 12"', "Bay"],
        ['"Open', "Ash", '"Shut"', "Bay"],
        ['"Open', "Ash", '"Ajar', "Bay"],
        ['"Open', 'Single 7"', "Ash", '"Ajar', "Bay", 'Single 12"'],
    ],
)
def test_stray_quotes_never_lose_a_row(separator, title_place, before, titles):
    try:
        found = len(cells_of(songs(separator, before + titles, title_place)))
    except InputError as error:
        found = str(error)
    assert found == len(before + titles) or "quote" in str(found)


def test_the_lines_between_stray_quotes_are_named():
    with pytest.raises(InputError, match="lines 3 to 5: a quote opens"):
        cells_of(songs("\t", ["Ash", '"Open', "Bay", 'Single 7"', "Cove"], 1))


@pytest.mark.parametrize("separator", "\t,")
def test_cells_with_line_breaks_still_read(separator):
    blurbs = ["One\ntwo", "Red, green\n\nblue", 'Say "hi"\nto a, b, c', "Plain", "Up\ndown"]
    rows = [(f"s{n}", "fm"[n % 2], blurb) for n, blurb in enumerate(blurbs)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("item", "gender", "blurb"), *rows])
    assert cells_of(text.getvalue()) == rows


def test_the_limits_on_a_cell_are_neither_used_nor_changed():
    tables = [f'item,blurb\na,"{"x" * size}"\nb,y\n' for size in (5, 200_000) * 8]
    usual, clever = csv.field_size_limit(10), clevercsv.field_size_limit()
    try:
        with ThreadPoolExecutor(4) as threads:
            sizes = [len(cells[0][1]) for cells in threads.map(cells_of, tables)]
        assert (csv.field_size_limit(), clevercsv.field_size_limit()) == (10, clever)
    finally:
        csv.field_size_limit(usual)
    assert sizes == [5, 200_000] * 8
