"""Floors that counting slots shows to be impossible, or to leave no slot free. This needs no solving."""

from collections.abc import Iterator

import numpy as np

from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.constraints import ROUNDING, Constraints
from provfair.data.ranked import Ranked
from provfair.rerankers.balance.ranker import Ranker
from provfair.rerankers.balance.refusal import EXEMPT_PROVIDERS
from provfair.rerankers.base import Problem
from provfair.rerankers.floors import most_appearances
from provfair.rerankers.unseen import why_few_candidates

_MOST_MATCHED = 10_000  # providers: with fewer, a search is quick enough to try


def impossible_floors(problem: Problem, constraints: Constraints, ranker: Ranker) -> Iterator[str]:
    """Why each such floor cannot hold."""
    catalog, floors = constraints.catalog, [limit for limit in constraints.limits if limit.is_floor]
    if not floors:
        return
    whole = float(ranker.measure(np.zeros(len(catalog.items), np.uint32), np.zeros(1)).exposure.sum())
    providers = catalog.providers
    assert providers is not None
    within_reach = providers.totals(most_appearances(problem) * ranker.largest_slot)
    # A slot serves all of its item's providers, so each of them uses up only a part of it.
    n_sharing = np.diff(providers.links.indptr)
    most_sharing = np.ones(len(providers.ids), n_sharing.dtype)
    np.maximum.at(most_sharing, providers.links.indices, np.repeat(n_sharing, n_sharing))
    for floor in floors:
        if not (needed := floor.share * whole * (1 - ROUNDING)):
            continue
        members = np.any([other.members for other in floors if other.share >= floor.share], axis=0)
        n_slots, most_served = _capacity(ranker, needed)
        if (1 / most_sharing[members]).sum() > most_served * (1 + ROUNDING):
            yield (
                f"{floor.option} cannot hold: the lists have {count(n_slots, 'slot')}, too "
                f"few to give that much to {count(int(members.sum()), 'provider')}. Ask for less or for "
                f"fewer providers, or add slots with more users or a higher {option('k')}."
            )
        elif (is_short := floor.members & (within_reach < needed)).any():
            yield (
                f"{floor.option} cannot hold for {count(int(is_short.sum()), 'provider')}, "
                "whose items are candidates in too few lists: "
                f"{floor.named(catalog, is_short, within_reach)}. {why_few_candidates(problem)} "
                f"{EXEMPT_PROVIDERS}"
            )


def floors_without_room(constraints: Constraints, ranker: Ranker) -> Iterator[str]:
    """Floors that might just hold, with one slot for each provider and none to spare.

    That is a perfect matching, which prices do not find among many providers however long they are searched.
    """
    for floor in (limit for limit in constraints.limits if limit.is_floor and limit.share):
        providers, n_members = constraints.catalog.providers, int(floor.members.sum())
        if providers and n_members > _MOST_MATCHED and np.diff(providers.links.indptr).max() == 1:
            n_slots, _ = _capacity(ranker, 1)
            if n_members == n_slots:
                yield (
                    f"{floor.option} would take every one of the {n_slots:,} slots, one "
                    f"for each provider. No solution is sought for that with more than {_MOST_MATCHED:,} "
                    f"providers. Ask it for fewer, or add slots with more users or a higher {option('k')}."
                )


def _capacity(ranker: Ranker, floor: float) -> tuple[int, float]:
    """The number of slots that give exposure, and the most providers that they could bring to this floor.

    A provider needs a whole number of slots, and what a slot gives beyond the floor serves nobody else.
    """
    attention = ranker.rules.attention

    def of_block(first: int, block: Ranked) -> tuple[int, float]:
        lists = block.top(len(attention))
        units = attention[lists.slot_positions()]
        if ranker.traffic is not None:
            units = units * ranker.traffic[first + lists.slot_users()]
        return int(np.count_nonzero(units)), float(np.minimum(units / floor, 1).sum())

    n_slots, floors_filled = map(sum, zip(*ranker.candidates.map_blocks(of_block), strict=True))
    return n_slots, min(n_slots / np.ceil(floor / ranker.largest_slot), floors_filled)
