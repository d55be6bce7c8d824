"""The verdict as plain sentences, with no flags or metric keys: who is harmed, and what changed."""

from collections.abc import Iterator, Sequence

from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair.evaluation.verdict import Check
from provfair_cli.render.names import short_names
from provfair_cli.render.slices import change_in_words, leading_change
from provfair_cli.render.standing import FAR_BELOW, Standing, concentration, standings
from provfair_cli.render.units import POINTS, in_words, share
from provfair_cli.render.verdict import (
    could_reverse,
    failed_slices,
    failing_results,
    too_small_to_protect,
    worst_input,
)

_GROUPS_NAMED = 5
_NEARLY_ALL = 0.95  # of a target
_FEW = 0.1  # the part of a group's providers that is few, if they have half of its exposure


def gate_outcome(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.gate is None:
        return
    checks, n_inputs = evaluation.gate.checks, len(evaluation.inputs)
    failed = [check for check in checks if not check.passed]
    if failed and n_inputs > 1:
        n_failing = len({check.result for check in failed})
        yield f"{n_failing} of the {n_inputs} sets of lists {'fails' if n_failing == 1 else 'fail'} a check."
    elif failed:
        which = "the check" if len(checks) == 1 else f"{len(failed)} of the {len(checks)} checks"
        yield f"The recommendations fail {which}."
    elif slices := failed_slices(evaluation):
        where = slices[0].part.name
        where += f" of {slices[0].result}" if n_inputs > 1 else ""
        yield f"The recommendations pass as a whole, but fail in {where}."
    elif n_undecided := len(evaluation.gate.undecided):
        n_checks = len(evaluation.gate.every_check)
        yield f"The recommendations fail no check, but {n_undecided:,} of {n_checks:,} could not be decided."
    else:
        yield "The recommendations pass every check."


def paragraphs(evaluation: Evaluation, with_accuracy: bool = True) -> Iterator[list[str]]:
    """Who is harmed and what changed, in the input that does worst. Its worst attribute comes first."""
    result, names = worst_input(evaluation), short_names(evaluation.results)
    place, is_one = evaluation.inputs.index(result), len(evaluation.inputs) == 1
    if in_slice := list(_failed_slice(evaluation, result)):
        yield in_slice
    if change := leading_change(evaluation):
        yield [change_in_words(change)]
    if not evaluation.by:
        yield [_providers_finding(result, evaluation.baseline)]
    attributes = evaluation.by_attribute() if evaluation.by else []
    for own in sorted(attributes, key=lambda own: _badness(own, own.inputs[place]), reverse=True):
        where = ["overall"] * bool(in_slice) + ["over the whole log"] * bool(change)
        where += [f"in {names[result.name]}"] * (not is_one)
        lead = ", ".join(where + [f"by {own.by}"] * (len(attributes) > 1))
        first, *rest = _attribute_findings(own, own.inputs[place])
        yield [_capitalized(f"{lead}, {first}" if lead else first, own.inputs[place]), *rest]
    gaps = [own.metrics["delta_e"] for own in evaluation.inputs]
    if len(set(gaps)) > 1 and None not in gaps:
        best = min(evaluation.inputs, key=lambda own: own.metrics["delta_e"] or 0)
        gap = in_words(POINTS.text(best.metrics["delta_e"]))
        yield [f"{names[best.name]} is closest to the targets, with a widest gap of {gap}."]
    if with_accuracy and is_one and evaluation.baseline:
        yield from ([text] for text in _accuracy_change(evaluation.baseline, result))


def caveats(evaluation: Evaluation) -> Iterator[str]:
    """What the gate's outcome does not settle."""
    if evaluation.unprotected:
        too_small = too_small_to_protect(evaluation.unprotected, _GROUPS_NAMED)
        yield f"{too_small} Such a group passes with no exposure at all."
    for reversal in evaluation.gate.reversals if evaluation.gate else ():
        lists = reversal.check.result if len(evaluation.inputs) > 1 else "the lists"
        yield f"{could_reverse(reversal)}, {lists} would {'pass' if reversal.check.passed else 'fail'}."


def _badness(evaluation: Evaluation, result: Result) -> tuple[bool, float]:
    """Where nobody is harmed any more, the attribute that a fix helped most comes first."""
    now, before = (_most_harm(own, evaluation.group) for own in (result, evaluation.baseline or result))
    return result in failing_results(evaluation), 1 + now if now else before


def _most_harm(result: Result, group: str | None) -> float:
    return max((own.harm for own in standings(result.groups, group) if own.is_harmed), default=0)


def _failed_slice(evaluation: Evaluation, result: Result) -> Iterator[str]:
    """Who is harmed in the slice that fails most surely, if the total passes."""
    checks = [own for own in failed_slices(evaluation) if own.result == result.name]
    check = next((own for own in checks if own.rule.concerns_disparity), None)
    if check is None or any(
        result.name == one.name for own in evaluation.by_attribute() for one in failing_results(own)
    ):
        return
    part = check.part
    scope = next((own for own in evaluation.scopes if own.by == check.attribute), evaluation.scopes[0])
    for worst in standings(part.attributes.get(scope.by, part).groups, scope.group)[:1]:
        yield f"In {part.name}, {_receives(worst, None)}"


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
    before = {own.name: own for own in earlier}
    fails = result in failing_results(evaluation)
    harmed = [own for own in now if own.is_harmed or (fails and own is now[0] and own.gap < 0)]
    if not fails and _may_be_chance(result):
        harmed = [own for own in harmed if own.ratio < _NEARLY_ALL]
    # A fix is told by the group that it helped, unless another is now worse off than that one was.
    was_worst = earlier[0] if earlier and earlier[0].is_harmed else None
    helped = next((own for own in now if was_worst and own.name == was_worst.name), None)
    if helped and was_worst and helped.harm < was_worst.harm > now[0].harm:
        subject = helped
    else:
        subject = next(iter(harmed), None) or next((o for o in now if o.name == evaluation.minority), now[0])

    if harmed or subject is helped or len(now) <= 2:
        yield _receives(subject, before.get(subject.name))
        yield from _few_providers(result, subject)
        others = [own for own in harmed if own is not subject]
        yield from _other_harmed(others, before, _lowest_ratio_fails(evaluation, result))
        if not harmed and len(now) > 2:
            yield f"Every group is within {_widest_gap(now)} of its target."
    else:
        yield f"every group is within {_widest_gap(now)} of its target."
        if few := list(_few_providers(result, subject)):
            yield from (f"The share of {subject.name} is {share(subject.exposure)}.", *few)
    # A gap that fails a check must be named, also if it is an excess.
    if fails and len(now) > 2 and now[-1].gap > max(-own.gap for own in now) + 1e-9:
        top = now[-1]
        yield f"{top.name} is furthest over its target: {share(top.exposure)} against {share(top.target)}."


def _may_be_chance(result: Result) -> bool:
    """Whether even the widest gap is within its interval of 0."""
    interval = result.intervals.get("delta_e")
    return interval is not None and interval[0] <= 0


def _receives(own: Standing, before: Standing | None) -> str:
    is_far = own.exposure and own.ratio < FAR_BELOW
    target = f"only {own.part_of_target} of its target" if is_far else "against a target"
    target += f" of {share(own.target)}"
    if before is None or share(before.exposure) == share(own.exposure):
        amount = share(own.exposure) if own.exposure else "none"
        return f"{own.name} {'still ' if before else ''}receives {amount} of the exposure, {target}."
    moved = "rose" if own.exposure > before.exposure else "fell"
    moved += f" from {share(before.exposure)} to {share(own.exposure)}"
    return f"{own.name} {moved} of the exposure, {target}."


def _other_harmed(others: Sequence[Standing], before: dict[str, Standing], by_ratio: bool) -> Iterator[str]:
    if not others:
        return
    named = min(others, key=lambda own: own.ratio) if by_ratio else others[0]
    still = "still " if named.name in before and before[named.name].is_harmed else ""
    gets = f"{named.part_of_target} of its target" if named.exposure else "nothing"
    far = [own for own in others if own is not named and own.ratio < FAR_BELOW]
    rest = ""
    if len(far) == 1:
        rest = (
            f", and {far[0].name} {f'{far[0].part_of_target} of its own' if far[0].exposure else 'nothing'}"
        )
    elif far:
        rest = f", and {len(far):,} more groups under {FAR_BELOW:.0%} of theirs"
        rest += f" ({n:,} with no exposure)" if (n := sum(not own.exposure for own in far)) else ""
    yield f"{named.name} {still}receives {gets}{rest}."


def _lowest_ratio_fails(evaluation: Evaluation, result: Result) -> bool:
    checks: Sequence[Check] = evaluation.gate.checks if evaluation.gate else ()
    return any(
        not own.passed and own.rule.metric == "exposure_ratio" and own.attribute in (None, evaluation.by)
        for own in checks
        if own.result == result.name
    )


def _widest_gap(groups: Sequence[Standing]) -> str:
    return in_words(POINTS.text(max(1e-4, *(abs(own.gap) for own in groups))))


def _few_providers(result: Result, group: Standing) -> Iterator[str]:
    """Whether a share that is fair, or nearly so, goes to a few providers."""
    found = concentration(result, group.name) if group.ratio >= FAR_BELOW else None
    if found and found.with_half <= _FEW * found.providers:
        unshown = f", and none to {found.unshown:,}" if found.unshown else ""
        yield f"But half of that goes to {found.with_half:,} of its {found.providers:,} providers{unshown}."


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
