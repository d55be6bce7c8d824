"""Tables of interactions and providers to a run: the work of `prepare`."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from provfair.data.catalog import Catalog
from provfair.data.run import Run
from provfair.data.split import TEST, TRAIN, VALIDATION, Ratios, dense_core, split_of_rows
from provfair.errors import InputError, OptionError
from provfair.io.id_match import Match
from provfair.io.ids import NO_PAIRS, Pairs, union, without
from provfair.io.provider_table import ProviderTable
from provfair.io.read_interactions import InteractionTable, held_out
from provfair.io.tables.columns import Reading
from provfair.text import count

Splits = tuple[Pairs, Pairs, Pairs]


@dataclass
class Account:
    """What a stage will tell its user, gathered as the work goes."""

    summary: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)

    def add(self, *readings: Reading) -> None:
        for reading in readings:
            self.readings.append(reading)
            self.summary += reading.summary
            self.notes += reading.notes

    def check(self, match: Match, failed: bool) -> None:
        """Stop if two files' ids do not match, and else say how far they do."""
        if failed:
            raise match.refusal()
        self.summary.append(match.summary())
        self.notes += match.notes()


def split_table(
    table: InteractionTable, least: tuple[int, int], ratios: Ratios, seed: int | None, account: Account
) -> Splits:
    """Split by time, or at random if there is a `seed`. `least` are `--min-user` and `--min-item`."""
    pairs, times = table.pairs, table.times
    if least != (1, 1):
        kept = _core(pairs, least, account)
        pairs, times = pairs.take(kept), None if times is None else times[kept]
    if seed is not None:
        times = np.random.default_rng(seed).permutation(len(pairs))
    elif times is None:
        raise OptionError(
            f"--split temporal needs times, and {pairs.name} has none. "
            "Name their column with --column time=NAME, or use --split random."
        )
    splits = split_of_rows(pairs.users.codes, times, ratios)
    return pairs.take(splits == TRAIN), pairs.take(splits == VALIDATION), pairs.take(splits == TEST)


def ready_splits(
    train: Pairs, validation: Pairs | None, test: Pairs | None, least: tuple[int, int], account: Account
) -> Splits:
    """Only training rows count towards `least`, so that the held-out files decide nothing."""
    given = [validation or NO_PAIRS, test or NO_PAIRS]
    for pairs in filter(len, given):
        for noun, own, known in (("user", pairs.users, train.users), ("item", pairs.items, train.items)):
            match = Match(noun, pairs.name, own, train.name, known.distinct)
            account.check(match, match.misses_most_of_both and match.misses_most_rows)
    validation, leaks = held_out(given[0], train)
    test, more_leaks = held_out(given[1], train, validation)
    account.notes += leaks + more_leaks
    if least == (1, 1):
        return train, validation, test

    train = train.take(_core(train, least, account))

    def within_core(pairs: Pairs) -> Pairs:
        numbers = pairs.numbered(train.users.distinct, train.items.distinct)
        return pairs.take(((numbers.users >= 0) | (least[0] == 1)) & ((numbers.items >= 0) | (least[1] == 1)))

    return train, within_core(validation), within_core(test)


def build_run(
    splits: Splits,
    providers: ProviderTable | None,
    catalog: Literal["all", "interacted"],
    credit: Literal["item", "provider"] | None,
) -> Run:
    """Number users and items as `Run` and `Catalog` describe."""
    users = union(*(split.users.distinct for split in splits))
    trained = splits[TRAIN].items.distinct
    named = [providers.items] if providers and catalog == "all" else []
    others = without(union(*(split.items.distinct for split in splits), *named), trained)
    items = union(trained, others.sort())
    train, validation, test = (split.numbered(users, items) for split in splits)
    return Run(
        users.to_list(),
        providers.catalog(items, len(items), credit) if providers else Catalog(items.to_list(), len(items)),
        train,
        validation,
        test,
    )


def _core(pairs: Pairs, least: tuple[int, int], account: Account) -> np.typing.NDArray[np.bool_]:
    kept = dense_core(pairs.own_numbers(), *least)
    options = f"--min-user {least[0]} and --min-item {least[1]}"
    if not kept.any():
        raise InputError(f"No interaction of {pairs.name} is left after {options}. Lower them.")
    account.summary.append(f"Left out {count(int((~kept).sum()), 'interaction')} for {options}.")
    return kept
