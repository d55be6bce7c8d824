"""When a report was made, from which bytes, and how to make it again."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from provfair import __version__
from provfair.core.errors import OptionError
from provfair.core.options import each
from provfair.core.text import count, quoted
from provfair.data.stages import Stage
from provfair.files.digests import FOLDER_COMMAND, Digest, Digests
from provfair.files.source import Input, name_of
from provfair.pipeline.shell import pipeline_command
from provfair_cli.render.page import Heading, Line, Verbatim
from provfair_cli.report.document import Block, Entries, Entry, Section
from provfair_cli.report.words import day_in_words, listed, sentence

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
}
_FIRST_STAGES = ("prepare", "synth", "read")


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
        yield Verbatim(self.command)
        made = {_stored_command(history): name for name, history in stages.items() if not self.is_late}
        for command, name in made.items():
            if command:
                yield Line(f"The run behind “{name}” records that it was made with:")
                yield Verbatim(command)
        yield Line(
            "To check a fingerprint, run sha256sum on the file. For a folder, run this inside it:", "faint"
        )
        yield Verbatim(FOLDER_COMMAND)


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
