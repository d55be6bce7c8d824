"""The same lists in every container and layout that people save them in."""

import bz2
import io
import json
import sys
import uuid
import zipfile
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pytest

import provfair
from provfair import InputError, OptionError
from provfair.core import limits
from tests.io.files import counts_of, lists_of, measure, prepare, read, rows

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LISTS = {"1": ["13", "14", "11"], "2": ["15", "12"]}
FRAME = pl.DataFrame({"user": [1, 1, 1, 2, 2], "item": [14, 13, 11, 15, 12], "score": [0.5, 0.9, 0.1, 2, 1]})
CSV = FRAME.write_csv().encode()


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for row in cells:
            sheet.append(row)
    return written(book.save)


SHEET = [FRAME.columns, *FRAME.rows()]
CONTAINERS = {
    "arrow": written(FRAME.write_ipc),
    "arrow stream": written(FRAME.write_ipc_stream),
    "zstd": zstd.compress(CSV),
    "zstd in two frames": zstd.compress(CSV[:30]) + zstd.compress(CSV[30:]),
    "bzip2 -1": bz2.compress(CSV, 1),
    "zip": zipped(**{"out/lists.csv": CSV, "__MACOSX/._lists.csv": "x"}),
    "zipped parquet": zipped(lists=written(FRAME.write_parquet)),
    "xlsx": workbook(lists=SHEET),
    "xlsx with a title and a margin": workbook(
        lists=[[], [None, "Week 9"], *([None, *row] for row in SHEET)]
    ),
    "json of scores": json.dumps({"1": {"14": 0.5, "13": 0.9, "11": 0.1}, "2": {"15": 2, "12": 1}}, indent=1),
    "json of lists": json.dumps({"1": [13, 14, 11], "2": [15, 12], "3": []}),
    "json of pairs": json.dumps({"1": [[14, 0.5], [13, 0.9], [11, 0.1]], "2": [[15, 2], [12, 1]]}),
    "json of objects": json.dumps({u: [{"item": i} for i in items] for u, items in LISTS.items()}),
    "json of columns": pd.DataFrame(FRAME.to_dict(as_series=False)).to_json(),
    "spaces in a cell": "customer_id,prediction\n1,13 14 11\n2,15 12\n",
    "commas in a cell": "user_id\titems\n1\t13,14,11\n2\t15, 12\n",
    "bars in a cell, no header": "1,13|14|11\n2,15|12\n",
    "printed list": 'user,items\n1,"[13, 14, 11]"\n2,"[15, 12]"\n3,[]\n',
    "printed tuple": "user;items\n1;(13, 14, 11)\n2;('15', '12')\n3;()\n",
    "postgres array": 'user,items\n1,"{13,14,11}"\n2,"{15,12}"\n',
    "printed strings": "user;items\n1;['13', '14', '11']\n2;['15', '12']\n",
    "printed array": "user,recs\n1,[13 14 11]\n2,[ 15\t12]\n",
    "printed scalars": 'user,items\n1,"[np.int64(13), np.int64(14), np.int64(11)]"\n2,"[np.int64(15), 12]"\n',
    "personalize": "USER_ID,ITEM_ID,RECOMMENDATION_ID\n1,13,R-1\n1,14,R-1\n1,11,R-1\n2,15,R-2\n2,12,R-2\n",
    "decimal ids": FRAME.with_columns(pl.col("user", "item").cast(pl.Decimal(38, 10))),
}


@pytest.mark.parametrize("table", CONTAINERS.values(), ids=CONTAINERS)
def test_the_same_lists(table):
    assert lists_of(read(table)) == LISTS


@pytest.mark.parametrize("name", ["arrow", "zstd", "bzip2 -1", "zip", "xlsx", "json of scores"])
def test_a_file_that_is_cut_off(name):
    with pytest.raises(InputError):
        read(CONTAINERS[name][: len(CONTAINERS[name]) * 2 // 3])


@pytest.mark.parametrize("name", ["zstd", "zip", "zipped parquet", "xlsx", "json of lists"])
def test_the_size_limit_holds_for_every_container(name, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TABLE_BYTES", 20)
    with pytest.raises(InputError, match="past the limit"):
        read(CONTAINERS[name])


def test_a_stray_cell_far_out_is_refused_before_the_sheet_is_loaded():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD900000"] = "user", 1
    with pytest.raises(InputError, match="XFD900000, past the limit"):
        read(written(book.save))


def test_scores_in_cells_go_with_their_items():
    run = read('user,items,scores\nu,"[a, b]","[0.9, 0.5]"\nv,[c],[0.7]\n')
    assert rows(run, "candidates") == [("u", "a", 1, 0.9), ("u", "b", 2, 0.5), ("v", "c", 1, 0.7)]


@pytest.mark.parametrize("cell", ["[(13, 0.9), (14, 0.5)]", "[13 14 ... 11 12]", "{13: 0.9, 14: 0.5}"])
def test_a_printed_list_of_more_or_less_than_items(cell):
    with pytest.raises(InputError, match=r"line 2.*only items, and all of them"):
        read(f"user;items\n1;{cell}\n")


def test_a_printed_set_is_interactions_but_no_list():
    table = "user;items\n1;{13, 14}\n2;{12}\n"
    assert rows(prepare(table, ratios="100,0,0"), "train") == [("1", "13"), ("1", "14"), ("2", "12")]
    with pytest.raises(InputError, match=r"line 2.*no order"):
        read(table)


def test_a_title_is_one_item():
    assert lists_of(read("user,movie\nu,Toy Story 2\nv,Apollo 13\n")) == {
        "u": ["Toy Story 2"],
        "v": ["Apollo 13"],
    }


def test_interactions_in_one_cell():
    assert len(prepare("user,items\nu,11 12 13\nv,12 14\n", ratios="100,0,0").train) == 5


def test_several_sheets_need_the_option(tmp_path):
    book = tmp_path / "book.xlsx"
    book.write_bytes(
        workbook(Recs=SHEET, Items=[("item", "kind"), *((n, "ab"[n % 2]) for n in range(11, 17))])
    )
    with pytest.raises(OptionError, match=r"sheets 'Recs', 'Items'.*--sheet"):
        read(book)
    assert lists_of(read(book, sheet="recs")) == LISTS
    assert counts_of(read(book, providers=book, sheet=["Recs", "providers=Items"]))["13"] == {"b": 1}
    with pytest.raises(OptionError, match="names 'Rex'"):
        read(book, sheet="Rex")


def test_a_zip_of_several_files():
    with pytest.raises(InputError, match="2 files, such as 'a', 'b'"):
        read(zipped(a=CSV, b=CSV))


def test_a_folder_of_csv_parts(tmp_path):
    for number, part in enumerate([FRAME[:2], FRAME.clear(), FRAME[2:].select("score", "item", "user")]):
        part.write_csv(tmp_path / f"part-{number}-c000.csv")
    (tmp_path / "_SUCCESS").touch()
    assert lists_of(read(tmp_path)) == LISTS
    (tmp_path / "part-3.csv").write_text("user,item,score\n9,9,1\n1,13,0.3\n")
    with pytest.raises(InputError, match=r"part-0-c000.csv, line 3 and \S+part-3.csv, line 3"):
        read(tmp_path)


def test_a_delta_table_gives_its_live_rows(tmp_path):
    pytest.importorskip("deltalake")
    FRAME.with_columns(user=pl.lit(9, pl.Int64)).write_delta(tmp_path)
    FRAME.write_delta(tmp_path, mode="overwrite")
    assert lists_of(read(tmp_path)) == LISTS


def test_a_delta_table_names_its_extra(tmp_path, monkeypatch):
    (tmp_path / "_delta_log").mkdir()
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(OptionError, match="needs the delta extra"):
        read(tmp_path)


def test_uuids_and_decimals_are_text():
    ids = [uuid.UUID(int=n * 2**100 + 7) for n in (1, 2)]
    table = pl.DataFrame(
        {"user": [identifier.bytes for identifier in ids], "item": [Decimal("10.00"), Decimal("2.50")]}
    )
    assert lists_of(read(written(table.write_parquet))) == {str(ids[0]): ["10"], str(ids[1]): ["2.5"]}


@pytest.mark.parametrize("missing", ["", "nan", "NA"])
def test_missing_predictions_are_dropped_only_when_asked(missing):
    table = f"user,item,prediction\nu,a,{missing}\nu,b,2\nu,c,1\n"
    with pytest.raises(InputError, match="--missing-scores drop"):
        read(table)
    run = read(table, missing_scores="drop")
    assert lists_of(run) == {"u": ["b", "c"]}
    assert "Left out 1 row without a score." in run.stages[0].summary[1]


def test_more_bars_than_commas():
    lines = (f"i{n},a|b|c{n},male|female|male\n" for n in range(200))
    result = measure("u,i1\n", "item,provider,gender\n" + "".join(lines))
    assert result.groups["female"]["exposure"] == pytest.approx(1 / 3)


def test_a_run_is_not_a_table(tmp_path):
    provfair.synth(users=20, items=20).save(tmp_path / "run.npz")
    with pytest.raises(InputError, match="is a run, where a table"):
        prepare(tmp_path / "run.npz")
