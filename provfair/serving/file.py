"""The policy file: one JSON object that names its kind and format. Earlier formats are brought up to date."""

import json
import os
import re
import zlib
from functools import partial
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from provfair.core.errors import InputError
from provfair.core.limits import MAX_K, MAX_POLICY_BYTES
from provfair.core.spelling import option
from provfair.data.arrays import Floats
from provfair.data.attention import Attention
from provfair.data.constraints import PROVIDER, Slack
from provfair.data.fields import DamagedError, Document, Stored, blank, dump, load, refuse
from provfair.data.slices import NO_SLICES
from provfair.files.atomic import atomic_write
from provfair.files.source import POLICY_KIND as KIND
from provfair.files.source import Input
from provfair.serving.engine import Engine, PolicyRecord
from provfair.serving.limits import MEMBER, GiniPrice, LimitPrices
from provfair.serving.shares import BATCH, GROUP, RECENT_REQUESTS, SharePrices
from provfair.serving.steering import FIRST_PATIENCE, Traffic, Typical

_RENAMED = {
    "level": "asinh_price",
    "levels": "asinh_prices",
    "debts": "cumulative_shortfall",
    "ladder": "sorted_exposure",
    "ladder_total": "sorted_total",
}
_KEPT = {
    SharePrices: ("attribute", "credit", "target", "levels", "debts", "delivered", "due", "recent", "guard"),
    LimitPrices: (
        "kind",
        "text",
        "amount",
        "group",
        "applies",
        "levels",
        "debts",
        "updated",
        "delivered",
        "joined",
        "clock",
        "total",
    ),
    GiniPrice: (
        "high",
        "level",
        "excess",
        "waiting",
        "ladder",
        "ladder_total",
        "guard",
        "prior",
        "recent",
        "delivered",
    ),
}
"""The fields of format 1 that still mean the same."""
_TRAFFIC = ("requests", "unknown_candidates", "unknown_shown", "steered", "weight", "squared_weight")
_SAMPLES_PER_BLOCK = 20

FORMAT = 2

_LIMIT = f"the limit of {MAX_POLICY_BYTES >> 20} MiB for a policy"
_MAKE_ONE = f"`provfair rerank` writes one with {option('save_policy', 'FILE')}."
_CHUNK_BYTES = 2**22
_CHECKED = re.compile(rb'\{"kind":"%b","format":\d+,"crc32":(\d{1,20}),' % KIND.encode())
"""The checksum is over bytes, so it says nothing of a file that was laid out anew."""


# Bring a policy of format 1 up to date. It keeps its cost, its prices and all that it has counted.


def upgraded(old: Document) -> Engine:
    try:
        engine = Engine(load(PolicyRecord, _rewritten(old)))
        pending = [load(Floats, prices["pending"], "pending") for prices in old["shares"]]
        waiting = [load(int, prices["waiting"], "waiting", Stored(high=BATCH)) for prices in old["shares"]]
    except KeyError as error:
        raise DamagedError(f"{error.args[0]} is missing") from None
    except (TypeError, AttributeError):
        raise DamagedError("a field has the wrong type") from None

    # Format 1 kept the last few lists by signature, and not yet in its totals.
    for prices, by_signature, n_waiting in zip(engine.shares, pending, waiting, strict=True):
        if len(by_signature) != len(prices.labels.links.rows):
            refuse("pending", "a list with a number for each signature")
        exposure = prices.labels.by_group(by_signature)
        prices.delivered = prices.delivered + exposure
        prices.recent = prices.recent * (1 - n_waiting / RECENT_REQUESTS) + exposure
        prices.due = prices.due + prices.shares * exposure.sum()
        above = prices.target.above[np.isfinite(prices.target.above)]
        prices.by_slice.slack = Slack(min(float(above.max(initial=0)), 1), not len(above))
    # It added all of a member's drift whenever the member was a candidate.
    for limit in engine.limits:
        limit.patience[:] = limit.clock
        limit.update(limit.registry.in_order())
        limit.patience[:] = np.minimum(limit.patience, FIRST_PATIENCE)
    return engine


def _rewritten(old: Document) -> Document:
    weights = load(Floats, old["attention"], "attention", Stored(high=1))
    if len(weights) > MAX_K or abs(weights.sum() - 1) > 1e-6:
        refuse("attention", f"at most {MAX_K:,} weights that add up to 1")
    attributes = [attribute | {"index": dump(NO_SLICES)} for attribute in old["catalog"]["attributes"]]
    most = old["rules"]["max_per_provider"]
    sizes = {"spread": old["scale"]["spread"], "reach": old["scale"]["reach"], "lead": old["cost"]["spread"]}
    return old | {
        "k": len(weights),
        "attention": Attention.with_weights(weights).text,
        "rules": old["rules"] | {"quotas": [] if most is None else [{"by": PROVIDER, "most": most}]},
        "catalog": old["catalog"] | {"attributes": attributes, "classes": [], "separator": "|"},
        "scale": {"cost": old["cost"], **{name: _typical(size) for name, size in sizes.items()}},
        "traffic": dump(Traffic()) | {key: old["traffic"][key] for key in _TRAFFIC},
        "shares": [_filled(SharePrices, GROUP, prices, "levels") for prices in old["shares"]],
        "limits": list(map(_limit, old["limits"])),
        "gini": old["gini"] and _filled(GiniPrice, MEMBER, old["gini"], "prior"),
        "slices": [],
    }


def _typical(old: Document) -> Document:
    return dump(Typical(old["value"], old["blocks"] * _SAMPLES_PER_BLOCK))  # type: ignore[no-any-return]


def _limit(old: Document) -> Document:
    amount = {"value": old["amount"], "is_multiple": old["multiple"]}
    stakes = {"stakes": old["clock"], "stakes_updated": old["updated"]}
    return _filled(LimitPrices, MEMBER, old, "levels") | {"amount": amount, **stakes}


def _filled(cls: Any, per: str, old: Document, sized_like: str) -> Document:
    """The old fields under their new names, and the new fields as they start."""
    given = {_RENAMED.get(key, key): old[key] for key in _KEPT[cls]}
    if "guard" in given:
        given["guard"] = {_RENAMED.get(key, key): value for key, value in old["guard"].items()}
    return dump(blank(cls, per, len(old[sized_like]), **given))  # type: ignore[no-any-return]


def dumps(document: Document) -> bytes:
    rest = json.dumps(document, separators=(",", ":"), allow_nan=False).encode()[1:]
    return b'{"kind":"%b","format":%d,"crc32":%d,%b\n' % (KIND.encode(), FORMAT, zlib.crc32(rest), rest)


def write(document: Document, path: str | os.PathLike[str]) -> None:
    if len(content := dumps(document)) > MAX_POLICY_BYTES:
        raise InputError(
            f"Cannot write {os.fspath(path)}: it would be past {_LIMIT}. Forget removed items, or use a "
            "smaller catalog."
        )
    with atomic_write(path) as file:
        file.write(content)


def loads(content: bytes, name: str) -> Engine:
    try:
        document = json.loads(content, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        if KIND.encode() in content[:100]:
            raise InputError(f"{name} is damaged or cut short: {error}. Restore it, or fit again.") from None
        document = None
    if not isinstance(document, dict) or document.get("kind") != KIND:
        raise InputError(f"{name} is not a policy file. {_MAKE_ONE}")
    try:
        if (version := load(int, document.get("format"), "format", Stored(1))) > FORMAT:
            raise InputError(
                f"{name} is a policy of format {version}, and this provfair reads up to {FORMAT}. Upgrade it."
            )
        engine = upgraded(document) if version == 1 else Engine(load(PolicyRecord, document))
    except DamagedError as error:
        raise InputError(f"{name} is damaged: {error}. Restore it, or fit again.") from None
    if (head := _CHECKED.match(content)) and int(head[1]) != zlib.crc32(content[head.end() :].rstrip()):
        raise InputError(
            f"{name} has changed since it was saved. Restore it or, if you edited it, set its crc32 to null."
        )
    return engine


def content_of(source: Input) -> bytes:
    try:
        with source.open() as file:
            content = b"".join(
                islice(iter(partial(file.read, _CHUNK_BYTES), b""), MAX_POLICY_BYTES // _CHUNK_BYTES + 1)
            )
    except OSError as error:
        raise InputError(f"Cannot read {source.name}: {error.strerror}.") from error
    if len(content) > MAX_POLICY_BYTES:
        raise InputError(f"{source.name} is past {_LIMIT}.")
    return content


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")
