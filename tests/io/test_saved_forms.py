"""However a table was saved, it reads as the clean one does, or its fault is named."""

import bz2
import gzip
import json

import pandas as pd
import polars as pl
import pytest

from provfair.core import limits
from provfair.core.errors import InputError, OptionError
from tests.io.files import lists_of, prepare, read, rows, told

CLEAN = "user,item,score\nzoë,café,4.5\nzoë,b,1200.25\nbo,café,-0.5\nbo,c,3\n"
EXPECTED = [("zoë", "b", 1, 1200.25), ("zoë", "café", 2, 4.5), ("bo", "c", 1, 3.0), ("bo", "café", 2, -0.5)]
HEADER, *BODY = CLEAN.splitlines()
RECORDS = [{"user": u, "item": i, "score": float(s)} for u, i, s in (line.split(",") for line in BODY)]


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": each_line(lambda line: "".join(cell.rjust(9) for cell in line.split(","))),
    "double colons": CLEAN.replace(",", "::"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n\n" + CLEAN.replace("\nbo", "\n\n,,\n  \nbo") + "\n\n",
    "title": "Scores for every user, May\n\n" + CLEAN,
    "padded title": "Scores,,\nExported,2024-05-01,\n,,\n" + CLEAN,
    "headings over the header": "Who and what,,Result\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "index column": f",{HEADER}\n" + "".join(f"{n},{line}\n" for n, line in enumerate(BODY)),
    "trailing empty columns": each_line(lambda line: line + ",,,,"),
    "a remark beside the table": each_line(lambda line: line + ",,").replace("3,,", "3,,check this"),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "spaces around quotes": each_line(lambda line: '"' + line.replace(",", '" , "') + '" '),
    "spaces after commas": CLEAN.replace(",", ", "),
    "total row": CLEAN + "Total,,1207.25\n",
    "joined files": CLEAN.replace("\nbo,café", f"\n{HEADER}\nbo,café"),
    "typographic minus": CLEAN.replace("-", "−"),
    "no header": "\n".join(BODY),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json": json.dumps(RECORDS, indent=2),
    "pandas": pd.DataFrame(RECORDS),
    "pandas with an index": pd.DataFrame(RECORDS).set_index(["user", "item"]),
    "pandas categories": pd.DataFrame(RECORDS).astype({"item": "category", "score": "Float64"}),
    "pandas without names": pd.DataFrame([list(record.values()) for record in RECORDS]),
    "polars with a list of tags": pl.DataFrame(RECORDS).with_columns(genres=pl.lit(["x", "y"])),
    "polars": pl.DataFrame(RECORDS),
}


@pytest.mark.parametrize("form", FORMS)
def test_reads_as_the_clean_file(form):
    assert rows(read(FORMS[form]), "candidates") == EXPECTED


def test_a_path_is_no_pattern(tmp_path):
    pl.DataFrame(RECORDS).write_parquet(path := tmp_path / "scores.parquet")
    assert rows(read(path.rename(tmp_path / "[a]*.csv")), "candidates") == EXPECTED


@pytest.mark.parametrize(
    "header",
    [
        "userId,movieId,rating",
        "User-ID,ISBN,Book-Rating",
        "user_id:token,item_id:token,rating:float",
        "USERID,MOVIE_ID,RATING",
        "Customer ID,Product ID,Rating (1-5)",
        "reviewerID,asin,overall",
    ],
)
def test_headers_are_recognised_in_any_order(header):
    lines = [header, "u1,a,5", "u1,b,0"]
    reordered = "\n".join(",".join(line.split(",")[::-1]) for line in lines)
    assert rows(prepare(reordered), "train") == [("u1", "a")]


def test_two_possible_items_are_named_with_the_option():
    table = "user,item_id,movie_id\nu,0,a\n"
    with pytest.raises(InputError, match=r"'item_id' or 'movie_id'.*--column item="):
        read(table)
    assert lists_of(read(table, column="item=movie_id")) == {"u": ["a"]}
    assert lists_of(read("user,movie,movie_id,title\nu,Up,a,Up\n")) == {"u": ["a"]}


def test_unknown_names_ask_for_the_column():
    table = "kunde,ware\n1,10\n2,20\n"
    with pytest.raises(InputError, match=r"no column for the user.*'kunde', 'ware'.*--column user=NAME"):
        read(table)
    assert lists_of(read(table, column=["user=kunde", "item=Ware"])) == {"1": ["10"], "2": ["20"]}


def test_a_mistyped_column_is_never_ignored():
    with pytest.raises(OptionError, match=r"'scroe'.*Did you mean 'score'"):
        read(CLEAN, column="score=scroe")
    with pytest.raises(OptionError, match="ROLE=NAME"):
        read(CLEAN, column="colour=score")


def test_columns_without_a_header_go_by_number_and_table():
    run = read("a,u1\nb,u1\n", providers="a,x\nb,y\n", column=["lists.user=2", "lists.item=1"])
    assert lists_of(run) == {"u1": ["a", "b"]}


def test_header_and_separator_can_be_given():
    assert lists_of(read("user,book\nann,emma\n", header="no")) == {"user": ["book"], "ann": ["emma"]}
    assert lists_of(read("u~a,b\nu~c,d\n", separator="~")) == {"u": ["a,b", "c,d"]}


def test_a_first_row_of_data_is_kept_although_it_holds_a_familiar_word():
    assert lists_of(read("7,Time\n7,Up\n")) == {"7": ["Time", "Up"]}
    assert lists_of(read("u1,Country\nu2,Book\n")) == {"u1": ["Country"], "u2": ["Book"]}


def test_ids_are_text():
    ids = ["007", "7", "1e5", "100000", "NA", "null", "1000000000000", "7.0", "=1+1", "[red]x", '12" LP']
    assert lists_of(read("user,item\n" + "".join(f"u,{item}\n" for item in ids))) == {"u": ids}


def test_whole_numbers_that_pandas_made_floats_are_ids():
    assert lists_of(read(pd.DataFrame({"user": [1.0, 1.0], "item": [5863.0, 7.0]}))) == {"1": ["5863", "7"]}


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("u,b", "too few cells"),
        ("u,b,1,2", "too many cells"),
        ("u,b,1,", "too many cells"),
        ("u,b,1,,2", "too many cells"),
        ("u,b,1,,,,,,2", "too many cells"),
        ("u,b,nan", "'score' is 'nan'"),
        ("u,b,inf", "'score' is 'inf'"),
        ("u,b,", "'score' is empty"),
        ("u,b,high", "'score' is 'high'"),
        (",b,1", "'user' is empty"),
        ("u,,1", "'item' is empty"),
        ('u,"b,1', "a quote is not closed"),
        ("u,b\0,1", "there is a NUL"),
    ],
)
@pytest.mark.parametrize("rows_before", [0, 150])
def test_a_bad_row_is_named_by_its_real_line(row, problem, rows_before):
    filler = "".join(f"v,i{n},1\n" for n in range(rows_before))
    table = f'My scores\n\nuser,item,score\nu,"two\nlines",3\n\n{filler}{row}\nu,c,0\n'
    with pytest.raises(InputError, match=rf"lists\.csv, line {7 + rows_before}: .*{problem}"):
        read(table)


def test_a_short_first_row_is_no_title():
    with pytest.raises(InputError, match=r"line 1: .*too few"):
        read("1,10\n1,11,0.5\n1,12,0.4\n")


@pytest.mark.parametrize(
    ("table", "by_point", "by_comma"),
    [("user\titem\tscore\nu\ta\t1,234\n", 1234, 1.234), ("user;item;score\nu;a;1.234\nu;b;0\n", 1.234, 1234)],
)
def test_a_mark_that_could_be_either_needs_the_option(table, by_point, by_comma):
    with pytest.raises(InputError, match=r"line 2.*--decimal"):
        read(table)
    assert read(table, decimal=".").candidates.scores[0] == by_point
    assert read(table, decimal=",").candidates.scores[0] == by_comma


@pytest.mark.parametrize("symbol", ["✅", "−", "½", "東京", "\x1b[31m"])
def test_utf8_is_never_taken_for_cp1252(symbol):
    assert lists_of(read(f"user,item\nu,{symbol}\n")) == {"u": [symbol]}


def test_another_encoding_needs_the_option():
    table = "user,item\nu,Толстой\nu,Пушкин\nu,Чехов\n".encode("cp1251")
    with pytest.raises(InputError, match="--encoding"):
        read(table)
    assert lists_of(read(table, encoding="cp1251")) == {"u": ["Толстой", "Пушкин", "Чехов"]}


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut off"),
        (b"PAR1 and no more", "as Parquet"),
        (b"PK\x03\x04 a workbook", "damaged or cut off"),
        ('{"user": 1, "item": ', "line 1: the JSON is cut off"),
        (" \n\n", "is empty"),
        ("user,item\n", "no rows"),
        (pl.DataFrame({"user": [], "item": []}), "no rows"),
    ],
)
def test_what_is_no_table_is_refused(content, problem):
    with pytest.raises(InputError, match=problem):
        read(content)


def test_limits(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 64)
    monkeypatch.setattr(limits, "MAX_TABLE_BYTES", 1_000)
    assert len(lists_of(read(CLEAN + "u," + "x" * 60 + ",1\n"))) == 3
    with pytest.raises(InputError, match="line 6: the line is past the limit"):
        read(CLEAN + "u," + "x" * 61 + ",1\n")
    with pytest.raises(InputError, match="for one unpacked table"):
        read(gzip.compress(CLEAN.encode() * 100))
    monkeypatch.undo()
    with pytest.raises(InputError, match="columns, past the limit"):
        read("user,item" + ",x" * limits.MAX_COLUMNS + "\nu,a\n")


def test_the_reading_is_told():
    assert "lists.csv: 2 rows (tabs, no header); user = column 1, item = column 2, rank = column 3." in told(
        read("u\ta\t1\nu\tb\t2\n")
    )
