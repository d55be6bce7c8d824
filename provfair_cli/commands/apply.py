import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, cast

from provfair.api import apply as library
from provfair.api.common import check_policy_path
from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_LINE_BYTES
from provfair.core.options import Option, PathText
from provfair.core.progress import silent
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.files.atomic import check_output
from provfair.files.source import Input, Source, as_input, name_of
from provfair.io.tables.options import TABLE_ENDINGS, write_table
from provfair.serving import Policy, lines
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import command
from provfair_cli.common.process import HeldSignals
from provfair_cli.common.streams import (
    Paths,
    binary_output,
    checked_sources,
    ending_of,
    is_file,
    refuse_endings,
)

EXAMPLES = {
    "Serve a table of requests, and keep the new prices": (
        "provfair apply policy.json tomorrow.csv --save-policy policy.json -o served.csv"
    ),
    "Answer JSON lines as they arrive": (
        """echo '{"items": ["a", "b"], "scores": [0.9, 0.4]}' | provfair apply policy.json"""
    ),
}
_ONLY_FOR_TABLES = ("train", "sortable_scores", "layout", "missing_scores", "dates", "in_memory", "scratch")


@command(
    library.apply,
    argument="POLICY [REQUESTS]...",
    examples=EXAMPLES,
    common=("output", "save_policy", "frozen", "holdout", "json_lines"),
)
def apply(
    messages: Messages,
    paths: Paths,
    output: Annotated[
        PathText | None,
        Option("Save the lists as .csv, .tsv or .parquet, or the answers to JSON lines.", section="Output"),
    ] = None,
    json_lines: Annotated[
        bool, Option("Answer each line of the input, even if the first is no request.")
    ] = False,
    **options: Any,
) -> None:
    """Serve REQUESTS with a POLICY from `rerank --save-policy`, whose prices keep steering.

    A table of scores gives a CSV of user,item,rank,score and each request's own columns, such as its time.
    JSON lines, such as {"items": [...], "scores": [...]}, are each answered as they arrive.
    """
    if not 1 <= len(paths) <= 2 or not is_file(policy_path := paths[0]):
        raise OptionError("Name the policy's file, and then one file of requests or none to read a pipe.")
    saved = options.pop("save_policy", None)
    if saved is not None:
        check_policy_path(saved)
    (source,) = checked_sources(paths[1:] or [None], options, output, saved)
    if is_file(output):
        check_output(output, [policy_path])
    policy = Policy.load(policy_path, not options.pop("frozen", False), options.pop("holdout", 0))
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="default"))
        warnings.showwarning = lambda message, *_, **__: messages.say_always(f"Warning: {message}", "yellow")
        wants_table = ending_of(output) in TABLE_ENDINGS
        if json_lines and wants_table:
            raise OptionError(
                f"JSON lines are answered in JSON, so {output} would mislead. End it in .jsonl."
            )
        requests = as_input(source) if wants_table else _recognised(source, json_lines, stack)
        if not isinstance(requests, Input):
            _answer(policy, requests, output, saved, options, messages)
        else:
            _serve_table(policy, requests, output, saved, options, messages)


def _recognised(source: Source, json_lines: bool, stack: ExitStack) -> Input | Iterator[bytes]:
    """The lines of an input that holds messages. Any other is returned whole, for the table reader."""
    name, stream = name_of(source), sys.stdin.buffer
    if isinstance(source, str):
        if Path(source).is_dir() and not json_lines:
            return as_input(source)
        try:
            stream = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    if json_lines:
        return lines.read_lines(stream)
    head = first = stream.readline(MAX_LINE_BYTES)
    while first.isspace() and len(head) < 100:
        head += (first := stream.readline(MAX_LINE_BYTES))
    if lines.is_message(first):
        return chain([first], lines.read_lines(stream))
    if isinstance(source, str) and Path(source).is_file():
        return as_input(source)
    rest = as_input(stream).content if not head or cast(BufferedReader, stream).peek(1) else b""
    return Input(name, head + cast(bytes, rest))


def _serve_table(
    policy: Policy,
    source: Input,
    output: str | None,
    saved: str | None,
    options: dict[str, Any],
    messages: Messages,
) -> None:
    refuse_endings(output, (".npz", ".html", ".json", ".jsonl", ".md"), "End it in .csv, .tsv or .parquet.")
    with messages.progress() as progress:
        reader = library.reader_for(options, progress)
        served = library.serve(policy, source, reader, options.get("sortable_scores", False))
    messages.summarize(served.run.stages)
    with HeldSignals() as signals:
        with binary_output(output) as file:
            write_table(served.blocks(), file, TABLE_ENDINGS.get(ending_of(output), "csv"))
            signals.hold()  # Once the lists are out, the policy must be saved with them.
        if is_file(output):
            messages.say(f"Saved the lists as {output}.")
        _finish(policy, saved, messages)


def _answer(
    policy: Policy,
    requests: Iterator[bytes],
    output: str | None,
    saved: str | None,
    options: dict[str, Any],
    messages: Messages,
) -> None:
    refuse_endings(output, (".npz", ".html", ".md"), "End it in .jsonl.")
    reads_tables = not options.keys().isdisjoint(("providers", "exclude", "targets", "eligible"))
    for name in (
        name for name in options if name in _ONLY_FOR_TABLES or not (reads_tables or name == "slice")
    ):
        raise OptionError(f"{option(name)} applies to a table of requests, and these are JSON lines.")
    messages.summarize(library.update_catalog(policy, library.reader_for(options, silent)))
    n_lines, n_errors, first_error, stop = 0, 0, "", None
    # Answers on a pipe were served however it ends. Those in a file were served once the file is complete.
    is_served = is_pipe = not is_file(output) or (Path(output).exists() and not Path(output).is_file())
    with HeldSignals() as signals:
        try:
            with binary_output(output) as file:
                try:
                    for line in requests:
                        signals.hold()  # or the saved state could hold half of a request
                        reply, n_lines = lines.answer(policy, line), n_lines + 1
                        if is_pipe:  # A reader that has stalled must not keep the command from stopping.
                            signals.release()
                        file.write(lines.encoded(reply))
                        file.flush()
                        signals.release()
                        if "error" in reply:
                            n_errors = n_errors + 1
                            first_error = first_error or f"line {n_lines}: {reply['error']}"
                except KeyboardInterrupt as interrupt:
                    if is_pipe:
                        raise
                    stop = interrupt
                signals.hold()
            is_served = True
            messages.say(f"Answered {count(n_lines, 'line')}.")
        finally:
            if is_served:
                signals.hold()
                _finish(policy, saved, messages)
    if stop:
        raise stop
    if n_errors and n_errors == n_lines:
        raise InputError(f"No line could be served. The first error was on {first_error}")
    if n_errors:
        messages.say_always(f"{count(n_errors, 'line')} got an error. The first was {first_error}", "yellow")


def _finish(policy: Policy, saved: str | None, messages: Messages) -> None:
    if saved is not None:
        policy.save(saved)
    status = policy.status()
    messages.say(f"The policy has now served {count(status['requests'], 'request')}.")
    messages.tell(lines.summary(status, most_groups=1), lines.summary(status))
    for line in lines.notes(status):
        messages.note(line)
    if saved is not None:
        messages.say(f"Saved the policy as {saved}.")
