"""What `apply` does with tables: bring a policy's catalog up to date, and serve the lists in order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from provfair.api.inputs import InputReader
from provfair.core.progress import Update
from provfair.core.text import count
from provfair.data.arrays import Csr, Ints, offsets_of, stable_argsort
from provfair.data.catalog import Catalog
from provfair.data.groups import INTERSECTION, Groups, is_popularity
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.io.tables.options import TableOptions
from provfair.serving import Policy
from provfair.serving.labelling import Labels

_LISTS_PER_UPDATE = 2_000


def by_for(policy: Policy, options: TableOptions) -> tuple[str, ...] | None:
    """The attributes to read from the provider tables, if there are any. A new item is never popular."""
    names = []
    for by in policy.attributes if options.providers is not None else ():
        parts = by.split(INTERSECTION)
        names += (
            [part for part in parts if not is_popularity(part)] if any(map(is_popularity, parts)) else [by]
        )
    return tuple(dict.fromkeys(names)) or None


def add_new_items(policy: Policy, catalog: Catalog) -> Stage:
    """Add the items that the policy has neither listed nor removed."""
    known = {*policy.items(), *policy.items(removed=True)}
    new = [(number, item) for number, item in enumerate(catalog.items[: catalog.size]) if item not in known]
    wanted = {part for by in policy.attributes for part in (by, *by.split(INTERSECTION))}
    attributes = [(own, catalog.provider_labels(own)) for own in catalog.attributes if own.by in wanted]
    for number, item in new:
        providers, ids = [], None
        if catalog.providers:
            providers = catalog.providers.links.indices[_row(catalog.providers.links, number)].tolist()
            ids = [catalog.providers.ids[provider] for provider in providers]
        labels = {groups.by: _labels(groups, own, number, providers) for groups, own in attributes}
        policy.add_item(item, ids, labels)
    return Stage("providers", summary=[f"Added {count(len(new), 'item')} to the policy's catalog."])


def _row(matrix: Csr, row: int) -> slice:
    return slice(matrix.indptr[row], matrix.indptr[row + 1])


def _labels(groups: Groups, of_providers: Ints | None, item: int, providers: list[int]) -> Labels:
    if of_providers is not None and providers:
        return [groups.names[group] if group >= 0 else None for group in of_providers[providers]]
    members, row = groups.members, _row(groups.members, item)
    return {groups.names[g]: float(n) for g, n in zip(members.indices[row], members.data[row], strict=True)}


def remove_items(policy: Policy, reader: InputReader, candidates: Sequence[str]) -> Stage:
    from provfair.io.runs.exclusions import exclusions_of

    assert reader.exclude is not None
    items = list(dict.fromkeys([*policy.items(), *policy.items(removed=True), *candidates]))
    run = exclusions_of(reader.exclude, reader.options)(Run([], Catalog(items, len(items))))
    assert run.catalog.excluded is not None
    for number in np.flatnonzero(run.catalog.excluded).tolist():
        policy.remove_item(items[number])
    return run.stages[-1]


def check_ids(policy: Policy, run: Run) -> None:
    """Unknown items are served as unlabelled, so ids that do not match would switch the policy off."""
    from provfair.io.ids.codes import IdCounts, id_series
    from provfair.io.ids.match import Match

    assert run.candidates is not None
    counts = sum(run.candidates.map_blocks(lambda _, own: np.bincount(own.items, minlength=run.shape[1])))
    rows = np.asarray(counts)
    offered = IdCounts(id_series(run.catalog.items).filter(rows > 0), rows[rows > 0])
    known = id_series([*policy.items(), *policy.items(removed=True)])
    match = Match("item", "the requests", offered, "the policy", known)
    if match.misses_most_rows or match.is_misspelled:
        raise match.refusal()


def replay(policy: Policy, run: Run, scored: Ranked, candidates: Ranked, reader: InputReader) -> Ranked:
    """Serve the lists of `scored`, and return those slots of `candidates`, which differ only in scores."""
    assert scored.scores is not None
    ids, offsets = np.array(list(run.catalog.items), object), np.asarray(scored.offsets)
    items, scores, starts = np.asarray(scored.items), np.asarray(scored.scores), scored.top_offsets(policy.k)
    places = np.full(starts[-1], -1, np.min_scalar_type(-int(scored.lengths.max(initial=1))))
    for done, turns in _arrivals(run, scored):
        reader.progress(Update("Serving requests", done, scored.n_users))
        for start, stop, first in zip(
            *(own.tolist() for own in (offsets[turns], offsets[turns + 1], starts[turns])), strict=True
        ):
            if start == stop:
                continue
            keys, pins = ids[items[start:stop]].tolist(), None
            if scored.pins is not None:
                pins = {
                    key: at + 1
                    for key, at in zip(keys, scored.pins[start:stop].tolist(), strict=True)
                    if at >= 0
                }
            weight = 1 if scored.weights is None else float(scored.weights[start:stop].mean())
            chosen = policy.choose(keys, scores[start:stop], pins=pins, weight=weight)
            places[first : first + len(chosen)] = chosen
        scored.release()

    def chosen_of(first: int, block: Ranked) -> Ranked:
        bounds = starts[first : first + block.n_users + 1]
        own, owners = places[bounds[0] : bounds[-1]], np.arange(block.n_users).repeat(np.diff(bounds))
        own, owners = own[own >= 0], owners[own >= 0]
        lengths = np.bincount(owners, minlength=block.n_users)
        return replace(block.take(offsets_of(lengths), block.offsets[owners] + own), pins=None)

    return Ranked.concatenate(candidates.map_blocks(chosen_of), reader.storage)


def _arrivals(run: Run, lists: Ranked) -> Iterator[tuple[int, Ints]]:
    """The reader groups lists by user, and numbers requests in the order in which they first appear."""
    requests = run.log and run.log.requests
    order = stable_argsort(np.asarray(requests.codes)) if requests else np.arange(lists.n_users)
    for done in range(0, len(order), _LISTS_PER_UPDATE):
        yield done, order[done : done + _LISTS_PER_UPDATE]
