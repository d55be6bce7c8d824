"""The forms offer the options on exposure and the constraints, and the dial keeps them."""

import polars as pl
import pytest

import provfair
from provfair_cli.tui.dials import Group, ShareDial, first_dial
from provfair_cli.tui.preview import Previewer
from provfair_cli.tui.workbench import VIEWS
from tests.tui.driver import in_event_loop, started

pytestmark = pytest.mark.slow


@in_event_loop
async def test_several_attributes_traffic_exclusions_and_a_floor_from_the_forms(trained):
    pl.DataFrame({"item": trained.catalog.items[:3]}).write_csv("sold out.csv")
    provfair.export(trained, table="factors").write_csv("vectors.csv")
    by = [trained.groups().by, "popularity"]
    measure = {"by": "; ".join(by), "target": "minority=0.2; popularity:tail=0.4"}
    exposure = {"attention": "1,0.9,0.5", "traffic": "activity", "exclude": "sold out.csv"}
    async with started("run.npz") as tui:
        await tui.sees("ΔE exposure")
        await tui.fill("3", backbone="embeddings", embeddings="vectors.csv")
        await tui.press("ctrl+s")
        await tui.fill("5", **measure)
        await tui.press("ctrl+s")
        await tui.fill("4", **measure, **exposure, provider_floor="minority=0.1x", max_per_provider="2")
        await tui.press("enter")
        pipeline = tui.view.pipeline
        assert tui.view.failure is None
        for view in VIEWS:
            await tui.show(view)

    measure = {"by": by, "target": ["minority=0.2", "popularity:tail=0.4"]}
    rules = {"provider_floor": "minority=0.1x", "max_per_provider": 2}
    expected = provfair.evaluate(provfair.rerank(trained, **measure, **exposure, **rules), **measure)
    assert pipeline.outcome.evaluation.metrics == expected.metrics
    assert {"sold out.csv", "vectors.csv"} < set(pipeline.plan.files)

    gaps = {
        (name, group): row["exposure"] - row["target"]
        for name, result in expected.baseline.attributes.items()
        for group, row in result.groups.items()
    }
    assert first_dial(pipeline.outcome).group == min(gaps, key=gaps.get) == ("popularity", "head")
    turned = ShareDial(pipeline.outcome, Group(by[0], "minority")).turned(pipeline, 0.25)
    for outcome in turned.outcome, turned.evaluate().outcome:
        groups = {name: result.groups for name, result in outcome.result.attributes.items()}
        assert groups[by[0]]["minority"]["exposure"] == pytest.approx(0.25, abs=0.005)
        assert groups["popularity"]["tail"]["exposure"] == pytest.approx(0.4, abs=0.005)


def test_a_preview_takes_several_provider_tables(trained):
    provfair.export(trained).write_csv("scores.csv")
    for name in "age", "size":
        pl.DataFrame({"item": trained.catalog.items, name: ["a", "b"] * 60}).write_csv(f"{name}.csv")
    options = {"providers": ("age.csv", "size.csv"), "by": ("age", "size")}
    assert not any(preview.problem for preview in Previewer().previews("scores.csv", "scores", options))
    assert Previewer().previews("scores.csv", "scores", options | {"by": ("age", "sise")})[-1].problem
