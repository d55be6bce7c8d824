"""The lists on screen, with the plan as the app edits it."""

from provfair.pipeline.outcome import Outcome
from provfair_cli.tui.state.plan import EditablePlan

PlanOutcome = Outcome[EditablePlan]
