"""A policy's status in sentences."""

from collections.abc import Iterator

from provfair.core.spelling import key_of
from provfair.core.text import count, quoted, sample
from provfair.core.units import POINTS, share
from provfair.serving.document import Document

_GROUPS_SHOWN = 8


def summary(status: Document, most_groups: int = _GROUPS_SHOWN) -> Iterator[str]:
    """What was delivered in all of the policy's requests, those before it was last saved included."""
    for own in status["constraints"]:
        if own["kind"] == "shares":
            yield from _shares(own, most_groups)
        elif own["kind"] == "max_gini":
            if own["delivered"] is not None:
                yield f"Provider Gini {own['delivered']:.4f}, against at most {own['limit']:g}."
        else:
            members = count(own["members"], "item" if own["kind"] == "item_cap" else "provider")
            early = f", and too early to tell for {own['too_early']:,}" if own["too_early"] else ""
            yield f"{_title(own)}: met for {own['met']:,} of {members}{early}."


def _shares(own: Document, most_groups: int) -> Iterator[str]:
    if own["delta_e"] is None:
        return
    gap, miss = POINTS.text(own["delta_e"]), POINTS.text(own["miss"])
    beyond = f", of which {miss} is past the bounds" * (miss != gap)
    yield f"By {own['name']}, ΔE is {gap}{beyond}."
    # The smaller of two groups says it all. Of more, the one with least of its target comes first.
    groups = list(own["groups"].items())
    groups.sort(key=lambda pair: pair[1]["target"] if len(own["groups"]) == 2 else _part_of_target(pair[1]))
    for label, group in groups[:most_groups]:
        yield f"{label}: exposure {share(group['delivered'])}, target {share(group['target'])}"


def _part_of_target(group: Document) -> float:
    return float(group["delivered"] / group["target"]) if group["target"] else float("inf")


def notes(status: Document) -> Iterator[str]:
    for own in status["constraints"]:
        if own["out_of_reach"]:
            whom = "" if own["kind"] == "max_gini" else f" for {sample(own['out_of_reach'])}"
            yield f"{_title(own)} is out of reach{whom}. Give each request more candidates."
    if status["unknown_shown"]:
        yield (
            f"{count(status['unknown_shown'], 'slot')} went to items that the policy does not know, and that "
            "count for no group or provider. Add them to its catalog."
        )


def _title(own: Document) -> str:
    if own["kind"] == "shares":
        return f"The target by {quoted(own['name'])}"
    return f"{key_of(own['kind'])} {own['name']}"
