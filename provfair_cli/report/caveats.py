"""What a reader must know before relying on the verdict."""

from collections.abc import Iterable, Iterator

from provfair.core.text import count
from provfair.evaluation.evaluation import Evaluation
from provfair_cli.render import findings
from provfair_cli.render.evaluation import notes_of
from provfair_cli.render.units import POINTS, in_words, share
from provfair_cli.render.verdict import undecided
from provfair_cli.report.words import phrase, sentence, untyped

NOT_A_JUDGEMENT = (
    "This compares exposure with a target. It does not say that the target, the labels or the catalog are "
    "themselves fair, or that any law is met."
)
NOT_A_DEBT = "This says what the lists showed. It does not say what any provider is owed."
_NOTES_SHOWN = 4


def evaluation_caveats(evaluation: Evaluation) -> Iterator[str]:
    yield from findings.caveats(evaluation)
    for own in evaluation.by_attribute() if evaluation.by else ():
        yield from _unlabelled(own)
        if own.group:
            yield f"By {own.by}, only the gap of “{own.group}” is judged."
    yield from _slices(evaluation)
    if unit := next((own.interval_unit for own in evaluation.inputs if own.interval_unit != "user"), None):
        yield (
            f"No user is named, so each {unit} counts as independent. If the same people were shown many, "
            "chance plays a larger part than is allowed for here."
        )
    outages = [own for result in evaluation.results for own in (result.outage, result.vanished) if own]
    notes = notes_of(evaluation.results, with_reasons=False)
    yield from note_caveats(sorted(notes, key=lambda note: not any(own in note for own in outages)))
    yield NOT_A_JUDGEMENT if evaluation.by else NOT_A_DEBT


def unlabelled_caveat(by: str, part: float) -> str:
    return f"{share(part)} of the exposure goes to items of unknown {by}, which the groups' shares leave out."


def note_caveats(notes: Iterable[str]) -> Iterator[str]:
    """The notes as far as they are in plain words. The appendix has them whole."""
    plain = [untyped(note) for note in notes]
    shown = list(filter(None, plain))[:_NOTES_SHOWN]
    yield from shown
    if rest := len(plain) - len(shown):
        yield f"The appendix has {count(rest, 'technical note')} on how the lists were made or measured."


def _unlabelled(evaluation: Evaluation) -> Iterator[str]:
    result = max(evaluation.inputs, key=lambda own: own.metrics["unlabelled_exposure"] or 0)
    if not (part := result.metrics["unlabelled_exposure"]):
        return
    text = unlabelled_caveat(evaluation.by, part)
    best, worst = result.metrics["delta_e_best"], result.metrics["delta_e_worst"]
    if best is not None and worst is not None:
        span = " to ".join(dict.fromkeys(map(POINTS.figure, (best, worst))))
        text += f" Were all such items in any one group, the widest gap would be {span} percentage points."
    yield sentence(f"in {result.name}, {text}" if len(evaluation.inputs) > 1 else text)


def _slices(evaluation: Evaluation) -> Iterator[str]:
    gate = evaluation.gate
    if gate is None or not any(result.slices for result in evaluation.inputs):
        return
    if n_small := len(gate.undecided):
        yield (
            f"{n_small:,} of {count(len(gate.slice_checks), 'check')} on parts of the log had too little "
            "data to tell. They do not count as failures."
        )
        yield from map(in_words, undecided(evaluation, lambda check: f"“{phrase(check.rule.metric)}”"))
    if n_whole := len({check.rule for check in gate.checks if not check.rule.definition.sliced}):
        yield f"{count(n_whole, 'rule')} could be checked only on the log as a whole."
