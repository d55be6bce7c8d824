"""Work out a new item's labels from what `add_item` was given, before anything is changed."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product
from numbers import Real
from typing import NamedTuple

from provfair.core.errors import InputError
from provfair.core.limits import MAX_GROUPS
from provfair.core.text import quoted, sample, suggestion
from provfair.data.groups import INTERSECTION, POPULARITY, TAIL, label_key
from provfair.data.placeholders import NO_LABEL, is_placeholder
from provfair.serving.attribute import COUNT_RANGE, Attribute
from provfair.serving.catalog import Aliases, LiveCatalog
from provfair.serving.growing import NOBODY

Labels = str | int | Sequence[str | int | None] | Mapping[str, float] | None
"""One label, several, or each with its weight."""
_Read = list[str | None] | dict[str, float]
_Given = Mapping[str, _Read]


class Labelling(NamedTuple):
    """An item's count in each group of one attribute, and the labels that its providers gain."""

    counts: dict[str, float]
    of_providers: dict[str, str]


def labellings(
    catalog: LiveCatalog, item: str, providers: Sequence[str] | None, groups: Mapping[str, Labels] | None
) -> dict[str, Labelling]:
    """By attribute. A known item keeps its labels where nothing that was given bears on them."""
    given, is_new = _given(catalog, groups), item not in catalog.items
    found = {}
    for name, attribute in catalog.attributes.items():
        labels = given[label_key(name)] if label_key(name) in given else _crossed(attribute, given)
        follows_providers = attribute.of_providers is not None and providers is not None
        if labels is None and not (is_new or follows_providers):
            continue
        found[name] = _labelling(catalog, attribute, providers or (), labels)
        new = {label_key(label) for label in found[name].counts if attribute.find(label) is None}
        if len(attribute.groups) + len(new) > MAX_GROUPS:
            raise InputError(f"{quoted(name)} would have more groups than the limit of {MAX_GROUPS}.")
    return found


def _given(catalog: LiveCatalog, groups: Mapping[str, Labels] | None) -> _Given:
    if not isinstance(groups, Mapping | None):
        raise InputError("`groups` must map attributes to labels, as in {'gender': 'female'}.")
    known = {part for name in catalog.attributes for part in (name, *name.split(INTERSECTION))}
    given: dict[str, _Read] = {}
    for name, labels in (groups or {}).items():
        if label_key(str(name)) not in set(map(label_key, known)):
            has = f"It has {sample(sorted(known), 12)}" if known else "It has none"
            raise InputError(
                f"The policy has no attribute {quoted(name)}. {has}.{suggestion(str(name), known)}"
            )
        given[label_key(str(name))] = _read(labels, str(name), catalog.aliases)
    return given


def _read(labels: Labels, attribute: str, aliases: Aliases) -> _Read:
    if not isinstance(labels, Mapping):
        several = labels if isinstance(labels, list | tuple) else [labels]
        return [_label(own, attribute, aliases) for own in several]
    low, high = COUNT_RANGE
    counts: dict[str, float] = {}
    for label, own in labels.items():
        if not (isinstance(own, Real) and (own == 0 or low <= own <= high / len(labels) / MAX_GROUPS)):
            raise InputError(f"The weights of the labels of {quoted(attribute)} must be numbers from 0.")
        if own and (name := _label(label, attribute, aliases)):
            counts[name] = counts.get(name, 0.0) + float(own)
    return counts


def _label(label: object, attribute: str, aliases: Aliases) -> str | None:
    """The group that a label stands for, as it would in the table that the policy was fitted on."""
    if label is None or (isinstance(label, float) and math.isnan(label)):
        return None
    if not (isinstance(label, str) or hasattr(label, "__index__")):
        raise InputError(f"A label of {quoted(attribute)} must be text or an integer, not {quoted(label)}.")
    names, parts = attribute.split(INTERSECTION), str(label).split(INTERSECTION)
    pairs = zip(names, parts, strict=True) if len(names) == len(parts) else [(attribute, str(label))]
    groups = [aliases.get((label_key(name), label_key(part)), part.strip()) for name, part in pairs]
    return None if any(is_placeholder(own, NO_LABEL) for own in groups) else INTERSECTION.join(groups)


def _crossed(attribute: Attribute, given: _Given) -> _Read | None:
    """The labels of `a+b` from those of a and of b. Providers' own labels pair up by their places."""
    names = attribute.name.split(INTERSECTION)
    if not any(label_key(name) in given for name in names):
        return None
    given = {POPULARITY: [TAIL], **given}
    sides = [given[label_key(name)] for name in names if label_key(name) in given]
    if len(sides) < len(names):
        raise InputError(f"The policy crosses {quoted(attribute.name)}: give a label for each, or None.")
    lists = [side for side in sides if isinstance(side, list)]
    if attribute.of_providers is not None and len(lists) == len(sides):
        size = max(map(len, lists))
        if all(len(side) in (1, size) for side in lists):
            pairs = zip(*(side * size if len(side) == 1 else side for side in lists), strict=True)
            return [INTERSECTION.join(map(str, own)) if all(own) else None for own in pairs]
    parts = [{label: n / sum(own.values()) for label, n in own.items()} for own in map(_counts, sides)]
    if math.prod(map(len, parts)) > MAX_GROUPS:
        raise InputError(f"{quoted(attribute.name)} would have more groups than the limit of {MAX_GROUPS}.")
    crossed = {
        INTERSECTION.join(own): math.prod(map(dict.__getitem__, parts, own)) for own in product(*parts)
    }
    return {label: part for label, part in crossed.items() if part >= COUNT_RANGE[0]}


def _labelling(
    catalog: LiveCatalog, attribute: Attribute, providers: Sequence[str], labels: _Read | None
) -> Labelling:
    if attribute.of_providers is None or not providers or isinstance(labels, dict):
        return Labelling(_counts([attribute.default] if labels is None else labels), {})
    numbers = (
        attribute.of_providers[catalog.providers[p]] if p in catalog.providers else NOBODY for p in providers
    )
    own = [None if group == NOBODY else attribute.groups[group] for group in numbers]
    if labels is None:
        return Labelling(_counts(own), {})
    labels = labels * len(providers) if len(labels) == 1 else labels
    if len(labels) != len(providers):
        raise InputError(
            f"The labels of {quoted(attribute.name)} are the providers'. Give one, or one for each provider."
        )
    gained = {}
    for provider, had, label in zip(providers, own, labels, strict=True):
        if had and label and label_key(had) != label_key(label):
            raise InputError(
                f"The provider {quoted(provider)} is {quoted(had)}, not {quoted(label)}. To change a "
                "provider's label, fit the policy again."
            )
        if label and not had:
            gained[provider] = label
    return Labelling(_counts([had or label for had, label in zip(own, labels, strict=True)]), gained)


def _counts(labels: _Read) -> dict[str, float]:
    return {label: float(count) for label, count in Counter(labels).items() if label}
