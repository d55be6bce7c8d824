"""A run as named arrays, and back. docs/run-format.md describes the layout."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

from provfair import __version__
from provfair.data.catalog_layout import catalog_arrays, catalog_header, stored_catalog
from provfair.data.interactions import Interactions
from provfair.data.log import Labels, Log, Unit
from provfair.data.ranked import Ranked
from provfair.data.run import Factors, Run
from provfair.data.stages import Stage
from provfair.data.stored import Stored, ids_as_json, json_bytes, require, texts

FORMAT_VERSION = 2
"""The newest format that can be read. A run that uses none of its additions is written as format 1."""

_SPLITS = ("train", "validation", "test", "added")
_RANKINGS = ("candidates", "lists")
_LOG_IDS = ("people", "requests")
_NEW_IN_FORMAT_2 = (
    "_positions",
    "_weights",
    "_pins",
    "_clicks",
    "_judged",
    "_missing",
    "traffic",
    "excluded",
)


def to_arrays(run: Run) -> dict[str, Any]:
    of_catalog, additions = catalog_header(run.catalog)
    header = {"provfair_version": __version__, **of_catalog, "stages": list(map(Stage.to_dict, run.stages))}
    additions["gaps_unclear"] = run.candidates is not None and run.candidates.gaps_unclear
    arrays: dict[str, Any] = {
        "test_judged": run.test.judged if len(run.test.judged) else None,
        "user_ids": ids_as_json(run.users),
        "validation_scores": run.validation_scores,
        "boosts": run.boosts,
        "traffic": run.traffic,
        **catalog_arrays(run.catalog),
    }
    if run.factors:
        arrays |= {"user_factors": run.factors.users, "item_factors": run.factors.items}
        for name, rows in ("user", run.factors.missing_users), ("item", run.factors.missing_items):
            arrays[f"{name}_factors_missing"] = rows if len(rows) else None
    for name in _SPLITS:
        pairs: Interactions = getattr(run, name)
        arrays |= {
            f"{name}_users": pairs.users,
            f"{name}_items": pairs.items,
            f"{name}_holders": pairs.holders,
        }
    for name in _RANKINGS:
        if ranked := getattr(run, name):
            arrays |= {f"{name}_{part}": array for part, array in ranked.columns().items()}
            arrays[f"{name}_offsets"] = ranked.offsets
    if run.log:
        additions["log"] = {"unit": run.log.unit}
        for name in _LOG_IDS:
            if labels := getattr(run.log, name):
                arrays |= {f"log_{name}_ids": ids_as_json(labels.values), f"log_{name}": labels.codes}
    arrays = {name: array for name, array in arrays.items() if array is not None}
    if any(additions.values()) or any(name.endswith(_NEW_IN_FORMAT_2) for name in arrays):
        return {"header": json_bytes({"format_version": 2, **header, **additions}), **arrays}
    return {"header": json_bytes({"format_version": 1, **header}), **arrays}


def from_arrays(arrays: Mapping[str, Any], header: Mapping[str, Any]) -> Run:
    """Raises `ValueError`, `TypeError` or `KeyError` when the arrays do not make a run."""
    stored = Stored(arrays)
    users, catalog = stored.ids("user_ids"), stored_catalog(stored, header)
    shape = len(users), len(catalog.items)
    splits: dict[str, Any] = {name: _interactions(stored, name, shape) for name in _SPLITS}
    candidates, lists = (_ranked(stored, name, shape) for name in _RANKINGS)
    require(candidates is not None or lists is None, "candidates")
    if candidates is not None and header.get("gaps_unclear"):
        candidates = replace(candidates, gaps_unclear=True)
    return Run(
        users,
        catalog,
        **splits,
        factors=_factors(stored, shape),
        candidates=candidates,
        validation_scores=stored.optional_floats("validation_scores", len(splits["validation"])),
        lists=lists,
        boosts=stored.optional_floats("boosts", shape[1]),
        stages=tuple(_stage(**stage) for stage in header["stages"]),
        traffic=stored.optional_floats("traffic", shape[0], low=0),
        log=_log(stored, header["log"], shape[0]) if "log" in header else None,
    )


def _stage(name: str, options: Any, facts: Any, summary: Any, notes: Any) -> Stage:
    return Stage(str(name), dict(options), dict(facts), texts(summary), texts(notes))


def _interactions(stored: Stored, name: str, shape: tuple[int, int]) -> Interactions:
    users, items = stored.numbers(f"{name}_users", shape[0]), stored.numbers(f"{name}_items", shape[1])
    require(len(users) == len(items), name)
    holders = stored.optional_numbers(f"{name}_holders", shape[0], shape[0])
    require(holders is None or (holders[:-1] <= holders[1:]).all(), name)
    return Interactions(users, items, stored.rows(f"{name}_judged", shape[0]), holders)


def _ranked(stored: Stored, name: str, shape: tuple[int, int]) -> Ranked | None:
    if f"{name}_items" not in stored:
        return None
    items = stored.numbers(f"{name}_items", shape[1])
    return Ranked(
        stored.offsets(f"{name}_offsets", shape[0], len(items)),
        items,
        stored.optional_floats(f"{name}_scores", len(items)),
        stored.optional_numbers(f"{name}_positions", len(items)),
        stored.optional_floats(f"{name}_weights", len(items), low=0),
        pins=stored.optional_numbers(f"{name}_pins", len(items), start=-1),
        clicks=stored.optional_floats(f"{name}_clicks", len(items), low=0),
    )


def _factors(stored: Stored, shape: tuple[int, int]) -> Factors | None:
    if "user_factors" not in stored:
        return None
    users, items = (stored.floats(name, dimensions=2) for name in ("user_factors", "item_factors"))
    require(len(users) <= shape[0] and len(items) <= shape[1], "factors")
    require(users.shape[1] == items.shape[1], "factors")
    return Factors(
        users,
        items,
        missing_users=stored.rows("user_factors_missing", len(users)),
        missing_items=stored.rows("item_factors_missing", len(items)),
    )


def _log(stored: Stored, described: Mapping[str, Any], n_lists: int) -> Log:
    """A stored log. It has no slices or times: only `evaluate` reads those, and it writes no run."""

    def labels(name: str) -> Labels | None:
        values = stored.ids(f"log_{name}_ids") if f"log_{name}" in stored else []
        codes = stored.optional_numbers(f"log_{name}", n_lists, len(values), start=-1)
        return None if codes is None else Labels(values, codes)

    require(described["unit"] in get_args(Unit), "log")
    return Log(described["unit"], people=labels("people"), requests=labels("requests"))
