"""What a run's lists are measured against."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from provfair.data.attention import LOG, Attention
from provfair.data.constraints import Quota
from provfair.data.groups import Groups
from provfair.data.named_group import named_group
from provfair.data.ranked import RankGaps
from provfair.data.run import Run
from provfair.data.target import AskedTarget, Target
from provfair.runtime.storage import Storage


@dataclass(frozen=True, eq=False)
class EvaluationContext:
    """A run with its attributes, a target for each, and k.

    `group` narrows the disparity of its attribute to that group, as the minority. For each of the `quotas`,
    the most items of one class in a list are counted.
    """

    run: Run
    attributes: Sequence[Groups]
    targets: Sequence[Target]
    k: int
    group: str | None = None
    rank_gaps: RankGaps | None = None
    attention: Attention = LOG
    storage: Storage = field(default_factory=Storage)
    quotas: Sequence[Quota] = ()

    @property
    def groups(self) -> Groups:
        """The first attribute."""
        return self.attributes[0]

    @property
    def target(self) -> Target:
        return self.targets[0]

    @property
    def pairs(self) -> list[tuple[Groups, Target]]:
        """Each attribute with its target."""
        return list(zip(self.attributes, self.targets, strict=True))

    @property
    def target_shares(self) -> dict[str, dict[str, float]]:
        """Each attribute's targets by group."""
        return {
            groups.by: dict(zip(groups.names, target.shares.tolist(), strict=True))
            for groups, target in self.pairs
        }

    def group_of(self, groups: Groups) -> str | None:
        """The label of `group`, if it belongs to this attribute."""
        return named_group(self.group, {attribute.by: attribute.names for attribute in self.attributes}).get(
            groups.by
        )


def aimed_target(runs: Iterable[Run], attributes: Sequence[Groups]) -> AskedTarget:
    """The targets that the re-ranked runs were made for, as the option gives them, where they all agree."""
    aims = [aim for run in runs if (stage := run.stage("rerank")) for aim in stage.aims]
    asked = []
    for groups in attributes:
        made_for = {
            aim.target
            for aim in aims
            if aim.by == groups.by and tuple(aim.target_shares or ()) == groups.names
        }
        asked += [f"{groups.by}:{made_for.pop()}"] if len(made_for) == 1 else []
    return asked or None
