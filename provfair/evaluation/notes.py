"""What a reader should know about a result: where earlier stages aimed elsewhere, and what was counted."""

import re
from collections.abc import Iterator, Mapping

from provfair.core.spelling import flag_of
from provfair.core.text import count
from provfair.data.attention import Attention
from provfair.data.stages import Aim, Settings, Stage
from provfair.evaluation.context import EvaluationContext
from provfair.metrics.totals import Totals

_USUALLY_TESTED = 0.95  # Any split leaves a few users with a short history and no test item.
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_EXAMPLE_IDS = re.compile(
    rf"(\d (?:user|request)s?\b.*?), such as {_QUOTED}(?:, {_QUOTED})*(?:, …)?(?:,(?= would))?"
)


def without_examples(note: str) -> str:
    """Results are handed to other people, so they quote no user or request. A stored run's notes may.

    >>> without_examples("There is no count for 3 users, such as 'ann', 'bo', …, so they count for nothing.")
    'There is no count for 3 users, so they count for nothing.'
    """
    return _EXAMPLE_IDS.sub(r"\1", note)


def stage_notes(context: EvaluationContext, plain: bool) -> Iterator[str]:
    """`plain` lists are those from before re-ranking."""
    for stage in context.run.stages:
        if stage.is_reading:
            yield from map(without_examples, stage.notes)
        elif stage.name in ("upsample", "train") or (stage.name == "rerank" and not plain):
            for name, earlier, now in dict.fromkeys(_settings(stage, context)):
                if earlier != now:
                    flag = flag_of(name)
                    yield f"{stage.name} aimed at {flag} {earlier}; these metrics are for {flag} {now}."


def _settings(stage: Stage, context: EvaluationContext) -> Iterator[tuple[str, str, str]]:
    """Each option's name, with the value that the stage aimed at and the one that is measured."""
    ours = {groups.by: Aim.of(groups, target) for groups, target in context.pairs}
    theirs = {aim.by: aim for aim in stage.aims}
    # Only re-ranking can aim at several attributes, so one of them is enough for the other stages.
    covered = [by in theirs for by in ours]
    if theirs and not (all(covered) if stage.name == "rerank" else any(covered)):
        yield "by", " and ".join(theirs), " and ".join(ours)
    for by, aim in theirs.items():
        if by in ours and not _same_shares(aim.target_shares, ours[by].target_shares):
            prefix = f"{by}:" if len(ours) > 1 else ""
            other_data = " of other data" if aim.target == ours[by].target else ""
            yield "target", f"{prefix}{aim.target}{other_data}", f"{prefix}{ours[by].target}"
        yield "credit", aim.credit or context.groups.credit, context.groups.credit
    if stage.name == "rerank":
        yield "k", str(stage.k), str(context.k)
    aimed_at = Settings.of([stage]).attention
    if stage.name == "rerank" or aimed_at:
        yield "attention", Attention.of(aimed_at).text, context.attention.text


def _same_shares(ours: Mapping[str, float] | None, theirs: Mapping[str, float] | None) -> bool:
    if ours is None or theirs is None:  # A stage without a target cannot have missed it.
        return True
    return ours.keys() == theirs.keys() and all(abs(ours[name] - theirs[name]) < 1e-9 for name in ours)


def count_notes(totals: Totals, with_accuracy: bool = True) -> Iterator[str]:
    counts, k, log = totals.counts, totals.inputs.k, totals.inputs.log
    if log.by_row:  # An impression is not a whole list, so it is neither short nor scored.
        counts = counts | dict.fromkeys(("short_lists", "users_without_baseline"), 0)
    if log.by_row or not with_accuracy:
        counts = counts | dict.fromkeys(("test_users", "test_users_without_list"), 0)
    user = "list" if log.people else "user"
    if counts["short_lists"]:
        empty = f", {counts['empty_lists']:,} of them none at all" if counts["empty_lists"] else ""
        yield f"{count(counts['short_lists'], 'list')} had fewer than {k} items{empty}."
    if counts["cut_slots"] and (log.repeats_users or log.people or log.unit != "user"):
        yield f"{count(counts['cut_slots'], 'row')} stood past position {k}, and got no exposure."
    if counts["seen_slots"]:
        yield f"{count(counts['seen_slots'], 'slot')} held an item from the user's training interactions."
    tested = counts["test_users"] - counts["test_users_without_list"]
    if counts["test_users"] and tested < _USUALLY_TESTED * counts["users"]:
        yield (
            f"Exposure is over {count(counts['users'], 'list')}, "
            f"and accuracy over {count(counts['test_users'], user)} with test items."
        )
    if counts["test_users_without_list"]:
        yield (
            f"{counts['test_users_without_list']:,} of {count(counts['test_users'], user)} with test items "
            f"{'were missing or empty' if log.people else 'had no list'}, and scored 0."
        )
    if counts["excluded_slots"]:
        yield f"{count(counts['excluded_slots'], 'slot')} held an excluded item. Its exposure still counts."
    if 0 < counts["users_without_baseline"] < counts["users"]:
        yield (
            f"{counts['users_without_baseline']:,} of {count(counts['users'], user)} had no list in the "
            "baseline, so rbo and lists_mostly_changed leave them out."
        )
