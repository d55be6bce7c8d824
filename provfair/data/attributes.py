"""From the names in `by` to a catalog's attributes, and to their intersections."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_ATTRIBUTES, MAX_GROUPS
from provfair.core.options import each
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Csr, Floats, Ints, cell_rows, offsets_of
from provfair.data.catalog import Catalog
from provfair.data.groups import INTERSECTION, Groups, label_key

_Cells = tuple[Ints, Ints, Floats]
"""Items in rising order, a group for each, and a count."""


def names_in(by: str | Sequence[str] | None) -> list[str]:
    """The attributes that `by` asks for, each once."""
    names = list({label_key(name): name for name in each(by)}.values())
    if len(names) > MAX_ATTRIBUTES:
        raise OptionError(f"{option('by')} names {len(names)} attributes, and the most is {MAX_ATTRIBUTES}.")
    return names


def parts_of(by: str, is_known: Callable[[str], object]) -> list[str]:
    """The attributes that `by` crosses. A known name that has a plus of its own stays whole.

    >>> parts_of("C++ level+age", lambda name: name in ("C++ level", "age"))
    ['C++ level', 'age']
    """
    words, parts = by.split(INTERSECTION), []
    while words:
        ends = range(len(words), 1, -1)
        end = next((end for end in ends if is_known(INTERSECTION.join(words[:end]).strip())), 1)
        parts.append(INTERSECTION.join(words[:end]).strip())
        words = words[end:]
    return list({label_key(part): part for part in parts}.values())


def crossed(parts: Sequence[Groups], catalog: Catalog) -> Groups:
    """The intersections of some attributes, such as `female+Europe`, as one attribute.

    Labels that are the providers' own are crossed provider by provider. Other counts multiply, so parts do.
    """
    if len(parts) == 1:
        return parts[0]
    by, labels = INTERSECTION.join(part.by for part in parts), list(map(catalog.provider_labels, parts))
    shape = tuple(map(len, parts))
    if np.prod(shape, dtype=np.float64) >= 2**62:
        raise _too_many(by, f"up to {np.prod(shape, dtype=np.float64):,.0f}")
    # An intersection's code has one digit for each attribute, so the codes of its parts add up to it.
    steps = np.cumprod([1, *shape[:0:-1]], dtype=np.int64)[::-1]
    factors, of_providers = [], []
    for part, step, provider_labels in zip(parts, steps, labels, strict=True):
        if provider_labels is None:
            factors.append(_cells(part.members, step))
        else:
            of_providers.append((part, step, provider_labels))
    provider_codes = None
    if of_providers:
        provider_codes, cells = _over_providers(of_providers, catalog)
        provider_codes = None if factors else provider_codes
        factors.append(cells)
    items, codes, counts = reduce(_product, factors)

    found = np.unique(codes[items < catalog.size])
    if len(found) > MAX_GROUPS:
        raise _too_many(by, f"{len(found):,}")
    spelled = [
        INTERSECTION.join(part.names[digit] for part, digit in zip(parts, digits, strict=True))
        for digits in np.transpose(np.unravel_index(found, shape))
    ]
    names = sorted(set(spelled), key=lambda name: (label_key(name), name))
    if len(names) < 2:
        given = f"only the group {quoted(names[0])}" if names else "no group"
        raise InputError(
            f"{option('by', quoted(by))} gives {given}, and it takes two groups to compare. Check that the "
            "same items have both labels."
        )
    numbers = np.array([names.index(name) for name in spelled], np.int32)

    def numbered(codes: Ints) -> Ints:
        places = np.searchsorted(found, codes).clip(max=len(found) - 1)
        return np.where(found[places] == codes, numbers[places], -1).astype(np.int32)

    groups = numbered(codes)
    kept = groups >= 0
    return replace(
        parts[0],
        by=by,
        names=tuple(names),
        members=Csr.of(items[kept], groups[kept], (len(catalog.items), len(names)), counts[kept]),
        partial=any(part.partial for part in parts),
        of_providers=None if provider_codes is None else numbered(provider_codes),
    )


def labelled_by_providers(links: Csr, labels: Ints, n_groups: int) -> Csr:
    """Items × groups: how many of each item's providers have each label."""
    link_labels = labels[links.indices]
    return Csr.of(
        cell_rows(links)[link_labels >= 0], link_labels[link_labels >= 0], (links.shape[0], n_groups)
    )


def without_provider(groups: Groups, links: Csr, labels: Ints) -> Csr:
    """The counts of `groups` that no provider's own label explains."""
    linked, every = labelled_by_providers(links, labels, len(groups)), groups.members
    rows, columns = (
        np.concatenate([cell_rows(every), cell_rows(linked)]),
        np.r_[every.indices, linked.indices],
    )
    left = Csr.of(rows, columns, every.shape, np.r_[every.data, -linked.data])
    kept = left.data > 0
    return Csr.of(cell_rows(left)[kept], left.indices[kept], left.shape, left.data[kept])


def _over_providers(parts: Sequence[tuple[Groups, int, Ints]], catalog: Catalog) -> tuple[Ints, _Cells]:
    """Cross attributes provider by provider. Returns each provider's code (or -1) and the items' cells."""
    assert catalog.providers is not None
    links = catalog.providers.links
    has_all = np.all([labels >= 0 for _, _, labels in parts], axis=0)
    codes = np.where(
        has_all, np.sum([labels.astype(np.int64) * step for _, step, labels in parts], axis=0), -1
    )
    items, cell_codes = cell_rows(links), codes[links.indices]
    kept = (cell_codes >= 0) & np.all([groups.labelled for groups, _, _ in parts], axis=0)[items]
    alone = reduce(_product, (_cells(without_provider(g, links, labels), step) for g, step, labels in parts))
    items, cell_codes = np.r_[items[kept], alone[0]], np.r_[cell_codes[kept], alone[1]]
    order = np.argsort(items, kind="stable")
    return codes, (items[order], cell_codes[order], np.r_[np.ones(kept.sum()), alone[2]][order])


def _cells(members: Csr, step: int) -> _Cells:
    return cell_rows(members), members.indices.astype(np.int64) * step, members.data


def _product(one: _Cells, other: _Cells) -> _Cells:
    """Every pair of cells that have the same item."""
    starts, stops = (np.searchsorted(other[0], one[0], side) for side in ("left", "right"))
    left = np.repeat(np.arange(len(starts)), stops - starts)
    right = np.arange(len(left)) + (starts - offsets_of(stops - starts)[:-1])[left]
    return one[0][left], one[1][left] + other[1][right], one[2][left] * other[2][right]


def _too_many(by: str, number: str) -> InputError:
    return InputError(
        f"{option('by', quoted(by))} gives {number} groups, and the limit is {MAX_GROUPS}. "
        f"Name fewer columns, or join labels with {option('merge')}."
    )
