"""A run's catalog as named arrays and entries of the header, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from provfair.data.catalog import Catalog, Classes, Providers
from provfair.data.groups import Groups
from provfair.data.stored import Stored, ids_as_json, require, texts


def catalog_header(catalog: Catalog) -> tuple[dict[str, Any], dict[str, Any]]:
    """The entries of format 1, and those that format 2 adds."""
    first = catalog.groups
    return {"catalog_size": catalog.size, "groups": first and _described(first)}, {
        "partial_catalog": first is not None and first.partial,
        "further_groups": [_described(groups) | {"partial": groups.partial} for groups in catalog.further],
        "chosen": catalog.chosen,
        **({"classes": list(catalog.classes)} if catalog.classes else {}),
    }


def catalog_arrays(catalog: Catalog) -> dict[str, Any]:
    arrays: dict[str, Any] = {
        "item_ids": ids_as_json(catalog.items),
        "excluded": None if catalog.excluded is None else np.flatnonzero(catalog.excluded),
    }
    for place, groups in enumerate(catalog.attributes):
        name, members = _numbered("item_groups", place), groups.members
        arrays |= {f"{name}_offsets": members.indptr, name: members.indices, f"{name}_counts": members.data}
        arrays[_numbered("provider_groups", place)] = catalog.provider_labels(groups)
    for place, classes in enumerate(catalog.classes.values()):
        name, links = _numbered("item_classes", place), classes.links
        arrays |= {
            _numbered("class_ids", place): ids_as_json(classes.ids),
            f"{name}_offsets": links.indptr,
            name: links.indices,
        }
    if providers := catalog.providers:
        if arrays.get("provider_groups") is None:
            arrays["provider_groups"] = np.full(len(providers.ids), -1, np.int32)
        arrays |= {
            "provider_ids": ids_as_json(providers.ids),
            "provider_names": ids_as_json(providers.names) if providers.names else None,
            "item_titles": ids_as_json([providers.titles.get(item, "") for item in catalog.items])
            if providers.titles
            else None,
            "item_providers_offsets": providers.links.indptr,
            "item_providers": providers.links.indices,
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
    catalog = Catalog(
        items, size, None, providers, chosen=tuple(texts(header.get("chosen", []))), classes=classes
    )
    first = [header["groups"] | {"partial": header.get("partial_catalog")}] if header["groups"] else []
    described = [*first, *header.get("further_groups", ())]
    catalog = catalog.with_attributes(
        [_groups(stored, entry, n, catalog) for n, entry in enumerate(described)]
    )
    if "excluded" not in stored:
        return catalog
    return catalog.excluding(np.isin(np.arange(len(items)), stored.rows("excluded", len(items))))


def _described(groups: Groups) -> dict[str, Any]:
    return {"by": groups.by, "names": groups.names, "credit": groups.credit}


def _numbered(name: str, place: int) -> str:
    """The name of an array of the attribute or the column at this place."""
    return f"{name}_{place + 1}" if place else name


def _groups(stored: Stored, described: Mapping[str, Any], place: int, catalog: Catalog) -> Groups:
    names, size = tuple(texts(described["names"])), catalog.size
    counts = stored.sparse(_numbered("item_groups", place), (len(catalog.items), len(names)))
    require(described["credit"] in ("item", "provider") and counts.indptr[size], "groups")
    n_providers = len(catalog.providers.ids) if catalog.providers else 0
    labels = stored.optional_numbers(_numbered("provider_groups", place), n_providers, len(names), start=-1)
    return Groups(
        str(described["by"]), names, counts, size, described["credit"], bool(described["partial"]), labels
    )
