import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from provfair.data.arrays import gini_index
from provfair.report.document import Axis
from provfair.report.groups import lorenz_points
from tests.report.reading import Report, curves, percent, read_off

EVALUATE = "evaluate lists.csv --providers providers.csv -k 1 --report r.html"


def write(folder, catalog, shown, name="lists.csv"):
    """Each group has `catalog` items, each with a provider of its own, and its first is `shown` so often."""
    items = [(f"{group}-{n}", group) for group, size in catalog.items() for n in range(size)]
    rows = "".join(f"{item},p-{item},{group}\n" for item, group in items)
    (folder / "providers.csv").write_text("item,provider,group\n" + rows)
    lists = (f"u{n},{group}-0,1\n" for n, group in enumerate(Counter(shown).elements()))
    (folder / name).write_text("user,item,rank\n" + "".join(lists))


def test_a_larger_share_has_a_longer_bar_and_the_axis_tells_the_truth(tmp_path, cli):
    # Scaled to each group's target, the 0.5% bar would be the longest, and 10.1% would stand at 30%.
    catalog = {"tiny": 1, "short": 300, "large": 600, "rest": 99}
    write(tmp_path, catalog, {"tiny": 5, "short": 101, "large": 750, "rest": 144})
    cli(EVALUATE)

    (figure,) = Report(tmp_path / "r.html").section("each group received").all("figure")

    assert figure.texts("strong") == ["short", "tiny", "rest", "large"]
    assert read_off(figure, "bar") == pytest.approx([10.1, 0.5, 14.4, 75], abs=0.01)
    assert read_off(figure, "target") == pytest.approx([30, 0.1, 9.9, 60], abs=0.01)
    assert list(map(percent, figure.texts("value"))) == [10.1, 0.5, 14.4, 75]
    assert set(figure.texts("track")) == {""}  # no number stands where it could be taken for the target's
    assert figure.texts("axis-title") == ["Share of exposure"]


@given(st.floats(1e-7, 1))
def test_an_axis_holds_its_largest_share_and_labels_its_ticks_exactly(largest):
    axis = Axis.of_shares("", [largest])
    assert 50 < axis.place(largest) <= 100
    assert 3 <= len(axis.ticks) <= 6
    assert [percent(label) / 100 for _, label in axis.ticks] == pytest.approx(
        [offset for offset, _ in axis.ticks]
    )


def test_the_funnel_and_the_lorenz_curve_of_a_case_worked_by_hand(tmp_path, cli):
    write(tmp_path, {"a": 1, "b": 3}, {"a": 1, "b": 9}, "old.csv")
    write(tmp_path, {"a": 1, "b": 3}, {"a": 2, "b": 8})
    (tmp_path / "train.csv").write_text(
        "user,item\nu0,b-1\nu1,b-1\nu2,b-2\nu3,b-2\nu4,b-2\nu5,b-1\nu6,b-1\nu7,a-0\n"
    )
    cli(f"{EVALUATE} --baseline old.csv --train train.csv")
    report = Report(tmp_path / "r.html")

    funnel = report.section("From the catalog")
    assert funnel.texts("label") == [
        "Catalog",
        "Past interactions",
        "Exposure, old.csv",
        "Exposure, lists.csv",
    ]
    assert read_off(funnel, "bar") == pytest.approx([25, 12.5, 10, 20], abs=0.01)
    providers = report.section("How providers share")
    lorenz = curves(providers.all("figure")[0])
    assert lorenz["old.csv"] == [[(0, 0), (25, 0), (50, 0), (75, 10), (100, 100)]]
    assert lorenz["lists.csv"] == [[(0, 0), (25, 0), (50, 0), (75, 20), (100, 100)]]
    assert providers.rows[-2:] == [["p-a-0", "a", "10.00%", "20.00%"], ["p-b-0", "b", "90.00%", "80.00%"]]


def test_a_few_points_of_the_lorenz_curve_enclose_the_gini_index():
    rng = np.random.default_rng(0)
    exposure = np.sort(rng.pareto(1.2, 50_000) * (rng.random(50_000) < 0.4))
    x, y = np.array(lorenz_points(exposure)).T
    assert len(x) < 100
    assert 1 - np.diff(x) @ (y[1:] + y[:-1]) == pytest.approx(gini_index(exposure), abs=0.001)


def test_the_trend_has_each_day_and_dates_the_shift(examples, cli):
    lines = (examples / "log.csv").read_text().splitlines(keepends=True)
    (examples / "log.csv").write_text("".join(row for row in lines if not row.startswith("2026-03-04")))
    line = "evaluate log.csv --providers providers.csv --slice market --over day --max-delta-e 0.03"
    (result,) = json.loads(cli(f"{line} --report r.html --format json").stdout)["results"]
    report = Report(examples / "r.html")

    drawn = curves(report.section("since when").all("figure")[0])

    days = [part for part in result["slices"] if part["slice"] == {"market": "de"} and part["period"]]
    expected = [((int(day["period"][-2:]) - 1) / 13, day["groups"]["female"]["exposure"]) for day in days]
    before_gap, after_gap = drawn["market=de"]
    assert len(before_gap) == 3
    assert np.allclose([*before_gap, *after_gap], 100 * np.array(expected), atol=0.01)
    assert drawn["Target, 30.00%"] == [[(0, 30), (100, 30)]]
    assert drawn["Shift on 2026-03-11"][0][0][0] == pytest.approx(100 * 10 / 13, abs=0.01)
    assert any("fell" in text and "2026-03-11" in text for text in report.verdict.lines)
    assert all(where.startswith("market=de") for where, _ in report.section("The rules").rows)


def test_many_groups_and_providers_make_a_small_page(tmp_path, cli):
    write(
        tmp_path, {f"g{n}": 20 for n in range(300)}, {f"g{n}": n % 7 + 30 * (n == 5) for n in range(1, 300)}
    )
    cli(EVALUATE)
    report = Report(tmp_path / "r.html")
    groups = report.section("each group received")
    assert len(report.html) < 50_000
    assert (groups.texts("strong")[0], groups.rows[-1][0]) == ("g0", "g5")
    assert groups.lines[-1].endswith(f"It leaves out {300 - len(groups.rows)} groups.")
