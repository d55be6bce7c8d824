import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from provfair.io.ids import Ids, IdSequenceBuilder, KnownIds, RepeatedIds, id_series
from provfair.io.tables.frames import table_of
from provfair.runtime.storage import Storage

NUMBERS = st.sampled_from(["0", "1", "7", "12"])
LOOKALIKES = st.sampled_from(["00", "07", "+7", "-0", "7.0", "7e0", "4294967303", "999", "a"])


@given(
    st.lists(st.tuples(NUMBERS, st.integers(1, 4))),
    st.lists(LOOKALIKES, max_size=2),
    st.sampled_from([1, 60]),
)
def test_ids_are_numbered_by_first_appearance_and_kept_as_written(runs, odd, times):
    column = [id_ for id_, length in runs for _ in range(length)] * times + odd
    ids = Ids.of(id_series(column))
    assert ids.distinct.to_list() == list(dict.fromkeys(column))
    assert ids.distinct.gather(ids.codes).to_list() == column


@pytest.mark.parametrize("cells", [["7", " 12", None, "007", "x", "12"], [7, 12, None, 3, 12]])
def test_known_ids_change_no_id(cells):
    table = table_of("t", pl.DataFrame({"item": cells}), "Polars")
    ids = Ids.read(table, "item", KnownIds(id_series(["007", "12", "y"])))
    assert ids.distinct.gather(ids.codes).to_list() == [cell and str(cell).strip() for cell in cells]


@pytest.mark.parametrize("dtype", [pl.String, pl.Int64])
def test_a_column_in_parts_is_numbered_as_a_whole_one(dtype):
    cells = pl.int_range(2_000, eager=True).shuffle(seed=0) % 300
    table = table_of("t", cells.cast(dtype).to_frame("item"), "Polars")
    known = KnownIds((first := Ids.read(table.head(50), "item")).distinct)
    ids = Ids.joined([first, *(Ids.read(table.slice(n, 50), "item", known) for n in range(50, 2_000, 50))])
    assert ids.distinct.to_list() == list(dict.fromkeys(map(str, cells)))
    assert ids.distinct.gather(ids.codes).to_list() == list(map(str, cells))


@pytest.mark.parametrize("bounds", [(), (2,), (1, 4), (-2,), (4, 2)])
def test_an_id_is_found_where_a_list_finds_it(bounds, monkeypatch):
    def place(ids, value):
        try:
            return ids.index(value, *bounds)
        except ValueError:
            return None

    builder = IdSequenceBuilder(Storage())
    for batch in "ab", "cde", "f":
        builder.extend(id_series(list(batch)))
    ids = builder.ids()
    repeated = RepeatedIds(ids, np.array([0, 0, 2, 2, 2, 5]))
    # Reading the ids one by one would take minutes on a large log.
    monkeypatch.delattr(RepeatedIds, "__getitem__")
    for found, expected in (ids, "abcdef"), (ids[1:5], "bcde"), (repeated, "aacccf"):
        for value in "abcdefg":
            assert place(found, value) == place(list(expected), value)
