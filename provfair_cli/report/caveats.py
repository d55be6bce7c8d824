"""What a reader must know before relying on the verdict."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from provfair.core.text import count
from provfair.core.units import POINTS, in_words, share
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.findings import Priority
from provfair.evaluation.summary import Summary
from provfair.metrics.registry import METRICS
from provfair_cli.render.verdict import undecided
from provfair_cli.report.words import sentence

NOT_A_JUDGEMENT = (
    "This compares exposure with a target. It does not say that the target, the labels or the catalog are "
    "themselves fair, or that any law is met."
)
NOT_A_DEBT = "This says what the lists showed. It does not say what any provider is owed."
_NOTES_SHOWN = 4
_TYPED = re.compile(
    "|".join([r"(?<![\w-])(--[a-z]|-k\b)|`|\brbo\b", *(key for key in METRICS if "_" in key)])
)


def evaluation_caveats(summary: Summary) -> Iterator[str]:
    evaluation = summary.evaluation
    yield from (finding.text for finding in summary.findings_of(Priority.CAVEAT))
    for attribute in summary.attributes:
        yield from _unlabelled(attribute)
        if attribute.group:
            yield f"By {attribute.by}, only the gap of “{attribute.group}” is judged."
    yield from _slice_caveats(summary)
    if units := [result.interval_unit for result in evaluation.inputs if result.interval_unit != "user"]:
        yield (
            f"No user is named, so each {units[0]} counts as independent. If the same people were shown "
            "many, chance plays a larger part than is allowed for here."
        )
    outages = [text for result in evaluation.results for text in (result.outage, result.vanished) if text]
    notes = summary.notes(with_reasons=False)
    yield from note_caveats(sorted(notes, key=lambda note: not any(outage in note for outage in outages)))
    yield NOT_A_JUDGEMENT if evaluation.by else NOT_A_DEBT


def unlabelled_caveat(by: str, part: float) -> str:
    return f"{share(part)} of the exposure goes to items of unknown {by}, which the groups' shares leave out."


def note_caveats(notes: Iterable[str]) -> Iterator[str]:
    """The notes as far as they are in plain words. The appendix has them whole."""
    plain = [_plain_start(note) for note in notes]
    shown = list(filter(None, plain))[:_NOTES_SHOWN]
    yield from shown
    if rest := len(plain) - len(shown):
        yield f"The appendix has {count(rest, 'technical note')} on how the lists were made or measured."


def _unlabelled(evaluation: Evaluation) -> Iterator[str]:
    result = max(evaluation.inputs, key=lambda result: result.metrics["unlabelled_exposure"] or 0)
    if not (part := result.metrics["unlabelled_exposure"]):
        return
    text = unlabelled_caveat(evaluation.by, part)
    best, worst = result.metrics["delta_e_best"], result.metrics["delta_e_worst"]
    if best is not None and worst is not None:
        span = " to ".join(dict.fromkeys(map(POINTS.figure, (best, worst))))
        text += f" Were all such items in any one group, the widest gap would be {span} percentage points."
    yield sentence(f"in {result.name}, {text}" if len(evaluation.inputs) > 1 else text)


def _slice_caveats(summary: Summary) -> Iterator[str]:
    if n_small := len(summary.undecided):
        yield (
            f"{n_small:,} of {count(len(summary.slice_checks), 'check')} on parts of the log had too little "
            "data to tell. They do not count as failures."
        )
        yield from map(in_words, undecided(summary, lambda check: f"“{check.rule.definition.subject}”"))
    if summary.total_only:
        yield f"{count(len(summary.total_only), 'rule')} could be checked only on the log as a whole."


def _plain_start(note: str) -> str:
    """The sentences before the first that names an option or a metric. Run files store notes as finished
    text.

    >>> _plain_start("3 rows have no time. Name it with --column.")
    '3 rows have no time.'
    """
    return " ".join(takewhile(lambda text: not _TYPED.search(text), re.split(r"(?<=\.) ", note)))
