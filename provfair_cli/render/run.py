"""A run's description, or a policy's status, as a page."""

from collections.abc import Iterator, Mapping
from typing import Any

from provfair.core.spelling import flag_of
from provfair.core.units import PERCENT, share
from provfair.pages.page import Cell, Element, Heading, Line, Page, PageTable, number

_COUNTS = {
    "users": "Users",
    "items": "Catalog items",
    "labelled_items": "Labelled items",
    "excluded": "Excluded items",
    "providers": "Providers",
    "requests": "Requests",
    "interactions": "Interactions",
    "train": "  for training",
    "validation": "  for validation",
    "test": "  for testing",
    "added": "Upsampled pairs",
    "factors": "Factors",
}
_STATUS_SHARES = ("target", "delivered", "recent", "unavailable")
_SHARES = ("relevance", "visibility", "exposure")


def run_page(description: Mapping[str, Any], with_stages: bool = True) -> Page:
    counts = {label: description[key] for key, label in _COUNTS.items()}
    counts["Requests"] = counts["Requests"] and round(counts["Requests"])
    counts |= {"Scored candidates": (description["candidates"] or {}).get("rows")}
    counts |= {"Re-ranked lists": (description["lists"] or {}).get("users")}
    rows = [[Cell(label), Cell(number(value))] for label, value in counts.items() if value]
    page: list[Element] = [PageTable(["Run", "Count"], rows)]
    for by, attribute in description["attributes"].items():
        groups = attribute["groups"]
        columns = [column.capitalize() for column in next(iter(groups.values()))]
        rows = [[Cell(name), *(Cell(_figure(v)) for v in row.values())] for name, row in groups.items()]
        page.append(PageTable([f"By {by}", *columns], rows))
    if with_stages:
        for index, stage in enumerate(description["stages"], 1):
            page += _stage_elements(index, stage)
    if "diagnostics" in description:
        page += _diagnostics_elements(description["diagnostics"])
    return page


def status_page(status: Mapping[str, Any]) -> Page:
    """What a policy, or its replicas together, have delivered."""
    from provfair.serving import lines

    counts = {
        key.capitalize(): status[key] for key in ("replicas", "requests", "items", "removed", "providers")
    }
    page: list[Element] = [
        PageTable(
            ["Policy", "Count"],
            [[Cell(label), Cell(number(n))] for label, n in counts.items() if n or label == "Requests"],
        )
    ]
    for constraint in (constraint for constraint in status["constraints"] if "groups" in constraint):
        rows = [
            [Cell(name), *(Cell(share(group[key])) for key in _STATUS_SHARES)]
            for name, group in constraint["groups"].items()
        ]
        page.append(PageTable([f"By {constraint['name']}", *map(str.capitalize, _STATUS_SHARES)], rows))
    page += map(Line, lines.summary(dict(status), most_groups=0))
    return [*page, *(Line(f"Note: {note}", "warning") for note in lines.notes(dict(status)))]


def status_records(status: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A row for each group of a target, and one for each other constraint."""
    records = []
    for constraint in status["constraints"]:
        figures = {key: value for key, value in constraint.items() if not isinstance(value, dict | list)}
        groups = constraint.get("groups", {})
        records += [{**figures, "group": name, **group} for name, group in groups.items()] or [figures]
    return records


def _figure(value: float | None) -> str:
    """A group has counts and shares."""
    return number(value) if isinstance(value, int) else share(value)


def _stage_elements(index: int, stage: Mapping[str, Any]) -> Iterator[Element]:
    yield Heading(f"{index}. {stage['name']}")
    if options := [_spelled(name, value) for name, value in stage["options"].items() if _is_set(value)]:
        yield Line(" ".join(options), "faint")
    yield from (Line(line) for line in stage["summary"])
    yield from (Line(f"Note: {note}", "warning") for note in stage["notes"])


def _is_set(value: object) -> bool:
    return value is not None and value is not False and value != []


def _spelled(name: str, value: object) -> str:
    if isinstance(value, list):
        return " ".join(_spelled(name, member) for member in value)
    if isinstance(value, dict):
        value = ",".join(f"{group}={share}" for group, share in value.items())
    return flag_of(name) if value is True else f"{flag_of(name)} {value}"


def _diagnostics_elements(diagnostics: Mapping[str, Any]) -> Iterator[Element]:
    groups = diagnostics["groups"]
    rows = []
    for key in next(iter(groups.values()), {}):
        label, values = key.replace("_", " ").capitalize(), [row[key] for row in groups.values()]
        summaries = next((value for value in values if isinstance(value, dict)), None)
        if summaries is None:
            rows.append([Cell(label), *(Cell(number(value)) for value in values)])
            continue
        rows.append([Cell(label), *(Cell("") for _ in values)])
        text = _small_share if key.startswith(_SHARES) else number
        for statistic in summaries:
            cells = (Cell(text((value or {}).get(statistic))) for value in values)
            rows.append([Cell(f"  {statistic.replace('_', ' ')}"), *cells])
    yield PageTable(["Diagnostics", *groups], rows)
    yield from (Line(note, "faint") for note in diagnostics["notes"])


def _small_share(value: float | None) -> str:
    """One provider's share of the exposure can be a few millionths."""
    return PERCENT.text(value, extra=2)
