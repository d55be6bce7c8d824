"""Tables of lists, and the tables beside them, to runs on disk: `read_lists` in pieces."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from provfair.data.catalog import Catalog
from provfair.data.run import Stage
from provfair.files.source import Input
from provfair.io.ids.codes import NO_PAIRS, Ids, Pairs, id_series
from provfair.io.ids.match import Match
from provfair.io.ids.report import ReadReport
from provfair.io.interactions.read import leak_notes, refuse_unrated, repeats_summary
from provfair.io.providers.read import read_providers, refuse_by_without_table
from provfair.io.providers.table import ProviderTable
from provfair.io.runs.catalog_summary import describe_catalog
from provfair.io.runs.from_lists import refuse_only_padding
from provfair.io.runs.matching import check_list_ids, is_per_request
from provfair.io.runs.numbering import EMPTY_RUN, with_tables
from provfair.io.runs.partial_catalog import marked_if_partial
from provfair.io.tables.columns import refuse_unfollowed
from provfair.io.tables.options import TableOptions, recorded
from provfair.parts.gather import TEST, TRAIN, Findings, Gathered, Gatherer, TableKey
from provfair.parts.pieces import Pieces
from provfair.parts.run import Shard, ShardedRun
from provfair.parts.scatter import Scattered, Scatterer, scatter
from provfair.parts.workers import Workers, fetch


def read_in_pieces(
    sources: Sequence[Input],
    options: TableOptions,
    train: Input | None,
    test: Input | None,
    min_rating: float | None,
    workers: Workers,
) -> list[ShardedRun]:
    """A run for each source. They share their shards' users, who are numbered as in the first one's run."""
    refuse_by_without_table(options)
    providers = read_providers(options)
    given: dict[TableKey, Input | None] = {TRAIN: train, 0: sources[0], TEST: test}
    given |= dict(enumerate(sources))
    inputs = {role: source for role, source in given.items() if source is not None}
    tables = _Tables(_scatter_all(inputs, options, min_rating, workers), options, providers, min_rating)
    first = tables.catalog(0, EMPTY_RUN.catalog)
    catalogs = [first, *(tables.catalog(place, first) for place in range(1, len(sources)))]
    gathered, findings = _gather_all(tables.scattered, catalogs, workers)
    numbers = _number_users(gathered, workers)

    runs = []
    for place, (source, catalog) in enumerate(zip(sources, catalogs, strict=True)):
        shards = tuple(
            Shard(each.ids, own, each.lists[place], each.train, each.test)
            for each, own in zip(gathered, numbers, strict=True)
        )
        counts = np.pad(findings.item_counts, (0, len(catalog.items) - len(findings.item_counts)))
        run = ShardedRun(
            [],
            catalog,
            shards=shards,
            workers=workers,
            item_counts=counts,
            training_users=findings.training_users,
        )
        report = tables.report(place, findings)
        stage = Stage(
            "read",
            recorded(options, lists=source, train=train, test=test, min_rating=min_rating, compare=None),
            summary=[*report.summary, *describe_catalog(run)],
            notes=report.notes,
        )
        runs.append(replace(run, stages=(findings.orderings[place].told_in(stage),)))
    return runs


@dataclass(frozen=True, eq=False)
class _Tables:
    """What is known once every table is scattered. Whatever that shows to be wrong is refused at once."""

    scattered: dict[TableKey, Scattered]
    options: TableOptions
    providers: ProviderTable | None
    min_rating: float | None

    def __post_init__(self) -> None:
        rated = {}
        for each in self.scattered.values():
            if each.counted:
                each.counted.summary(each.table.name, self.min_rating)
                rated[each.table.name] = each.counted.low is not None
            else:
                refuse_only_padding(each.table.name, len(each.items))
        refuse_unrated(self.min_rating, rated)

    def pairs(self, role: TableKey) -> Pairs:
        """A table's items, without its users."""
        each = self.scattered.get(role)
        return Pairs(each.table.name, NO_PAIRS.users, each.items) if each else NO_PAIRS

    def catalog(self, place: int, start: Catalog) -> Catalog:
        """The items of `start` keep their numbers."""
        train, test, lists = self.pairs(TRAIN), self.pairs(TEST), self.pairs(place)
        catalog = with_tables(
            replace(EMPTY_RUN, catalog=start),
            train=train,
            test=test,
            lists=lists,
            providers=self.providers,
            credit=self.options.credit,
        ).catalog
        return marked_if_partial(catalog, self.providers, lists.items.distinct, train.items.distinct)

    def report(self, place: int, findings: Findings) -> ReadReport:
        lists, report = self.scattered[place], ReadReport()
        report.add(lists.reading)
        for role, distinct in findings.pairs.items():
            split = self.scattered[role]
            assert split.counted is not None
            left_out = split.counted.summary(split.table.name, self.min_rating)
            report.add(split.reading.saying(*left_out, *repeats_summary(split.counted.kept - distinct)))
        report.add(*(self.providers.readings if self.providers else ()))
        refuse_unfollowed(self.options, report.readings, other_lists=1 in self.scattered)
        train, test = self.pairs(TRAIN), self.pairs(TEST)

        def match_users(own: Pairs, split: Pairs) -> Match:
            overlap = findings.overlaps[place, TRAIN if split is train else TEST]
            return Match(
                "user", own.name, Ids.of(overlap.own["id"]), split.name, overlap.other["id"], overlap.sizes
            )

        per_request = TRAIN in self.scattered and is_per_request(lists.reading, self.scattered[TRAIN].reading)
        check_list_ids(self.pairs(place), self.providers, train, test, None, per_request, report, match_users)
        if findings.leaked:
            report.notes += leak_notes(findings.leaked, findings.pairs[TEST], test.name, train.name)
        return report


def _scatter_all(
    inputs: dict[TableKey, Input], options: TableOptions, min_rating: float | None, workers: Workers
) -> dict[TableKey, Scattered]:
    pieces = {role: Pieces.of(source, options) for role, source in inputs.items()}
    n_shards = math.ceil(sum(each.load for each in pieces.values()))
    scatterer = Scatterer(
        replace(options, providers=None, attributes=None), min_rating, n_shards, workers.scratch
    )
    return {
        role: scatter(
            source.name,
            pieces.pop(role),
            scatterer.interactions if role in (TRAIN, TEST) else scatterer.lists,
            workers,
        )
        for role, source in inputs.items()
    }


def _gather_all(
    tables: dict[TableKey, Scattered], catalogs: Sequence[Catalog], workers: Workers
) -> tuple[list[Gathered], Findings]:
    items = [id_series(catalog.items) for catalog in catalogs]
    # Every catalog starts with the first, which has all the items that the splits name.
    numbering = {role: items[role if isinstance(role, int) else 0] for role in tables}
    ranks = {role: each.ranks for role, each in tables.items()}
    gatherer = Gatherer(
        {role: each.table for role, each in tables.items()}, numbering, ranks, workers.scratch
    )
    spans = [
        {role: [spill.division(shard) for spill in each.spills] for role, each in tables.items()}
        for shard in range(tables[0].spills[0].n_divisions)
    ]
    results = workers.map("Ordering the lists", gatherer, spans)
    first, findings = next(results)
    gathered = [first]
    for files, more in results:
        gathered.append(files)
        findings += more
    for each in tables.values():
        for spill in each.spills:
            spill.path.unlink()
    return gathered, findings


def _number_users(shards: Sequence[Gathered], workers: Workers) -> list[Path]:
    """Each user's place among all, by first appearance. It takes 8 bytes a user."""
    with workers.scratch.in_use():
        firsts = np.concatenate([np.load(shard.firsts) for shard in shards])
        firsts.sort()
        return [workers.scratch.store(np.searchsorted(firsts, fetch(shard.firsts))) for shard in shards]
