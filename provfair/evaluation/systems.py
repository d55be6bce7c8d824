"""The sets of lists that one evaluation compares: what each is measured against, its result and its notes."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import flag_of, option
from provfair.core.text import count
from provfair.data.arrays import Bools
from provfair.data.attention import LOG, Attention
from provfair.data.constraints import Quota
from provfair.data.groups import Groups, named_group
from provfair.data.hashes import Hashes, mixed, stable_hashes
from provfair.data.ranked import Log, Ranked, RankGaps
from provfair.data.run import Aim, Run, Settings, Stage
from provfair.data.slices import Labels
from provfair.data.target import AskedTarget, Target
from provfair.evaluation.activity import Activity, SharedIds
from provfair.evaluation.experiment import with_costs
from provfair.evaluation.result import (
    Result,
    group_table,
    matched,
    matched_lists,
    same_test_split,
)
from provfair.evaluation.shifts import find_changes
from provfair.evaluation.slices import History, gap_notes, outage, slice_figures, vanished
from provfair.evaluation.sums import Cells, Compared, Sums
from provfair.metrics.accuracy import most_of_one_class
from provfair.metrics.disparity import if_labelled
from provfair.metrics.estimate import BUCKETS, effective_size
from provfair.metrics.inputs import Baseline, MetricInputs, Slicing
from provfair.metrics.metric import Metric, MetricValues, totals_for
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
_SAMPLED_USERS, _MOST_HALVINGS = 20_000, 7
"""A sample has at least so many users, in at least 64 buckets."""


@dataclass(frozen=True, eq=False)
class EvaluationContext:
    """A run with its attributes, a target for each, and k.

    `group` narrows the disparity of its attribute to that group, as the minority. For each of the `quotas`,
    the most items of one class in a list are counted. With `may_sample`, diversity and serendipity are means
    over a sample of many users.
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
    may_sample: bool = False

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
    if "diversity" in totals.user_sums and (step := BUCKETS // totals.inputs.similarity_buckets) > 1:
        yield f"Diversity and serendipity are estimated from one user in {step}."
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
        if not (log and (self._people or log.slices or log.over)):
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
        if not (log and (log.slices or log.over)) or not self._logged.any():
            return None
        return Slicing.of(log, self._logged, sum(map(len, self.context.attributes)))

    @cached_property
    def _people(self) -> Labels | None:
        """Each list's user, in a log where a user may have several."""
        log = self.run.log or Log()
        if log.people or not (log.unit == "user" and log.repeats_users):
            return log.people
        return Labels(self.run.users, np.arange(len(self.run.users), dtype=np.int32))

    def users(self) -> tuple[Sequence[str], Bools]:
        """The ids of users, or of requests where none are named, and whether each has a list."""
        people, has_list = self.run.log and self.run.log.people, self.lists.lengths > 0
        if not people:
            return self.run.users, has_list
        return people.values, np.bincount(people.codes[has_list], minlength=len(people.values)) > 0

    def totals(self) -> list[Totals]:
        """The sums that the metrics of exposure follow from, for each attribute."""
        (sums,) = settled(lambda shared: Compared([self.sums({}, False, None, shared[0])]), 1)[0].sums
        return sums.totals_with(self._inputs(False, None))

    def history(self, totals: Sequence[Totals]) -> History | None:
        """The sums by slice and period, if the lists have any."""
        return History(totals, cells) if (cells := self._cells(self._people)) else None

    def measure(self, similarity: bool = True, baseline: "System | None" = None) -> Result:
        """Measure every metric. `rbo` and `lists_mostly_changed` compare with the `baseline`."""
        compared, (shared,) = settled(
            lambda ids: Compared([self.sums(METRICS, similarity, baseline, ids[0])]), 1
        )
        return self.result(compared.sums[0], shared, similarity, baseline)

    def sums(
        self,
        metrics: Mapping[str, Metric],
        similarity: bool,
        baseline: "System | None",
        shared: SharedIds | None,
    ) -> Sums:
        """Go through the lists. Each of those that have one of the `shared` ids counts as a user."""
        run, log, people, shown = self.run, self.run.log or Log(), self._people, self._shown
        hashes = None if log.unit == "impression" else stable_hashes(people.values if people else run.users)
        of_lists = hashes[people.codes] if people and hashes is not None else hashes
        if shared and people and of_lists is not None:
            is_shared = np.isin(of_lists, np.fromiter(shared.ids, np.uint64))
            of_lists = np.where(is_shared, _list_hashes(run), of_lists)
            people = Labels(
                people.values, np.where(is_shared, len(people.values) + np.cumsum(is_shared), people.codes)
            )
        buckets = None if of_lists is None else of_lists.astype(np.int16) & (BUCKETS - 1)
        theirs, hashes, of_lists = None, hashes if people else None, None  # They are large.
        if baseline:
            items = matched(baseline.run.catalog.items, run.catalog.items)
            theirs = Baseline(baseline.lists, matched_lists(run, baseline.run), items)
        inputs = [
            replace(each, buckets=buckets, slicing=self._slicing) for each in self._inputs(similarity, theirs)
        ]
        totals, cells, activity = totals_for(inputs, metrics), self._cells(people), None

        users, test_users = totals[0].counts["users"], totals[0].counts["test_users"]
        if people and shown is not None and hashes is not None:
            users = int(np.count_nonzero(np.bincount(people.codes[shown])))
            activity = None if shared else Activity.of(people, hashes, shown, cells)
        if run.test.holders is not None:
            is_tested = run.test.has_user(len(run.test.holders))
            is_tested[run.test.judged] = True
            test_users = int(np.count_nonzero(is_tested))
        quotas = self.context.quotas if metrics and not log.by_row else ()
        most_per = {quota.by: most_of_one_class(totals[0], quota.classes(run.catalog)) for quota in quotas}
        return Sums(list(map(Sums.parts_of, totals)), users, test_users, most_per, cells, activity)

    def _cells(self, people: Labels | None) -> Cells | None:
        if self._slicing is None or self._shown is None:
            return None
        unshown, is_whole = self._logged & ~self._shown, not (self.run.log and self.run.log.by_row)
        is_empty = unshown & (self.lists.lengths == 0) & is_whole  # An impression is not a list.
        return Cells.of(self._slicing, self._shown, unshown, is_empty, people)

    def result(
        self, sums: Sums, shared: SharedIds | None, similarity: bool, baseline: "System | None"
    ) -> Result:
        """Every metric from the `sums`. The lists themselves are not read, and may be elsewhere."""
        totals = sums.totals_with(self._inputs(similarity, Baseline(baseline.lists) if baseline else None))
        if not totals[0].items["exposure"].any():
            raise InputError(
                f"{self.name} has no lists to measure: nothing is shown in the top {self.context.k}."
            )
        history = History(totals, sums.cells) if sums.cells else None
        slices = history.results() if history else []
        totals = [replace(part, of_slices=slice_figures(slices, part.inputs.groups.by)) for part in totals]
        each = MetricValues.of_totals(totals, METRICS)
        results = [self._result(values, sums, shared) for values in each]
        result = results[0]
        if len(each) > 1:
            result = self._result(MetricValues.worst_of(each, METRICS), sums, shared, result)
            result = replace(result, attributes={part.by: part for part in results})
        if sums.cells is None:
            return result
        out, over = outage(sums.cells), totals[0].inputs.log.over
        notes = [*result.notes, *(gap_notes(slices, over) if over else ())]
        notes += [f"The lists were mostly empty in {out}."] if out else []
        return replace(
            result, slices=slices, history=history, changes=find_changes(totals), outage=out, notes=notes
        )

    def _inputs(self, similarity: bool, baseline: Baseline | None) -> list[MetricInputs]:
        run, context, lists = self.run, self.context, self.lists
        empty_lists = run.settings.empty_lists
        if run.settings.scoring:  # A model should give a list to every user that it was trained on.
            empty_lists = int(np.count_nonzero((lists.lengths == 0) & run.train.has_user(lists.n_users)))
        log = run.log or Log()
        _require_whole_lists(self.name, log, context)
        # Halving keeps the samples of two sets of lists alike, and so paired.
        n_users = len(log.people.values if log.people else run.users)
        halvings = min(max((n_users // _SAMPLED_USERS).bit_length() - 1, 0), _MOST_HALVINGS)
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
            similarity_buckets=BUCKETS >> halvings if context.may_sample else BUCKETS,
            empty_lists=empty_lists,
            log=log,
        )
        return [
            replace(shared, groups=groups, target=target, group=context.group_of(groups))
            for groups, target in context.pairs
        ]

    def _result(
        self, measured: MetricValues, sums: Sums, shared: SharedIds | None, same_groups: Result | None = None
    ) -> Result:
        totals, log = measured.totals, measured.totals.inputs.log
        n_lists = round(float(totals.received["visibility"].sum())) if log.by_row else totals.counts["users"]
        weights, catalog = self.context.attention.weights(self.context.k), self.run.catalog
        lists, traffic = n_lists / (self.context.k if log.by_row else 1), self.run.traffic
        if traffic is not None:
            lists = min(lists, effective_size(traffic))
        return Result(
            effective_lists=float(lists),
            effective_slots=lists * effective_size(weights),
            most_per=sums.most_per,
            name=self.name,
            by=totals.inputs.groups.by,
            lists=n_lists,
            users=None if log.unit == "impression" else sums.users,
            test_users=sums.test_users,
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
                *([shared.note] if shared else []),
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


def shared_ids_in(sums: Sums) -> SharedIds | None:
    return sums.activity.shared_ids(sums.cells) if sums.activity else None


def _list_hashes(run: Run) -> Hashes:
    """By the user and the request, or by the list's number where it has no request."""
    keys = run.log.keys if run.log and run.log.keys is not None else np.arange(len(run.users))
    is_named = not (run.log and run.log.repeats_users)
    return stable_hashes(run.users) if is_named else mixed(stable_hashes(run.users) + keys.view(np.uint64))


def _require_whole_lists(name: str, log: Log, context: EvaluationContext) -> None:
    chosen = {"credit": context.groups.credit, "rank_gaps": context.rank_gaps}
    for setting in {("credit", "provider"), ("rank_gaps", "close")} & chosen.items() if log.by_row else ():
        raise OptionError(
            f"{option(*setting)} needs whole lists, and {name} has an impression on each row. Leave it "
            f"out, or name the column that tells the lists apart with {option('column', 'request=NAME')}."
        )


def _users_in_both(baseline: System, *others: System) -> int:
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


@dataclass(frozen=True, eq=False)
class Comparison:
    """Systems to measure side by side. Each is compared with the first, which may be their baseline."""

    systems: Sequence[System]
    similarity: bool
    has_baseline: bool
    has_arms: bool = False

    @property
    def baseline(self) -> System | None:
        return self.systems[0] if self.has_baseline else None

    def summed(self, shared: Sequence[SharedIds | None]) -> Compared:
        """The sums of the lists that are here, which may be those of only some users."""
        sums = [
            system.sums(METRICS, self.similarity, self.baseline, ids)
            for system, ids in zip(self.systems, shared, strict=True)
        ]
        return Compared(sums, _users_in_both(*self.systems) if self.has_arms else 0)

    def results(self, compared: Compared, shared: Sequence[SharedIds | None]) -> list[Result]:
        """Every system's result under a unique name, with its paired differences from the first."""
        results: list[Result] = []
        for system, sums, ids in zip(self.systems, compared.sums, shared, strict=True):
            name, copy = system.name, 1
            while any(result.name == name for result in results):
                copy += 1
                name = f"{system.name} ({copy})"
            result = replace(system.result(sums, ids, self.similarity, self.baseline), name=name)
            results.append(self._beside_first(result, system, results[0]) if results else result)
        return results

    def _beside_first(self, result: Result, system: System, first: Result) -> Result:
        if self.has_baseline and (gone := vanished(result.slices, result.lists, first.slices, first.lists)):
            note = f"There are no rows for {gone}, which the baseline has."
            result = replace(result, vanished=gone, notes=[*result.notes, note])
        return with_costs(result.beside(first, same_test_split(system.run, self.systems[0].run)), first)


def settled(
    summed: Callable[[Sequence[SharedIds | None]], Compared], n_systems: int
) -> tuple[Compared, list[SharedIds | None]]:
    """Only all the sums show the ids that stand for many people. If there are any, sum once more."""
    shared = list(map(shared_ids_in, (compared := summed([None] * n_systems)).sums))
    return summed(shared) if any(shared) else compared, shared
