"""Training, validation and test pairs: from one table that is split, or from ready files."""

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Bools
from provfair.data.split import TEST, TRAIN, VALIDATION, Ratios, dense_core, split_of_rows
from provfair.io.ids.codes import Pairs
from provfair.io.ids.match import Match
from provfair.io.ids.report import ReadReport
from provfair.io.interactions.read import InteractionTable, leak_notes

Splits = tuple[Pairs, Pairs, Pairs]


def split_table(
    table: InteractionTable, least: tuple[int, int], ratios: Ratios, seed: int | None, report: ReadReport
) -> Splits:
    """Split by time, or at random if there is a `seed`. `least` are `--min-user` and `--min-item`."""
    pairs, times = table.pairs, table.times
    if least != (1, 1):
        kept = _core(pairs, least, report)
        pairs, times = pairs.take(kept), None if times is None else times[kept]
    if seed is not None:
        times = np.random.default_rng(seed).permutation(len(pairs))
    elif times is None:
        raise OptionError(
            f"{option('split', 'temporal')} needs times, and {pairs.name} has none. Name their column with "
            f"{option('column', 'time=NAME')}, or use {option('split', 'random')}."
        )
    splits = split_of_rows(pairs.users.codes, times, ratios)
    return pairs.take(splits == TRAIN), pairs.take(splits == VALIDATION), pairs.take(splits == TEST)


def ready_splits(
    train: Pairs, validation: Pairs, test: Pairs, least: tuple[int, int], report: ReadReport
) -> Splits:
    """Only training rows count towards `least`, so that the held-out files decide nothing."""
    for pairs in filter(len, (validation, test)):
        for noun, own, known in (("user", pairs.users, train.users), ("item", pairs.items, train.items)):
            match = Match(noun, pairs.name, own, train.name, known.distinct)
            report.check(match, match.misses_most_of_both and match.misses_most_rows)
    validation, leaks = held_out(validation, train)
    test, more_leaks = held_out(test, train, validation)
    report.notes += leaks + more_leaks
    if least == (1, 1):
        return train, validation, test

    train = train.take(_core(train, least, report))

    def within_core(pairs: Pairs) -> Pairs:
        numbers = pairs.numbered(train.users.distinct, train.items.distinct)
        return pairs.take(((numbers.users >= 0) | (least[0] == 1)) & ((numbers.items >= 0) | (least[1] == 1)))

    return train, within_core(validation), within_core(test)


def held_out(pairs: Pairs, *earlier: Pairs) -> tuple[Pairs, list[str]]:
    """A ready split without the pairs that an earlier one has, and a note if it had any."""
    notes = []
    for other in earlier:
        if len(pairs) and (leaked := pairs.found_in(other)).any():
            notes += leak_notes(int(leaked.sum()), len(pairs), pairs.name, other.name)
            pairs = pairs.take(~leaked)
    return pairs, notes


def _core(pairs: Pairs, least: tuple[int, int], report: ReadReport) -> Bools:
    kept = dense_core(pairs.own_numbers(), *least)
    options = f"{option('min_user', least[0])} and {option('min_item', least[1])}"
    if not kept.any():
        raise InputError(f"No interaction of {pairs.name} is left after {options}. Lower them.")
    report.say(f"Left out {count(int((~kept).sum()), 'interaction')} for {options}.")
    return kept
