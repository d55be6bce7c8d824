"""What a reader must know before relying on a report: its caveats, its method and its inputs."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from typing import Any

from provfair import __version__
from provfair.core.errors import OptionError
from provfair.core.options import each
from provfair.core.text import count, quoted
from provfair.core.units import POINTS, in_words, share
from provfair.data.attention import Attention
from provfair.data.groups import Credit
from provfair.data.run import Stage
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.findings import Priority
from provfair.evaluation.summary import Summary
from provfair.files.digests import FOLDER_COMMAND, Digest, Digests
from provfair.files.source import Input, name_of
from provfair.metrics.registry import METRICS
from provfair.pages.page import Heading, Line, Verbatim
from provfair.pages.verdict import undecided
from provfair.pipeline.plan import pipeline_command
from provfair.report.document import Block, Entries, Entry, Section, day_in_words, listed, sentence

_TARGETS = {
    "policy": "the share that the policy aims at",
    "slices": "set for each slice, such as a market, and the overall one is their mean",
    "catalog": "its share of the catalog",
    "equal": "an equal share",
    "interactions": "its share of past interactions",
}
_CREDIT = {
    "item": "An item's exposure is split evenly among its labelled providers, and a group's share is its "
    "total over all lists, out of all groups' total.",
    "provider": "Every labelled provider of an item gets the item's whole exposure, and a group's share is "
    "the average of its shares in each list.",
}

_ROLES = {
    "providers": "providers",
    "attributes": "providers' groups",
    "train": "past interactions",
    "test": "interactions for testing accuracy",
    "baseline": "recommendations to compare with",
    "clicks": "clicks",
    "policy": "the policy that sets the targets and limits",
    "traffic": "each user's traffic",
    "exclude": "excluded items",
    "targets": "each slice's targets",
    "eligible": "the items that each slice can show",
}
_FIRST_STAGES = ("prepare", "synth", "read")

NOT_A_JUDGEMENT = (
    "This compares exposure with a target. It does not say that the target, the labels or the catalog are "
    "themselves fair, or that any law is met."
)
NOT_A_DEBT = "This says what the lists showed. It does not say what any provider is owed."
_NOTES_SHOWN = 4
_TYPED = re.compile(
    "|".join([r"(?<![\w-])(--[a-z]|-k\b)|`|\brbo\b", *(key for key in METRICS if "_" in key)])
)


def introduction(k: int, targets: Mapping[str, str]) -> str:
    """`targets` has the name of each attribute's target."""
    text = (
        "A provider is whoever makes or sells an item. Exposure is the attention that items can get from "
        f"their places in the top {k} of each list of recommendations."
    )
    words = {by: _TARGETS.get(name, "a share that was set by hand") for by, name in targets.items() if by}
    if len(distinct := set(words.values())) <= 1:
        return " ".join([text, *(f"Each group's target is {target}." for target in distinct)])
    return (
        f"{text} Each group's target is {', and '.join(f'{target} by {by}' for by, target in words.items())}."
    )


def method_lines(attention: Attention, credit: Credit, has_traffic: bool) -> list[Line]:
    traffic = " Each user's list counts once for each of their requests." if has_traffic else ""
    return [
        Line(f"{_attention(attention)} A short list hands out less than a full one.{traffic}"),
        Line(f"{_CREDIT[credit]} A gap is a share minus its target: 4% against 5% is 1 percentage point."),
    ]


def _attention(attention: Attention) -> str:
    if attention.kind == "log":
        return (
            "A higher place counts for more: the third counts half as much as the first, and the seventh a "
            "third as much."
        )
    if attention.kind == "uniform":
        return "Every place of a list gets the same exposure."
    if attention.kind == "geometric":
        return f"Each place gets {attention.numbers[0] * 100:g}% of the exposure of the place before it."
    return f"The places of a list get exposure in proportion to {attention.text.replace(',', ', ')}."


def _now() -> datetime:
    """SOURCE_DATE_EPOCH fixes it, so that the same inputs give the same bytes."""
    if not (seconds := os.environ.get("SOURCE_DATE_EPOCH")):
        return datetime.now(UTC)
    try:
        return datetime.fromtimestamp(int(seconds), UTC)
    except (ValueError, OverflowError, OSError) as error:
        raise OptionError(
            f"SOURCE_DATE_EPOCH is {quoted(seconds)}. Set it to a whole number of seconds since 1970."
        ) from error


@dataclass(frozen=True)
class Provenance:
    """`roles` says what each input holds, by its name. `is_late` if they were hashed after they were read."""

    command: str
    roles: Mapping[str, Sequence[str]] = field(default_factory=dict)
    is_late: bool = False
    digests: Digests = field(default_factory=Digests)
    time: datetime = field(default_factory=_now)

    @classmethod
    def of_command(cls, command: str, names: Sequence[str], options: Mapping[str, Any]) -> "Provenance":
        """Of a command that is about to read these inputs, which are added to `digests` as it opens them."""
        roles = {name: ["recommendations"] for name in names}
        for name, role in _ROLES.items():
            for source in each(options.get(name)):
                roles.setdefault(name_of(source), []).append(role)
        return cls(command, roles)

    @classmethod
    def of_files(cls, paths: Iterable[str], command: str) -> "Provenance":
        """Of a result that was measured earlier. A pipe, or a file that has gone, is left out."""
        provenance = cls(command, is_late=True)
        for path in map(Path, paths):
            if path.is_file() or path.is_dir():
                provenance.digests.add(Input(str(path), path))
        return provenance

    @property
    def facts(self) -> dict[str, str]:
        return {
            "Date": f"{day_in_words(self.time)}, {self.time:%H:%M} UTC",
            "Made by": f"provfair {__version__}",
        }

    def inputs(self, stages: Mapping[str, Sequence[Stage]]) -> Section:
        digests = sorted(self.digests, key=lambda digest: [*self.roles, digest.name].index(digest.name))
        when = " They were taken when this report was saved." if self.is_late else ""
        text = f"Each file has its SHA-256 fingerprint, which changes if a single byte does.{when}"
        if not self.is_late and any(map(_stored_command, stages.values())):
            text += " A saved run holds the data that it was made from, and the appendix names those files."
        return Section("The files", [Line(text), Entries(list(map(self._entry, digests)))] if digests else [])

    def steps(self, stages: Mapping[str, Sequence[Stage]]) -> Section:
        """`stages` are those of each set of lists, by its name."""
        return Section("How to make this again", [*self._commands(stages), *_summaries(stages)])

    def _entry(self, digest: Digest) -> Entry:
        about = [sentence(listed(roles))] if (roles := self.roles.get(digest.name)) else []
        about += [] if digest.files is None else [f"A folder of {count(digest.files, 'file')}"]
        about.append(count(digest.size, "byte"))
        about += [] if digest.sha256 else ["It has no fingerprint, because it changed while it was in use"]
        return Entry(digest.name, " · ".join(about), code=digest.sha256 or "")

    def _commands(self, stages: Mapping[str, Sequence[Stage]]) -> Iterator[Block]:
        if self.command:  # A result from Python has none.
            yield Verbatim(self.command)
        made = {_stored_command(history): name for name, history in stages.items() if not self.is_late}
        for command, name in made.items():
            if command:
                yield Line(f"The run behind “{name}” records that it was made with:")
                yield Verbatim(command)
        if self.command:
            how = "To check a fingerprint, run sha256sum on the file. For a folder, run this inside it:"
            yield from (Line(how, "faint"), Verbatim(FOLDER_COMMAND))


def _stored_command(stages: Sequence[Stage]) -> str:
    """Empty for a table, and for a run that was made from arrays or by a later version."""
    stored = list(stages)
    while stored and stored[-1].is_reading:
        stored.pop()
    if stored and stored[0].name in _FIRST_STAGES:
        with suppress(OptionError, KeyError):
            return pipeline_command(stored, None)
    return ""


def _summaries(stages: Mapping[str, Sequence[Stage]]) -> Iterator[Block]:
    """Each line once, however many inputs share it."""
    lines = dict.fromkeys(
        line.strip() for history in stages.values() for stage in history for line in stage.summary
    )
    if lines:
        yield Heading("What was read and done")
        yield Entries([Entry("", line) for line in lines])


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
