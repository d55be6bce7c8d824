"""`provfair apply`, on tables and on pipes, and the example service."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from http.client import HTTPConnection

import numpy as np
import polars as pl
import pytest

import provfair
from provfair.serving import Policy
from tests.conftest import ROOT
from tests.serving.policies import (
    IDS,
    N_ITEMS,
    REGION,
    SPLIT,
    exposure_of,
    full_policy,
    gini_of,
    policy_of,
    serve,
    shares,
    shares_of,
    stream,
)

SCORES = stream(60)
REQUEST = json.dumps({"items": IDS, "scores": SCORES[0].tolist()})


@pytest.fixture(autouse=True)
def files(tmp_path):
    full_policy().save(tmp_path / "policy.json")
    turns = np.arange(len(SCORES)).repeat(N_ITEMS)
    columns = {
        "user": turns % 7,
        "request_id": 1000 - turns,
        "item": IDS * len(SCORES),
        "score": SCORES.ravel(),
    }
    pl.DataFrame(columns).write_csv(tmp_path / "requests.csv")


def served(path):
    return Policy.load(path).status()["requests"]


def test_a_table_is_served_in_order_of_arrival_as_the_library_would(cli, tmp_path):
    result = cli("apply policy.json requests.csv --save-policy policy.json -o served.csv")

    assert result.returncode == 0, result.stderr
    lists = pl.read_csv(tmp_path / "served.csv").sort(-pl.col("request"), "rank")
    expected = serve(policy := full_policy(), SCORES)
    assert lists["item"].to_list() == [IDS[item] for item in expected.ravel()]
    assert lists["score"].to_list() == np.take_along_axis(SCORES, expected, 1).ravel().tolist()
    assert Policy.load(tmp_path / "policy.json").status() == policy.status()


def test_frozen_lists_are_those_of_the_saved_prices_and_scores_can_be_made_sortable(tmp_path):
    policy = full_policy()
    lists = provfair.apply(policy, tmp_path / "requests.csv", frozen=True, sortable_scores=True)
    expected = serve(Policy.load(tmp_path / "policy.json", adapt=False), SCORES)
    assert lists.sort(-pl.col("request").cast(int), -pl.col("score"))["item"].to_list() == [
        IDS[item] for item in expected.ravel()
    ]
    assert policy.adapt


def test_a_table_brings_pins_weights_new_items_and_exclusions(cli, tmp_path):
    rows = "user,item,score,pinned,impressions\nu,i1,3,,2\nu,i2,2,,2\nu,i3,1,1,2\nu,new,9,,2\nu,i4,8,,2\n"
    (tmp_path / "day.csv").write_text(rows)
    (tmp_path / "gone.csv").write_text("item\ni2\n")
    (tmp_path / "train.csv").write_text("user,item\nu,i4\n")
    (tmp_path / "providers.csv").write_text(
        "item,provider,gender,region\ni1,p1,female,north\ni2,p2,female,west\ni3,p3,female,east\nnew,him,male,south\n"
    )
    tables = "--providers providers.csv --exclude gone.csv --train train.csv"
    result = cli(f"apply policy.json day.csv {tables} --save-policy next.json")

    assert result.stdout.split()[1:] == ["u,i3,1,1.0,2.0", "u,new,2,9.0,2.0", "u,i1,3,3.0,2.0"], result.stderr
    policy = Policy.load(tmp_path / "next.json")
    assert (policy.items()[-1], policy.items(removed=True)) == ("new", ["i2"])
    assert policy.status()["providers"] == 21
    assert "lacks 56 items that the policy still counts" in result.stderr
    assert policy.status()["constraints"][1]["groups"]["south"]["delivered"] > 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("apply", "Name the policy's file"),
        ("apply requests.csv policy.json", "requests.csv is not a policy file"),
        ("apply policy.json requests.csv -o policy.json", "is also an input"),
        ("apply policy.json one.jsonl --save-policy one.jsonl", "is also an input"),
        ("apply policy.json requests.csv -o served.jsonl", "End it in .csv"),
        ("apply policy.json other.csv", "do not match"),
        ("apply policy.json one.jsonl --sortable-scores", "these are JSON lines"),
        ("apply policy.json other.csv --json-lines", "No line could be served"),
    ],
)
def test_mistakes_are_named(line, message, cli, tmp_path):
    (tmp_path / "other.csv").write_text("user,item,score\nu,I1,2\nu,I2,1\n")
    (tmp_path / "one.jsonl").write_text(REQUEST)
    result = cli(line)
    assert result.returncode == 2
    assert message in result.stderr


def test_a_bad_line_gets_an_error_and_the_stream_goes_on(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("provfair.serving.lines.MAX_LINE_BYTES", 5_000)
    lines = ['{"items": ["i1"], "scores": [', "x" * 20_000, "", REQUEST, '{"status": true}']
    (tmp_path / "requests.jsonl").write_text("\r\n".join(lines), "utf-8-sig")
    result = cli("apply policy.json requests.jsonl -q")

    broken, long, good, status = map(json.loads, result.stdout.splitlines())
    assert "not JSON" in broken["error"]
    assert "past the limit" in long["error"]
    assert good["items"] == full_policy().rerank(IDS, SCORES[0])
    assert status["status"]["requests"] == 1
    assert (result.returncode, result.stderr.count("2 lines got an error")) == (0, 1)


def test_a_table_on_a_pipe_is_still_a_table(shell):
    result = shell("""echo '{"user": "u", "item": "i1", "score": 1}' | provfair apply policy.json""")
    assert result.stdout.split() == ["user,item,rank,score", "u,i1,1,1.0"], result.stderr


def test_a_stop_keeps_the_answers_in_a_file_and_the_state_that_they_left(tmp_path):
    command = [sys.executable, "-m", "provfair_cli", "apply", "policy.json", "--save-policy", "next.json"]
    with subprocess.Popen(
        [*command, "-o", "answers.jsonl"], cwd=tmp_path, stdin=subprocess.PIPE, text=True
    ) as process:
        print(REQUEST, REQUEST, sep="\n", file=process.stdin, flush=True)
        while sum(path.read_text().count("\n") for path in tmp_path.glob(".provfair-*")) < 2:
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 2
    assert len((tmp_path / "answers.jsonl").read_text().splitlines()) == served(tmp_path / "next.json") == 2


def test_a_provider_table_relabels_and_the_status_agrees_with_evaluate(examples, cli):
    cli("rerank scores.csv --providers providers.csv --target female=0.3 --save-policy p.json -o fair.csv")
    table = pl.read_csv(examples / "providers.csv")
    moved = pl.col("provider").is_in(table.filter(gender="female")["provider"].unique().sort()[:3].implode())
    table.with_columns(gender=pl.when(moved).then(pl.lit("male")).otherwise("gender")).write_csv(
        examples / "day2.csv"
    )
    result = cli("apply p.json scores.csv --providers day2.csv --save-policy p.json -o served.csv")

    assert f"relabelled {table.filter(moved)['item'].n_unique()}." in result.stderr
    measured = provfair.evaluate(
        examples / "served.csv", providers=examples / "day2.csv", target="female=0.3"
    )
    assert provfair.inspect(examples / "p.json")["constraints"][0]["delta_e"] == pytest.approx(
        measured.metrics["delta_e"]
    )


def test_a_new_label_gets_a_warning_and_exclude_none_brings_items_back(cli, tmp_path):
    (tmp_path / "lines.jsonl").write_text(
        '{"add_item": "x", "groups": {"gender": "femal"}}\n{"remove_item": "i1"}\n'
    )
    result = cli("apply policy.json lines.jsonl --save-policy policy.json -q")
    assert result.stderr == "apply: Warning: 'gender' has 1 new group: 'femal'. Did you mean 'female'?\n"
    cli("apply policy.json requests.csv --exclude none --save-policy policy.json")
    assert Policy.load(tmp_path / "policy.json").items(removed=True) == []


def test_inspect_combines_replicas(cli, tmp_path):
    replicas = [full_policy(), full_policy()]
    replicas[1].remove_item("i0", forget=True)  # so that the two number their items differently
    replicas[1].add_item("i0", ["p0", "p1"], {"region": "east"})
    lists = np.concatenate(
        [serve(replica, stream(n, n)) for replica, n in zip(replicas, (300, 100), strict=True)]
    )
    for name, replica in zip("ab", replicas, strict=True):
        replica.save(tmp_path / f"{name}.json")
    status = json.loads(cli("inspect a.json b.json --format json").stdout)

    _, region, _, provider_cap, item_cap, gini = status["constraints"]
    assert (status["requests"], status["replicas"], status["same_catalog"]) == (400, 2, True)
    assert [group["delivered"] for group in region["groups"].values()] == pytest.approx(
        shares_of(lists, REGION)
    )
    assert item_cap["worst"] == pytest.approx(exposure_of(lists).max())
    assert provider_cap["worst"] == pytest.approx((exposure_of(lists) @ SPLIT).max())
    assert gini["delivered"] == pytest.approx(gini_of(lists))
    assert "By region" in cli("inspect a.json b.json").stdout
    assert len(cli("inspect a.json --format csv").stdout.splitlines()) == 1 + 2 + 3 + 4

    policy_of(shares()).save(tmp_path / "other.json")
    with pytest.raises(provfair.InputError, match="not replicas"):
        policy_of(shares()).status(policy_of(shares(below=0.02, above=0.02)))
    for files, message in (
        ("a.json a.json", "count twice"),
        ("a.json other.json", "not replicas"),
        ("a.json requests.csv", "not a policy"),
    ):
        result = cli(f"inspect {files}")
        assert (result.returncode, message in result.stderr) == (2, True)


@pytest.mark.parametrize("ending", ["close", "SIGTERM", "no reader"])
def test_a_pipe_is_answered_line_by_line_and_saved_however_it_ends(ending, tmp_path):
    command = [sys.executable, "-m", "provfair_cli", "apply", "policy.json", "--save-policy", "next.json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process:
        policy = full_policy()
        for _ in range(3):
            print(REQUEST, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["items"] == policy.rerank(IDS, SCORES[0])
        if ending == "SIGTERM":
            process.send_signal(signal.SIGTERM)
        elif ending == "no reader":
            process.stdout.close()
            print('{"status": true}', file=process.stdin, flush=True)
        else:
            process.stdin.close()
        assert process.wait() == (0 if ending == "close" else 2)
    assert Policy.load(tmp_path / "next.json").status() == policy.status()


@contextmanager
def running_service(folder, *arguments):
    """The process, its workers' ids, and a function that sends it a message."""
    command = [sys.executable, ROOT / "examples" / "service.py", "policy.json", "0", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as service:
        try:
            port = int(service.stdout.readline().rpartition(":")[2])

            def ask(method, path, body=None):
                (connection := HTTPConnection("127.0.0.1", port)).request(method, path, body)
                with connection.getresponse() as response:
                    return response.status, json.load(response)

            yield service, [int(service.stdout.readline().split()[-1]) for _ in range(2)], ask
        finally:
            service.terminate()


def test_the_example_service_loses_no_change_when_a_worker_is_killed(tmp_path):
    with running_service(tmp_path) as (service, workers, ask):
        assert ask("POST", "/", '{"add_item": "new"}') == (200, {"added": "new"})
        assert ask("POST", "/", "{}")[0] == ask("POST", "/", '{"add_item": 1.5}')[0] == 400
        for worker, item in zip(workers, ("i1", "i2"), strict=True):
            assert ask("POST", "/", json.dumps({"remove_item": item}))[0] == 200
            os.kill(worker, signal.SIGKILL)
            assert "runs as process" in service.stdout.readline()
        for _ in range(20):
            assert ask("POST", "/", '{"items": ["i1", "i2", "i3"], "scores": [3, 2, 1]}') == (
                200,
                {"items": ["i3"]},
            )
        assert ask("GET", "/status")[1]["replicas"] == 2
    first, second = (Policy.load(tmp_path / f"policy.{number}.json") for number in (1, 2))
    status = first.status(second)
    assert (service.returncode, status["requests"], status["same_catalog"]) == (0, 20, True)
    assert ("new" in second.items(), second.items(removed=True)) == (True, ["i1", "i2"])


def test_the_example_service_logs_an_experiment_that_can_be_evaluated(tmp_path):
    with running_service(tmp_path, "0.5") as (_, _, ask):
        assert ask("POST", "/", REQUEST)[0] == ask("POST", "/click", '{"item": "i1"}')[0] == 400
        for user, scores in enumerate(SCORES):
            _, answer = ask("POST", "/", json.dumps({"user": user, "items": IDS, "scores": scores.tolist()}))
            click = {"request": answer["request"], "item": answer["items"][1]}
            assert ask("POST", "/click", json.dumps(click))[0] == 200
            if answer["arm"] == "fair":
                ask("POST", "/click", json.dumps(click | {"click": False, "revenue": 2.5}))
    evaluation = provfair.evaluate(
        tmp_path / "policy.shown.jsonl",
        clicks=tmp_path / "policy.clicks.jsonl",
        column="revenue=revenue",
        providers=pl.DataFrame({"item": IDS, "group": np.arange(N_ITEMS) % 2}),
        compare="arm",
        baseline="control",
        holdout=0.5,
    )
    outcomes = [(r.metrics["clicks_per_list"], r.metrics["revenue_per_list"]) for r in evaluation.results]
    assert outcomes == [(1, 0), (1, 2.5)]
    assert evaluation.results[1].differences["clicks_per_list"].changed_slots is not None


def log_of(**columns):
    """The requests of `SCORES`, from 7 users who each count their own. A column has a value for each."""
    turns = np.arange(len(SCORES))
    lists = pl.DataFrame({"user": turns % 7, "request_id": turns // 7, **columns})
    return lists[turns.repeat(N_ITEMS)].with_columns(item=np.tile(IDS, len(SCORES)), score=SCORES.ravel())


def items_served(order):
    return [IDS[item] for item in serve(full_policy(), SCORES[order]).ravel()]


def test_a_table_is_served_by_time_and_its_log_can_be_sliced(cli, tmp_path):
    hours = np.random.default_rng(0).permutation(60)
    times = [f"{1 + hour // 24}.3.2026 {hour % 24}:00" for hour in hours]
    log = log_of(time=times, market=["007", "de", None] * 20).with_columns(title="about " + pl.col("item"))
    log.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "log.csv")
    result = cli("apply policy.json log.csv -o served.csv")

    assert "do not keep 'title'" in result.stderr
    lists = pl.read_csv(tmp_path / "served.csv", infer_schema=False)
    assert lists["item"].to_list() == items_served(hours.argsort())
    assert lists.columns[4:] == ["request", "time", "market"]
    kept = log.gather_every(N_ITEMS).select(pl.col("user", "request_id", "time", "market").cast(str))
    assert lists.gather_every(5).drop("item", "rank", "score").rows() == kept[hours.argsort()].rows()
    (tmp_path / "providers.csv").write_text("item,gender\n" + "\n".join(f"{i},g{len(i)}" for i in IDS))
    assert cli("evaluate served.csv --providers providers.csv -k 5 --over day --slice market").returncode == 0


@pytest.mark.parametrize(
    ("columns", "options", "step"),
    [
        ({}, {}, 1),
        ({"time": 46_000 - np.arange(60) / 24}, {}, -1),
        ({"step": -np.arange(60)}, {"column": "time=step"}, -1),
        ({"timestamp": 1_800_000_000 - np.arange(60)}, {}, -1),
        ({"timestamp": 1_800_000_000 - np.arange(60)}, {"column": "time=none"}, 1),
        ({"timestamp": 1_800_000_000 - np.arange(60)}, {"column": "request=timestamp"}, -1),
        ({"user": np.arange(60)}, {"train": pl.DataFrame({"user": range(59, -1, -1), "item": IDS})}, 1),
    ],
)
def test_the_order_is_by_time_or_else_by_row(columns, options, step):
    log = log_of(**columns).drop(["request_id"] * ("train" in options))
    lists = provfair.apply(full_policy(), log, **options)
    assert lists["user"].gather_every(5).cast(int).equals(log["user"].gather_every(N_ITEMS)[::step])
    assert "train" in options or lists["item"].to_list() == items_served(slice(None, None, step))


def test_a_list_may_span_chunks_and_a_column_differ_only_in_a_later_one(tmp_path, monkeypatch):
    monkeypatch.setattr("provfair.io.tables.containers.CHUNK_ROWS", 1_000)
    log = log_of(timestamp=1_800_000_000 - np.arange(60), market=["de", "fr"] * 30, raw=[b"?"] * 60)
    log = log.with_columns(promoted=pl.int_range(pl.len()) == 3_000 - 1).sort("item", maintain_order=True)
    log.write_parquet(tmp_path / "log.parquet", row_group_size=500)
    lists = provfair.apply(full_policy(), tmp_path / "log.parquet")
    assert lists["item"].to_list() == items_served(slice(None, None, -1))
    assert (lists.columns[5:], lists["market"][:10:5].to_list()) == (["timestamp", "market"], ["fr", "de"])


def test_an_excluded_item_that_the_policy_lacks_is_never_served(cli, tmp_path):
    (tmp_path / "gone.csv").write_text("item\ni2\nbanned\n")
    (tmp_path / "one.jsonl").write_text('{"items": ["i1", "i2", "banned"], "scores": [1, 2, 3]}')
    assert json.loads(cli("apply policy.json one.jsonl --exclude gone.csv").stdout) == {"items": ["i1"]}
