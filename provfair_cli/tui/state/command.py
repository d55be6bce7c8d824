"""The shell command that gives the results on screen, in lines that fit the screen and can be pasted."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from rich.cells import cell_len

from provfair.core.options import parameters
from provfair.data.stages import Stage
from provfair.explanations.explain import explain
from provfair.pipeline.shell import stage_commands
from provfair.pipeline.stages import declared_options
from provfair_cli.tui.state.plan import EditablePlan

_BEFORE = "\0"  # stands for the file of the lists before, since no word can hold it
_INDENT, _PIPE, _CONTINUED = " " * 6, "  | ", " \\"
_FILE_WIDTH = 100


@dataclass(frozen=True)
class Script:
    """Pipelines of commands, each as its words. With two, the first writes the lists before."""

    pipelines: Sequence[Sequence[Sequence[str]]]

    @classmethod
    def of(cls, plan: EditablePlan, other_model: EditablePlan | None, suffix: Sequence[str] = ()) -> "Script":
        *steps, measure = plan.steps()
        options, pipelines = dict(plan.measuring_beside(other_model)), []
        if other_model is not None:
            earlier = other_model.steps()[:-1]
            if not earlier and "rerank" in plan.stored:  # as a baseline, the file would give its final lists
                earlier = [Stage("train", other_model["train"])]
            if earlier:
                pipelines.append(earlier)
            options["baseline"] = _BEFORE if earlier else plan.path
        pipelines.append([*steps, replace(measure, options=options)])
        return cls(
            [[[*shlex.split(line), *suffix] for line in stage_commands(p, plan.path)] for p in pipelines]
        )

    def explaining(self, provider: str) -> "Script":
        """With `explain` in place of `evaluate`, and without the options that only `evaluate` has."""
        *pipelines, (*commands, last) = self.pipelines
        dropped = {p.flag for p in declared_options("evaluate")} - {p.flag for p in parameters(explain)}
        chunks = [
            chunk
            for chunk in _chunks(last[2:])
            if chunk[0].replace("--no-", "--").partition("=")[0] not in dropped
        ]
        words = ["provfair", "explain", *chain(*chunks), f"--provider={provider}"]
        return Script([*pipelines, [*commands, words]])

    def text(self, width: int | None = None) -> str:
        """Lines break between options. Given a `width`, a word that is longer than a line is broken too."""
        pipelines = [
            f"{_CONTINUED}\n".join(
                _command(words, _PIPE if place else "", width) for place, words in enumerate(commands)
            )
            for commands in self.pipelines
        ]
        if len(pipelines) > 1:
            pipelines[0] = f'before=$(mktemp)\n{pipelines[0]}{_CONTINUED}\n  > "$before"'
        return "\n".join(pipelines)


def _command(words: Sequence[str], lead: str, width: int | None) -> str:
    room = (width or _FILE_WIDTH) - len(_CONTINUED)
    text = lead + " ".join(words[:2])
    for chunk in _chunks(words[2:]):
        is_short = cell_len(_INDENT + " ".join(map(_quoted, chunk))) <= room
        for part in [chunk] if is_short else ([word] for word in chunk):
            joined = " ".join(map(_quoted, part))
            if cell_len(f"{text.rpartition(chr(10))[2]} {joined}") <= room:
                text += f" {joined}"
            else:
                pieces = [joined] if is_short or width is None else _pieces(part[0], room - len(_INDENT))
                text += f"{_CONTINUED}\n{_INDENT}" + "\\\n".join(pieces)
    return text


def _chunks(words: Sequence[str]) -> list[list[str]]:
    """Each option with its value."""
    chunks: list[list[str]] = []
    for word in words:
        if word.startswith("-") or not chunks:
            chunks.append([])
        chunks[-1].append(word)
    return chunks


def _pieces(word: str, room: int) -> Iterator[str]:
    """Each is quoted by itself, and the shell joins them again."""
    piece = ""
    for letter in word:
        if piece and cell_len(_quoted(piece + letter)) > room:
            yield _quoted(piece)
            piece = ""
        piece += letter
    yield _quoted(piece)


def _quoted(word: str) -> str:
    return '"$before"' if word == _BEFORE else shlex.quote(word)
