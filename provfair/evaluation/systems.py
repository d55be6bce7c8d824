"""The sets of lists that one evaluation compares, what they are measured against, and their results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from provfair.core.errors import InputError
from provfair.core.spelling import flag_of
from provfair.core.text import count
from provfair.data.arrays import Ints
from provfair.data.attention import LOG, Attention
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked, RankGaps
from provfair.data.run import Run
from provfair.data.stages import Aim, Stage
from provfair.data.target import Target
from provfair.evaluation.pairing import paired_buckets, same_test_split
from provfair.evaluation.result import Result
from provfair.metrics.inputs import MetricInputs
from provfair.metrics.metric import MetricValues
from provfair.metrics.registry import METRICS
from provfair.metrics.totals import Totals

BEFORE, AFTER = "before", "after"
_USERS_PER_BLOCK = 2**14


@dataclass(frozen=True, eq=False)
class EvaluationContext:
    """A run with its attributes, a target for each, and k. `group` narrows disparity to that group."""

    run: Run
    attributes: Sequence[Groups]
    targets: Sequence[Target]
    k: int
    group: str | None = None
    rank_gaps: RankGaps | None = None
    attention: Attention = LOG

    @property
    def groups(self) -> Groups:
        """The first attribute."""
        return self.attributes[0]

    @property
    def target(self) -> Target:
        return self.targets[0]


@dataclass(frozen=True, eq=False)
class System:
    """A run's final lists or, if `plain`, its lists before re-ranking."""

    name: str
    context: EvaluationContext
    plain: bool = False

    @property
    def run(self) -> Run:
        return self.context.run

    def lists(self) -> Ranked:
        """The lists, not yet cut at k."""
        run, k, scoring = self.run, self.context.k, self.run.settings.scoring
        if run.lists is not None and not self.plain:
            return run.lists
        if run.candidates is not None and (scoring is None or k <= scoring.depth):
            return run.candidates
        from provfair.backbones.candidates import candidates_for  # slow to import, and rarely needed

        return candidates_for(run, k, self.context.groups)

    def measure(self, buckets: Ints | None = None, similarity: bool = True) -> Result:
        """Measure every metric. `buckets` pairs the users with another run's; see `paired_buckets`."""
        run, context, lists = self.run, self.context, self.lists()
        empty_lists = run.settings.empty_lists
        if run.settings.scoring:  # a model owes a list to every user that it was trained on
            empty_lists = int(np.count_nonzero((lists.lengths == 0) & run.train.has_user(lists.n_users)))
        inputs = MetricInputs(
            lists,
            context.k,
            context.groups,
            targets={
                group: float(context.target.shares[group]) for group in context.groups.measured(context.group)
            },
            minority=context.groups.minority(context.group),
            providers=run.catalog.providers,
            train=run.train,
            test=run.test,
            rank_gaps=context.rank_gaps,
            similarity=similarity,
            empty_lists=empty_lists,
            buckets=buckets,
        )
        measured = MetricValues.of(inputs, METRICS)
        totals = measured.totals
        if not totals.items["exposure"].any():
            raise InputError(f"{self.name} has no lists to measure: nothing is shown in the top {context.k}.")
        return Result(
            name=self.name,
            users=totals.counts["users"],
            test_users=totals.counts["test_users"],
            empty_lists=totals.counts["empty_lists"],
            metrics={name: measured.values.get(name) for name in METRICS},
            intervals=measured.intervals,
            groups=self._group_table(totals),
            null_reasons=measured.null_reasons,
            notes=[*self._stage_notes(), *_count_notes(totals.counts, context.k)],
            estimates=measured.estimates,
            catalog=run.catalog,
            provider_exposure=totals.provider_exposure,
        )

    def _group_table(self, totals: Totals) -> dict[str, dict[str, float | None]]:
        groups = self.context.groups
        shares = {kind: [share.value for share in own] for kind, own in totals.shares.items()}
        coverage = groups.count_items(totals.items["slots"] > 0) / np.maximum(groups.count_items(), 1)
        columns = {
            "catalog": None if groups.partial else groups.catalog_shares,
            "interactions": groups.shares(totals.inputs.training_counts),
            "target": self.context.target.shares,
            **{kind: shares.get(kind) for kind in ("relevance", "visibility", "exposure")},
            "coverage": None if groups.partial else coverage,
        }
        return {
            name: {key: None if column is None else float(column[group]) for key, column in columns.items()}
            for group, name in enumerate(groups.names)
        }

    def _stage_notes(self) -> Iterator[str]:
        for stage in self.run.stages:
            if stage.is_reading:
                yield from stage.notes
            elif stage.name in ("upsample", "train") or (stage.name == "rerank" and not self.plain):
                yield from self._mismatches(stage)

    def _mismatches(self, stage: Stage) -> Iterator[str]:
        """Notes on where an earlier stage aimed at something other than what is measured."""
        context = self.context
        ours = Aim.of(context.groups, context.target)
        theirs = stage.aim or ours
        differences = {"by": (theirs.by, ours.by)}
        if theirs.by == ours.by and not _same_shares(theirs.target_shares, ours.target_shares):
            other_data = " of other data" if theirs.target == ours.target else ""
            differences["target"] = f"{theirs.target}{other_data}", str(ours.target)
        differences["credit"] = theirs.credit or context.groups.credit, context.groups.credit
        if stage.name == "rerank":
            differences["k"] = str(stage.k), str(context.k)
        for name, (earlier, now) in differences.items():
            if earlier != now:
                flag = flag_of(name)
                yield f"{stage.name} aimed at {flag} {earlier}; these metrics are for {flag} {now}."


def _same_shares(ours: Mapping[str, float] | None, theirs: Mapping[str, float] | None) -> bool:
    if ours is None or theirs is None:  # a stage without a target cannot have missed it
        return True
    return ours.keys() == theirs.keys() and all(abs(ours[name] - theirs[name]) < 1e-9 for name in ours)


def _count_notes(counts: Mapping[str, int], k: int) -> Iterator[str]:
    if counts["short_lists"]:
        empty = f", {counts['empty_lists']:,} of them none at all" if counts["empty_lists"] else ""
        yield f"{count(counts['short_lists'], 'list')} had fewer than {k} items{empty}."
    if counts["seen_slots"]:
        yield f"{count(counts['seen_slots'], 'slot')} held an item from the user's training interactions."
    if counts["test_users"] and counts["users"] != counts["test_users"] - counts["test_users_without_list"]:
        yield (
            f"Exposure is over {count(counts['users'], 'list')}, "
            f"and accuracy over {count(counts['test_users'], 'user')} with test items."
        )
    if counts["test_users_without_list"]:
        yield (
            f"{counts['test_users_without_list']:,} of {count(counts['test_users'], 'user')} with test items "
            "had no list, and scored 0."
        )


def own_baselines(inputs: Sequence[System]) -> list[System]:
    """The distinct sets of lists that the re-ranked inputs had before re-ranking."""
    found: list[System] = []
    for system in inputs:
        plain = replace(system, name=BEFORE, plain=True)
        if system.run.lists is not None and not any(_same_lists(plain, other) for other in found):
            found.append(plain)
    return found


def _same_lists(ours: System, theirs: System) -> bool:
    if len(ours.run.users) != len(theirs.run.users):
        return False
    k, blocks = ours.context.k, [system.lists().blocks(_USERS_PER_BLOCK) for system in (ours, theirs)]
    pairs = ((a.top(k), b.top(k)) for (_, a), (_, b) in zip(*blocks, strict=True))
    return all(np.array_equal(a.offsets, b.offsets) and np.array_equal(a.items, b.items) for a, b in pairs)


def measure_all(systems: Sequence[System], similarity: bool = True) -> list[Result]:
    """Every system's result under a unique name, with its paired differences from the first."""
    first = systems[0].run
    results: list[Result] = []
    for system in systems:
        name, copy = system.name, 1
        while any(result.name == name for result in results):
            copy += 1
            name = f"{system.name} ({copy})"
        result = replace(system, name=name).measure(paired_buckets(system.run.users, first.users), similarity)
        results.append(result.beside(results[0], same_test_split(system.run, first)) if results else result)
    return results
