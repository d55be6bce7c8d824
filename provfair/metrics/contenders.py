"""The sets of lists that one evaluation compares, and what a reader should know about each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from provfair.backbones.candidates import candidates_for
from provfair.data.arrays import Ints
from provfair.data.ranked import Ranked
from provfair.data.run import Run, Stage, aim_facts
from provfair.errors import InputError
from provfair.metrics.result import Result
from provfair.metrics.scorecard import result_of
from provfair.metrics.tally import Tally, tally_empty
from provfair.metrics.yardstick import Yardstick
from provfair.options import flag_of

BEFORE, AFTER = "before", "after"


@dataclass(frozen=True, eq=False)
class Contender:
    """A run's final lists or, if `plain`, its lists before re-ranking."""

    name: str
    yardstick: Yardstick
    plain: bool = False

    @property
    def run(self) -> Run:
        return self.yardstick.run

    def lists(self) -> Ranked:
        run, k = self.run, self.yardstick.k
        if run.lists is not None and not self.plain:
            return run.lists.top(k)
        trained = run.stage("train")
        if run.candidates is not None and (trained is None or k <= trained.options["candidates"]):
            return run.candidates.top(k) if run.candidates.positions is None else run.candidates
        return candidates_for(run, k, self.yardstick.groups).top(k)

    def measure(self, user_numbers: Ints | None = None, similarity: bool = True) -> Result:
        tally = self.tally(user_numbers, similarity)
        if not (tally.counts["users"] and tally.items["exposure"].any()):
            raise InputError(
                f"{self.name} has no lists to measure: nothing is shown in the top {self.yardstick.k}."
            )
        return result_of(self.name, tally, self.yardstick, list(self._notes()))

    def tally(self, user_numbers: Ints | None, similarity: bool) -> Tally:
        lists = self.lists()
        empty = self.padded_lists()
        if self.run.stage("train"):
            empty = int(np.count_nonzero((lists.lengths == 0) & (np.diff(self.yardstick.train.indptr) > 0)))
        return self.yardstick.tally(lists, user_numbers, similarity) + tally_empty(empty)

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
        ours = aim_facts(self.yardstick.groups, self.yardstick.target)
        ours["k"] = self.yardstick.k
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


def own_baselines(inputs: Sequence[Contender]) -> list[Contender]:
    """The different plain lists behind the inputs that were re-ranked."""
    found: list[Contender] = []
    for contender in inputs:
        if contender.run.lists is not None:
            plain = replace(contender, name=BEFORE, plain=True)
            if not any(_same_lists(plain.lists(), other.lists()) for other in found):
                found.append(plain)
    return found


def _same_lists(ours: Ranked, theirs: Ranked) -> bool:
    return np.array_equal(ours.offsets, theirs.offsets) and np.array_equal(ours.items, theirs.items)


def measure_all(contenders: Sequence[Contender], similarity: bool = True) -> list[Result]:
    """Every contender's result under a name of its own, with its paired differences from the first."""
    first = contenders[0].run.users
    number_of: dict[str, int] = {}
    results: list[Result] = []
    for contender in contenders:
        numbers = None
        if contender.run.users is not first and contender.run.users != first:
            number_of = number_of or {user: number for number, user in enumerate(first)}
            numbers = np.array([number_of.setdefault(user, len(number_of)) for user in contender.run.users])
        name, copy = contender.name, 1
        while any(result.name == name for result in results):
            copy += 1
            name = f"{contender.name} ({copy})"
        result = replace(contender, name=name).measure(numbers, similarity)
        if results:
            result = result.beside(results[0], _same_test_split(contender.run, contenders[0].run))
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
