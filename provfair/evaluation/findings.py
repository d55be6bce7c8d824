"""The verdict as plain sentences: who is harmed, what changed, and what the gate does not settle."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from provfair.core.text import count
from provfair.core.units import POINTS, in_words, share
from provfair.data.slices import slice_name
from provfair.data.target import FAR_BELOW
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.experiment import change_text
from provfair.evaluation.result import (
    Difference,
    GroupProviders,
    Result,
    Standing,
    holders_of_half,
    standings,
)
from provfair.evaluation.rules import Reversal
from provfair.evaluation.shifts import Change
from provfair.metrics.estimate import Interval
from provfair.metrics.registry import OUTCOMES

if TYPE_CHECKING:
    from provfair.evaluation.summary import Summary

_GROUPS_NAMED = 5
_NEARLY_ALL = 0.95  # A group with this part of its target is not named if chance explains its gap.
_NO_GAP = 0.001
_FEW = 0.1  # Exposure is concentrated if this part of a group's providers has half of it.


class Priority(IntEnum):
    """What a finding is about, in the order of reading. An aside only repeats a table, so it is cut first."""

    GATE = 0
    EXPOSURE = 1
    ASIDE = 2
    CAVEAT = 3


@dataclass(frozen=True)
class Finding:
    """One paragraph, whose first sentence can stand alone. Only the `remedy` may name options and rules."""

    priority: Priority
    sentences: tuple[str, ...]
    remedy: str = ""

    @property
    def text(self) -> str:
        return " ".join(self.sentences)


def find_all(summary: "Summary") -> Iterator[Finding]:
    evaluation = summary.evaluation
    if evaluation.gate:
        yield Finding(Priority.GATE, (_gate_outcome(summary),))
    yield from (Finding(Priority.EXPOSURE, tuple(sentences)) for sentences in _exposure_paragraphs(summary))
    yield from costs(summary)
    if sentences := tuple(_slices_on_target(summary, summary.worst_first[0])):
        yield Finding(Priority.EXPOSURE, sentences)
    if len(evaluation.inputs) == 1 and evaluation.baseline:
        for sentence in _accuracy_change(evaluation.baseline, evaluation.inputs[0]):
            yield Finding(Priority.ASIDE, (sentence,))
    if evaluation.unprotected:
        yield too_small_to_protect(evaluation.unprotected, _GROUPS_NAMED)
    for reversal in evaluation.gate.reversals if evaluation.gate else ():
        lists = reversal.check.result if len(evaluation.inputs) > 1 else "the lists"
        outcome = "pass" if reversal.check.passed else "fail"
        yield Finding(Priority.CAVEAT, (f"{could_reverse(reversal)}, {lists} would {outcome}.",))


def costs(summary: "Summary") -> Iterator[Finding]:
    """What each input did to clicks and revenue, and whether an experiment's split was sound."""
    evaluation, experiment = summary.evaluation, summary.evaluation.experiment
    for result in summary.worst_first if evaluation.baseline else ():
        for name, metric in OUTCOMES.items():
            if difference := result.differences.get(name):
                names = summary.names[result.name], summary.names[evaluation.results[0].name]
                sentences = _cost(*names, metric.column, difference, is_causal=experiment is not None)
                yield Finding(Priority.EXPOSURE, tuple(sentences))
    if experiment and experiment.holdout:
        planned = f"against the planned {experiment.holdout * 100:g}%"
        yield Finding(Priority.EXPOSURE, (f"The split is sound: {experiment.described()}, {planned}.",))
    elif experiment and any(evaluation.metrics[name] is not None for name in OUTCOMES):
        unchecked = f"The split was not checked: {experiment.described()}, and no planned share was given."
        yield Finding(Priority.EXPOSURE, (unchecked,))


def _cost(name: str, baseline: str, noun: str, difference: Difference, is_causal: bool) -> Iterator[str]:
    """Only an experiment shows a cause. Its finding is a bound, since a loss is never shown to be 0."""
    change, changed = change_text(difference), difference.changed_slots
    if not (is_causal and difference.relative and difference.relative.interval):
        few = ", with too little data to bound it" if is_causal else ""
        yield f"Against {baseline}, the change in {noun} per list in {name} is {change}{few}."
        return
    yield f"The {name} arm {_bound(difference.relative.interval)} of {noun}: the change is {change}."
    if changed and changed.relative and changed.relative.interval:
        bound = _bound(changed.relative.interval)
        yield f"Going by the changed slots alone, it {bound}: {change_text(changed)}."


def _bound(interval: Interval) -> str:
    low = interval[0]
    return f"gains at least {share(low)}" if low > 0 else f"costs at most {share(min(abs(low), 1))}"


def headed(findings: Sequence[Finding]) -> list[str]:
    """The findings as paragraphs, with the very first sentence set apart as a headline."""
    headline, *rest = findings[0].sentences
    return list(filter(None, [headline, " ".join(rest), *(finding.text for finding in findings[1:])]))


def too_small_to_protect(groups: Sequence[str], most: int) -> Finding:
    rest = f" and {count(len(groups) - most, 'other group')}" if len(groups) > most else ""
    named = f"Too small for this threshold to protect: {', '.join(groups[:most])}{rest}."
    remedy = "A rule such as 'exposure_ratio>=0.8' covers every group."
    return Finding(Priority.CAVEAT, (named, "Such a group passes with no exposure at all."), remedy)


def could_reverse(reversal: Reversal) -> str:
    part = f"{share(reversal.part)} of their items were {reversal.group}"
    return f"Unlabelled providers could reverse this verdict: if {part}"


def change_in_words(change: Change) -> str:
    where = f"In {slice_name(change.slice)}" if change.slice else "Overall"
    before, after = change.exposure_before, change.exposure_after
    return (
        f"{where}, {change.group} {'fell' if after < before else 'rose'} from {share(before)} to "
        f"{share(after)} of exposure since {change.since}."
    )


def _gate_outcome(summary: "Summary") -> str:
    failed, n_checks, n_inputs = summary.failed_totals, len(summary.checks), len(summary.evaluation.inputs)
    if failed and n_inputs > 1:
        n_failing = len({check.result for check in failed})
        return f"{n_failing} of the {n_inputs} sets of lists {'fails' if n_failing == 1 else 'fail'} a check."
    if failed:
        which = "the check" if n_checks == 1 else f"{len(failed)} of the {n_checks} checks"
        return f"The recommendations fail {which}."
    if summary.failed_slices:
        check = summary.failed_slices[0]
        where = f"{check.part.name} of {check.result}" if n_inputs > 1 else check.part.name
        return f"The recommendations pass as a whole, but fail in {where}."
    if n_undecided := len(summary.undecided):
        n_checks += len(summary.slice_checks)
        return f"The recommendations fail no check, but {n_undecided:,} of {n_checks:,} could not be decided."
    return "The recommendations pass every check."


def _exposure_paragraphs(summary: "Summary") -> Iterator[list[str]]:
    """Who is harmed and what changed, in the input that does worst. Its worst attribute comes first."""
    evaluation, result = summary.evaluation, summary.worst_first[0]
    where = []
    if in_slice := _failed_slice(summary, result):
        yield [in_slice]
        where.append("overall")
    if summary.leading_change:
        yield [change_in_words(summary.leading_change)]
        where.append("over the whole log")
    if len(evaluation.inputs) > 1:
        where.append(f"in {summary.names[result.name]}")
    if not evaluation.by:
        yield [_providers_finding(result, evaluation.baseline)]

    place = evaluation.inputs.index(result)
    parts = [(attribute, attribute.inputs[place]) for attribute in summary.attributes]
    for attribute, part in sorted(parts, key=lambda pair: _urgency(*pair), reverse=True):
        lead = [*where, f"by {attribute.by}"] if len(parts) > 1 else where
        first, *rest = _attribute_findings(attribute, part)
        yield [_capitalized(", ".join([*lead, first]), part), *rest]

    gaps = {other.name: other.metrics["delta_e"] for other in evaluation.inputs}
    if len(set(gaps.values())) > 1 and None not in gaps.values():
        best = min(gaps, key=lambda name: gaps[name] or 0)
        gap = in_words(POINTS.text(gaps[best]))
        yield [f"{summary.names[best]} is closest to the targets, with a widest gap of {gap}."]


def _failed_metrics(evaluation: Evaluation, result: Result) -> set[str]:
    """The disparities on which a result's total fails, by the one attribute of `evaluation`."""
    return {
        check.rule.metric
        for check in (evaluation.gate.checks if evaluation.gate else ())
        if check.result == result.name and check.attribute in (None, evaluation.by)
        if check.rule.concerns_disparity and not check.passed
    }


def _urgency(evaluation: Evaluation, result: Result) -> tuple[bool, float]:
    """Where nobody is harmed any more, the attribute that a fix helped most comes first."""
    now, before = (_most_harm(side, evaluation.group) for side in (result, evaluation.baseline or result))
    return bool(_failed_metrics(evaluation, result)), 1 + now if now else before


def _most_harm(result: Result, only: str | None) -> float:
    return max((group.harm for group in standings(result.groups, only) if group.is_harmed), default=0)


def _failed_slice(summary: "Summary", result: Result) -> str | None:
    """Who is harmed in the slice that fails most surely, if the total passes."""
    checks = (check for check in summary.failed_slices if check.result == result.name)
    check = next((check for check in checks if check.rule.concerns_disparity), None)
    if check is None or any(_failed_metrics(attribute, result) for attribute in summary.attributes):
        return None
    by = check.attribute if check.attribute in summary.groups else summary.evaluation.by
    worst = summary.worst_groups(check.part).get(str(by))
    return f"In {check.part.name}, {_receives(worst, None)}" if worst else None


def _slices_on_target(summary: "Summary", result: Result) -> Iterator[str]:
    """How many slices are on target, and which is furthest from it."""
    slices = [part for part in result.slices if part.slice and not part.period]
    if not slices or not summary.evaluation.by:
        return
    off = [part for part in slices if not part.on_target]
    failed = (check for check in summary.failed_slices if check.result == result.name)
    if not off and (summary.leading_change or any(check.rule.concerns_disparity for check in failed)):
        return  # This count is lenient and over all time, so it would seem to contradict the verdict.
    before = summary.evaluation.baseline.slices if summary.evaluation.baseline else ()
    verdicts = [bool(part.on_target) for part in before if part.slice and not part.period]
    earlier = f" ({sum(verdicts):,} of {len(verdicts):,} before)" if verdicts else ""
    n_on = len(slices) - len(off)
    yield f"{n_on:,} of {count(len(slices), 'slice')} {'is' if n_on == 1 else 'are'} on target{earlier}."
    # The slices are in order of their surest gap, and one that is off target comes before any that is not.
    worst = (off or slices)[0]
    if not off and (worst.metrics["delta_e"] or 0) < _NO_GAP:
        return
    if groups := summary.worst_groups(worst).values():
        which, group = "worst" if off else "furthest from it", max(groups, key=lambda group: group.harm)
        yield f"The {which} is {worst.name}, where {_receives(group, None)}"
    else:
        yield f"In {worst.name}, no listed item has a label."


def _capitalized(sentence: str, result: Result) -> str:
    """A group's name stays as it is written."""
    is_name = any(sentence.startswith(f"{name} ") for name in result.groups)
    return sentence if is_name else sentence[0].upper() + sentence[1:]


def _attribute_findings(evaluation: Evaluation, result: Result) -> Iterator[str]:
    """The first sentence is left uncapitalized."""
    now = standings(result.groups, evaluation.group)
    if not now:
        yield "no listed item has a label, so exposure could not be measured."
        return
    earlier = standings(evaluation.baseline.groups, evaluation.group) if evaluation.baseline else []
    before, by_name = ({group.name: group for group in groups} for groups in (earlier, now))
    failed = _failed_metrics(evaluation, result)
    harmed = [group for group in now if group.is_harmed or (failed and group is now[0] and group.gap < 0)]
    if not failed and _may_be_chance(result):
        harmed = [group for group in harmed if group.ratio < _NEARLY_ALL]
    # After a fix, lead with the group that it helped, unless another is now worse off than that one was.
    helped = by_name.get(earlier[0].name) if earlier and earlier[0].is_harmed else None
    if helped and now[0].harm < earlier[0].harm:
        subject = helped
    else:
        subject = harmed[0] if harmed else by_name.get(evaluation.minority or "", now[0])

    if harmed or subject is helped or len(now) <= 2:
        yield _receives(subject, before.get(subject.name))
        yield from _few_providers(result, subject)
        if others := [group for group in harmed if group is not subject]:
            yield _other_harmed(others, before, by_ratio="exposure_ratio" in failed)
        if not harmed and len(now) > 2:
            yield f"Every group is within {_widest_gap(now)} of its target."
    else:
        yield f"every group is within {_widest_gap(now)} of its target."
        if few := list(_few_providers(result, subject)):
            yield from (f"The share of {subject.name} is {share(subject.exposure)}.", *few)
    # A gap that fails a check must be named, even if it is an excess.
    top = now[-1]
    if failed and len(now) > 2 and top.gap > max(-group.gap for group in now) + 1e-9:
        target = in_words(top.target_text)
        yield f"{top.name} is furthest over its target: {share(top.exposure)} against {target}."


def _may_be_chance(result: Result) -> bool:
    """Whether even the widest gap is within its interval of 0."""
    interval = result.intervals.get("delta_e")
    return interval is not None and interval[0] <= 0


def _receives(group: Standing, before: Standing | None) -> str:
    is_far = group.exposure and group.ratio < FAR_BELOW
    target = f"only {group.part_of_target} of its target" if is_far else "against a target"
    target += f" of {in_words(group.target_text)}"
    if before is None or share(before.exposure) == share(group.exposure):
        amount = share(group.exposure) if group.exposure else "none"
        return f"{group.name} {'still ' if before else ''}receives {amount} of the exposure, {target}."
    moved = "rose" if group.exposure > before.exposure else "fell"
    moved += f" from {share(before.exposure)} to {share(group.exposure)}"
    return f"{group.name} {moved} of the exposure, {target}."


def _other_harmed(others: Sequence[Standing], before: Mapping[str, Standing], by_ratio: bool) -> str:
    named = min(others, key=lambda group: group.ratio) if by_ratio else others[0]
    still = "still " if named.name in before and before[named.name].is_harmed else ""
    gets = f"{named.part_of_target} of its target" if named.exposure else "nothing"
    far = [group for group in others if group is not named and group.ratio < FAR_BELOW]
    rest = ""
    if len(far) == 1:
        part = f"{far[0].part_of_target} of its own" if far[0].exposure else "nothing"
        rest = f", and {far[0].name} {part}"
    elif far:
        rest = f", and {len(far):,} more groups under {FAR_BELOW:.0%} of theirs"
        if n_unshown := sum(not group.exposure for group in far):
            rest += f" ({n_unshown:,} with no exposure)"
    return f"{named.name} {still}receives {gets}{rest}."


def _widest_gap(groups: Sequence[Standing]) -> str:
    return in_words(POINTS.text(max(1e-4, *(abs(group.gap) for group in groups))))


def _few_providers(result: Result, group: Standing) -> Iterator[str]:
    """Whether a share that is fair, or nearly so, goes to a few providers."""
    catalog, groups = result.catalog, result.attribute
    is_known = result.groups[group.name]["top_provider_share"] is not None
    if catalog.providers is None or not is_known or group.ratio < FAR_BELOW:
        return
    number, members = groups.names.index(group.name), GroupProviders(catalog, groups)
    is_active = catalog.active_providers[members.numbers[number]]
    exposure = members.totals(result.item_exposure)[number][is_active]
    if exposure.any() and (with_half := holders_of_half(exposure)) <= _FEW * len(exposure):
        n_unshown = int((exposure == 0).sum())
        # Where labels are on items, a provider may still be shown for its items in other groups.
        whose = "" if catalog.provider_labels(groups) is not None else " for their items in this group"
        unshown = f", and none to {n_unshown:,}{whose}" if n_unshown else ""
        yield f"But half of that goes to {with_half:,} of its {len(exposure):,} providers{unshown}."


def _providers_finding(result: Result, baseline: Result | None) -> str:
    shown, top = result.metrics["providers_shown"], result.metrics["top_provider_share"]
    if shown is None or top is None:
        return "No groups were given, so no share of exposure was compared with a target."
    before = baseline and baseline.metrics["providers_shown"]
    change = f" ({share(before)} before)" if before and before != shown else ""
    most = f"the top 1% get {share(top)} of the exposure"
    return f"{share(shown)} of the providers are shown{change}, and {most}."


def _accuracy_change(baseline: Result, result: Result) -> Iterator[str]:
    before, difference = baseline.metrics["ndcg"], result.differences.get("ndcg")
    if before and difference and difference.value:
        moved = f"{'rose' if difference.value > 0 else 'fell'} by {share(abs(difference.value) / before)}"
        significant = "statistically significant"
        yield f"Accuracy {moved}, which is {significant if difference.significant else f'not {significant}'}."
