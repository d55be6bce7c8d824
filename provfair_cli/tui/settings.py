"""What the command line and provfair.toml give the app to start from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from provfair.pipeline.plan import PIPELINE_ORDER
from provfair.pipeline.stages import Options
from provfair_cli.tui.state.command import Script
from provfair_cli.tui.state.pipeline import Pipeline
from provfair_cli.tui.state.plan import EditablePlan, TableContent


@dataclass(frozen=True)
class AppSettings:
    """The app's starting options.

    Attributes:
        tables: the options on the command line, which say how to read a table.
        configured: the configuration file's options, by command.
        skips_config: whether shown commands must ignore that file, since they already list every option.
    """

    light: bool = False
    tables: Options = field(default_factory=dict)
    configured: Mapping[str, Options] = field(default_factory=dict)
    skips_config: bool = False

    def table_options(self) -> dict[TableContent, Options]:
        """The data stage's first options, for each kind of table."""
        commands: dict[TableContent, str] = {
            "interactions": "prepare",
            "scores": "rerank",
            "lists": "evaluate",
        }
        return {
            kind: EditablePlan.of_table(kind, "", {**self.configured.get(command, {}), **self.tables})["data"]
            for kind, command in commands.items()
        }

    def applied(self, pipeline: Pipeline) -> Pipeline:
        """The pipeline with the configured options in every later stage that has yet to run."""
        plan = pipeline.plan
        for stage in PIPELINE_ORDER[1:]:
            if stage in self.configured and plan.applies(stage) and stage not in plan.stored:
                pipeline = pipeline.with_options(stage, self.configured[stage])
        return pipeline

    def command(self, plan: EditablePlan, other_model: EditablePlan | None = None) -> Script:
        return Script.of(plan, other_model, ("--config", "none") if self.skips_config else ())
