import csv
import json
import re

import pytest

from provfair.api.inputs import InputReader
from provfair.evaluation.rules import Rule
from provfair.io.tables.options import TableOptions
from provfair.metrics.registry import METRICS
from provfair.report.evaluation import rule_in_words
from tests.report.reading import Report

TYPED = re.compile("|".join([r"--\w|-k\b|<=|>=|Δ|NDCG|ndcg|\bpp\b", *(key for key in METRICS if "_" in key)]))


@pytest.mark.parametrize(
    ("rule", "ending"),
    [
        ("delta_e<=0.01", "and its target must be at most 1 percentage point"),
        ("shortfall_e<0.00125", "must be below 0.125 percentage points"),
        ("delta_e<=0.5*baseline", "must be at most 50% of its value in “old”"),
        ("exposure_ratio>=80%", "the worst-off group receives must be at least 80%"),
        ("coverage>=baseline-0.02", "must be at least its value in “old” minus 2 percentage points"),
        ("ndcg>baseline+0.001", "the accuracy score must be above its value in “old” plus 0.001"),
        ("users>=1000", "the number of users must be at least 1,000"),
        ("novelty>=10", "“Novelty” (how rare listed items are, in bits) must be at least 10"),
    ],
)
def test_a_rule_in_words(rule, ending):
    assert rule_in_words(Rule.parse(rule), "old").endswith(ending)


@pytest.mark.parametrize(
    "line",
    [
        "evaluate fair.npz -k 5 --target equal --max-delta-e 0.01 --require ndcg>=0.98*baseline",
        "evaluate lists.csv scores.csv fair.npz --providers providers.csv --require exposure_ratio>=0.8",
        "evaluate log.csv --providers providers.csv --slice market --over week --require coverage>=0.1",
        "explain scores.csv --providers providers.csv",
        "explain fair.npz --target equal",
        "explain fair.npz --provider p08",
    ],
)
def test_the_main_text_has_no_flags_or_metric_keys(line, examples, cli):
    cli("rerank scores.csv --providers providers.csv --test test.csv -o fair.npz")
    cli(f"{line} --report r.html")
    report = Report(examples / "r.html")
    assert TYPED.findall(report.main.text) == []
    assert any(command.startswith(f"provfair {line.split()[0]} ") for command in report.appendix.texts("pre"))
    if "--target" in line:  # the lists were re-ranked to another
        assert "technical note" in report.verdict.text
        assert "rerank aimed at --target catalog" in report.appendix.text


def test_the_report_tells_the_story_of_a_reranking(examples, cli):
    cli("rerank scores.csv --providers providers.csv --test test.csv -o fair.npz")
    line = "evaluate fair.npz --max-delta-e 0.01 --require ndcg>=2*baseline --report r.html --format json"
    before, after = json.loads(cli(line).stdout)["results"]

    report = Report(examples / "r.html")

    assert report.verdict.lines[0] == "✗ Failed"
    assert report.verdict.lines[2].startswith("Not met: the accuracy score must be at least 200%")
    assert f"female rose from {before['groups']['female']['exposure']:.2%}" in report.verdict.text
    broken, met = report.section("The rules").all("li")
    assert broken.text.startswith("✗ Not met The accuracy score must be at least 200%")
    assert met.text.startswith("✓ Met The widest gap")
    cost = 1 - after["metrics"]["ndcg"] / before["metrics"]["ndcg"]
    assert report.section("what it cost").lines[0].startswith(f"Accuracy is {cost:.2%} lower")
    _, gains, losses = report.section("How providers share").all("table")
    assert ({row[1] for row in gains.rows}, {row[1] for row in losses.rows}) == ({"female"}, {"male"})


def test_providers_go_by_name_and_caveats_stand_beside_the_verdict(tmp_path, cli):
    (tmp_path / "providers.csv").write_text(
        "item,provider_id,provider_name,gender\na,1,Ann <b>Lee,female\nb,2,Bo Ek,male\nc,3,Cy Young,\n"
    )
    lists = "".join(f"u{n},{item},1\n" for n, item in enumerate("aabbbbbbcc"))
    (tmp_path / "lists.csv").write_text("user,item,rank\n" + lists)
    cli("evaluate lists.csv --providers providers.csv -k 1 --report r.html")

    report = Report(tmp_path / "r.html")

    assert report.section("How providers share").rows[:2] == [
        ["Bo Ek id 2", "male", "60.00%"],
        ["Ann <b>Lee id 1", "female", "20.00%"],
    ]
    assert report.verdict.texts("li")[0].startswith("20.00% of the exposure goes to items of unknown gender")


def test_a_provider_who_left_the_catalog_is_among_those_who_lose(tmp_path, cli):
    for name, items in ("old", "abz"), ("new", "abb"):
        rows = "".join(f"{item},p{item},{'x' if item == 'a' else 'y'}\n" for item in sorted(set(items)))
        (tmp_path / "providers.csv").write_text("item,provider,group\n" + rows)
        lists = "".join(f"u{n},{item},1\n" for n, item in enumerate(items))
        (tmp_path / "lists.csv").write_text("user,item,rank\n" + lists)
        reader = InputReader(TableOptions(providers="providers.csv"))
        reader.open(["lists.csv"], [None])[0]["lists.csv"].save(f"{name}.npz")
    cli("evaluate new.npz --baseline old.npz -k 1 --report r.html")
    assert Report(tmp_path / "r.html").section("How providers").rows[-1] == ["pz", "y", "33.33%", "0.00%"]


@pytest.mark.parametrize(
    ("tables", "reason"),
    [
        ("", "no test interactions were given"),
        ("--test misses.csv", "“lists.csv” has no test item in any list"),
    ],
)
def test_the_report_says_why_accuracy_was_not_compared(tables, reason, examples, cli):
    listed = list(csv.DictReader((examples / "lists.csv").read_text().splitlines()))
    user = listed[0]["user"]
    missed = {row["item"] for row in listed} - {row["item"] for row in listed if row["user"] == user}
    (examples / "misses.csv").write_text(f"user,item\n{user},{min(missed)}\n")
    cli(f"evaluate scores.csv --baseline lists.csv --providers providers.csv {tables} --report r.html")
    texts = Report(examples / "r.html").main.lines
    assert f"Accuracy could not be compared, because {reason}." in texts


def test_the_report_does_not_take_another_test_split_for_none(examples, cli):
    for seed in (0, 1):
        cli(f"prepare ratings.csv --providers providers.csv --split random --seed {seed} -o data.npz")
        cli(f"train data.npz --backbone popular -o {seed}.npz")
    cli("evaluate 1.npz --baseline 0.npz --report r.html")
    texts = Report(examples / "r.html").main.lines
    assert "Accuracy could not be compared, because the test splits differ." in texts


def test_lists_that_a_user_calls_before_are_not_said_to_be_reranked(tmp_path, cli):
    (tmp_path / "providers.csv").write_text("item,group\na,x\nb,y\nc,\n")
    rows = "before,u1,c,1\nbefore,u2,c,1\nv1/2,u1,a,1\nv1/2,u2,b,1\n"
    (tmp_path / "lists.csv").write_text("arm,user,item,rank\n" + rows)
    cli("evaluate lists.csv --providers providers.csv --compare arm --baseline before -k 1 --report r.html")

    report = Report(tmp_path / "r.html")

    assert report.main.texts("dd")[2:] == ["v1/2 (2 lists)", "before (2 lists)"]
    groups = report.section("each group received")
    assert groups.lines[0] == "No item in “before” has a known group."  # which is not a share of 0
    assert groups.texts("value") == ["50.00%", "50.00%"]


def test_the_verdict_does_not_tell_of_a_fall_without_its_recovery(tmp_path, cli):
    (tmp_path / "providers.csv").write_text("item,group\na,x\nb,y\nc,y\n")
    rows = (
        f"2026-03-{day:02},{'a' if n < (20 if 5 <= day <= 8 else 100) else 'b'},1\n"
        for day in range(1, 13)
        for n in range(300)
    )
    (tmp_path / "log.csv").write_text("time,item,position\n" + "".join(rows))
    cli("evaluate log.csv --providers providers.csv --over day --report r.html")
    verdict = Report(tmp_path / "r.html").verdict.text
    assert re.search(r"x fell .* since 2026-03-05\. Overall, x rose .* since 2026-03-09\.", verdict)
