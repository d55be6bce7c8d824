"""A policy's status in sentences."""

from collections.abc import Iterator

from provfair.core.spelling import key_of
from provfair.core.text import count, quoted, sample
from provfair.core.units import POINTS, share
from provfair.data.fields import Document

_GROUPS_SHOWN = 8
_LEAST_UNAVAILABLE = 0.001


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
        yield f"{label}: exposure {share(group['delivered'])}, target {share(group['target'])}"


def _part_of_target(group: Document) -> float:
    return float(group["delivered"] / group["target"]) if group["target"] else float("inf")


def notes(status: Document) -> Iterator[str]:
    for constraint in status["constraints"]:
        if constraint["out_of_reach"]:
            whom = "" if constraint["kind"] == "max_gini" else f" for {sample(constraint['out_of_reach'])}"
            yield f"{_title(constraint)} is out of reach{whom}. Give each request more candidates."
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
