"""Run any method: prepare its candidates, check its lists, and report what changed and who paid."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from provfair.core.errors import InputError, OptionError, UnreachableError
from provfair.core.spelling import option
from provfair.core.text import count, first_few, quoted
from provfair.core.units import POINTS, share, share_range
from provfair.data.arrays import Bools, Floats, Ints, offsets_of
from provfair.data.attention import LOG
from provfair.data.groups import Groups
from provfair.data.interactions import Interactions, PairSet
from provfair.data.ranked import Ranked
from provfair.data.run import Aim, Run, Stage
from provfair.data.target import Target, harm_of
from provfair.metrics.accuracy import discounts
from provfair.metrics.block import credited, exposure_units, with_traffic
from provfair.rerankers.base import Outcome, Problem, Reranker, TargetedReranker
from provfair.runtime.jit import call_kernel, kernel
from provfair.runtime.storage import ArrayBuilder, Storage

_LISTS, _CHANGED, _MOSTLY_CHANGED, _ITEMS_LOST, _SCORE_LOST = range(5)

_GROUPS_SHOWN = 8
_CLEAR_LOSS = 0.1
_SLOTS_PER_BLOCK = 2**18


class CandidateStats(NamedTuple):
    """What decides whether candidates can be re-ranked, and by which scores.

    Attributes:
        longest: the most candidates that one user has.
        rises: whether any score is above the one before it in its list.
        differs: whether any list has two different scores.
    """

    longest: int
    has_scores: bool
    rises: bool = False
    differs: bool = False

    @classmethod
    def of(cls, candidates: Ranked) -> "CandidateStats":
        def of_block(_: int, block: Ranked) -> CandidateStats:
            lengths = block.lengths
            longest = int(lengths.max(initial=0))
            if block.scores is None:
                return cls(longest, has_scores=False)
            rising = block.scores[1:] > block.scores[:-1]
            rising[block.offsets[:-1][lengths > 0][1:] - 1] = False  # from one list to the next
            rises = bool(rising.any())
            return cls(longest, True, rises, rises or bool(block.score_ranges().any()))

        return cls._make(map(max, zip(*candidates.map_blocks(of_block), strict=True)))

    @property
    def by_rank(self) -> bool:
        """Whether scores have to be made from the ranks."""
        return self.rises or not self.has_scores

    def notes(self) -> list[str]:
        made = "so each candidate scores 1/log₂(rank + 1)."
        if not self.has_scores:
            hint = f"If a column holds them, name it with {option('column', 'score=NAME')}."
            return [f"There are no scores, {made} {hint}"]
        return [f"The scores disagree with the ranks, {made}"] if self.rises else []


def check_candidates(candidates: Ranked, stats: CandidateStats, attributes: Sequence[Groups]) -> None:
    if candidates.weights is not None and any(candidates.map_blocks(_weights_vary)):
        raise InputError(
            "The candidates have a column of weights that differ within a user's rows, and a list is shown "
            "as a whole. Give each of a user's rows their number of requests, or "
            f"{option('column', 'weight=none')}."
        )
    if not stats.longest:
        raise InputError("There are no candidates to re-rank: all are excluded, or seen by their user.")
    if stats.has_scores and stats.longest > 1 and not stats.differs:
        raise InputError(
            "Each user's scores are all equal, so they carry no order. Export the model's own scores, "
            f"or use the ranks or the order of the rows with {option('column', 'score=none')}."
        )
    for groups in attributes:
        if not any(groups.labelled[block.items].any() for _, block in candidates.blocks()):
            raise InputError(
                f"No candidate has a label for {groups.by}, so there is no exposure to share out."
            )


def require_slices(run: Run) -> None:
    """Refuse lists that do not say which slice they are in, since their target would be a guess."""
    assert run.candidates is not None
    for name, labels in run.log.labels.items() if run.log else ():
        if len(lacking := np.flatnonzero((labels.codes < 0) & (run.candidates.lengths > 0))):
            raise InputError(
                f"{quoted(name)} is empty in {count(len(lacking), 'list')}, such as that of "
                f"{quoted(run.users[int(lacking[0])])}. Every request needs its slice: fill it in, with a "
                f"value such as 'other' if need be, or leave those rows out with {option('where')}."
            )


def _weights_vary(_: int, block: Ranked) -> bool:
    assert block.weights is not None
    lengths = block.lengths[block.lengths > 0]
    return not np.array_equal(block.weights, np.repeat(block.weights[offsets_of(lengths)[:-1]], lengths))


def drop_excluded(candidates: Ranked, excluded: Bools | None, storage: Storage) -> Ranked:
    if excluded is None:
        return candidates
    return Ranked.concatenate(
        candidates.map_blocks(lambda _, block: block.keep(~excluded[block.items])), storage
    )


def by_attention(lists: Ranked, weights: Floats) -> Ranked:
    """Reorder each list, so that better items get the positions with more attention."""
    if (np.diff(weights) <= 0).all():
        return lists
    order = np.lexsort((-weights[lists.slot_positions()], lists.slot_users()))
    return lists.take(lists.offsets, np.argsort(order))


def drop_seen(candidates: Ranked, seen: Interactions, n_items: int, storage: Storage) -> Ranked:
    """The candidates that are pinned, or not among the `seen` pairs. If that is all, nothing is copied."""
    if not len(seen):
        return candidates

    def seen_slots(first: int, block: Ranked) -> Ints:
        pairs = PairSet(seen.block(first, first + block.n_users), block.n_users, n_items)
        slots = pairs.find(block.slot_users(), block.items)
        return slots if block.pins is None else slots[block.pins[slots] < 0]

    def unseen(first: int, block: Ranked) -> Ranked:
        wanted = np.ones(len(block.items), np.bool_)
        wanted[seen_slots(first, block)] = False
        return block.keep(wanted)

    if not any(map(len, candidates.map_blocks(seen_slots))):
        return candidates
    return Ranked.concatenate(candidates.map_blocks(unseen), storage)


def score_by_rank(candidates: Ranked, longest: int, storage: Storage) -> Ranked:
    """The candidates with the score 1/log₂(rank + 1)."""
    by_position, scores = discounts(longest), ArrayBuilder(np.float64, storage)
    for _, block in candidates.blocks():
        scores.append(by_position[block.slot_positions()])
    return replace(candidates, scores=scores.array())


def restore_scores(lists: Ranked, candidates: Ranked, longest: int, storage: Storage) -> Ranked:
    """Undo `score_by_rank` in the final lists: give them the candidates' own scores, or none."""
    if candidates.scores is None:
        return replace(lists, scores=None)
    by_position, scores = discounts(longest), ArrayBuilder(candidates.scores.dtype, storage)
    for first, block in candidates.blocks():
        chosen = lists.block(first, first + block.n_users)
        assert block.scores is not None
        assert chosen.scores is not None
        # A score made from a rank tells where its item stood among the candidates.
        positions = np.searchsorted(-by_position, -chosen.scores)
        scores.append(block.scores[np.repeat(block.offsets[:-1], chosen.lengths) + positions])
        lists.release()
    return replace(lists, scores=scores.array())


@dataclass(frozen=True, eq=False)
class Payers:
    """`sums` has a row for the light users, whose `activity` is at most `median`, and one for the heavy.

    Activity is counted in `unit`: training interactions or, without any, requests. It may be unknown.
    """

    activity: Ints | Floats | None
    median: float
    unit: str
    sums: Floats

    @classmethod
    def none(cls, problem: Problem) -> "Payers":
        activity = problem.history_lengths if problem.run.train else problem.list_weights
        median = 0 if activity is None else float(np.median(activity[problem.candidates.lengths > 0]))
        return cls(activity, median, "interactions" if problem.run.train else "requests", np.zeros((2, 5)))

    def of_block(self, first: int, before: Ranked, after: Ranked, problem: Problem) -> "Payers":
        assert before.scores is not None
        assert after.scores is not None
        n = before.n_users
        is_heavy = np.zeros(n) if self.activity is None else self.activity[first : first + n] > self.median
        weights, sums = problem.attention.weights(problem.k), np.zeros(10)
        lists = [
            array for ranked in (before, after) for array in (ranked.offsets, ranked.items, ranked.scores)
        ]
        marks = np.full(problem.run.shape[1], -1, np.int32)
        arrays = *lists, weights / weights.sum(), is_heavy.astype(np.int8), marks, sums
        call_kernel(_compare, *arrays, steps=8 * len(before.items))
        return replace(self, sums=sums.reshape(2, 5))

    def __add__(self, other: "Payers") -> "Payers":
        return replace(self, sums=self.sums + other.sums)

    @property
    def lists_changed(self) -> int:
        return int(self.sums[:, _CHANGED].sum())

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"lists_changed": self.lists_changed}
        facts["lists_mostly_changed"] = float(
            self.sums[:, _MOSTLY_CHANGED].sum() / self.sums[:, _LISTS].sum()
        )
        for name, sums in zip(("light_users", "heavy_users"), self.sums.tolist(), strict=True):
            if self.sums[:, _LISTS].all():
                facts[name] = {
                    "lists": int(sums[_LISTS]),
                    "lists_mostly_changed": sums[_MOSTLY_CHANGED] / sums[_LISTS],
                    "items_lost": sums[_ITEMS_LOST] / sums[_LISTS],
                    "score_given_up": sums[_SCORE_LOST] / sums[_LISTS],
                }
        return facts

    def summary(self) -> list[str]:
        if not self.lists_changed:
            return []
        facts, mostly = self.facts(), int(self.sums[:, _MOSTLY_CHANGED].sum())
        lines = [
            f"{count(mostly, 'list')} ({share(facts['lists_mostly_changed'])}) had most of "
            f"{'its' if mostly == 1 else 'their'} items replaced."
        ]
        for name, bound in (("light", "up to"), ("heavy", "over")):
            if band := facts.get(f"{name}_users"):
                lines.append(
                    f"  {name} users ({bound} {self.median:,g} {self.unit}) lost {band['items_lost']:.2f} "
                    f"items and {band['score_given_up']:.3g} of score, on average."
                )
        return lines

    def brief(self, mean_score: float) -> list[str]:
        lines, facts = self.summary()[:1], self.facts()
        if lines and "light_users" in facts:
            light, heavy = (
                score_text(facts[f"{activity}_users"]["score_given_up"], mean_score)
                for activity in ("light", "heavy")
            )
            lines.append(f"Light users gave up {light} of the score, and heavy users {heavy}.")
        return lines


def score_text(amount: float, mean: float) -> str:
    """An amount of score: as a share of the mean score if that is positive, and else as a number."""
    return share(amount / mean) if mean > 0 else f"{amount:.3g}"


@kernel
def _compare(
    old_offsets: Ints,
    old_items: Ints,
    old_scores: Floats,
    offsets: Ints,
    items: Ints,
    scores: Floats,
    weights: Floats,
    is_heavy: Ints,
    marks: Ints,
    sums: Floats,
) -> None:
    for user in range(len(is_heavy)):
        old_start, start = old_offsets[user], offsets[user]
        old_length, length = old_offsets[user + 1] - old_start, offsets[user + 1] - start
        kept, is_changed, lost = 0, length != old_length, 0.0
        for rank in range(old_length):
            marks[old_items[old_start + rank]] = user
            lost += weights[rank] * old_scores[old_start + rank]
        for rank in range(length):
            kept += marks[items[start + rank]] == user
            is_changed |= rank < old_length and items[start + rank] != old_items[old_start + rank]
            lost -= weights[rank] * scores[start + rank]
        row = 5 * is_heavy[user]
        sums[row + _LISTS] += old_length > 0
        sums[row + _CHANGED] += is_changed
        sums[row + _MOSTLY_CHANGED] += 2 * kept < old_length
        sums[row + _ITEMS_LOST] += old_length - kept
        sums[row + _SCORE_LOST] += lost


@dataclass(frozen=True, eq=False)
class ListTotals:
    """Sums over lists: their number, their position-weighted score, and each item's exposure.

    `groups` has a column for each group of every attribute. Its rows are the group's exposure, the least and
    the most that are on target, and its attribute's unlabelled exposure.
    """

    users: int
    score: float
    items: Floats
    groups: Floats

    @classmethod
    def of(cls, first: int, lists: Ranked, problem: Problem) -> "ListTotals":
        """For a block of lists, whose first user has this number."""
        traffic, n_items = problem.run.traffic, problem.run.shape[1]
        lists = with_traffic(lists, None if traffic is None else traffic[first : first + lists.n_users])
        units = exposure_units(lists, problem.attention)
        assert lists.scores is not None
        items, columns = np.bincount(lists.items, units, n_items).astype(np.float64), [np.empty((4, 0))]
        for attribute, target in problem.aims:
            groups, labelled = target.labelled(attribute, first, lists)
            shown = items if labelled is lists else np.bincount(labelled.items, units, len(groups.labelled))
            amounts = credited(labelled, units, groups)
            received = groups.totals(
                shown if amounts is units else np.bincount(labelled.items, amounts, len(shown))
            )
            due = [target.shares * received.sum()] * 2
            if by_list := target.by_list:
                rows = by_list.of_list[first : first + lists.n_users]
                by_row = np.bincount(
                    rows, lists.user_sums(amounts * groups.labelled[labelled.items]), len(by_list.rows.low)
                )
                due = [by_row @ by_list.rows.low, by_row @ by_list.rows.high]
            columns.append(np.array([received, *due, np.full(len(groups), shown[~groups.labelled].sum())]))
        return cls(
            int(np.count_nonzero(lists.lengths)),
            float((units * lists.scores).sum()),
            items,
            np.hstack(columns),
        )

    @classmethod
    def over(cls, lists: Ranked, problem: Problem) -> "ListTotals":
        """For the top k of all the lists."""
        return reduce(
            operator.add, lists.map_blocks(lambda first, block: cls.of(first, block.top(problem.k), problem))
        )

    def __add__(self, other: "ListTotals") -> "ListTotals":
        return ListTotals(*map(operator.add, vars(self).values(), vars(other).values()))

    @property
    def whole(self) -> float:
        return float(self.items.sum())

    def _by_attribute(self, problem: Problem) -> list[Floats]:
        return np.hsplit(self.groups, np.cumsum([len(groups) for groups, _ in problem.aims], dtype=np.intp))[
            :-1
        ]

    def unlabelled(self, problem: Problem, groups: Groups) -> float:
        pairs = zip(problem.aims, self._by_attribute(problem), strict=True)
        return next((float(sums[-1, 0]) / self.whole for (other, _), sums in pairs if other is groups), 1.0)

    def shares(self, problem: Problem) -> list[Floats]:
        """Each attribute's shares of the exposure."""
        return [sums[0] / float(sums[0].sum() or 1) for sums in self._by_attribute(problem)]

    def _targets(self, problem: Problem) -> Iterator[tuple[Groups, Target, Floats]]:
        """Each attribute and its target, with the mean over these lists of the lowest and the highest
        shares."""
        for (groups, target), sums in zip(problem.aims, self._by_attribute(problem), strict=True):
            is_mean = target.by_list and sums[0].any()
            yield (
                groups,
                target,
                (sums[1:3] / sums[0].sum()).round(12) if is_mean else np.array([target.shares] * 2),
            )

    def asked(self, problem: Problem) -> Iterator[list[str]]:
        """For each attribute, its groups' targets in words."""
        for _, target, bounds in self._targets(problem):
            yield ["no target" if target.is_free else f"target {share_range(*ends)}" for ends in bounds.T]

    def aims(self, problem: Problem) -> list[tuple[Groups, Target]]:
        """Each attribute with the mean of these lists' targets. Of a range, that is the nearest share."""
        pairs = zip(self._targets(problem), self.shares(problem), strict=True)
        return [
            (groups, replace(target, shares=np.clip(shares, *bounds)))
            for (groups, target, bounds), shares in pairs
        ]


@dataclass(frozen=True, eq=False)
class Effect:
    problem: Problem
    before: ListTotals
    after: ListTotals
    payers: Payers

    @classmethod
    def of(cls, problem: Problem, lists: Ranked) -> "Effect":
        """Compare `lists` with the top k of the candidates."""
        no_payers = Payers.none(problem)

        def of_block(first: int, block: Ranked) -> tuple[ListTotals, ListTotals, Payers]:
            before, after = block.top(problem.k), lists.block(first, first + block.n_users)
            totals = ListTotals.of(first, before, problem), ListTotals.of(first, after, problem)
            payers = no_payers.of_block(first, before, after, problem)
            lists.release()
            return *totals, payers

        longest = max(lists.map_blocks(lambda _, block: int(block.lengths.max(initial=1))))
        size = max(_SLOTS_PER_BLOCK, problem.run.shape[1]) // longest + 1
        blocks = problem.candidates.map_blocks(of_block, size)
        return cls(problem, *reduce(lambda ours, theirs: tuple(map(operator.add, ours, theirs)), blocks))

    def facts(self) -> list[dict[str, Any]]:
        """The facts of each attribute. The first entry also has the facts of the lists as a whole."""
        attributes = [groups for groups, _ in self.problem.aims] or [self.problem.groups]
        facts: list[dict[str, Any]] = [{} for _ in attributes]
        facts[0] |= self.payers.facts()
        for moment, totals in (("before", self.before), ("after", self.after)):
            all_shares = totals.shares(self.problem) or [np.empty(0)]
            for attribute_facts, groups, shares in zip(facts, attributes, all_shares, strict=True):
                attribute_facts[f"exposure_{moment}"] = dict(zip(groups.names, shares.tolist(), strict=True))
                attribute_facts[f"unlabelled_{moment}"] = totals.unlabelled(self.problem, groups)
            facts[0][f"score_{moment}"] = totals.score / totals.whole
        return facts

    def summary(self) -> list[str]:
        lines, aims = [], self.after.aims(self.problem)
        for (groups, target), before, after, asked in zip(
            aims, *self._shares(), self.after.asked(self.problem), strict=True
        ):
            prefix = f"{groups.by}: " if len(aims) > 1 else ""
            furthest = np.argsort(-np.abs(before - target.shares).round(12), kind="stable")[:_GROUPS_SHOWN]
            for g in sorted(furthest.tolist()):
                moved = f"{share(before[g])} → {share(after[g])}"
                lines.append(f"{prefix}{groups.names[g]}: exposure {moved}, {asked[g]}")
            if len(groups) > _GROUPS_SHOWN:
                lines.append(
                    f"… and {count(len(groups) - _GROUPS_SHOWN, 'group')} that started nearer the target."
                )
            was, now = (
                self.before.unlabelled(self.problem, groups),
                self.after.unlabelled(self.problem, groups),
            )
            if was or now:
                lines.append(f"{prefix}unlabelled: exposure {share(was)} → {share(now)}")
        given_up = self.before.score - self.after.score
        part = f" ({given_up / self.before.score:.2%})" if self.before.score > 0 else ""
        lines.append(
            f"Changed {self.payers.lists_changed:,} of {count(self.after.users, 'list')}, and gave up "
            f"{given_up / self.after.whole:.3g}{part} of the mean position-weighted score."
        )
        return lines

    def brief(self) -> Iterator[str]:
        """For each attribute, the group that was furthest below its target, and the widest gap."""
        aims = self.after.aims(self.problem)
        for (groups, target), before, after, asked in zip(
            aims, *self._shares(), self.after.asked(self.problem), strict=True
        ):
            g = int(harm_of(before, target.shares).argmax())
            if len(groups) == 2 and target.shares[g] > 0.5:  # the two mirror each other: name the smaller
                g = 1 - g
            prefix = f"{groups.by}: " if len(aims) > 1 else ""
            yield f"{prefix}{groups.names[g]}: exposure {share(before[g])} → {share(after[g])}, {asked[g]}"
            if len(groups) > 2 and not target.is_free:
                was, now = (
                    POINTS.text(float(np.abs(shares - target.shares).max())) for shares in (before, after)
                )
                yield f"{prefix}widest gap of {len(groups):,} groups: {was} → {now}"

    def cost(self, least: float | None) -> list[str]:
        """How many lists changed and how far the score fell. `least` is a lower bound on that fall."""
        changed = f"Changed {self.payers.lists_changed:,} of {count(self.after.users, 'list')}."
        if not self.payers.lists_changed:
            return [changed]
        given_up, mean = (self.before.score - self.after.score) / self.after.whole, self.mean_score
        score = "Total score" if mean > 0 else "Mean score"
        if given_up < 0:  # If attention rises along the list, a better order gains score.
            return [f"{changed} {score} rose {score_text(-given_up, mean)}."]
        fell = f"{score} fell {score_text(given_up, mean)}."
        if least is None or least < 0:
            return [f"{changed} {fell}"]
        return [changed, f"{fell} It must fall at least {score_text(min(least, given_up), mean)}."]

    @property
    def mean_score(self) -> float:
        return self.before.score / self.after.whole

    def harm(self) -> str | None:
        """A phrase that names the under-served groups that lost too much exposure, if any did.

        A group is due its earlier exposure, or its target if that is lower. It may lose a tenth of that, or
        √n of its n slots if that is more, since a few slots come and go by chance.
        """
        changes = []
        for (groups, target), before, after in zip(
            self.after.aims(self.problem), *self._shares(), strict=True
        ):
            if target.is_free:
                continue
            slots = self.problem.k * self.before.users * (1 - self.before.unlabelled(self.problem, groups))
            due = slots * np.minimum(before, target.shares)
            harmed = due - slots * after > np.maximum(_CLEAR_LOSS * due, np.sqrt(due))
            # The largest group is exempt while it is above its target: every method takes exposure from it.
            harmed &= (before < before.max(initial=0)) | (before <= target.shares)
            changes += [
                f"{quoted(groups.names[g])} from {share(before[g])} to {share(after[g])}, against a target "
                f"of {share(target.shares[g])}"
                for g in np.argsort(after - before, kind="stable").tolist()
                if harmed[g]
            ]
        return f"lowers the exposure of {first_few(changes, _GROUPS_SHOWN)}" if changes else None

    def _shares(self) -> tuple[list[Floats], list[Floats]]:
        return self.before.shares(self.problem), self.after.shares(self.problem)


def score_kept(reranked: Stage | None) -> float:
    """The position-weighted score after re-ranking ÷ before. A loss lowers it even if scores are negative."""
    if reranked is None or reranked.scores is None:
        return 1.0
    before, after = reranked.scores
    return 1 - (before - after) / (abs(before) or 1)


def run_method(method: str, reranker: Reranker, problem: Problem, needs_boosts: bool = False) -> Outcome:
    candidates, k, storage = problem.candidates, problem.k, problem.storage
    stats = CandidateStats.of(candidates)
    _check(method, reranker, problem, stats, needs_boosts)
    if problem.needs_policy and stats.by_rank:
        raise InputError(
            f"{option('save_policy')} needs the model's scores, in agreement with any ranks, since its "
            "prices are added to them."
        )
    scored = (
        replace(problem, candidates=score_by_rank(candidates, stats.longest, storage))
        if stats.by_rank
        else problem
    )

    too_few = []
    if stats.longest <= k and problem.run.factors is None:
        too_few.append(f"No user has more than {k} candidates, so the lists could only be reordered.")
    try:
        outcome = reranker.rerank(scored)
    except UnreachableError as error:
        raise UnreachableError(" ".join([*too_few, error.message])) from None
    notes, lists = [*stats.notes(), *too_few, *outcome.notes], outcome.lists
    if not reranker.is_general and (problem.attention != LOG or problem.list_weights is not None):
        lists = by_attention(lists, problem.attention.weights(k))
        notes.append(
            f"{method} chooses items without regard to attention and traffic. The exposure above uses them."
        )

    effect = Effect.of(scored, lists)
    if isinstance(reranker, TargetedReranker) and (harm := effect.harm()):
        if not reranker.best_effort:
            remedy = f"Add {option('best_effort', True)} to accept that"
            if method != "balance":
                remedy += f", or use {option('method', 'balance')} to meet the target"
            raise UnreachableError(f"{option('method', method)} {harm}. {remedy}.")
        notes.append(f"{method} {harm}.")
    if needs_boosts and outcome.boosts is None:
        raise UnreachableError(
            "Boosts alone would miss the target by more than 0.001: many users' scores tie, and only some "
            f"of them should flip. Use {option('save_policy')} in place of {option('save_boosts')}."
        )

    aims = problem.aims or [(problem.groups, problem.target)]
    by_attribute = {
        groups.by: (
            Aim.of(groups, target) if reranker.aims_at_target and not target.is_free else Aim(groups.by)
        ).facts()
        | attribute_facts
        for (groups, target), attribute_facts in zip(aims, effect.facts(), strict=True)
    }
    facts = by_attribute[problem.groups.by] | dict(outcome.facts)
    if len(aims) > 1:
        facts["attributes"] = by_attribute
    by = f", by {' and '.join(by_attribute)}" if problem.groups else ""
    summary = [
        f"Re-ranked with {method}{by}, for lists of {k}.",
        *effect.summary(),
        *outcome.summary,
        *effect.payers.summary(),
    ]
    brief = [
        *effect.brief(),
        *(outcome.summary if outcome.brief is None else outcome.brief),
        *effect.cost(outcome.least_score_given_up),
        *effect.payers.brief(effect.mean_score),
    ]
    if stats.by_rank:  # Boosts for scores that were made from ranks are of no use to a live service.
        return Outcome(
            restore_scores(lists, candidates, stats.longest, storage), facts, summary, notes, brief=brief
        )
    return replace(outcome, lists=lists, facts=facts, summary=summary, notes=notes, brief=brief)


def _check(
    method: str, reranker: Reranker, problem: Problem, stats: CandidateStats, needs_boosts: bool
) -> None:
    check_candidates(
        problem.candidates, stats, [groups for groups, target in problem.aims if not target.is_free]
    )
    weights, has_pins = problem.list_weights, problem.candidates.pins is not None
    if weights is not None and not np.any(weights[problem.candidates.lengths > 0]):
        raise InputError("No user who has candidates has any requests, so there is no exposure to share out.")
    if not problem.attention.weights(min(problem.k, stats.longest)).any():
        raise OptionError(f"{option('attention')} gives nothing to any position that the lists have.")
    if has_pins and not reranker.is_general:
        raise OptionError(
            f"{option('method', method)} cannot keep pinned items in place. Use "
            f"{option('method', 'balance')}, or give {option('column', 'pinned=none')}."
        )
    if problem.run.slices:
        require_slices(problem.run)
        if needs_boosts or not reranker.is_general:
            what, remedy = (
                (option("save_boosts"), option("save_policy"))
                if needs_boosts
                else (option("method", method), option("method", "balance"))
            )
            raise OptionError(
                f"{what} cannot hold a target within each slice. Use {remedy}, or leave out "
                f"{option('slice')}."
            )
    if needs_boosts and reranker.needs_only_boosts and all(target.is_free for _, target in problem.aims):
        raise OptionError(f"{option('save_boosts')} needs a target, since without one every boost is 0.")
    if needs_boosts and stats.by_rank:
        raise InputError(
            f"{option('save_boosts')} needs scores that agree with the ranks, since boosts are added to them."
        )
    if needs_boosts and (has_pins or not reranker.needs_only_boosts):
        raise OptionError(
            f"Boosts alone can hold only the groups' targets, on raw scores. Use {option('save_policy')} in "
            f"place of {option('save_boosts')}."
        )
