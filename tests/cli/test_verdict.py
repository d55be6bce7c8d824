"""The verdict's sentences, on lists of one item each, whose shares can be counted by hand."""

import polars as pl

import provfair
from provfair.evaluation.findings import Priority
from provfair.evaluation.summary import summarize

# Items of each group in the catalog, each with a provider of its own.
CATALOG = {"Africa": 2, "America": 700, "Asia": 100, "Europe": 198}


def verdict_sentences(evaluation):
    findings = summarize(evaluation).findings_of(Priority.GATE, Priority.ASIDE)
    return [sentence for finding in findings for sentence in finding.sentences]


def lists(counts, spread=1000):
    """So many lists show each group, over its first `spread` items."""
    items = [f"{name}{n % min(spread, CATALOG[name])}" for name, size in counts.items() for n in range(size)]
    return pl.DataFrame({"user": range(len(items)), "item": items, "rank": 1})


def evaluated(shown, **options):
    rows = [(f"{name}{n}", f"p{name}{n}", name) for name, size in CATALOG.items() for n in range(size)]
    providers = pl.DataFrame(rows, ["item", "provider", "continent"], orient="row")
    return provfair.evaluate(shown, **{"providers": providers, "by": "continent", "k": 1} | options)


UNFAIR = {"Africa": 2, "America": 675, "Asia": 25, "Europe": 298}


def test_it_names_who_is_harmed_and_not_only_who_gets_too_much():
    assert verdict_sentences(evaluated(lists(UNFAIR), max_delta_e=0.05)) == [
        "The recommendations fail the check.",
        "Asia receives 2.50% of the exposure, only 25% of its target of 10.00%.",
        "America receives 96% of its target.",
        "Europe is furthest over its target: 29.80% against 19.80%.",
    ]


def test_a_tiny_group_with_nothing_is_named_after_a_large_one_that_lacks_much():
    first, second = verdict_sentences(evaluated(lists({"America": 700, "Asia": 50, "Europe": 250})))
    assert first.startswith("Asia receives 5.00%")
    assert second == "Africa receives nothing."


def test_after_a_fix_it_tells_what_changed_and_not_the_rounding_error():
    fixed = {name: 2 * size for name, size in CATALOG.items()} | {"America": 1399, "Europe": 397}
    assert verdict_sentences(evaluated(lists(fixed), baseline=lists(UNFAIR))) == [
        "Asia rose from 2.50% to 10.00% of the exposure, against a target of 10.00%.",
        "Every group is within 0.05 percentage points of its target.",
    ]


def test_a_fix_that_harms_another_group_more_leads_with_that_group():
    moved = {"Africa": 2, "America": 878, "Asia": 100, "Europe": 20}
    first, *_ = verdict_sentences(evaluated(lists(moved), baseline=lists(UNFAIR)))
    assert first.startswith("Europe fell from 29.80% to 2.00%")


def test_it_says_when_a_fair_share_goes_to_a_few_providers():
    few = "But half of that goes to 3 of its 100 providers, and none to 95."
    assert few in verdict_sentences(evaluated(lists(CATALOG, spread=5), baseline=lists(UNFAIR)))
    assert "providers" not in " ".join(verdict_sentences(evaluated(lists(CATALOG), baseline=lists(UNFAIR))))


def test_only_a_providers_items_in_the_group_count_towards_its_share():
    # Provider p0 has a much shown American item, and one Asian item like the nineteen others.
    rows = [(f"Asia{n}", f"p{n}", "Asia") for n in range(20)]
    rows += [(f"America{n}", "p0", "America") for n in range(80)]
    providers = pl.DataFrame(rows, ["item", "provider", "continent"], orient="row")
    pairs = {"providers": [providers.drop("continent"), providers.drop("provider")]}
    (sentence,) = verdict_sentences(evaluated(lists({"America": 80, "Asia": 20}), **pairs))
    assert sentence == "Asia receives 20.00% of the exposure, against a target of 20.00%."


def test_a_slice_that_fails_alone_is_named_with_its_harmed_group(examples):
    options = {"providers": examples / "providers.csv", "slice": "market", "max_delta_e": 0.03}
    outcome, in_slice, overall, *_ = verdict_sentences(provfair.evaluate(examples / "log.csv", **options))
    assert outcome == "The recommendations pass as a whole, but fail in market=de."
    assert in_slice.startswith("In market=de, female receives 23.73%")
    assert overall.startswith("Overall, female receives 28.63%")


def test_caveats_have_no_flag_or_metric_key():
    (caveat,) = summarize(evaluated(lists(CATALOG), max_delta_e=0.01)).findings_of(Priority.CAVEAT)
    assert (
        caveat.text
        == "Too small for this threshold to protect: Africa. Such a group passes with no exposure at all."
    )
    assert "exposure_ratio>=0.8" in caveat.remedy


def test_a_large_group_that_is_short_by_chance_is_not_named():
    shown = lists({"Africa": 2, "America": 695, "Asia": 102, "Europe": 201})
    assert verdict_sentences(evaluated(shown)) == [
        "Every group is within 0.50 percentage points of its target."
    ]
