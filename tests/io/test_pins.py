"""A `pinned` column of positions in a table of candidates."""

import polars as pl
import pytest

from provfair.core.errors import InputError
from tests.io.files import read, told

HEADER = "user,item,score,pinned\n"


def test_pins_follow_their_items_into_order():
    run = read(HEADER + "u,a,1,2\nu,b,3,\nu,c,2,0\nv,a,5,1\nv,b,6,3.0\n")
    assert [run.catalog.items[item] for item in run.candidates.items] == list("bcaba")
    assert run.candidates.pins.tolist() == [-1, -1, 1, 2, 0]


@pytest.mark.parametrize("cell", ["", "0", "false"])
def test_a_column_without_a_pin_is_no_pins(cell):
    assert read(HEADER + f"u,a,1,{cell}\nu,b,2,{cell}\n").candidates.pins is None


def test_two_items_cannot_share_a_position():
    with pytest.raises(
        InputError, match=r"lines 2 and 4: the user 'u' has a second item pinned at position 1"
    ):
        read(HEADER + "u,a,1,1\nv,a,1,1\nu,b,2,1\n")


@pytest.mark.parametrize("cell", ["true", "TRUE", "yes", "-1", "1.5", "top", "1e9"])
def test_anything_but_a_position_is_refused(cell):
    table = HEADER + f"u,a,1,\nu,b,2,{cell}\n"
    with pytest.raises(InputError, match=r"line 3.*write the position in place of true"):
        read(table)
    assert read(table, column=["pinned=none"]).candidates.pins is None


def test_a_typed_flag_is_refused_and_a_numeric_one_is_noted():
    frame = pl.DataFrame({"user": "u", "item": ["a", "b"], "score": [2, 1], "pinned": [False, True]})
    with pytest.raises(InputError, match="in place of true"):
        read(frame)
    assert "will come first" in told(read(frame.cast({"pinned": int})))
