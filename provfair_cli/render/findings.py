"""The verdict as plain sentences, with no flags or metric keys: who is harmed, and what changed."""

from collections.abc import Iterator, Sequence

from provfair.core.text import count
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair.evaluation.slices.results import slice_name
from provfair.evaluation.verdict import Check
from provfair_cli.render.standing import FAR_BELOW, Standing, concentration, standings
from provfair_cli.render.units import PERCENT, POINTS, in_words, share
from provfair_cli.render.verdict import failed_slices, failing_results

_FEW = 0.1  # the part of a group's providers that is few, if they have half of its exposure


def verdict_sentences(evaluation: Evaluation) -> list[str]:
    """The gate's outcome if there is a gate, and then the findings. There is always at least one."""
    return [*gate_outcome(evaluation), *findings(evaluation)]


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
        where = slice_name(slices[0].slice, slices[0].period)
        where += f" of {slices[0].result}" if n_inputs > 1 else ""
        yield f"The recommendations pass as a whole, but fail in {where}."
    else:
        yield "The recommendations pass every check."


def findings(evaluation: Evaluation) -> Iterator[str]:
    """About the input that does worst, by each attribute."""
    place = _worst_input(evaluation)
    result, is_one = evaluation.inputs[place], len(evaluation.inputs) == 1
    if not evaluation.by:
        yield _providers_finding(result, evaluation.baseline)
    for own in evaluation.by_attribute() if evaluation.by else ():
        where = [] if is_one else [f"in {result.name}"]
        where += [f"by {own.by}"] if len(evaluation.scopes) > 1 else []
        first, *rest = _attribute_findings(own, own.inputs[place])
        lead = ", ".join(where)
        yield f"{lead[0].upper()}{lead[1:]}, {first}" if lead else _capitalized(first, own.inputs[place])
        yield from rest
    if not is_one and evaluation.by:
        gaps = [own.metrics["delta_e"] for own in evaluation.inputs]
        if len(set(gaps)) > 1 and None not in gaps:
            best = min(evaluation.inputs, key=lambda own: own.metrics["delta_e"] or 0)
            gap = in_words(POINTS.text(best.metrics["delta_e"]))
            yield f"{best.name} is closest to the targets, within {gap}."
    if is_one and evaluation.baseline:
        yield from _accuracy_change(evaluation.baseline, result)


def caveats(evaluation: Evaluation) -> Iterator[str]:
    """What the gate's outcome does not settle."""
    if evaluation.gate is None:
        return
    if evaluation.unprotected:
        yield too_small_to_protect(evaluation.unprotected)
    for reversal in evaluation.gate.reversals:
        where = f"{reversal.check.result} " if len(evaluation.inputs) > 1 else "the lists "
        yield (
            f"Unlabelled providers could reverse this verdict: if all their items were {reversal.group}, "
            f"{where}would {'pass' if reversal.check.passed else 'fail'}."
        )


def too_small_to_protect(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {count(len(names) - most, 'other group')}" if len(names) > most else ""
    return (
        f"Too small for this threshold to protect: {', '.join(names[:most])}{rest} "
        "could pass with no exposure at all."
    )


def _capitalized(sentence: str, result: Result) -> str:
    """A group's name stays as it is written."""
    is_name = any(sentence.startswith(f"{name} ") for name in result.groups)
    return sentence if is_name else sentence[0].upper() + sentence[1:]


def _worst_input(evaluation: Evaluation) -> int:
    checks = evaluation.gate.every_check if evaluation.gate else ()
    failing = {check.result for check in checks if not check.passed}
    badness = [(own.name in failing, own.metrics["delta_e"] or 0) for own in evaluation.inputs]
    return badness.index(max(badness))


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
    # A fix is told by the group that it helped, unless another is now worse off than that one was.
    was_worst = earlier[0] if earlier and earlier[0].is_harmed else None
    helped = next((own for own in now if was_worst and own.name == was_worst.name), None)
    if helped and was_worst and helped.harm < was_worst.harm > now[0].harm:
        subject = helped
    else:
        subject = next(iter(harmed), None) or next((o for o in now if o.name == evaluation.minority), now[0])

    if harmed or subject is helped or len(now) <= 2:
        yield _receives(subject, before.get(subject.name), subject in harmed)
        others = [own for own in harmed if own is not subject]
        yield from _other_harmed(others, before, _lowest_ratio_fails(evaluation, result))
        if not harmed and len(now) > 2:
            yield f"Every group is within {_widest_gap(now)} of its target."
    else:
        yield f"every group is within {_widest_gap(now)} of its target."
    # A gap that fails a check must be named, also if it is an excess.
    if fails and len(now) > 2 and now[-1].gap > -subject.gap:
        top = now[-1]
        yield f"The widest gap is the excess of {top.name}: {share(top.exposure)} for {share(top.target)}."
    if subject.ratio >= FAR_BELOW:
        yield from _few_providers(result, subject.name)


def _receives(own: Standing, before: Standing | None, is_harmed: bool) -> str:
    target = f"against a target of {share(own.target)}"
    target += f" ({_part(own)} of it)" if is_harmed and own.exposure else ""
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
    gets = f"{_part(named)} of its target" if named.exposure else "nothing"
    far = [own for own in others if own is not named and own.ratio < FAR_BELOW]
    n_unshown = sum(not own.exposure for own in far)
    rest = f", and {count(len(far), 'more group')} under {FAR_BELOW:.0%}" if far else ""
    rest += f" ({n_unshown:,} with nothing)" if n_unshown else ""
    yield f"{named.name} {still}receives {gets}{rest}."


def _part(own: Standing) -> str:
    """Of its target. Rounding never makes that all or none."""
    return f"{own.ratio:.0%}" if 0.01 <= own.ratio <= 0.99 else PERCENT.text(min(own.ratio, 0.9999))


def _lowest_ratio_fails(evaluation: Evaluation, result: Result) -> bool:
    checks: Sequence[Check] = evaluation.gate.checks if evaluation.gate else ()
    return any(
        not own.passed and own.rule.metric == "exposure_ratio" and own.attribute in (None, evaluation.by)
        for own in checks
        if own.result == result.name
    )


def _widest_gap(groups: Sequence[Standing]) -> str:
    return in_words(POINTS.text(max(1e-4, *(abs(own.gap) for own in groups))))


def _few_providers(result: Result, group: str) -> Iterator[str]:
    if (found := concentration(result, group)) is None:
        shown = result.groups[group]["providers_shown"]
        if shown and shown < 0.5:
            yield f"But only {share(shown)} of the providers in {group} are shown at all."
    elif found.with_half <= _FEW * found.providers:
        unshown = f", and {found.unshown:,} get none" if found.unshown else ""
        few = f"{found.with_half:,} of the {found.providers:,} providers in {group}"
        yield f"But half of its share goes to {few}{unshown}."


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
