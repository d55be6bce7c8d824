"""The funnel of each slice, from the items that it can show to its lists."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from provfair.core.limits import MAX_K
from provfair.data.arrays import Csr, Floats, to_scipy
from provfair.data.groups import Groups
from provfair.data.run import Run
from provfair.data.slice_targets import slice_targets
from provfair.data.slices import SliceKey, slice_key
from provfair.data.target import Target
from provfair.evaluation.slices import SliceResult
from provfair.evaluation.systems import System
from provfair.explanations.funnel import Funnel, Step, Steps, Survivors
from provfair.metrics.totals import Totals

_Shares = Mapping[SliceKey, Floats]


def with_slices(steps: Steps, funnels: list[Funnel]) -> tuple[list[Funnel], list[Funnel]]:
    """The overall funnels, and those of each slice, the worst slice first.

    Where slices have their own items or labels, the overall shares before the lists are the slices' mean.
    """
    if not steps.run.slices or not funnels:
        return funnels, []
    measured = dict(steps.totals)
    if "candidates" in steps.weights:
        system = steps.system
        every = replace(system.context, k=MAX_K, rank_gaps="close")
        measured["candidates"] = replace(system, context=every, plain=True).totals()
    results = {step: _results(steps.system, list(totals)) for step, totals in measured.items()}

    overall, by_slice = [], dict[SliceKey, list[Funnel]]()
    for place, (groups, target) in enumerate(steps.system.context.pairs):
        shares = {step: _of_items(steps.run, groups, step) for step in steps.weights if step not in measured}
        shares |= {step: dict(_listed(measured[step][place], results[step], step)) for step in measured}
        for group, funnel in enumerate(funnel for funnel in funnels if funnel.by == groups.by):
            at_steps = partial(_at_steps, {step: shares[step] for step in steps.weights}, group)
            overall.append(replace(funnel, shares=at_steps(()), expected=None) if target.by_list else funnel)
            for key, result in results["exposure"].items():
                part = result.by_attribute(groups.by)
                aim, interval = part.groups[funnel.group]["target"] or 0, part.share_intervals[group]
                figures = aim, at_steps(key), Survivors({}, {}), interval
                by_slice.setdefault(key, []).append(
                    Funnel(groups.by, funnel.group, *figures, is_free=target.is_free, slice=result.slice)
                )
    return overall, [funnel for key in results["exposure"] for funnel in by_slice[key]]


def _at_steps(shares: Mapping[Step, _Shares], group: int, key: SliceKey) -> dict[Step, float]:
    return {step: float(by_slice[key][group]) for step, by_slice in shares.items() if key in by_slice}


def _results(system: System, totals: list[Totals]) -> dict[SliceKey, SliceResult]:
    history = system.history(totals)
    return {slice_key(part.slice): part for part in (history.results() if history else ()) if part.slice}


def _listed(
    totals: Totals, results: Mapping[SliceKey, SliceResult], step: Step
) -> Iterator[tuple[SliceKey, Floats]]:
    """The shares of all the lists, and of each slice. Candidates count alike wherever they stand."""
    kind = "visibility" if step == "candidates" else "exposure"
    if kind in totals.shares:
        yield (), np.array([estimate.value for estimate in totals.shares[kind]])
    for key, result in results.items():
        shares = [figures[kind] for figures in result.by_attribute(totals.inputs.groups.by).groups.values()]
        if None not in shares:
            yield key, np.array(shares)


def _of_items(run: Run, groups: Groups, step: Step) -> _Shares:
    """The shares of the catalog or of the interactions, among the items that each slice can show."""
    assert run.log is not None
    assert run.candidates is not None
    weights = groups.listable * (run.training_counts() if step == "interactions" else 1)
    if (default := groups.shares(weights)) is None:
        return {}
    target = Target(step, default)
    tables = slice_targets(target, groups, replace(run.catalog, targets=()), run.train)
    target, is_shown = run.for_each_list(target, groups, tables), run.candidates.lengths > 0
    found: dict[SliceKey, Floats] = {(): target.shares}
    for columns in run.slices:
        slices, of_list = run.log.sliced_by(columns, is_shown)
        means = np.tile(default, (len(slices), 1))
        if by_list := target.by_list:
            cells = Csr.of(
                of_list[is_shown], by_list.of_list[is_shown], (len(slices), len(by_list.rows.shares))
            )
            sums = to_scipy(cells) @ by_list.rows.shares
            means = sums / sums.sum(axis=1, keepdims=True)
        found |= zip(map(slice_key, slices), means, strict=True)
    return found
