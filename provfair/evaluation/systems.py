"""The sets of lists that one evaluation compares: what each is measured against, its result and its notes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import flag_of, option
from provfair.core.text import count
from provfair.data.arrays import Bools, Ints
from provfair.data.attention import LOG, Attention
from provfair.data.constraints import Quota
from provfair.data.groups import Groups, named_group
from provfair.data.ranked import Log, Ranked, RankGaps
from provfair.data.run import Aim, Run, Settings, Stage
from provfair.data.target import AskedTarget, Target
from provfair.evaluation.experiment import with_costs
from provfair.evaluation.result import (
    Counts,
    Result,
    group_table,
    matched,
    matched_lists,
    same_test_split,
    user_buckets,
)
from provfair.evaluation.shifts import find_changes
from provfair.evaluation.slices import History, SharedIds, gap_notes, outage, slice_figures, vanished
from provfair.metrics.accuracy import most_of_one_class
from provfair.metrics.disparity import if_labelled
from provfair.metrics.estimate import BUCKETS, effective_size
from provfair.metrics.inputs import Baseline, MetricInputs, Slicing
from provfair.metrics.metric import MetricValues, totals_for
from provfair.metrics.registry import METRICS, OUTCOMES
from provfair.metrics.totals import Totals
from provfair.runtime.storage import Storage

_USUALLY_TESTED = 0.95  # Any split leaves a few users with a short history and no test item.
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_EXAMPLE_IDS = re.compile(
    rf"(\d (?:user|request)s?\b.*?), such as {_QUOTED}(?:, {_QUOTED})*(?:, …)?(?:,(?= would))?"
)

BEFORE, AFTER = "before", "after"
_USERS_PER_BLOCK = 2**14


@dataclass(frozen=True, eq=False)
class EvaluationContext:
    """A run with its attributes, a target for each, and k.

    `group` narrows the disparity of its attribute to that group, as the minority. For each of the `quotas`,
    the most items of one class in a list are counted.
    """

    run: Run
    attributes: Sequence[Groups]
    targets: Sequence[Target]
    k: int
    group: str | None = None
    rank_gaps: RankGaps | None = None
    attention: Attention = LOG
    storage: Storage = field(default_factory=Storage)
    quotas: Sequence[Quota] = ()

    @property
    def groups(self) -> Groups:
        """The first attribute."""
        return self.attributes[0]

    @property
    def target(self) -> Target:
        return self.targets[0]

    @property
    def pairs(self) -> list[tuple[Groups, Target]]:
        """Each attribute with its target."""
        return list(zip(self.attributes, self.targets, strict=True))

    @property
    def target_shares(self) -> dict[str, dict[str, float]]:
        """Each attribute's targets by group."""
        return {
            groups.by: dict(zip(groups.names, target.shares.tolist(), strict=True))
            for groups, target in self.pairs
        }

    def group_of(self, groups: Groups) -> str | None:
        """The label of `group`, if it belongs to this attribute."""
        return named_group(self.group, {attribute.by: attribute.names for attribute in self.attributes}).get(
            groups.by
        )


def aimed_target(runs: Iterable[Run], attributes: Sequence[Groups]) -> AskedTarget:
    """The targets that the re-ranked runs were made for, as the option gives them, where they all agree."""
    aims = [aim for run in runs if (stage := run.stage("rerank")) for aim in stage.aims]
    asked = []
    for groups in attributes:
        made_for = {
            aim.target
            for aim in aims
            if aim.by == groups.by and tuple(aim.target_shares or ()) == groups.names
        }
        asked += [f"{groups.by}:{made_for.pop()}"] if len(made_for) == 1 else []
    return asked or None


def without_examples(note: str) -> str:
    """Results are handed to other people, so they quote no user or request. A stored run's notes may.

    >>> without_examples("There is no count for 3 users, such as 'ann', 'bo', …, so they count for nothing.")
    'There is no count for 3 users, so they count for nothing.'
    """
    return _EXAMPLE_IDS.sub(r"\1", note)


def stage_notes(context: EvaluationContext, plain: bool) -> Iterator[str]:
    """`plain` lists are those from before re-ranking."""
    for stage in context.run.stages:
        if stage.is_reading:
            yield from map(without_examples, stage.notes)
        elif stage.name in ("upsample", "train") or (stage.name == "rerank" and not plain):
            for name, earlier, now in dict.fromkeys(_settings(stage, context)):
                if earlier != now:
                    flag = flag_of(name)
                    yield f"{stage.name} aimed at {flag} {earlier}; these metrics are for {flag} {now}."


def _settings(stage: Stage, context: EvaluationContext) -> Iterator[tuple[str, str, str]]:
    """Each option's name, with the value that the stage aimed at and the one that is measured."""
    ours = {groups.by: Aim.of(groups, target) for groups, target in context.pairs}
    theirs = {aim.by: aim for aim in stage.aims}
    # Only re-ranking can aim at several attributes, so one of them is enough for the other stages.
    covered = [by in theirs for by in ours]
    if theirs and not (all(covered) if stage.name == "rerank" else any(covered)):
        yield "by", " and ".join(theirs), " and ".join(ours)
    for by, aim in theirs.items():
        if by in ours and not _same_shares(aim.target_shares, ours[by].target_shares):
            prefix = f"{by}:" if len(ours) > 1 else ""
            other_data = " of other data" if aim.target == ours[by].target else ""
            yield "target", f"{prefix}{aim.target}{other_data}", f"{prefix}{ours[by].target}"
        yield "credit", aim.credit or context.groups.credit, context.groups.credit
    if stage.name == "rerank":
        yield "k", str(stage.k), str(context.k)
    aimed_at = Settings.of([stage]).attention
    if stage.name == "rerank" or aimed_at:
        yield "attention", Attention.of(aimed_at).text, context.attention.text


def _same_shares(ours: Mapping[str, float] | None, theirs: Mapping[str, float] | None) -> bool:
    if ours is None or theirs is None:  # A stage without a target cannot have missed it.
        return True
    return ours.keys() == theirs.keys() and all(abs(ours[name] - theirs[name]) < 1e-9 for name in ours)


def count_notes(totals: Totals, with_accuracy: bool = True) -> Iterator[str]:
    counts, k, log = totals.counts, totals.inputs.k, totals.inputs.log
    if log.by_row:  # An impression is not a whole list, so it is neither short nor scored.
        counts = counts | dict.fromkeys(("short_lists", "users_without_baseline"), 0)
    if log.by_row or not with_accuracy:
        counts = counts | dict.fromkeys(("test_users", "test_users_without_list"), 0)
    user = "list" if log.people else "user"
    if counts["short_lists"]:
        empty = f", {counts['empty_lists']:,} of them none at all" if counts["empty_lists"] else ""
        yield f"{count(counts['short_lists'], 'list')} had fewer than {k} items{empty}."
    if counts["cut_slots"] and (log.repeats_users or log.people or log.unit != "user"):
        unclicked = "" if totals.inputs.lists.clicks is None else " Their clicks do not count."
        yield f"{count(counts['cut_slots'], 'row')} stood past position {k}, and got no exposure.{unclicked}"
    if counts["seen_slots"]:
        yield f"{count(counts['seen_slots'], 'slot')} held an item from the user's training interactions."
    tested = counts["test_users"] - counts["test_users_without_list"]
    if counts["test_users"] and tested < _USUALLY_TESTED * counts["users"]:
        yield (
            f"Exposure is over {count(counts['users'], 'list')}, "
            f"and accuracy over {count(counts['test_users'], user)} with test items."
        )
    if counts["test_users_without_list"]:
        yield (
            f"{counts['test_users_without_list']:,} of {count(counts['test_users'], user)} with test items "
            f"{'were missing or empty' if log.people else 'had no list'}, and scored 0."
        )
    if counts["excluded_slots"]:
        yield f"{count(counts['excluded_slots'], 'slot')} held an excluded item. Its exposure still counts."
    if 0 < counts["users_without_baseline"] < counts["users"]:
        yield (
            f"{counts['users_without_baseline']:,} of {count(counts['users'], user)} had no list in the "
            "baseline, so rbo and lists_mostly_changed leave them out."
        )


@dataclass(frozen=True, eq=False)
class System:
    """A run's final lists or, if `plain`, its lists before re-ranking."""

    name: str
    context: EvaluationContext
    plain: bool = False

    @property
    def run(self) -> Run:
        return self.context.run

    @cached_property
    def lists(self) -> Ranked:
        """The lists, not yet cut at k."""
        run, k, scoring = self.run, self.context.k, self.run.settings.scoring
        if run.lists is not None and not self.plain:
            return run.lists
        candidates, excluded = run.candidates, self._left_out()
        if candidates is None or (scoring and (k > scoring.depth or excluded is not None)):
            from provfair.backbones.base import candidates_for  # It is slow to import.

            catalog = run.catalog.excluding(excluded)
            candidates = candidates_for(replace(run, catalog=catalog), k, self.context.groups)
        if excluded is None:
            return candidates
        blocks = candidates.map_blocks(
            lambda _, block: block.without_gaps().keep(~excluded[block.items]).top(k)
        )
        return Ranked.concatenate(blocks, self.context.storage)

    def _left_out(self) -> Bools | None:
        """The items that the lists before re-ranking skip. An exclusion does not change earlier lists."""
        names = [stage.name for stage in self.run.stages]
        if "rerank" in names:
            applies = "exclude" in names[: names.index("rerank")]
        else:
            applies = self.run.settings.scoring is not None
        return self.run.catalog.excluded if applies else None

    @cached_property
    def _shown(self) -> Bools | None:
        """Whether each list has an item in the top k, for a log whose people or slices are counted."""
        log, context = self.run.log, self.context
        if not (log and (log.people or log.slices or log.over)):
            return None
        blocks = self.lists.map_blocks(lambda _, block: block.has_shown(context.k, context.rank_gaps))
        return np.concatenate(list(blocks))

    @cached_property
    def _logged(self) -> Bools:
        """Whether each list of a log that is cut has an item in the top k, or else a slice or a day."""
        log = self.run.log or Log()
        assert self._shown is not None
        facts = [*(column.codes for column in log.labels.values()), *([] if log.days is None else [log.days])]
        is_logged, unshown = self._shown.copy(), ~self._shown
        has_facts = np.any([codes[unshown] >= 0 for codes in facts], axis=0)
        is_logged[unshown] = (self.lists.lengths[unshown] > 0) | has_facts
        return is_logged

    @cached_property
    def _slicing(self) -> Slicing | None:
        log = self.run.log
        if not (log and (log.slices or log.over)) or self._shown is None or not self._shown.any():
            return None
        return Slicing.of(log, self._logged, sum(map(len, self.context.attributes)))

    @cached_property
    def _shared_ids(self) -> SharedIds | None:
        people = self.run.log and self.run.log.people
        return (
            SharedIds.of(people, self._shown, self._slicing) if people and self._shown is not None else None
        )

    def users(self) -> tuple[Sequence[str], Bools]:
        """The ids of users, or of requests where none are named, and whether each has a list."""
        people, has_list = self.run.log and self.run.log.people, self.lists.lengths > 0
        if not people:
            return self.run.users, has_list
        return people.values, np.bincount(people.codes[has_list], minlength=len(people.values)) > 0

    def totals(self) -> list[Totals]:
        """The sums that the metrics of exposure follow from, for each attribute."""
        return totals_for(self._inputs(False, None, user_buckets(self.run, self.run, None)), {})

    def measure(
        self, similarity: bool = True, baseline: "System | None" = None, paired_with: Run | None = None
    ) -> Result:
        """Measure every metric.

        Args:
            baseline: the lists that `rbo` and `lists_mostly_changed` compare with.
            paired_with: the run whose result this one's will be compared with, if there is no baseline.
        """
        other = baseline.run if baseline else paired_with or self.run
        rows = matched_lists(self.run, other)
        theirs = None
        if baseline:
            items = matched(other.catalog.items, self.run.catalog.items)
            theirs = Baseline(baseline.lists, rows, items)
        totals = totals_for(self._inputs(similarity, theirs, user_buckets(self.run, other, rows)), METRICS)
        if not totals[0].items["exposure"].any():
            raise InputError(
                f"{self.name} has no lists to measure: nothing is shown in the top {self.context.k}."
            )
        history, slices = self.history(totals), []
        if history:
            slices = history.results()
            totals = [
                replace(part, of_slices=slice_figures(slices, part.inputs.groups.by)) for part in totals
            ]
        each = MetricValues.of_totals(totals, METRICS)
        results = [self._result(values) for values in each]
        result = results[0]
        if len(each) > 1:
            result = self._result(MetricValues.worst_of(each, METRICS), result)
            result = replace(result, attributes={part.by: part for part in results})
        return self._with_slices(replace(result, slices=slices, history=history), totals)

    def history(self, totals: Sequence[Totals]) -> History | None:
        """The sums by slice and period, if the lists have any."""
        return (
            History(totals, self._shown, self._logged) if self._slicing and self._shown is not None else None
        )

    def _with_slices(self, result: Result, totals: Sequence[Totals]) -> Result:
        if self._slicing is None or self._shown is None:
            return result
        unshown, log = self._logged & ~self._shown, totals[0].inputs.log
        is_empty = unshown & (self.lists.lengths == 0) & (not log.by_row)  # An impression is not a list.
        out = outage(self._slicing, self._shown, unshown, is_empty)
        notes = [*result.notes, *(gap_notes(result.slices, log.over) if log.over else ())]
        notes += [f"The lists were mostly empty in {out}."] if out else []
        return replace(result, changes=find_changes(totals), outage=out, notes=notes)

    def _inputs(
        self, similarity: bool, baseline: Baseline | None, buckets: Ints | None
    ) -> list[MetricInputs]:
        run, context, lists = self.run, self.context, self.lists
        empty_lists = run.settings.empty_lists
        if run.settings.scoring:  # A model should give a list to every user that it was trained on.
            empty_lists = int(np.count_nonzero((lists.lengths == 0) & run.train.has_user(lists.n_users)))
        log = run.log or Log()
        _require_whole_lists(self.name, log, context)
        if self._shared_ids and log.people and buckets is not None:
            people = self._shared_ids.parted(log.people)
            buckets = np.where(self._shared_ids.lists, people.codes % BUCKETS, buckets)
            log = replace(log, people=people)
        shared = MetricInputs(
            lists,
            context.k,
            context.groups,
            providers=run.catalog.providers,
            train=run.train,
            test=run.test,
            attention=context.attention,
            traffic=run.traffic,
            active_providers=run.catalog.active_providers,
            baseline=baseline,
            rank_gaps=context.rank_gaps,
            similarity=similarity,
            empty_lists=empty_lists,
            buckets=buckets,
            log=log,
            slicing=self._slicing,
        )
        return [
            replace(shared, groups=groups, target=target, group=context.group_of(groups))
            for groups, target in context.pairs
        ]

    def _result(self, measured: MetricValues, same_groups: Result | None = None) -> Result:
        totals, log = measured.totals, measured.totals.inputs.log
        counts = Counts.of(totals, self._shown)
        weights, catalog = self.context.attention.weights(self.context.k), self.run.catalog
        lists, traffic = counts.lists / (self.context.k if log.by_row else 1), self.run.traffic
        if traffic is not None:
            lists = min(lists, effective_size(traffic))
        quotas = () if log.by_row else self.context.quotas
        return Result(
            effective_lists=float(lists),
            effective_slots=lists * effective_size(weights),
            most_per={quota.by: most_of_one_class(totals, quota.classes(catalog)) for quota in quotas},
            name=self.name,
            by=totals.inputs.groups.by,
            lists=counts.lists,
            users=counts.users,
            test_users=counts.test_users,
            interval_unit=log.unit,
            by_row=log.by_row,
            empty_lists=0 if log.by_row else totals.counts["empty_lists"],
            with_provider=1 if totals.provider_exposure is None else float(totals.provider_exposure.sum()),
            with_baseline=1 - totals.counts["users_without_baseline"] / max(totals.counts["users"], 1),
            metrics={name: measured.values.get(name) for name in METRICS},
            intervals=measured.intervals,
            groups=same_groups.groups if same_groups else group_table(totals, catalog),
            if_labelled={} if same_groups else if_labelled(totals),
            null_reasons=measured.null_reasons,
            notes=[
                *stage_notes(self.context, self.plain),
                *count_notes(totals),
                *([self._shared_ids.note] if self._shared_ids else []),
            ],
            estimates=measured.estimates,
            on_changed={
                key: estimate
                for name, metric in OUTCOMES.items()
                if name in totals.user_sums
                for key, estimate in metric.on_changed_slots(totals, name).items()
            },
            catalog=catalog,
            attribute=totals.inputs.groups,
            item_exposure=totals.items["exposure"],
            provider_exposure=totals.provider_exposure,
        )


def _require_whole_lists(name: str, log: Log, context: EvaluationContext) -> None:
    chosen = {"credit": context.groups.credit, "rank_gaps": context.rank_gaps}
    for setting in {("credit", "provider"), ("rank_gaps", "close")} & chosen.items() if log.by_row else ():
        raise OptionError(
            f"{option(*setting)} needs whole lists, and {name} has an impression on each row. Leave it "
            f"out, or name the column that tells the lists apart with {option('column', 'request=NAME')}."
        )


def users_in_both(baseline: System, others: Sequence[System]) -> int:
    """How many of the baseline's users have a list in one of the others too."""
    if baseline.run.log and baseline.run.log.unit == "impression":
        return 0
    their_ids, in_baseline = baseline.users()
    in_others = np.zeros(len(in_baseline), np.bool_)
    for ids, has_list in map(System.users, others):
        rows = matched(ids, their_ids)
        numbers = np.flatnonzero(has_list) if rows is None else rows[has_list]
        in_others[numbers[(numbers >= 0) & (numbers < len(in_others))]] = True
    return int(np.count_nonzero(in_baseline & in_others))


def plain_baselines(inputs: Sequence[System]) -> list[System]:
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
    k, blocks = ours.context.k, [system.lists.blocks(_USERS_PER_BLOCK) for system in (ours, theirs)]
    pairs = ((a.top(k), b.top(k)) for (_, a), (_, b) in zip(*blocks, strict=True))
    return all(np.array_equal(a.offsets, b.offsets) and np.array_equal(a.items, b.items) for a, b in pairs)


def measure_all(systems: Sequence[System], similarity: bool, has_baseline: bool) -> list[Result]:
    """Every system's result under a unique name, with its paired differences from the first."""
    first = systems[0]
    results: list[Result] = []
    for system in systems:
        name, copy = system.name, 1
        while any(result.name == name for result in results):
            copy += 1
            name = f"{system.name} ({copy})"
        result = replace(system.measure(similarity, first if has_baseline else None, first.run), name=name)
        if (
            has_baseline
            and results
            and (gone := vanished(result.slices, result.lists, results[0].slices, results[0].lists))
        ):
            result = replace(
                result,
                vanished=gone,
                notes=[*result.notes, f"There are no rows for {gone}, which the baseline has."],
            )
        if results:
            result = with_costs(result.beside(results[0], same_test_split(system.run, first.run)), results[0])
        results.append(result)
    return results
