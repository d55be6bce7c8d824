"""What `explain` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from provfair.data.groups import Credit
from provfair.evaluation.context import EvaluationContext
from provfair.evaluation.notes import count_notes, stage_notes
from provfair.explanations.funnel import Funnel, Survivors, all_survivors, funnels_of
from provfair.explanations.one_provider import ProviderExplanation
from provfair.explanations.providers import most_exposed, provider_records
from provfair.explanations.remedies import Advisor, Origin, Remedy
from provfair.explanations.steps import STEPS, Steps

SCHEMA = 1

_PROVIDERS_NAMED = 2


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why one set of lists shares exposure as it does.

    Attributes:
        funnels: every group of every attribute. `overall` has the whole catalog's items and providers.
        focus: the group that is most harmed or, if none is short, the minority.
        top_providers: those with most of that group's exposure, or of all, each with their part of it.
        provider: the one that was asked about.
        remedies: the commands that fit, the one for the gap first.
        summary: how tables were read, which `brief` says in fewer lines.
        reading_notes: the notes on those tables, with the examples of users' ids that `notes` leave out.
        notes: warnings for the user.
    """

    name: str
    k: int
    credit: Credit
    funnels: Sequence[Funnel]
    overall: Survivors
    focus: Funnel | None
    top_providers: Sequence[tuple[str, float]]
    provider: ProviderExplanation | None
    remedies: Sequence[Remedy]
    notes: Sequence[str]
    steps: Steps = field(repr=False)
    baseline_steps: Steps | None = field(repr=False)
    summary: Sequence[str] = ()
    brief: Sequence[str] = ()
    reading_notes: Sequence[str] = field(default=(), repr=False)

    @classmethod
    def of(cls, steps: Steps, baseline: Steps | None, provider: str | None, origin: Origin) -> "Explanation":
        context = steps.system.context
        funnels, overall = funnels_of(steps, baseline), all_survivors(steps)
        focus, advisor = _focus(funnels, context), Advisor(steps, funnels, origin)
        one = None if provider is None else ProviderExplanation.of(provider, steps, baseline)
        if one is not None:
            remedies = list(advisor.for_provider(one))
        else:
            remedies = list(advisor.for_gap(focus)) if focus else []
            remedies += advisor.for_providers(focus, overall)
        return cls(
            name=steps.system.name,
            k=context.k,
            credit=context.groups.credit,
            funnels=funnels,
            overall=overall,
            focus=focus,
            top_providers=most_exposed(steps, focus, _PROVIDERS_NAMED),
            provider=one,
            remedies=remedies,
            notes=[
                *stage_notes(context, plain=False),
                *count_notes(steps.totals["exposure"][0], with_accuracy=False),
            ],
            steps=steps,
            baseline_steps=baseline,
        )

    @property
    def baseline(self) -> str | None:
        """The name of the lists that providers are compared with."""
        return self.baseline_steps.system.name if self.baseline_steps else None

    @property
    def command(self) -> str | None:
        """The shell command that fits the cause."""
        return self.remedies[0].command if self.remedies else None

    def providers(self) -> list[dict[str, Any]]:
        """A row for each provider, most exposed first, ready for `pandas.DataFrame` or `polars.DataFrame`."""
        return list(provider_records(self.steps, self.baseline_steps))

    def records(self) -> list[dict[str, Any]]:
        """What `--format csv` prints: one provider's items, or else the providers, or else the groups."""
        if self.provider is not None:
            return self.provider.item_records()
        if self.overall.providers:
            return self.providers()
        return [
            {"by": funnel.by, "group": funnel.group, "target": funnel.target}
            | {step: funnel.shares.get(step) for step in STEPS}
            | {f"{step}_items": funnel.survivors.items.get(step) for step in STEPS}
            | {"baseline": funnel.baseline, "gap_at_equal_popularity": funnel.gap_at_equal_popularity}
            for funnel in self.funnels
        ]

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        attributes: dict[str, Any] = {}
        for funnel in self.funnels:
            attributes.setdefault(funnel.by, {"groups": {}})["groups"][funnel.group] = funnel.to_dict()
        return {
            "schema": SCHEMA,
            "name": self.name,
            "baseline": self.baseline,
            "k": self.k,
            "credit": self.credit,
            "attributes": attributes,
            "overall": self.overall.to_dict(),
            "focus": self.focus and {"by": self.focus.by, "group": self.focus.group},
            "top_providers": [{"provider": name, "share": share} for name, share in self.top_providers],
            "provider": self.provider and self.provider.to_dict(),
            "command": self.command,
            "remedies": [{"purpose": remedy.purpose, "command": remedy.command} for remedy in self.remedies],
            "notes": list(self.notes),
        }


def _focus(funnels: Sequence[Funnel], context: EvaluationContext) -> Funnel | None:
    """The named group, or else the most harmed, a minority, or the one with fewest providers shown."""
    by_label = {(funnel.by, funnel.group): funnel for funnel in funnels}
    for groups in context.attributes:
        if label := context.group_of(groups):
            return by_label[groups.by, label]
    if short := [funnel for funnel in funnels if funnel.is_short]:
        return max(short, key=lambda funnel: funnel.harm)
    for groups in filter(None, context.attributes):
        if (minority := groups.minority()) is not None:
            return by_label[groups.by, groups.names[minority]]
    return min(
        funnels, key=lambda funnel: (funnel.survivors.providers_shown or 0, -funnel.target), default=None
    )
