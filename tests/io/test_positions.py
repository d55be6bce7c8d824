"""True positions, gaps in ranks, and weights. In `PROVIDERS`, only the item a is a woman's."""

import io
from math import log2

import polars as pl
import pytest

import provfair
from provfair import InputError
from provfair.data import run_file
from tests.io.files import PROVIDERS, female, file, measure, read

AT_2, AT_3 = 1 / log2(3), 0.5
GAPPED = "u,b,1\nu,a,3\n"


@pytest.mark.parametrize(
    "header", ["user,item,position", "user,item,slot", "user,item,display_position", "request_id,item,rank"]
)
def test_a_logged_position_is_the_true_one(header):
    assert female(f"{header}\n{GAPPED}") == pytest.approx(AT_3 / (1 + AT_3))
    assert female(f"{header}\nu,b,1\nu,a,40\n", k=10) == 0
    assert female(f"{header}\n{GAPPED}", rank_gaps="close") == pytest.approx(AT_2 / (1 + AT_2))


def test_a_request_column_makes_ranks_positions():
    assert female("user,request_id,item,rank\nu,r,b,1\nu,r,a,3\n") == pytest.approx(AT_3 / (1 + AT_3))


def test_a_users_requests_are_not_merged():
    log = "user,request_id,item,score\nu,r1,b,0.9\nu,r2,a,0.8\n"
    assert female(log) == 0.5
    assert female(log, column="user=request_id") == 0.5
    assert female(log, column="request=none") == pytest.approx(AT_2 / (1 + AT_2))


@pytest.mark.parametrize("header", ["user,item,rank\n", ""])
def test_other_ranks_with_gaps_need_the_option(header):
    with pytest.raises(InputError, match=r"--rank-gaps keep.*--rank-gaps close"):
        female(header + GAPPED)
    assert female(header + GAPPED, rank_gaps="keep") == pytest.approx(AT_3 / (1 + AT_3))
    assert female(header + GAPPED, rank_gaps="close") == pytest.approx(AT_2 / (1 + AT_2))


def test_gaps_past_k_need_no_option():
    assert female("user,item,rank\nu,b,1\nu,a,2\nu,c,9\n", k=2) == pytest.approx(AT_2 / (1 + AT_2))


@pytest.mark.parametrize("ranks", [(0, 1, 2), (1, 1, 3), (1, 1, 2), (1.5, 1.5, 3), (2, 2, 3), (1, 2, 2)])
def test_tied_ranks_take_successive_positions(ranks):
    table = "user,item,rank\nu,b,{}\nu,c,{}\nu,a,{}\n".format(*ranks)
    assert female(table) == pytest.approx(AT_3 / (1 + AT_2 + AT_3))


def test_ties_and_gaps_together_from_zero():
    table = "user,item,position\nu,b,0\nu,c,0\nu,d,1\nu,a,6\nv,a,2\n"
    assert read(table).candidates.positions.tolist() == [0, 1, 2, 6, 2]


def test_accuracy_uses_true_positions():
    metrics = measure(f"user,item,position\n{GAPPED}", test="user,item\nu,a\n").metrics
    assert (metrics["ndcg"], metrics["mrr"], metrics["map"]) == pytest.approx((AT_3, 1 / 3, 1 / 3))


def test_a_gate_does_not_pass_on_lists_that_lie_past_k():
    table = "user,item,position\nu,a,1\nu,b,2\nv,b,30\nw,b,31\n"
    with pytest.raises(InputError, match="2 of its 3 lists are empty"):
        measure(table, max_delta_e=0.1)
    with pytest.raises(InputError, match="nothing is shown in the top 3"):
        measure("user,item,position\nu,a,9\n")


def test_for_rerank_ranks_only_order_the_candidates():
    table = "user,item,position,score\nu,b,1,0.9\nu,c,20,0.8\nu,a,40,0.7\n"
    run = provfair.rerank(file(table), providers=file(PROVIDERS), k=2, target="female=0.387")
    assert provfair.export(run).select("item", "rank").rows() == [("b", 1), ("a", 2)]
    assert provfair.evaluate(run).results[0].metrics["short_lists"] == 0


@pytest.mark.parametrize(("name", "column"), [("impressions", ()), ("requests", ()), ("n", "weight=n")])
@pytest.mark.parametrize("credit", ["item", "provider"])
def test_a_weight_counts_as_so_many_lists(name, column, credit):
    weighted = measure(
        f"user,item,rank,{name}\nu,a,1,3\nu,b,2,3\nv,b,1,1\nv,c,2,1\n", column=column, credit=credit
    )
    repeated = "user,item\n" + "".join(f"u{n},a\nu{n},b\n" for n in range(3)) + "v,b\nv,c\n"
    assert weighted.groups["female"] == pytest.approx(measure(repeated).groups["female"])


def test_a_saved_run_keeps_positions_and_weights():
    run = read("user,item,rank,requests\nu,b,1,1\nu,a,3,4\n", providers=PROVIDERS)
    run_file.write(run, saved := io.BytesIO())
    again = provfair.load(io.BytesIO(saved.getvalue()))
    with pytest.raises(InputError, match="--rank-gaps"):
        provfair.evaluate(again)
    exposure = provfair.evaluate(again, rank_gaps="keep").results[0].groups["female"]["exposure"]
    assert exposure == pytest.approx(4 * AT_3 / (1 + 4 * AT_3))


def test_positions_count_from_the_same_top_in_every_chunk(tmp_path, monkeypatch):
    rows = [("first", "b", 0, 20), *((f"u{n}", "ab"[n % 2], 1 + n % 2, 1) for n in range(40))]
    table = pl.DataFrame(rows, ["user", "item", "position", "impressions"], orient="row")
    table.write_parquet(tmp_path / "log.parquet")
    monkeypatch.setattr("provfair.io.tables.containers.CHUNK_ROWS", 8)
    monkeypatch.setattr("provfair.io.blocks.BLOCK_ROWS", 8)
    assert female(tmp_path / "log.parquet") == pytest.approx(20 * AT_2 / (20 + 20 * AT_2 + 20 * AT_3))
