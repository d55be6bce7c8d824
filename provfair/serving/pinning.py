"""The pinned items of one request."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from provfair.core.errors import InputError
from provfair.core.text import quoted
from provfair.data.arrays import Bools, Ints
from provfair.serving.request import key_of


def pins_of(pins: object, k: int) -> dict[int, Any]:
    """Each pinned item by its position from 0."""
    if not isinstance(pins, Mapping):
        raise InputError("`pins` must map items to positions, as in {'sku9': 1}.")
    by_position: dict[int, Any] = {}
    for item, position in pins.items():
        if isinstance(position, bool) or not isinstance(position, Integral) or not 1 <= int(position) <= k:
            raise InputError(f"The position of the pinned item {quoted(key_of(item))} must be from 1 to {k}.")
        if by_position.setdefault(int(position) - 1, item) is not item:
            raise InputError(f"Two items are pinned at position {position}.")
    if len(set(map(key_of, pins))) < len(pins):
        raise InputError("An item is pinned at two positions.")
    return by_position


def with_pins(
    ids: Sequence[Any], keys: Sequence[str], pins: Mapping[int, Any]
) -> tuple[list[Any], list[str], dict[int, int]]:
    """The candidates with any pinned items that they lack, and each pinned position's place among them."""
    all_ids, all_keys, places = list(ids), list(keys), {}
    for position, item in pins.items():
        if (key := key_of(item)) not in all_keys:
            all_ids.append(item)
            all_keys.append(key)
        places[position] = all_keys.index(key)
    return all_ids, all_keys, places


def pins_in(order: Ints, pins: Mapping[int, int], allowed: Bools) -> tuple[Ints, dict[int, int]]:
    """The order with any pinned items that it lacks, and the pins as places in it. Exclusion beats a pin."""
    found = {}
    for position, place in pins.items():
        if allowed[place]:
            order = order if place in order else np.append(order, place)
            found[position] = int((order == place).argmax())
    return order, found
