"""The sets of lists that one evaluation compares, and their results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.data.arrays import Bools, Ints
from provfair.data.log import Log
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.evaluation.context import EvaluationContext as EvaluationContext
from provfair.evaluation.counts import Counts
from provfair.evaluation.group_table import group_table
from provfair.evaluation.notes import count_notes, stage_notes
from provfair.evaluation.pairing import matched, matched_lists, same_test_split, user_buckets
from provfair.evaluation.result import Result
from provfair.evaluation.slices.changes import find_changes
from provfair.evaluation.slices.missing import gap_notes, outage, vanished
from provfair.evaluation.slices.results import History
from provfair.evaluation.slices.shared_ids import SharedIds
from provfair.metrics.baseline import Baseline
from provfair.metrics.concentration import most_of_one_class
from provfair.metrics.estimate import BUCKETS, effective_size
from provfair.metrics.inputs import MetricInputs
from provfair.metrics.registry import METRICS
from provfair.metrics.slicing import Slicing
from provfair.metrics.totals import Totals
from provfair.metrics.unlabelled import if_labelled
from provfair.metrics.values import MetricValues

BEFORE, AFTER = "before", "after"
_USERS_PER_BLOCK = 2**14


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
            from provfair.backbones.candidates import candidates_for  # It is slow to import.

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

    def totals(self) -> list[Totals]:
        """The sums that the metrics of exposure follow from, for each attribute."""
        inputs = self._inputs(False, None, user_buckets(self.run, self.run, None))
        return [measured.totals for measured in MetricValues.of_each(inputs, {})]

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
        each = MetricValues.of_each(
            self._inputs(similarity, theirs, user_buckets(self.run, other, rows)), METRICS
        )
        if not each[0].totals.items["exposure"].any():
            raise InputError(
                f"{self.name} has no lists to measure: nothing is shown in the top {self.context.k}."
            )
        results = [self._result(values) for values in each]
        result = results[0]
        if len(each) > 1:
            result = self._result(MetricValues.worst_of(each, METRICS), result)
            result = replace(result, attributes={part.by: part for part in results})
        return self._with_slices(result, [values.totals for values in each])

    def _with_slices(self, result: Result, totals: Sequence[Totals]) -> Result:
        if self._slicing is None or self._shown is None:
            return result
        history, unshown = History(totals, self._shown, self._logged), self._logged & ~self._shown
        slices, log = history.results(), totals[0].inputs.log
        is_empty = unshown & (self.lists.lengths == 0) & (not log.by_row)  # An impression is not a list.
        out = outage(self._slicing, self._shown, unshown, is_empty)
        notes = [*result.notes, *(gap_notes(slices, log.over) if log.over else ())]
        notes += [f"The lists were mostly empty in {out}."] if out else []
        return replace(
            result, slices=slices, changes=find_changes(totals), outage=out, history=history, notes=notes
        )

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
        results.append(
            result.beside(results[0], same_test_split(system.run, first.run)) if results else result
        )
    return results
