"""Every file, byte and column is used or knowingly skipped."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import openpyxl
import pandas as pd
import polars as pl
import pytest

import provfair
from provfair import InputError
from tests.io.files import counts_of, file, lists_of, measure, prepare, read, rows

FIRST, SECOND = "user,item,rank\nu,a,1\nu,b,2\n", "user,item,rank\nv,c,1\nv,a,2\n"
BOTH = {"u": ["a", "b"], "v": ["c", "a"]}
RECORDS = [{"user": user, "item": item} for user, items in BOTH.items() for item in items]


def folder(root, files):
    for name, content in files.items():
        (path := root / "table" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root / "table"


def written(text, method):
    getattr(pl.read_csv(text.encode()), method)(content := io.BytesIO())
    return content.getvalue()


def zipped(text):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("lists.csv", text)
    return content.getvalue()


@pytest.mark.parametrize("name", ["shown.log", "shown.log.2", "shown.log-20260301", "rows.yaml", "rows.md"])
def test_a_part_is_read_whatever_its_ending(tmp_path, name):
    run = read(folder(tmp_path, {name: FIRST, "z": SECOND, "_SUCCESS": "", ".z.crc": "x", "z.md5": "x"}))
    assert lists_of(run) == BOTH
    assert run.stages[-1].brief[0] == "table: 4 rows (user, item, rank), 3 files skipped."


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        *((name, "may be a backup") for name in ("0.csv.bak", "0.csv~", "1.csv.tmp", "old.orig", "notes.md")),
        ("0.csv.gz", "0.csv, compressed"),
        ("0 (1).csv", "is a copy of"),
        ("_spark_metadata/0", "Spark streaming"),
    ],
)
def test_a_stray_file_is_refused(tmp_path, name, problem):
    rows = "user,item\n" + "".join(f"u{user},a\n" for user in range(1_000))
    content = gzip.compress(rows.encode()) if name.endswith("gz") else rows
    with pytest.raises(InputError, match=problem):
        read(folder(tmp_path, {"0.csv": rows, name: content}))


@pytest.mark.parametrize(
    "files",
    [
        {
            "rank=2/0.csv": "u1,i2\nu2,i1\n",
            "rank=10/0.csv": "u1,i3\nu2,i3\n",
            "rank=1/0.csv": "u1,i1\nu2,i2\n",
        },
        {"user=u1/0.csv": "i3,0.1\ni1,0.9\ni2,0.5\n", "user=u2/0.csv": "i1,0.5\ni2,0.7\ni3,0.2\n"},
    ],
)
def test_partitions_beside_parts_without_a_header(tmp_path, files):
    assert lists_of(read(folder(tmp_path, files))) == {"u1": ["i1", "i2", "i3"], "u2": ["i2", "i1", "i3"]}


def test_a_key_that_only_later_json_parts_have(tmp_path, monkeypatch):
    monkeypatch.setattr("provfair.io.tables.containers.CHUNK_ROWS", 2)
    monkeypatch.setattr("provfair.io.tables.read.HEAD_ROWS", 2)
    shown = [{"request_id": request, "item": item, "position": 1} for request, item in enumerate("abab")]
    shown[2]["click"] = 1
    parts = {f"{n}.jsonl": "\n".join(map(json.dumps, shown[n : n + 2])) for n in (0, 2)}
    assert measure(folder(tmp_path, parts)).groups["female"]["ctr"] == 0.5


@pytest.mark.parametrize(
    "pack",
    [
        str.encode,
        lambda text: text.encode("utf-8-sig"),
        lambda text: written(text, "write_json"),
        lambda text: written(text, "write_ndjson").strip(),
        *(lambda text, module=module: module.compress(text.encode()) for module in (gzip, bz2, lzma)),
    ],
)
def test_streams_joined_end_to_end_are_read_whole(pack):
    assert lists_of(read(pack(FIRST) + pack(SECOND))) == BOTH


@pytest.mark.parametrize("method", ["write_parquet", "write_ipc", "write_ipc_stream", "zip"])
def test_streams_that_cannot_be_joined_are_refused(method, tmp_path):
    first, second = (zipped(text) if method == "zip" else written(text, method) for text in (FIRST, SECOND))
    (path := tmp_path / "joined").write_bytes(first + second)
    for source in (path, first + second):
        with pytest.raises(InputError, match="joined end to end"):
            read(source)


@pytest.mark.parametrize(
    "content",
    [
        written(FIRST, "write_ipc_stream")[:-8],
        written(FIRST, "write_ipc_stream") + b"v,c,1\n",
        written(FIRST, "write_parquet")[:-9],
        written(FIRST, "write_ndjson")[:-5],
        written(FIRST, "write_json") + b"v,c,1\n",
        *(module.compress(FIRST.encode()) + b"v,c,1\nv,a,2\nv,b,3\n" for module in (gzip, bz2, lzma)),
    ],
    ids=range(8),
)
def test_a_stream_that_is_cut_short_or_goes_on(content):
    with pytest.raises(InputError, match="cut off"):
        read(content)


def test_a_joined_file_with_its_columns_in_another_order():
    with pytest.raises(InputError, match=r"line 3: the header stands here again.*another order"):
        read("user,item\nu,a\nitem,user\nb,v\n")


@pytest.mark.parametrize(
    "document",
    [
        {"data": RECORDS},
        {"took": 3, "user": "the caller", "data": RECORDS, "errors": []},
        {
            "hits": {
                "total": {"value": 4},
                "hits": [{"_id": str(n), "_source": r} for n, r in enumerate(RECORDS)],
            }
        },
        {
            "results": [
                {"user": user, "items": [{"id": item} for item in items]} for user, items in BOTH.items()
            ]
        },
        {"lists": BOTH},
        {"model": "als", "lists": BOTH},
        {"data": RECORDS, "errors": [{"message": "slow"}]},
        {"monday": RECORDS[:2], "tuesday": RECORDS[2:]},
        [{"user": {"id": row["user"]}, "item": {"id": row["item"], "tags": [1, "x", []]}} for row in RECORDS],
        *(json.loads(pd.DataFrame(RECORDS).to_json(orient=form)) for form in ("split", "table", "index")),
    ],
)
def test_a_table_anywhere_in_json(document):
    assert lists_of(read(json.dumps(document, indent=1))) == BOTH


def test_a_wrappers_keys_are_columns():
    records = [{"request_id": 1, "item": "a", "position": 1}, {"request_id": 2, "item": "b", "position": 1}]
    result = measure(json.dumps({"market": "de", "data": records}), slice=["market"])
    assert [(dict(part.slice), part.lists) for part in result.slices] == [({"market": "de"}, 2)]


@pytest.mark.parametrize(
    "labels",
    [
        {"a": "f", "b": "m", "c": "m", "d": None},
        {"a": {"gender": "f"}, "b": {"gender": "m"}, "c": {"gender": "m"}, "d": {}},
        {"items": {"a": ["f"], "b": ["m"], "c": "m", "d": []}},
    ],
)
@pytest.mark.parametrize("by", [None, "gender"])
def test_a_provider_table_as_a_json_object(labels, by):
    assert counts_of(prepare(providers=json.dumps(labels), by=by)) == {
        "a": {"f": 1},
        "b": {"m": 1},
        "c": {"m": 1},
    }


def test_a_column_without_a_role_is_never_parsed():
    odd = [{"a": 1}, [1, "x"], b"\xff", None]
    assert lists_of(read(pd.DataFrame(RECORDS).assign(odd=odd, more=[{"b": [1]}, {"b": "x"}] * 2))) == BOTH
    lines = (
        json.dumps(row | {"extra": cell}) for row, cell in zip(RECORDS, [1, [2], {"b": 3}, True], strict=True)
    )
    assert lists_of(read("\n".join(lines))) == BOTH


SHOWN = pl.DataFrame(
    {
        "impression_id": [1, 2],
        "user_id": ["u", "v"],
        "is_sso_user": [True, False],
        "article_id": [None, "d"],
        "article_ids_inview": [["a", "b"], ["c", "a"]],
        "article_ids_clicked": [["b"], ["a", "c"]],
        "scrolls": [[1, 2, 3], []],
    }
)


def test_lists_of_shown_and_of_clicked_items():
    assert lists_of(read(SHOWN)) == BOTH
    assert measure(SHOWN).groups["female"]["clicks"] == pytest.approx(1 / 3)
    clicked = prepare(SHOWN, column="item=article_ids_clicked", ratios="100,0,0")
    assert sorted(rows(clicked, "train")) == [("u", "b"), ("v", "a"), ("v", "c")]
    with pytest.raises(InputError, match="could be the lists in 'article_ids_inview', 'article_ids_clicked'"):
        prepare(SHOWN)


def test_a_list_is_never_one_id():
    with pytest.raises(InputError, match="'items' holds lists"):
        prepare(providers=pl.DataFrame({"items": [["a", "b"], ["c", "d"]], "gender": ["f", "m"]}))


@pytest.mark.parametrize(
    "table",
    [
        "3 0 0 1 5 0\n3 2 0 0 0 4\n0 2 1 0 0 0\n0 0 0 3 1 2\n",
        "1\tU1\t3/11/2021 9:05:00 AM\tN1 N2\tN7-0\n2\tU1\t3/12/2021 9:05:00 AM\tN1 N2\tN6-1\n",
        "u1,i1,5,web\nu1,i2,4,app\n",
    ],
)
def test_columns_left_over_without_a_header(table):
    with pytest.raises(InputError, match=r"has no place.*its first row is.*user=NUMBER.*reshaping.md"):
        prepare(table)


def test_numbers_choose_among_columns_left_over():
    run = prepare(
        "1,u1,i1,5,1700000000,web\n2,u1,i2,4,1700000001,web\n3,u1,i3,4,1600000000,web\n",
        column=["user=2", "item=3"],
        ratios="60,0,40",
    )
    assert rows(run, "test") == [("u1", "i2")]


def workbook(change):
    book = openpyxl.Workbook()
    for row in [["item", "provider", "gender", "note"], *(list(row) for row in ("apf", "bqm", "cqm", "dqm"))]:
        book.active.append(row)
    change(book.active)
    book.save(content := io.BytesIO())
    return content.getvalue()


LABELS = {"a": {"f": 1}, "b": {"m": 1}, "c": {"m": 1}, "d": {"m": 1}}


def test_merged_cells_are_filled_and_a_title_is_not():
    def merge(sheet):
        sheet.insert_rows(1)
        sheet["A1"] = "Our sellers"
        for cells in ("A1:D1", "B4:B6", "C4:C6"):
            sheet.merge_cells(cells)

    run = prepare(providers=workbook(merge))
    assert counts_of(run) == LABELS
    assert [provider for _, provider, _ in rows(run, "providers")] == list("pqqq")


def test_a_formula_without_a_value_is_refused_only_where_it_is_used():
    with pytest.raises(InputError, match=r"line 3: 'gender'.*no saved value"):
        prepare(providers=workbook(lambda sheet: sheet.cell(3, 3, '=LOWER("M")')))
    assert counts_of(prepare(providers=workbook(lambda sheet: sheet.cell(3, 4, "=1+1")))) == LABELS


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(state):
    def hide(sheet):
        (other := sheet.parent.copy_worksheet(sheet)).title, other.sheet_state = "old", state
        other["C2"] = "x"

    assert counts_of(prepare(providers=workbook(hide))) == LABELS
    assert counts_of(prepare(providers=workbook(hide), sheet="old"))["a"] == {"x": 1}


def test_a_workbooks_ids_are_as_it_shows_them():
    book = openpyxl.Workbook()
    for row in [["user", "item"], [7, "a"], [1.23456789012346e18, "b"]]:
        book.active.append(row)
    book.active["A2"].number_format = "00000"
    book.save(content := io.BytesIO())
    assert lists_of(read(content.getvalue())) == {"00007": ["a"], "1234567890123460000": ["b"]}


def test_a_float_that_has_lost_digits_is_no_id():
    with pytest.raises(InputError, match=r"row 2.*lost the last digits"):
        read(pl.DataFrame({"user": [1.0, 2.0**60], "item": ["a", "b"]}))


@pytest.mark.parametrize("marker", [r"\N", r"\\N", "__HIVE_DEFAULT_PARTITION__"])
def test_a_databases_null_is_no_group(marker):
    assert prepare(providers=f"item,size\na,small\nb,large\nc,{marker}\nd,small\n").groups().names == (
        "large",
        "small",
    )


@pytest.mark.parametrize("by", [None, "local"])
def test_a_header_whose_name_is_also_a_label(by):
    run = prepare(providers="item,local\na,local\nb,foreign\nc,foreign\nd,local\n", by=by)
    assert (run.groups().by, run.catalog.size) == ("local", 4)


@pytest.mark.parametrize("separator", [None, "\x01"])
def test_hives_text(separator):
    result = measure("u1\x01b\x010.4\nu1\x01a\x010.8\n", k=1, separator=separator)
    assert result.groups["female"]["exposure"] == 1


def test_a_trec_run_with_a_further_column_against_ranklibs_judgments():
    run = "1 Q0 a 0 0.1 net 0\n1 Q0 b 1 0.9 net 1\n"
    judged = "# qid:1: lamp\n\n0\tqid:1\t1:0.5 2:3 # b lamp\n2\tqid:1\t1:0.1 2:7 #docid = a\n"
    assert measure(run, test=judged).metrics["mrr"] == 0.5
    with pytest.raises(InputError, match="RankLib's format"):
        measure(run, test="0 qid:1 1:0.5\n2 qid:1 1:0.1\n")


def test_a_long_first_row(monkeypatch):
    monkeypatch.setattr("provfair.io.tables.content.CHUNK_BYTES", 64)
    assert lists_of(read(f"user,item\nu,{'x' * 500}\nv,b\n")) == {"u": ["x" * 500], "v": ["b"]}


def test_vectors_of_sparks_als_and_a_user_with_only_zeros(tmp_path):
    vectors = {
        "user": {"id": ["u1", "u2"], "features": [[0.0, 0.0], [1.0, 0.0]]},
        "item": {"id": list("abcd"), "features": [[0.2, 0.0], [0.9, 0.0], [0.0, 1.0], [0.0, 1.0]]},
    }
    files = {"metadata/part-00000": '{"rank": 2}'}
    for kind, columns in vectors.items():
        pl.DataFrame(columns).write_parquet(content := io.BytesIO())
        files[f"{kind}Factors/part-00000.parquet"] = content.getvalue()
    run = provfair.train(
        prepare(ratios="100,0,0"), backbone="embeddings", embeddings=folder(tmp_path, files), k=2
    )
    assert lists_of(run) == {"u2": ["b", "a"]}
    assert "only zeros, for 1 user: 'u1'" in run.stages[-1].notes[0]


def test_apply_names_the_columns_that_it_copies(examples, cli):
    pl.read_csv(examples / "scores.csv").with_columns(email="user").write_csv(examples / "requests.csv")
    cli("rerank scores.csv --providers providers.csv --save-policy policy.json -o fair.csv")
    assert "Copied 'email' from each request" in cli("apply policy.json requests.csv -o served.csv").stderr


def test_a_library_error_follows_a_cause():
    with pytest.raises(InputError, match=r"as Parquet\. It may be damaged"):
        read(file(b"PAR1" + bytes(40) + b"PAR1"))


def test_several_tables_in_one_wrapper_are_all_read():
    document = json.dumps({"name": "films", "train": RECORDS[:3], "test": RECORDS[3:]})
    with pytest.raises(InputError, match="'json_key' is 'train' in 3 rows, 'test' in 1 row"):
        prepare(document)
    assert len(prepare(document, where="json_key = 'train'", ratios="100,0,0").train) == 3


def test_a_folder_with_a_response_in_each_file(tmp_path):
    def response(request):
        context = {"user_id": f"u{request % 2}", "market": "de"}
        return json.dumps(
            {"request_id": request, "context": context, "results": [{"item": "a", "position": 1}]}
        )

    parts = {f"{request}.json": response(request) for request in range(4)}
    empty = {"a.json": "[]", "b.json": '{"data": []}', "c.json": '{"data": [], "total": 0}'}
    result = measure(folder(tmp_path, parts | empty), slice=["market"])
    assert (result.lists, result.users) == (4, 2)


def test_lists_that_run_beside_the_items():
    shown = pl.DataFrame(
        {
            "request_id": [1, 2],
            "items": [["b", "a"]] * 2,
            "clicks": [None, [0, 1]],
            "source": [["ad", "own"]] * 2,
        }
    )
    assert measure(shown).groups["female"]["ctr"] == 0.5
    assert lists_of(read(shown, where="source != 'ad'")) == {"1": ["a"], "2": ["a"]}


def test_a_backup_beside_parts_without_an_ending(tmp_path):
    with pytest.raises(InputError, match="may be a backup"):
        read(folder(tmp_path, {"part-0": FIRST, "part-1": SECOND, "part-1.bak": SECOND}))


def test_an_unused_column_of_two_types(tmp_path):
    for number, (text, cell) in enumerate([(FIRST, ["x"]), (SECOND, "x")]):
        pl.read_csv(text.encode()).with_columns(tags=pl.Series([cell] * 2)).write_parquet(
            tmp_path / f"{number}.parquet"
        )
    assert lists_of(read(tmp_path)) == BOTH


def test_a_workbooks_error_is_no_empty_cell():
    book = openpyxl.Workbook()
    for row in [["user", "item", "rating"], ["u", "a", 5], ["u", "b", "#DIV/0!"]]:
        book.active.append(row)
    book.save(content := io.BytesIO())
    with pytest.raises(InputError, match="line 3: 'rating' is '#DIV/0!'"):
        prepare(content.getvalue())
