"""What `apply` does with tables: bring a policy's catalog up to date, and serve the lists in order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from provfair.api.inputs import InputReader
from provfair.core.progress import Update
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Csr, Ints, offsets_of
from provfair.data.catalog import Catalog
from provfair.data.constraints import Quota
from provfair.data.groups import INTERSECTION, Groups, is_popularity
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.io.tables.options import TableOptions
from provfair.serving import Policy
from provfair.serving.labelling import Labels

_LISTS_PER_UPDATE = 2_000


def for_policy(policy: Policy, options: TableOptions) -> TableOptions:
    """With the columns to read from the provider tables, if there are any. A new item is never popular."""
    names = []
    for by in policy.attributes if options.providers is not None else ():
        parts = by.split(INTERSECTION)
        names += (
            [part for part in parts if not is_popularity(part)] if any(map(is_popularity, parts)) else [by]
        )
    attributes, columns = tuple(dict.fromkeys(names)) or None, tuple(policy.quota_columns)
    return replace(options.apart_from("exclude"), by=attributes, class_columns=columns)


def updated(policy: Policy, reader: InputReader, catalog: Catalog) -> list[Stage]:
    """Add and relabel the items of the provider tables, which made `catalog`, and remove the excluded
    ones."""
    has_table = reader.options.providers is not None
    stages = [_synced(policy, catalog)] if has_table else []
    if reader.exclude is not None:
        stages.append(_remove_items(policy, reader, catalog.items))
    if has_table and (gone := len(set(policy.items()) - set(catalog.items[: catalog.size]))):
        note = (
            f"The provider table lacks {count(gone, 'item')} that the policy still counts towards its "
            f"targets and floors. Give those that are gone to {option('exclude')}."
        )
        stages.append(Stage("providers", notes=[note]))
    return stages


def _synced(policy: Policy, catalog: Catalog) -> Stage:
    counts = policy.sync(_rows(policy, catalog), remove=False)
    added = count(counts["added"], "item")
    summary = f"Added {added} to the policy's catalog, and relabelled {counts['relabelled']:,}."
    return Stage("providers", summary=[summary])


def _rows(policy: Policy, catalog: Catalog) -> Iterator[dict[str, object]]:
    wanted = {part for by in policy.attributes for part in (by, *by.split(INTERSECTION))}
    attributes = [
        (groups, catalog.provider_labels(groups)) for groups in catalog.attributes if groups.by in wanted
    ]
    columns = {name: Quota(name, 1).classes(catalog) for name in policy.quota_columns}
    for number, item in enumerate(catalog.items[: catalog.size]):
        row: dict[str, object] = {"item": item}
        providers = []
        if catalog.providers:
            providers = catalog.providers.links.indices[_row(catalog.providers.links, number)].tolist()
            row["provider"] = [catalog.providers.ids[provider] for provider in providers]
        for name, classes in columns.items():
            row[name] = [classes.ids[value] for value in classes.links.indices[_row(classes.links, number)]]
        yield row | {groups.by: _labels(groups, labels, number, providers) for groups, labels in attributes}


def _row(matrix: Csr, row: int) -> slice:
    return slice(matrix.indptr[row], matrix.indptr[row + 1])


def _labels(groups: Groups, of_providers: Ints | None, item: int, providers: list[int]) -> Labels:
    if of_providers is not None and providers:
        return [groups.names[group] if group >= 0 else None for group in of_providers[providers]]
    members, row = groups.members, _row(groups.members, item)
    return {groups.names[g]: float(n) for g, n in zip(members.indices[row], members.data[row], strict=True)}


def _remove_items(policy: Policy, reader: InputReader, candidates: Sequence[str]) -> Stage:
    from provfair.io.runs.exclusions import exclusions_of

    assert reader.exclude is not None
    items = list(dict.fromkeys([*policy.items(), *policy.items(removed=True), *candidates]))
    exclusions, run = exclusions_of(reader.exclude, reader.options), Run([], Catalog(items, len(items)))
    if exclusions.lifts_earlier:
        for item in (removed := policy.items(removed=True)):
            policy.add_item(item)
        return Stage("exclude", summary=[f"Brought back {count(len(removed), 'removed item')}."])
    stage = exclusions(run).stages[-1]
    for item in exclusions.ids(run):  # An unknown one would else be served when it came.
        policy.remove_item(item)
    return stage


def check_ids(policy: Policy, run: Run) -> None:
    """Unknown items are served as unlabelled, so ids that do not match would switch the policy off."""
    from provfair.io.ids import IdCounts, id_series
    from provfair.io.match import IdMatch

    assert run.candidates is not None
    counts = sum(run.candidates.map_blocks(lambda _, block: np.bincount(block.items, minlength=run.shape[1])))
    rows = np.asarray(counts)
    offered = IdCounts(id_series(run.catalog.items).filter(rows > 0), rows[rows > 0])
    known = id_series([*policy.items(), *policy.items(removed=True)])
    match = IdMatch("item", "the requests", offered, "the policy", known)
    if match.misses_most_rows or match.is_misspelled:
        raise match.refusal()


def replay(policy: Policy, run: Run, scored: Ranked, order: Ints, reader: InputReader) -> Iterator[Ranked]:
    """Serve the lists of `scored` in this order. The results are slots of the run's own candidates."""
    assert scored.scores is not None
    assert run.candidates is not None
    ids, offsets = np.array(list(run.catalog.items), object), np.asarray(scored.offsets)
    items, scores = np.asarray(scored.items), np.asarray(scored.scores)
    for done in range(0, len(order), _LISTS_PER_UPDATE):
        reader.progress(Update("Serving requests", done, len(order)))
        turns, places, lengths = order[done : done + _LISTS_PER_UPDATE], list[int](), []
        for start, stop in zip(offsets[turns].tolist(), offsets[turns + 1].tolist(), strict=True):
            keys, pins, chosen = ids[items[start:stop]].tolist(), None, []
            if scored.pins is not None:
                positions = zip(keys, scored.pins[start:stop].tolist(), strict=True)
                pins = {key: position + 1 for key, position in positions if position >= 0} or None
            if keys:
                weight = 1 if scored.weights is None else float(scored.weights[start:stop].mean())
                chosen = policy.choose(keys, scores[start:stop], pins=pins, weight=weight)
            places += chosen
            lengths.append(len(chosen))
        slots = offsets[turns].repeat(lengths) + np.array(places, np.intp)
        yield replace(run.candidates.take(offsets_of(np.array(lengths)), slots), pins=None)
        scored.release()
        run.candidates.release()
