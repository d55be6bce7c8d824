import io
from dataclasses import replace

import numpy as np
import pytest

from provfair import export
from provfair.api.export import export_blocks
from provfair.core.errors import InputError, OptionError
from provfair.data.interactions import NO_INTERACTIONS, Interactions
from provfair.data.run import Factors, Stage
from provfair.io.tables.options import write_table
from tests.builders import ranked_from
from tests.io.files import PROVIDERS, counts_of, lists_of, prepare, read, rows
from tests.io.test_providers import WAYS


def written(run, table, kind="csv"):
    write_table(export_blocks(run, table=table), content := io.BytesIO(), kind)
    return content.getvalue()


def trained(run):
    scores = np.array([0.1, 1 / 3e7, -2.7, -3], np.float32)
    candidates = replace(ranked_from([[2, 3], [0, 1]]), scores=scores)
    return run.after(Stage("train", {"backbone": "bpr", "candidates": 2, "k": 2}), candidates=candidates)


@pytest.mark.parametrize("way", [*WAYS.values(), {}, {"providers": PROVIDERS, "by": "popularity"}])
def test_exported_tables_read_back_as_the_run(way):
    run = trained(prepare(test="user,item\nu1,c\nu2,e\n", **way))
    options = (
        {name: way[name] for name in ("by", "list_separator") if name in way} if way else {"by": "popularity"}
    )
    tables = {table: written(run, table) for table in ("providers", "train", "test")}
    again = read(written(run, "lists"), **tables, **options)
    assert (again.users, again.catalog.items, again.catalog.size) == (run.users, run.catalog.items, 5)
    assert again.candidates.scores.tolist() == run.candidates.scores.tolist()
    assert np.array_equal(again.groups().counts.toarray(), run.groups().counts.toarray())
    for table in ("lists", "train", "test", "providers"):
        assert rows(again, table) == rows(run, table)


def test_labels_without_a_provider_survive():
    run = trained(prepare(providers="item,provider,kind\na,p,x\na,,y|y\nb,q,y\nc,,x\n"))
    assert counts_of(read(written(run, "lists"), providers=written(run, "providers"))) == counts_of(run)


@pytest.mark.parametrize("kind", ["csv", "tsv", "parquet"])
def test_ids_are_written_back_unchanged(kind):
    ids = ["007", "1e5", "NA", "=1+1", 'say "hi", twice', "two\nlines", "a\tb", "\x1b[31m"]
    table = "user,item\n" + "".join('u,"{}"\n'.format(item.replace('"', '""')) for item in ids)
    assert lists_of(read(written(read(table), "lists", kind))) == {"u": ids}


def test_upsampled_pairs_are_marked_and_left_out_on_reading():
    run = prepare()
    assert export(run, table="train").columns == ["user", "item"]
    upsampled = replace(run, added=Interactions(np.array([0], np.int32), np.array([3], np.int32)))
    assert rows(upsampled, "train")[-2:] == [("u2", "d", False), ("u1", "d", True)]
    assert rows(prepare(written(upsampled, "train")), "train") == rows(run, "train")


def test_lists_are_the_top_k_until_reranked():
    run = trained(prepare())
    assert export(run, k=1).select("user", "item", "rank").rows() == [("u1", "c", 1), ("u2", "a", 1)]
    with pytest.raises(OptionError, match="--candidates 3"):
        export(run, k=3)
    reranked = run.after(Stage("rerank", {"k": 1}), lists=ranked_from([[3], [1]], [[0.5], [0.25]]))
    assert rows(reranked, "lists") == [("u1", "d", 1, 0.5), ("u2", "b", 1, 0.25)]
    with pytest.raises(OptionError, match="-k 2"):
        export(reranked, k=2)


def test_factors_and_boosts():
    factors = Factors(np.array([[1, 2], [3, 4]], np.float32), np.array([[5, 6]] * 4, np.float32))
    run = replace(prepare(), factors=factors, boosts=np.array([0.5, 0, 0, -1]))
    assert rows(run, "factors")[1:3] == [("user", "u2", 3, 4), ("item", "a", 5, 6)]
    assert written(run, "boosts") == b"item,boost\na,0.5\nb,0.0\nc,0.0\nd,-1.0\n"


@pytest.mark.parametrize("table", ["lists", "candidates", "factors", "boosts"])
def test_a_missing_table_says_what_makes_it(table):
    with pytest.raises(InputError, match=f"The run has no {table}"):
        export(prepare(), table=table)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_failed_write_raises_the_systems_own_error(kind):
    class ClosedPipe(io.BytesIO):
        def write(self, data):
            raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        write_table(export_blocks(trained(prepare())), ClosedPipe(), kind)


def test_an_empty_table_keeps_its_header():
    assert written(replace(prepare(), test=NO_INTERACTIONS), "test") == b"user,item\n"
