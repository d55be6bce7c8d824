"""A run as named arrays, and back. docs/run-format.md describes the layout.

Kernels index without bounds checks, so everything that is read is checked here.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from provfair import __version__
from provfair.data.arrays import Bools, Csr, Floats, Ints
from provfair.data.catalog import Catalog, Providers
from provfair.data.groups import Groups
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.data.run import Factors, Run
from provfair.data.stages import Stage

FORMAT_VERSION = 2
"""The newest format that can be read. A run that uses none of its additions is written as format 1."""

Arrays = Mapping[str, Any]

_SPLITS = ("train", "validation", "test", "added")
_RANKINGS = ("candidates", "lists")
_NEW_IN_FORMAT_2 = ("_positions", "_weights", "_judged", "_missing", "traffic", "excluded")
_IDS_AT_ONCE = 2**16


def to_arrays(run: Run) -> dict[str, Any]:
    groups, providers = run.catalog.groups, run.catalog.providers
    flags = {
        "partial_catalog": groups is not None and groups.partial,
        "gaps_unclear": run.candidates is not None and run.candidates.gaps_unclear,
        "further_groups": [_described(own) | {"partial": own.partial} for own in run.catalog.further],
        "chosen": run.catalog.chosen,
    }
    header = {
        "provfair_version": __version__,
        "catalog_size": run.catalog.size,
        "groups": groups and _described(groups),
        "stages": [asdict(stage) for stage in run.stages],
    }
    arrays: dict[str, Any] = {
        "test_judged": run.test.judged if len(run.test.judged) else None,
        "user_ids": _ids_as_json(run.users),
        "item_ids": _ids_as_json(run.catalog.items),
        "validation_scores": run.validation_scores,
        "boosts": run.boosts,
        "traffic": run.traffic,
        "excluded": None if run.catalog.excluded is None else np.flatnonzero(run.catalog.excluded),
    }
    for place, own in enumerate(run.catalog.attributes):
        name = _numbered("item_groups", place)
        arrays |= {f"{name}_offsets": own.members.indptr, name: own.members.indices}
        arrays[f"{name}_counts"] = own.members.data
        if place:
            arrays[_numbered("provider_groups", place)] = own.of_providers
    if providers:
        arrays |= {"provider_ids": _ids_as_json(providers.ids), "provider_groups": providers.group}
        arrays |= {
            "item_providers_offsets": providers.links.indptr,
            "item_providers": providers.links.indices,
            "provider_names": providers.names and _ids_as_json(providers.names),
        }
    if run.factors:
        arrays |= {"user_factors": run.factors.users, "item_factors": run.factors.items}
        for name, rows in ("user", run.factors.missing_users), ("item", run.factors.missing_items):
            arrays[f"{name}_factors_missing"] = rows if len(rows) else None
    for name in _SPLITS:
        pairs: Interactions = getattr(run, name)
        arrays |= {f"{name}_users": pairs.users, f"{name}_items": pairs.items}
    for name in _RANKINGS:
        if ranked := getattr(run, name):
            arrays |= {f"{name}_{part}": array for part, array in ranked.columns().items()}
            arrays[f"{name}_offsets"] = ranked.offsets
    arrays = {name: array for name, array in arrays.items() if array is not None}
    if any(flags.values()) or any(name.endswith(_NEW_IN_FORMAT_2) for name in arrays):
        return {"header": _json_bytes({"format_version": 2, **header, **flags}), **arrays}
    return {"header": _json_bytes({"format_version": 1, **header}), **arrays}


def from_arrays(arrays: Arrays, header: Mapping[str, Any]) -> Run:
    """Raises `ValueError`, `TypeError` or `KeyError` when the arrays do not make a run."""
    users = _texts(json.loads(arrays["user_ids"].tobytes()))
    catalog = _catalog(arrays, header)
    shape = len(users), len(catalog.items)
    splits: dict[str, Any] = {name: _interactions(arrays, name, shape) for name in _SPLITS}
    candidates, lists = (_ranked(arrays, name, shape) for name in _RANKINGS)
    _require(candidates is not None or lists is None, "candidates")
    if candidates is not None and header.get("gaps_unclear"):
        candidates = replace(candidates, gaps_unclear=True)
    traffic = _optional_floats(arrays, "traffic", shape[0])
    _require(traffic is None or (traffic >= 0).all(), "traffic")
    return Run(
        users,
        catalog,
        **splits,
        factors=_factors(arrays, shape),
        candidates=candidates,
        validation_scores=_optional_floats(arrays, "validation_scores", len(splits["validation"])),
        lists=lists,
        boosts=_optional_floats(arrays, "boosts", shape[1]),
        stages=tuple(_stage(**stage) for stage in header["stages"]),
        traffic=traffic,
    )


def _described(groups: Groups) -> dict[str, Any]:
    return {"by": groups.by, "names": groups.names, "credit": groups.credit}


def _numbered(name: str, place: int) -> str:
    """The name of an array of the attribute at this place."""
    return f"{name}_{place + 1}" if place else name


def _json_bytes(value: object) -> Ints:
    return np.frombuffer(json.dumps(value, separators=(",", ":")).encode(), np.uint8)


def _ids_as_json(ids: Sequence[str]) -> Ints:
    """An array of strings would pad every id to the longest. Slices bound the strings in memory."""
    slices = (list(ids[start : start + _IDS_AT_ONCE]) for start in range(0, len(ids), _IDS_AT_ONCE))
    return np.frombuffer(b"[%b]" % b",".join(_json_bytes(each)[1:-1].data for each in slices), np.uint8)


def _require(condition: object, name: str) -> None:
    if not condition:
        raise ValueError(f"{name} does not fit the rest")


def _texts(values: Any) -> list[str]:
    _require(isinstance(values, list) and set(map(type, values)) <= {str}, "a list of texts")
    return list(values)


def _stage(name: str, options: Any, facts: Any, summary: Any, notes: Any) -> Stage:
    return Stage(str(name), dict(options), dict(facts), _texts(summary), _texts(notes))


def _numbers(arrays: Arrays, name: str, stop: int, start: int = 0, dtype: type = np.int32) -> Ints:
    numbers = arrays[name]
    _require(numbers.ndim == 1 and numbers.dtype.kind in "iu", name)
    _require(not len(numbers) or start <= numbers.min() <= numbers.max() < stop, name)
    return np.asarray(numbers, dtype)


def _offsets(arrays: Arrays, name: str, rows: int, cells: int) -> Ints:
    offsets = _numbers(arrays, name, cells + 1, dtype=np.int64)
    _require(len(offsets) == rows + 1 and offsets[0] == 0 and offsets[-1] == cells, name)
    _require((np.diff(offsets) >= 0).all(), name)
    return offsets


def _floats(arrays: Arrays, name: str, dimensions: int = 1) -> Floats:
    floats = arrays[name]
    _require(floats.ndim == dimensions and floats.dtype in (np.float32, np.float64), name)
    _require(np.isfinite(floats).all(), name)
    return np.ascontiguousarray(floats)


def _optional_floats(arrays: Arrays, name: str, length: int) -> Floats | None:
    if name not in arrays:
        return None
    floats = _floats(arrays, name)
    _require(len(floats) == length, name)
    return floats


def _interactions(arrays: Arrays, name: str, shape: tuple[int, int]) -> Interactions:
    users, items = _numbers(arrays, f"{name}_users", shape[0]), _numbers(arrays, f"{name}_items", shape[1])
    _require(len(users) == len(items), name)
    pairs = Interactions(users, items)
    judged = f"{name}_judged"
    return replace(pairs, judged=_numbers(arrays, judged, shape[0])) if judged in arrays else pairs


def _ranked(arrays: Arrays, name: str, shape: tuple[int, int]) -> Ranked | None:
    if f"{name}_items" not in arrays:
        return None
    items = _numbers(arrays, f"{name}_items", shape[1])
    offsets = _offsets(arrays, f"{name}_offsets", shape[0], len(items))
    scores = _optional_floats(arrays, f"{name}_scores", len(items))
    weights = _optional_floats(arrays, f"{name}_weights", len(items))
    positions = _numbers(arrays, f"{name}_positions", 2**31 - 1) if f"{name}_positions" in arrays else None
    _require(positions is None or len(positions) == len(items), name)
    _require(weights is None or (weights >= 0).all(), name)
    return Ranked(offsets, items, scores, positions, weights)


def _factors(arrays: Arrays, shape: tuple[int, int]) -> Factors | None:
    if "user_factors" not in arrays:
        return None
    users, items = (_floats(arrays, name, dimensions=2) for name in ("user_factors", "item_factors"))
    _require(len(users) <= shape[0] and len(items) <= shape[1], "factors")
    _require(users.shape[1] == items.shape[1], "factors")

    def missing(name: str, n_rows: int) -> Ints:
        return _numbers(arrays, name, n_rows) if name in arrays else np.empty(0, np.int32)

    return Factors(
        users,
        items,
        missing_users=missing("user_factors_missing", len(users)),
        missing_items=missing("item_factors_missing", len(items)),
    )


def _sparse(arrays: Arrays, name: str, shape: tuple[int, int]) -> Csr:
    columns = _numbers(arrays, name, shape[1])
    offsets = _offsets(arrays, f"{name}_offsets", shape[0], len(columns))
    counts = _optional_floats(arrays, f"{name}_counts", len(columns))
    cells = np.ones(len(columns)) if counts is None else counts
    _require((cells > 0).all(), name)
    return Csr(cells, columns, offsets.astype(np.int32), shape)


def _catalog(arrays: Arrays, header: Mapping[str, Any]) -> Catalog:
    items, size = _texts(json.loads(arrays["item_ids"].tobytes())), header["catalog_size"]
    _require(isinstance(size, int) and 0 <= size <= len(items), "catalog_size")
    providers = None
    if "provider_ids" in arrays:
        ids = _texts(json.loads(arrays["provider_ids"].tobytes()))
        names = _texts(json.loads(arrays["provider_names"].tobytes())) if "provider_names" in arrays else None
        _require(names is None or len(names) == len(ids), "provider_names")
        providers = Providers(
            ids,
            _sparse(arrays, "item_providers", (len(items), len(ids))),
            _numbers(arrays, "provider_groups", len((header["groups"] or {}).get("names", ())), start=-1),
            names,
        )
        _require(len(providers.group) == len(ids), "provider_groups")
    catalog = Catalog(items, size, None, providers, chosen=tuple(_texts(header.get("chosen", []))))
    first = [header["groups"] | {"partial": header.get("partial_catalog")}] if header["groups"] else []
    described = [*first, *header.get("further_groups", ())]
    attributes = [_groups(arrays, own, place, catalog) for place, own in enumerate(described)]
    return catalog.with_attributes(attributes).excluding(_excluded(arrays, len(items)))


def _groups(arrays: Arrays, described: Mapping[str, Any], place: int, catalog: Catalog) -> Groups:
    names, size = tuple(_texts(described["names"])), catalog.size
    counts = _sparse(arrays, _numbered("item_groups", place), (len(catalog.items), len(names)))
    _require(described["credit"] in ("item", "provider") and counts.indptr[size], "groups")
    labels = None
    if catalog.providers and (name := _numbered("provider_groups", place)) in arrays:
        labels = _numbers(arrays, name, len(names), start=-1)
        _require(len(labels) == len(catalog.providers.ids), name)
    by, partial = str(described["by"]), bool(described["partial"])
    return Groups(by, names, counts, size, described["credit"], partial, labels)


def _excluded(arrays: Arrays, n_items: int) -> Bools | None:
    return (
        np.isin(np.arange(n_items), _numbers(arrays, "excluded", n_items)) if "excluded" in arrays else None
    )
