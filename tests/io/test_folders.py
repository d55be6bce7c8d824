import polars as pl
import pytest

from provfair.core.errors import InputError
from provfair.files.source import as_input
from provfair.io.tables import containers
from provfair.io.tables.read import chunks_of, read_table
from tests.io.files import options_of


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns or {"user": ["u"], "item": [path.name]}).write_parquet(path)


def note(path, text="{}"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def cells_of(folder):
    return read_table(folder, options_of()).cells


@pytest.mark.parametrize("given", [".", "t", "t/data", "t/data/day=1"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("metadata/v2.metadata.json", "Iceberg"),
        ("metadata/00001-9c12d441.gz.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_table_with_a_log_is_refused_from_any_folder(tmp_path, log, kind, given):
    write(tmp_path / "t/data/day=1/removed.parquet")
    note(tmp_path / "t" / log)
    with pytest.raises(InputError, match=f"{kind} table.*plain Parquet file"):
        cells_of(tmp_path / given)


@pytest.mark.parametrize("given", [".", "t/data", "t/data/day=1"])
def test_a_delta_table_is_read_only_from_its_own_folder(tmp_path, given):
    write(tmp_path / "t/data/day=1/removed.parquet")
    note(tmp_path / "t/_delta_log/00000000000000000000.json")
    with pytest.raises(InputError, match=r"Delta Lake table.*table's own folder"):
        cells_of(tmp_path / given)


def test_parts_are_found_by_content_and_markers_are_ignored(tmp_path):
    parts = ["000000_0", "part-1.parquet", "part-2.snappy", "sub/20240101_00042_bucket"]
    for name in [*parts, "_metadata", "_temporary/0/part-9.parquet", ".ipynb_checkpoints/part-1.parquet"]:
        write(tmp_path / "t" / name)
    for name in (
        "_SUCCESS",
        ".000000_0.crc",
        "part-1.parquet.md5",
        "README.md",
        "manifest",
        "._part-1.parquet",
    ):
        note(tmp_path / "t" / name)
    note(tmp_path / "t/sub_$folder$", "")
    write(tmp_path / "elsewhere/linked")
    (tmp_path / "t/z").symlink_to(tmp_path / "elsewhere")
    assert cells_of(tmp_path / "t")["item"].to_list() == [*(name.split("/")[-1] for name in parts), "linked"]


@pytest.mark.parametrize("name", ["part-1.csv", "000001_0", "day/part-1.orc", "rows.json"])
def test_rows_in_another_format_are_never_skipped(tmp_path, name):
    write(tmp_path / "part-0.parquet")
    note(tmp_path / name, "u,a\n")
    with pytest.raises(InputError, match=f"{name} is not Parquet"):
        cells_of(tmp_path)


@pytest.mark.parametrize("name", ["_late.parquet", "_more/part-1.parquet"])
def test_a_hidden_part_is_never_skipped(tmp_path, name):
    write(tmp_path / "part-0.parquet")
    write(tmp_path / name)
    with pytest.raises(InputError, match="remove the leading '_'"):
        cells_of(tmp_path)


def test_a_link_never_reads_a_part_twice(tmp_path):
    write(tmp_path / "part-0.parquet")
    (tmp_path / "again").symlink_to(tmp_path)
    with pytest.raises(InputError, match="Remove the link"):
        cells_of(tmp_path)


def test_partition_values_are_text_whole_and_in_chunks(tmp_path, monkeypatch):
    users = {
        "0001": "0001",
        "1": "1",
        "1.50": "1.50",
        "__HIVE_DEFAULT_PARTITION__": None,
        "a%2Fb%3D+": "a/b=+",
    }
    folder = tmp_path / "run=7"
    for step in users:
        write(folder / f"user={step}" / "_day=01" / "0.parquet", item=["a", "b", "c"])
    expected = [(item, user, "01") for user in users.values() for item in "abc"]
    assert cells_of(folder).rows() == expected
    monkeypatch.setattr(containers, "CHUNK_ROWS", 2)
    chunks = list(chunks_of(as_input(folder), options_of(), "lists"))
    assert len(chunks) > len(users)
    assert [row for chunk in chunks for row in chunk.read().cells.rows()] == expected


def test_a_partition_column_that_the_file_has_too(tmp_path):
    write(tmp_path / "user=008" / "0.parquet", user=["007"], item=["a"])
    assert cells_of(tmp_path).to_dicts() == [{"user": "007", "item": "a", "user_partition": "008"}]
