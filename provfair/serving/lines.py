"""A policy for services and people: requests and answers as JSON lines, and its status in sentences."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Any, BinaryIO

from provfair.core.errors import InputError
from provfair.core.limits import MAX_LINE_BYTES
from provfair.core.spelling import key_of
from provfair.core.text import count, quoted, sample, suggestion
from provfair.core.units import POINTS, share, share_range
from provfair.data.fields import Document
from provfair.data.slices import RARE_BELOW
from provfair.serving.policy import Policy

_ECHOED = ("id", "request", "user", "time")
# Each kind of message, by the key that marks it, with its other keys.
_KINDS = {
    "items": ("scores", "k", "shown", "exclude", "pins", "weight", "slice", "target"),
    "add_item": ("providers", "groups", "slice"),
    "remove_item": ("forget",),
    "sync": ("remove",),
    "status": (),
}
_ALLOWED = {kind: {kind, *others, *_ECHOED} for kind, others in _KINDS.items()}
_EXAMPLE = '{"items": ["a", "b"], "scores": [0.9, 0.4]}'
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode

_GROUPS_SHOWN = 8
_LEAST_UNAVAILABLE = 0.001


def answer(policy: Policy, line: bytes | str) -> Document:
    """The answer to one message. For a bad one it has the key `error`, and the policy is unchanged."""
    echoed: Document = {}
    try:
        message = _parsed(line)
        echoed = _echoed(message)
        return echoed | _result(policy, message)
    except InputError as error:
        return echoed | {"error": str(error)}


def encoded(reply: Document) -> bytes:
    return _encode(reply).encode() + b"\n"


def is_message(line: bytes) -> bool:
    """Whether an input that starts with this line holds messages. If not, it may be a table in JSON."""
    try:
        return not _parsed(line).keys().isdisjoint(_KINDS)
    except InputError:
        return line.lstrip(BOM_UTF8 + b" \t").startswith(b"{") and any(
            f'"{kind}"'.encode() in line for kind in _KINDS
        )


def read_lines(stream: BinaryIO) -> Iterator[bytes]:
    """Each line that is not blank, as soon as it has arrived. One past the limit is cut short."""
    while line := stream.readline(MAX_LINE_BYTES + 1):
        rest = line
        while len(rest) > MAX_LINE_BYTES and not rest.endswith(b"\n"):
            rest = stream.readline(MAX_LINE_BYTES + 1)
        if not line.isspace():
            yield line


def _parsed(line: bytes | str) -> Document:
    if len(line) > MAX_LINE_BYTES:
        raise InputError(f"The line is past the limit of {MAX_LINE_BYTES >> 20} MiB.")
    try:
        message = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The line is not JSON: {error}.") from None
    if not isinstance(message, dict):
        raise InputError(f"A line must hold one object, such as {_EXAMPLE}.")
    return message


def _echoed(message: Document) -> Document:
    echoed = {key: message[key] for key in _ECHOED if key in message}
    for key, value in echoed.items():
        if isinstance(value, list | dict) or (isinstance(value, float) and value - value != 0):
            raise InputError(f"`{key}` must be text or a finite number.")
    return echoed


def _result(policy: Policy, message: dict[str, Any]) -> Document:
    if (kind := next((kind for kind in _KINDS if kind in message), None)) is None:
        raise InputError(f"A request needs `items` and `scores`, as in {_EXAMPLE}.")
    for key in message.keys() - _ALLOWED[kind]:
        raise InputError(f"A line with `{kind}` has no key {quoted(key)}.{suggestion(key, _ALLOWED[kind])}")
    options = {key: message[key] for key in _KINDS[kind] if message.get(key) is not None}
    match kind:
        case "items":
            if "scores" not in options:
                raise InputError(f"A request needs `scores` beside its `items`, as in {_EXAMPLE}.")
            if policy.holdout:
                served = policy.serve(message["items"], user=message.get("user"), **options)
                return {"items": served.items, "arm": served.arm, "changed": served.changed}
            return {"items": policy.rerank(message["items"], **options)}
        case "add_item":
            policy.add_item(message[kind], **options)
            return {"added": message[kind]}
        case "remove_item":
            policy.remove_item(message[kind], **options)
            return {"removed": message[kind]}
        case "sync":
            return {"synced": policy.sync(message[kind], **options)}
    return {"status": policy.status()}


def summary(status: Document, most_groups: int = _GROUPS_SHOWN) -> Iterator[str]:
    """What was delivered in all of the policy's requests, those before it was last saved included."""
    for constraint in status["constraints"]:
        if constraint["kind"] == "shares":
            yield from _shares(constraint, most_groups)
        elif constraint["kind"] == "max_gini":
            if constraint["delivered"] is not None:
                yield f"Provider Gini {constraint['delivered']:.4f}, against at most {constraint['limit']:g}."
        else:
            members = count(constraint["members"], "item" if constraint["kind"] == "item_cap" else "provider")
            early = (
                f", and too early to tell for {constraint['too_early']:,}" if constraint["too_early"] else ""
            )
            yield f"{_title(constraint)}: met for {constraint['met']:,} of {members}{early}."


def _shares(constraint: Document, most_groups: int) -> Iterator[str]:
    if constraint["delta_e"] is None:
        return
    gap, miss = POINTS.text(constraint["delta_e"]), POINTS.text(constraint["miss"])
    beyond = f", of which {miss} is past the bounds" if miss != gap else ""
    yield f"By {constraint['name']}, ΔE is {gap}{beyond}."
    # The smaller of two groups says it all. Of more, the one with least of its target comes first.
    groups = list(constraint["groups"].items())
    groups.sort(
        key=lambda pair: pair[1]["target"] if len(constraint["groups"]) == 2 else _part_of_target(pair[1])
    )
    for label, group in groups[:most_groups]:
        bounds = (group["low"], group["high"]) if "slices" in constraint else (group["target"],) * 2
        yield f"{label}: exposure {share(group['delivered'])}, target {share_range(*bounds)}"
    if (slices := constraint.get("slices")) and slices["common"]:
        worst = slices["worst"][0]
        yield (
            f"{slices['on_target']:,} of {count(slices['common'], 'slice')} with {RARE_BELOW} requests or "
            f"more on target; the worst is {worst['slice']}, {POINTS.text(worst['miss'])} off."
        )


def _part_of_target(group: Document) -> float:
    return float(group["delivered"] / group["target"]) if group["target"] else float("inf")


def notes(status: Document) -> Iterator[str]:
    for constraint in status["constraints"]:
        if constraint["out_of_reach"]:
            whom = "" if constraint["kind"] == "max_gini" else f" for {sample(constraint['out_of_reach'])}"
            yield f"{_title(constraint)} is out of reach{whom}. Give each request more candidates."
        if names := constraint.get("slices", {}).get("out_of_reach"):
            yield f"{_title(constraint)} is out of reach in {count(len(names), 'slice')}: {sample(names)}."
    for constraint in status["constraints"]:
        parts = {f" for {quoted(label)}": group for label, group in constraint.get("groups", {}).items()}
        for whom, part in (parts or {"": constraint}).items():
            if (part.get("unavailable") or 0) >= _LEAST_UNAVAILABLE:
                yield (
                    f"{_title(constraint)} was short of candidates{whom}: {share(part['unavailable'])} of "
                    "the exposure could not be supplied, and is not repaid."
                )
    if not status["same_catalog"]:
        yield "The replicas' catalogs differ. Give every change to each of them."
    if status["unknown_shown"]:
        yield (
            f"{count(status['unknown_shown'], 'slot')} went to items that the policy does not know, and that "
            "count for no group or provider. Add them to its catalog."
        )


def _title(constraint: Document) -> str:
    if constraint["kind"] == "shares":
        return f"The target by {quoted(constraint['name'])}"
    return f"{key_of(constraint['kind'])} {constraint['name']}"
