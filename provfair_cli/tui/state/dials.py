"""Which dials some lists can have, and the order that the keys go through them in."""

from dataclasses import replace

from provfair.evaluation.group_table import standings
from provfair_cli.tui.state.dial import Dial, Group
from provfair_cli.tui.state.floor_dial import FloorDial
from provfair_cli.tui.state.outcome import PlanOutcome
from provfair_cli.tui.state.share_dial import ShareDial


def first_dial(outcome: PlanOutcome) -> Dial | None:
    """The share of the group that was furthest below its target. None if nothing can move."""
    return next(iter(_dials(outcome, next(iter(_groups(outcome)), None))), None)


def renewed(dial: Dial | None, outcome: PlanOutcome) -> Dial | None:
    """The dial for new lists: it stays the same one if the lists before are the same."""
    groups = _groups(outcome)
    if dial is None or (dial.group not in groups if dial.group else groups):
        return first_dial(outcome)
    if dial.outcome.fits(outcome.plan) and outcome.evaluation.results[0].metrics == dial.baseline.metrics:
        return dial
    alike = (other for other in _dials(outcome, dial.group) if other.subject == dial.subject)
    return next(alike, None) or first_dial(outcome)


def next_kind(dial: Dial, outcome: PlanOutcome) -> Dial:
    """From the group's share to the floor of its providers, and then to the floor of all."""
    dials = _dials(outcome, dial.group)
    return dials[([other.subject for other in dials].index(dial.subject) + 1) % len(dials)]


def next_group(dial: Dial, outcome: PlanOutcome) -> Dial:
    groups = _groups(outcome)
    if dial.group is None:
        return dial
    dials = _dials(outcome, groups[(groups.index(dial.group) + 1) % len(groups)])
    return next(other for other in dials if type(other) is type(dial))


def _groups(outcome: PlanOutcome) -> list[Group]:
    """The groups of every attribute: any that was named, and then the most harmed in the lists before."""
    ranked = []
    for attribute in outcome.evaluation.by_attribute() if outcome.evaluation.by else ():
        if len(groups := standings(attribute.results[0].groups)) > 1:
            ranked += [
                ((g.name != attribute.group, -g.harm, g.gap), Group(attribute.by, g.name)) for g in groups
            ]
    return [group for _, group in sorted(ranked)]


def _dials(outcome: PlanOutcome, group: Group | None) -> list[Dial]:
    if outcome.plan.is_audit:
        return []
    dials: list[Dial] = [ShareDial(outcome, group)] if group else []
    if outcome.run.catalog.providers is not None:
        floor = FloorDial(outcome, group)
        has_members = group and group.figures_in(floor.baseline)["providers_shown"] is not None
        dials += [replace(floor, for_all=False), floor] if has_members else [floor]
    return dials
