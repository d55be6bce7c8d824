"""A run's catalog and groups, in words."""

from collections.abc import Iterator

from provfair.core.text import count, quoted
from provfair.core.units import share
from provfair.data.catalog import Catalog
from provfair.data.groups import POPULARITY, Groups
from provfair.data.run import Run

_GROUPS_SHOWN = 12


def describe_catalog(run: Run, by: object) -> list[str]:
    """The catalog's size, and each group's share of it and of the training interactions."""
    catalog = run.catalog
    if not catalog.size:
        return []
    parts = [count(catalog.size, "item")]
    attributes = _attributes(run, by)
    if len(attributes) == 1 and attributes[0].by != POPULARITY:
        parts.append(f"{attributes[0].labelled[: catalog.size].sum():,} of them labelled")
    if catalog.providers:
        parts.append(count(len(catalog.providers.ids), "provider"))
    lines = [f"Catalog: {', '.join(parts)}."]
    for groups in attributes:
        title = f"Groups by {groups.by if groups.by.isidentifier() else quoted(groups.by)}"
        if len(attributes) > 1:
            title += f", of {count(int(groups.labelled[: catalog.size].sum()), 'labelled item')}"
        lines += [f"{title}:", *_group_lines(run, groups)]
    return lines


def smallest_groups(run: Run, by: object) -> Iterator[str]:
    """A line for each attribute, with its smallest group."""
    for groups in _attributes(run, by):
        smallest = int(groups.catalog_shares.argmin())
        yield (
            f"By {groups.by}: {count(len(groups), 'group')}; {quoted(groups.names[smallest])} has "
            f"{share(groups.catalog_shares[smallest])} of the catalog."
        )


def _attributes(run: Run, by: object) -> list[Groups]:
    catalog = run.catalog
    has_popularity = run.training_counts().any() and catalog.size >= 5 and (by or not run.has_only_providers)
    names = [
        name
        for name in catalog.default_names or [POPULARITY]
        if has_popularity or not _needs_training(name, catalog)
    ]
    return run.attributes(names) if names else []


def _needs_training(by: str, catalog: Catalog) -> bool:
    return all(groups.by != by for groups in catalog.attributes)


def _group_lines(run: Run, groups: Groups) -> list[str]:
    lines = []
    interaction_shares = groups.shares(run.training_counts())
    items = groups.count_items()
    largest = sorted(range(len(groups)), key=lambda group: -groups.catalog_shares[group])
    for group in sorted(largest[:_GROUPS_SHOWN]):
        line = f"  {quoted(groups.names[group])}: {count(int(items[group]), 'item')}, "
        line += f"{groups.catalog_shares[group]:.2%} of the catalog"
        if interaction_shares is not None:
            line += f", {interaction_shares[group]:.2%} of training interactions"
        lines.append(line)
    if len(groups) > _GROUPS_SHOWN:
        lines.append(f"  and {count(len(groups) - _GROUPS_SHOWN, 'smaller group')}")
    return lines
