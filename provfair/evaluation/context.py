"""What a run's lists are measured against."""

from dataclasses import dataclass

from provfair.data.groups import Groups
from provfair.data.ranked import RankGaps
from provfair.data.run import Run
from provfair.data.target import Target


@dataclass(frozen=True, eq=False)
class EvaluationContext:
    """A run with its groups, target and k. `group` narrows disparity to that group, as the minority."""

    run: Run
    groups: Groups
    target: Target
    k: int
    group: str | None = None
    rank_gaps: RankGaps | None = None

    @property
    def minority(self) -> int | None:
        return self.groups.minority(self.group)

    @property
    def watched(self) -> list[int]:
        """The groups whose disparity counts."""
        return self.groups.measured(self.group)
