"""A run's catalog and groups, in words."""

from provfair.core.text import count, quoted
from provfair.data.run import Run

_GROUPS_SHOWN = 12


def describe_catalog(run: Run) -> list[str]:
    """The catalog's size, and each group's share of it and of the training interactions."""
    catalog = run.catalog
    if not catalog.size:
        return []
    parts = [count(catalog.size, "item")]
    if catalog.groups:
        parts.append(f"{catalog.groups.labelled[: catalog.size].sum():,} of them labelled")
    if catalog.providers:
        parts.append(count(len(catalog.providers.ids), "provider"))
    lines = [f"Catalog: {', '.join(parts)}."]
    if catalog.groups is None and (not run.training_counts().any() or catalog.size < 5):
        return lines

    groups = run.groups()
    interaction_shares = groups.shares(run.training_counts())
    items = groups.count_items()
    largest = sorted(range(len(groups)), key=lambda group: -groups.catalog_shares[group])
    lines.append(f"Groups by {groups.by if groups.by.isidentifier() else quoted(groups.by)}:")
    for group in sorted(largest[:_GROUPS_SHOWN]):
        line = f"  {quoted(groups.names[group])}: {count(int(items[group]), 'item')}, "
        line += f"{groups.catalog_shares[group]:.2%} of the catalog"
        if interaction_shares is not None:
            line += f", {interaction_shares[group]:.2%} of training interactions"
        lines.append(line)
    if len(groups) > _GROUPS_SHOWN:
        lines.append(f"  and {count(len(groups) - _GROUPS_SHOWN, 'smaller group')}")
    return lines
