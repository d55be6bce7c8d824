"""The run file: one NPZ archive that opens with plain `numpy.load`. docs/run-format.md has its layout.

Within this module, reading raises `ValueError`, `TypeError` or `KeyError` when an array does not fit.
"""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, cast, get_args

import numpy as np

from provfair import __version__
from provfair.core.errors import InputError
from provfair.data import fields
from provfair.data.arrays import Csr, Floats, Ints
from provfair.data.catalog import AskedShares, Catalog, Classes, Eligible, Providers
from provfair.data.groups import Groups, SliceLabels
from provfair.data.interactions import Interactions
from provfair.data.ranked import Log, Ranked, Unit
from provfair.data.run import Factors, Run, Stage
from provfair.data.slices import Labels, SliceIndex, columns_of
from provfair.files.atomic import atomic_write
from provfair.files.source import Input, Source, as_input
from provfair.runtime.storage import release

_IDS_AT_ONCE = 2**16

FORMAT_VERSION = 3
"""The newest format that can be read. A run is written in the oldest format that has all that it uses."""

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
_NEW_IN_FORMAT_3 = ("_revenue", "_changed")

# Runs are written uncompressed. Compressing one afterwards gains far less than this.
_MAX_COMPRESSION_RATIO = 200
_ARCHIVE_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError
_CONTENT_ERRORS = LookupError, SyntaxError, TypeError, ValueError, fields.DamagedError


# The arrays of a run file. Kernels index without bounds checks, so everything that is read is checked.


def json_bytes(value: object) -> Ints:
    return np.frombuffer(json.dumps(value, separators=(",", ":")).encode(), np.uint8)


def ids_as_json(ids: Sequence[str]) -> Ints:
    """The ids as JSON bytes, since an array of strings would pad every id to the longest."""
    slices = (list(ids[start : start + _IDS_AT_ONCE]) for start in range(0, len(ids), _IDS_AT_ONCE))
    return np.frombuffer(b"[%b]" % b",".join(json_bytes(piece)[1:-1].data for piece in slices), np.uint8)


def require(condition: object, name: str) -> None:
    if not condition:
        raise ValueError(f"{name} does not fit the rest")


def texts(values: Any) -> list[str]:
    require(isinstance(values, list) and set(map(type, values)) <= {str}, "a list of texts")
    return list(values)


@dataclass(frozen=True)
class Stored:
    arrays: Mapping[str, Any]

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def ids(self, name: str) -> list[str]:
        return texts(json.loads(self.arrays[name].tobytes()))

    def numbers(self, name: str, stop: int, start: int = 0, dtype: type = np.int32) -> Ints:
        numbers = self.arrays[name]
        require(numbers.ndim == 1 and numbers.dtype.kind in "iu", name)
        require(not len(numbers) or start <= int(numbers.min()) <= int(numbers.max()) < stop, name)
        return np.asarray(numbers, dtype)

    def optional_numbers(self, name: str, length: int, stop: int = 2**31 - 1, start: int = 0) -> Ints | None:
        if name not in self:
            return None
        numbers = self.numbers(name, stop, start)
        require(len(numbers) == length, name)
        return numbers

    def rows(self, name: str, n_rows: int) -> Ints:
        """An array of row numbers below `n_rows`. It is empty if the array is absent."""
        return self.numbers(name, n_rows) if name in self else np.empty(0, np.int32)

    def offsets(self, name: str, rows: int, cells: int) -> Ints:
        offsets = self.numbers(name, cells + 1, dtype=np.int64)
        require(len(offsets) == rows + 1 and offsets[0] == 0 and offsets[-1] == cells, name)
        require((np.diff(offsets) >= 0).all(), name)
        return offsets

    def floats(self, name: str, dimensions: int = 1) -> Floats:
        floats = self.arrays[name]
        require(floats.ndim == dimensions and floats.dtype in (np.float32, np.float64), name)
        require(np.isfinite(floats).all(), name)
        return np.ascontiguousarray(floats)

    def optional_floats(self, name: str, length: int, low: float | None = None) -> Floats | None:
        if name not in self:
            return None
        floats = self.floats(name)
        require(len(floats) == length and (low is None or (floats >= low).all()), name)
        return floats

    def labels(self, name: str, n_lists: int) -> Labels | None:
        values = self.ids(f"{name}_ids") if name in self else []
        codes = self.optional_numbers(name, n_lists, len(values), start=-1)
        return None if codes is None else Labels(values, codes)

    def sparse(self, name: str, shape: tuple[int, int]) -> Csr:
        columns = self.numbers(name, shape[1])
        offsets = self.offsets(f"{name}_offsets", shape[0], len(columns))
        counts = self.optional_floats(f"{name}_counts", len(columns))
        cells = np.ones(len(columns)) if counts is None else counts
        require((cells > 0).all(), name)
        return Csr(cells, columns, offsets.astype(np.int32), shape)


def catalog_header(catalog: Catalog) -> tuple[dict[str, Any], dict[str, Any]]:
    """The entries of format 1, and those that format 2 adds."""
    first = catalog.groups
    return {"catalog_size": catalog.size, "groups": first and _described(first)}, {
        "partial_catalog": first is not None and first.partial,
        "further_groups": [_described(groups) | {"partial": groups.partial} for groups in catalog.further],
        "chosen": catalog.chosen,
        **({"classes": list(catalog.classes)} if catalog.classes else {}),
    }


def _slices_header(run: Run) -> dict[str, Any]:
    """The entries that format 3 adds."""
    catalog = run.catalog
    return {
        "slices": run.slices,
        "slice_columns": list(run.log.labels) if run.log else [],
        "eligible": catalog.eligible and fields.dump(catalog.eligible.index),
        "targets": fields.dump(catalog.targets),
        "slice_labels": {g.by: fields.dump(g.by_slice.index) for g in catalog.attributes if g.by_slice},
    }


def _sparse_arrays(name: str, matrix: Csr, with_counts: bool = False) -> dict[str, Any]:
    counts = matrix.data if with_counts else None
    return {f"{name}_offsets": matrix.indptr, name: matrix.indices, f"{name}_counts": counts}


def catalog_arrays(catalog: Catalog) -> dict[str, Any]:
    arrays: dict[str, Any] = {
        "item_ids": ids_as_json(catalog.items),
        "excluded": None if catalog.excluded is None else np.flatnonzero(catalog.excluded),
    }
    for place, groups in enumerate(catalog.attributes):
        arrays |= _sparse_arrays(_numbered("item_groups", place), groups.members, with_counts=True)
        arrays[_numbered("provider_groups", place)] = catalog.provider_labels(groups)
        if labels := groups.by_slice:
            arrays |= _sparse_arrays(_numbered("signatures", place), labels.signatures, with_counts=True)
            arrays[_numbered("item_signatures", place)] = labels.of_items.ravel()
    if catalog.eligible:
        arrays |= _sparse_arrays("eligible", catalog.eligible.links)
    for place, classes in enumerate(catalog.classes.values()):
        arrays[_numbered("class_ids", place)] = ids_as_json(classes.ids)
        arrays |= _sparse_arrays(_numbered("item_classes", place), classes.links)
    if providers := catalog.providers:
        if arrays.get("provider_groups") is None:
            arrays["provider_groups"] = np.full(len(providers.ids), -1, np.int32)
        arrays |= {
            "provider_ids": ids_as_json(providers.ids),
            "provider_names": ids_as_json(providers.names) if providers.names else None,
            "item_titles": ids_as_json([providers.titles.get(item, "") for item in catalog.items])
            if providers.titles
            else None,
            **_sparse_arrays("item_providers", providers.links),
        }
    return arrays


def stored_catalog(stored: Stored, header: Mapping[str, Any]) -> Catalog:
    items, size = stored.ids("item_ids"), header["catalog_size"]
    require(isinstance(size, int) and 0 <= size <= len(items), "catalog_size")
    providers = None
    if "provider_ids" in stored:
        ids = stored.ids("provider_ids")
        names = stored.ids("provider_names") if "provider_names" in stored else None
        require(names is None or len(names) == len(ids), "provider_names")
        links = stored.sparse("item_providers", (len(items), len(ids)))
        titles = stored.ids("item_titles") if "item_titles" in stored else []
        require(len(titles) in (0, len(items)), "item_titles")
        by_item = {item: title for item, title in zip(items, titles, strict=False) if title}
        providers = Providers(ids, links, names=names, titles=by_item)
    classes = {}
    for place, column in enumerate(texts(header.get("classes", []))):
        values = stored.ids(_numbered("class_ids", place))
        classes[column] = Classes(
            values, stored.sparse(_numbered("item_classes", place), (len(items), len(values)))
        )
    eligible = None
    if header.get("eligible"):
        index = fields.load(SliceIndex, header["eligible"], "eligible")
        eligible = Eligible(index, stored.sparse("eligible", (len(index.keys), len(items))))
    targets = fields.load(tuple[AskedShares, ...], header.get("targets", []), "targets")
    for asked in targets:
        require(len(asked.ranges.values) == 2 * len(asked.groups) * len(asked.ranges.index.keys), "targets")
    chosen = tuple(texts(header.get("chosen", [])))
    catalog = Catalog(items, size, None, providers, (), chosen, None, classes, eligible, targets)
    first = [header["groups"] | {"partial": header.get("partial_catalog")}] if header["groups"] else []
    described = [*first, *header.get("further_groups", ())]
    catalog = catalog.with_attributes(
        [
            _groups(stored, entry, n, catalog, dict(header.get("slice_labels", {})))
            for n, entry in enumerate(described)
        ]
    )
    if "excluded" not in stored:
        return catalog
    return catalog.excluding(np.isin(np.arange(len(items)), stored.rows("excluded", len(items))))


def _described(groups: Groups) -> dict[str, Any]:
    return {"by": groups.by, "names": groups.names, "credit": groups.credit}


def _numbered(name: str, place: int) -> str:
    """The name of an array of the attribute or the column at this place."""
    return f"{name}_{place + 1}" if place else name


def _groups(
    stored: Stored, described: Mapping[str, Any], place: int, catalog: Catalog, indexes: Mapping[str, Any]
) -> Groups:
    names, size = tuple(texts(described["names"])), catalog.size
    counts = stored.sparse(_numbered("item_groups", place), (len(catalog.items), len(names)))
    require(described["credit"] in ("item", "provider") and counts.indptr[size], "groups")
    n_providers = len(catalog.providers.ids) if catalog.providers else 0
    labels = stored.optional_numbers(_numbered("provider_groups", place), n_providers, len(names), start=-1)
    by, by_slice = str(described["by"]), None
    if by in indexes:
        index, name = fields.load(SliceIndex, indexes[by], "slice_labels"), _numbered("signatures", place)
        signatures = stored.sparse(name, (len(stored.arrays[f"{name}_offsets"]) - 1, len(names)))
        of_items = stored.numbers(_numbered("item_signatures", place), signatures.shape[0])
        by_slice = SliceLabels(index, of_items.reshape(len(index.keys) + 1, len(catalog.items)), signatures)
    return Groups(
        by, names, counts, size, described["credit"], bool(described["partial"]), labels, None, by_slice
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
        columns = {name: getattr(run.log, name) for name in _LOG_IDS}
        columns |= {_numbered("slice", n): run.log.labels[name] for n, name in enumerate(run.log.labels)}
        for name, labels in columns.items():
            if labels:
                arrays |= {f"log_{name}_ids": ids_as_json(labels.values), f"log_{name}": labels.codes}
    arrays = {name: array for name, array in arrays.items() if array is not None}
    if any((sliced := _slices_header(run)).values()) or any(
        name.endswith(_NEW_IN_FORMAT_3) for name in arrays
    ):
        return {"header": json_bytes({"format_version": 3, **header, **additions, **sliced}), **arrays}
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
        log=_log(stored, header, shape[0]) if "log" in header else None,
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
        revenue=stored.optional_floats(f"{name}_revenue", len(items), low=0),
        changed=stored.optional_floats(f"{name}_changed", len(items), low=0),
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


def _log(stored: Stored, header: Mapping[str, Any], n_lists: int) -> Log:
    """A stored log. It has no times: only `evaluate` reads those, and it writes no run."""
    require((unit := header["log"]["unit"]) in get_args(Unit), "log")
    people, requests = (stored.labels(f"log_{name}", n_lists) for name in _LOG_IDS)
    slices, labels = list(map(texts, header.get("slices", ()))), {}
    for place, name in enumerate(texts(header.get("slice_columns", []))):
        require(column := stored.labels(_numbered("log_slice", place), n_lists), "slices")
        labels[name] = cast(Labels, column)
    require(all(slices) and set(columns_of(slices)) <= labels.keys(), "slices")
    return Log(unit, people=people, requests=requests, labels=labels, slices=slices)


def save(run: Run, path: str | os.PathLike[str]) -> None:
    with atomic_write(path) as file:
        write(run, file)


def write(run: Run, file: BinaryIO) -> None:
    """Write front to back. Unlike `np.savez`, this leaves no valid archive behind when it is interrupted."""
    with closing(_Unseekable(file)) as stream:
        archive = zipfile.ZipFile(cast(BinaryIO, stream), "w")
        for name, array in to_arrays(run).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asanyarray(array), allow_pickle=False)
            release(array)
        archive.close()


class _Unseekable:
    """Keeps `zipfile` from seeking back: a file in append mode, or a pipe on Windows, only pretends to."""

    def __init__(self, file: BinaryIO) -> None:
        self._file: BinaryIO | None = file

    def write(self, data: bytes) -> int:
        return len(data) if self._file is None else self._file.write(data)

    def flush(self) -> None:
        if self._file is not None:
            self._file.flush()

    def close(self) -> None:
        """Discard later writes, since an unfinished archive writes its directory when it is collected."""
        self._file = None


def load(source: Run | Source) -> Run:
    """Open a run file, as written by `Run.save` or by a command's `-o`.

    Args:
        source: a path or a binary file. A `Run` is returned as it is.

    Returns:
        The run. A file that is damaged, or is not a run, raises `InputError`.

    Example:
        >>> load("trained.npz").stages[-1].name  # doctest: +SKIP
        'train'
    """
    if isinstance(source, Run):
        return source
    given = as_input(source)
    if given.is_policy:
        raise InputError(f"{given.name} is a policy, and not a run. `provfair apply` and `inspect` read one.")
    if not given.is_run:
        raise InputError(f"{given.name} is not a run. Make one from interactions with `provfair prepare`.")
    try:
        with given.open() as file:
            _check_archive(file, given)
            file.seek(0)
            with np.load(file, allow_pickle=False) as arrays:
                header = json.loads(arrays["header"].tobytes())
                if header["format_version"] > FORMAT_VERSION:
                    raise InputError(
                        f"{given.name} has run format {header['format_version']}, and this provfair reads "
                        f"up to {FORMAT_VERSION}. Upgrade provfair."
                    )
                return from_arrays(arrays, header)
    except (*_ARCHIVE_ERRORS, *_CONTENT_ERRORS) as error:
        raise InputError(
            f"{given.name} is cut off or damaged ({error}). Run the stage that made it again."
        ) from error


def _check_archive(file: BinaryIO, given: Input) -> None:
    """Refuse foreign archives, and arrays that claim more bytes than there are, before any is read."""
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        if "header.npy" not in archive.namelist():
            raise InputError(
                f"{given.name} is a ZIP archive, but not a provfair run. "
                "If it is a spreadsheet or holds a table, save that as CSV."
            )
        if sum(entry.file_size for entry in archive.infolist()) > size * _MAX_COMPRESSION_RATIO:
            raise ValueError("it claims far more data than it holds")
        for entry in archive.infolist():
            with archive.open(entry) as member:
                np.lib.format.read_magic(member)
                shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            if math.prod(shape) * max(dtype.itemsize, 1) > entry.file_size:
                raise ValueError(f"{entry.filename} claims more data than it holds")
