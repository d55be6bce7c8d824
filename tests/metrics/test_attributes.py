"""Several attributes at once: each is measured and gated as it would be alone."""

import csv
import io
import json
from dataclasses import asdict, replace

import numpy as np
import pytest

import provfair
from provfair import InputError, OptionError
from provfair.evaluation.result import Measurement
from provfair.metrics.registry import attribute_metrics
from tests.builders import groups_of, ranked_from, run_of

N_ITEMS = 24
GENDER = replace(groups_of(np.eye(2)[np.arange(N_ITEMS) % 2], ["female", "male"]), by="gender")
REGIONS = np.eye(3)[[0] * 2 + [1] * 10 + [2] * 12]


def run(seed=0, regions=REGIONS, names=("east", "north", "south")):
    """Lists that are near the targets by gender, and favour the last region."""
    random, weights = np.random.default_rng(seed), 1.0 + (np.arange(N_ITEMS) >= 12)
    lists = [random.choice(N_ITEMS, 3, False, weights / weights.sum()).tolist() for _ in range(300)]
    test = [[user % N_ITEMS, user * 7 % N_ITEMS] for user in range(300)]
    by_region = run_of(regions, ranked_from(lists), test=test)
    attributes = [GENDER, replace(groups_of(regions, names), by="World Region")]
    return replace(by_region, catalog=by_region.catalog.with_attributes(attributes))


def checks(*rules, source=None, **options):
    gate = provfair.evaluate(source or run(), k=3, require=rules, **options).gate
    return [(check.attribute, check.passed) for check in gate.checks]


def test_each_attribute_is_measured_as_it_is_alone_and_the_worst_counts():
    def results(**options):
        return provfair.evaluate(run(1), baseline=run(0), k=3, **options).to_dict()["results"][1]

    both, alone = results(), {by: results(by=by) for by in ("gender", "World Region")}

    assert list(both["attributes"]) == list(alone)
    for by, attribute in both["attributes"].items():
        assert attribute["groups"] == alone[by]["groups"]
        assert list(attribute["metrics"]) == attribute_metrics()
        for kind in ("metrics", "intervals", "differences"):
            assert attribute[kind] == {
                name: v for name, v in alone[by][kind].items() if name in attribute["metrics"]
            }
    assert both["groups"] == alone["gender"]["groups"]
    assert both["metrics"]["ndcg"] == alone["gender"]["metrics"]["ndcg"]
    for name, worst in (("delta_e", max), ("exposure_ratio", min), ("awrf", min), ("reo", max)):
        assert both["metrics"][name] == worst(result["metrics"][name] for result in alone.values())
    for name, worst in (("delta_e", np.max), ("exposure_ratio", np.min), ("awrf", np.min)):
        ends = worst([result["intervals"][name] for result in alone.values()], axis=0)
        assert both["intervals"][name] == pytest.approx(ends)
    paired = alone["World Region"]["differences"]["delta_e"]["interval"]
    assert both["differences"]["delta_e"]["interval"] == pytest.approx(paired)


def test_a_rule_holds_for_each_attribute_unless_it_names_one():
    assert checks("delta_e<=0.05", "users>=9") == [("gender", True), ("World Region", False), (None, True)]
    assert checks("gender.delta_e<=0.05") == [("gender", True)]
    assert checks("world region.delta_e <= 0.05") == [("World Region", False)]
    assert checks("gender.delta_e<=0.05", by="gender") == [(None, True)]
    assert checks("gender+world region.delta_e<=0.03", by="gender+World Region") == [(None, False)]


def test_each_attribute_is_compared_with_its_own_baseline():
    evaluation = provfair.evaluate(run(1), baseline=run(0), k=3, require=["delta_e<=baseline"])
    expected = [attribute.metrics["delta_e"] for attribute in evaluation.baseline.attributes.values()]
    assert [check.threshold for check in evaluation.gate.checks] == expected


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("age.delta_e<=0.01", "measured by 'gender' and 'World Region'"),
        ("gender.ndcg>=0.1", "the same for all"),
        ("delta_e<=0.6", "could never fail.*by 'gender'"),
        ("delta_e<=0.45", "no exposure at all for 'north' of 'World Region'"),
        ("awrf>=0.3", "could never fail"),
        ("gender.reo<=1", "could never fail"),
    ],
)
def test_rules_that_check_nothing_are_refused_on_any_attribute(rule, message):
    with pytest.raises(OptionError, match=message):
        checks(rule)


def test_each_attribute_needs_enough_labels():
    half_labelled = run(regions=REGIONS * (np.arange(N_ITEMS) % 2)[:, None])
    for rule in ("delta_e<=0.05", "awrf>=0.9"):
        with pytest.raises(InputError, match=r"by World Region: only .* labelled"):
            checks(rule, source=half_labelled)
    assert checks("gender.delta_e<=0.05", source=half_labelled) == [("gender", True)]


def test_a_rule_on_one_attribute_protects_no_group_of_another():
    rules = ["delta_e<=0.2", "gender.exposure_ratio>=0.8"]
    assert provfair.evaluate(run(), k=3, require=rules).unprotected == ["World Region:east"]


def test_group_narrows_its_own_attribute_and_leaves_the_others_whole():
    whole, narrowed = (provfair.evaluate(run(), k=3, group=group) for group in (None, "east"))
    gender, region = narrowed.results[0].attributes.values()
    east = region.groups["east"]
    assert region.metrics["delta_e"] == pytest.approx(abs(east["exposure"] - east["target"]))
    assert gender.metrics["delta_e"] == whole.results[0].attributes["gender"].metrics["delta_e"]
    assert narrowed.to_dict()["group"] == "east"


def test_a_label_that_two_attributes_have_needs_its_attribute():
    source = run(names=("east", "male", "south"))
    with pytest.raises(OptionError, match="as in 'gender:male'"):
        provfair.evaluate(source, group="male")
    assert [scope.group for scope in provfair.evaluate(source, group="world region:MALE").scopes] == [
        None,
        "male",
    ]


@pytest.mark.parametrize(("group", "capped"), [("female", False), (None, True)])
def test_one_groups_ratio_may_have_an_interval_past_1(group, capped):
    source = run_of(np.eye(2), ranked_from([[0]] * 19 + [[1]] * 21))
    source = replace(
        source, catalog=source.catalog.with_attributes([groups_of(np.eye(2), ["female", "male"])])
    )
    low, high = provfair.evaluate(source, k=1, group=group).results[0].intervals["exposure_ratio"]
    assert high == pytest.approx(1 if capped else 0.95 + (0.95 - low))


def test_a_measurement_survives_json():
    measurement = provfair.evaluate(run(), k=3).results[0].measurement()
    again = Measurement.from_fields(json.loads(json.dumps(asdict(measurement))))
    assert again.attributes["World Region"].groups == measurement.attributes["World Region"].groups


def test_every_format_shows_each_attribute(tmp_path, cli):
    run().save(tmp_path / "run.npz")
    command = f"evaluate {tmp_path / 'run.npz'} -k 3 --max-delta-e 0.05"
    for format in ("table", "markdown"):
        result = cli(f"{command} --format {format}")
        assert result.returncode == 1
        for text in (
            "female",
            "north",
            "ΔE exposure, World Region",
            "World Region.delta_e",
            "north receives",
        ):
            assert text in result.stdout

    result = cli(f"{command} --format csv --report {tmp_path / 'report.html'}")
    row = next(csv.DictReader(io.StringIO(result.stdout)))
    assert float(row["gender.delta_e"]) < float(row["World Region.delta_e"]) == float(row["delta_e"])
    assert float(row["World Region.exposure:south"]) > 0.6
    assert "fails World Region.delta_e<=0.05" in result.stderr
    report = (tmp_path / "report.html").read_text()
    for text in ("by gender", "by World Region", "north receives"):
        assert text in report
