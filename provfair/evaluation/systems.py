"""The sets of lists that one evaluation compares, and what a reader should know about each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from provfair.backbones.candidates import candidates_for
from provfair.core.errors import InputError
from provfair.core.spelling import flag_of
from provfair.data.arrays import Ints
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.data.stages import Aim, Stage
from provfair.evaluation.context import EvaluationContext
from provfair.evaluation.result import Result
from provfair.evaluation.scorecard import result_of
from provfair.metrics.accumulator import MetricAccumulator, tally_empty

BEFORE, AFTER = "before", "after"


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
        run, k = self.run, self.context.k
        if run.lists is not None and not self.plain:
            return run.lists.top(k)
        trained = run.stage("train")
        if run.candidates is not None and (trained is None or k <= trained.options["candidates"]):
            return run.candidates.top(k) if run.candidates.positions is None else run.candidates
        return candidates_for(run, k, self.context.groups).top(k)

    def measure(self, user_numbers: Ints | None = None, similarity: bool = True) -> Result:
        tally = self.tally(user_numbers, similarity)
        if not (tally.counts["users"] and tally.items["exposure"].any()):
            raise InputError(
                f"{self.name} has no lists to measure: nothing is shown in the top {self.context.k}."
            )
        return result_of(self.name, tally, self.context, list(self._notes()))

    def tally(self, user_numbers: Ints | None, similarity: bool) -> MetricAccumulator:
        lists = self.lists()
        empty = self.padded_lists()
        if self.run.stage("train"):
            empty = int(np.count_nonzero((lists.lengths == 0) & (np.diff(self.context.train.indptr) > 0)))
        return self.context.tally(lists, user_numbers, similarity) + tally_empty(empty)

    def padded_lists(self) -> int:
        """Users of a table who were given a list with nothing in it."""
        return int(sum(stage.facts.get("users_with_only_padding", 0) for stage in self.run.stages))

    def _notes(self) -> Iterator[str]:
        for stage in self.run.stages:
            if stage.is_reading:
                yield from stage.notes
            elif stage.name in ("upsample", "train") or (stage.name == "rerank" and not self.plain):
                yield from self._other_aims(stage)

    def _other_aims(self, stage: Stage) -> Iterator[str]:
        """Where an earlier stage aimed at something other than what is measured."""
        ours = Aim.of(self.context.groups, self.context.target).facts()
        ours["k"] = self.context.k
        theirs = ours | dict(stage.facts)
        if stage.name == "rerank":
            theirs["k"] = stage.options["k"]
        if theirs["by"] != ours["by"] or _same_shares(theirs["target_shares"], ours["target_shares"]):
            theirs["target"] = ours["target"]
        elif theirs["target"] == ours["target"]:
            theirs["target"] += " of other data"
        for name in ("by", "target", "credit", "k"):
            if theirs[name] != ours[name]:
                earlier, now = (f"{flag_of(name)} {aim[name]}" for aim in (theirs, ours))
                yield f"{stage.name} aimed at {earlier}; these figures are for {now}."


def _same_shares(ours: dict[str, float], theirs: dict[str, float]) -> bool:
    return ours.keys() == theirs.keys() and all(abs(ours[name] - theirs[name]) < 1e-9 for name in ours)


def own_baselines(inputs: Sequence[System]) -> list[System]:
    """The different plain lists behind the inputs that were re-ranked."""
    found: list[System] = []
    for system in inputs:
        if system.run.lists is not None:
            plain = replace(system, name=BEFORE, plain=True)
            if not any(_same_lists(plain.lists(), other.lists()) for other in found):
                found.append(plain)
    return found


def _same_lists(ours: Ranked, theirs: Ranked) -> bool:
    return np.array_equal(ours.offsets, theirs.offsets) and np.array_equal(ours.items, theirs.items)


def measure_all(systems: Sequence[System], similarity: bool = True) -> list[Result]:
    """Every system's result under a name of its own, with its paired differences from the first."""
    first = systems[0].run.users
    number_of: dict[str, int] = {}
    results: list[Result] = []
    for system in systems:
        numbers = None
        if system.run.users is not first and system.run.users != first:
            number_of = number_of or {user: number for number, user in enumerate(first)}
            numbers = np.array([number_of.setdefault(user, len(number_of)) for user in system.run.users])
        name, copy = system.name, 1
        while any(result.name == name for result in results):
            copy += 1
            name = f"{system.name} ({copy})"
        result = replace(system, name=name).measure(numbers, similarity)
        if results:
            result = result.beside(results[0], _same_test_split(system.run, systems[0].run))
        results.append(result)
    return results


def _same_test_split(ours: Run, theirs: Run) -> bool:
    """By their ids, since two runs may number the same pairs differently."""

    def fingerprint(run: Run) -> int:
        users, items = (np.fromiter(map(hash, ids), np.int64) for ids in (run.users, run.catalog.items))
        return int(users[run.test.users] @ items[run.test.items])

    if ours.test is theirs.test or not (len(ours.test) and len(theirs.test)):
        return True
    return len(ours.test) == len(theirs.test) and fingerprint(ours) == fingerprint(theirs)
