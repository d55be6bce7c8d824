"""What the command line and provfair.toml give the app to start from."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from provfair.pipeline.plan import PIPELINE_ORDER
from provfair.pipeline.shell import stage_commands
from provfair.pipeline.stages import Options
from provfair_cli.tui.state.pipeline import Pipeline
from provfair_cli.tui.state.plan import EditablePlan, TableContent

_LINE = 66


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
        commands: dict[TableContent, str] = {"interactions": "prepare", "scores": "rerank"}
        return {
            kind: EditablePlan.of_table(kind, "", {**self.configured.get(command, {}), **self.tables})["data"]
            for kind, command in commands.items()
        }

    def applied(self, pipeline: Pipeline) -> Pipeline:
        """The pipeline with the configured options in every later stage that has yet to run."""
        plan = pipeline.plan
        for stage in PIPELINE_ORDER[1:]:
            if stage in self.configured and stage not in plan.stored:
                plan = plan.with_options(stage, self.configured[stage])
        return pipeline.following(plan)

    def command(self, plan: EditablePlan) -> str:
        suffix = " --config none" if self.skips_config else ""
        commands = stage_commands(plan.steps(), plan.path)
        return " \\\n  | ".join(_wrapped(command + suffix) for command in commands)


def _wrapped(command: str) -> str:
    """The command wrapped between options, so that it fits a small screen and can still be pasted."""
    chunks = [""]
    for word in shlex.split(command):
        if word.startswith("-"):
            chunks.append("")
        chunks[-1] += f" {shlex.quote(word)}"
    rows = chunks[:1]
    for chunk in chunks[1:]:
        if len(rows[-1] + chunk) > _LINE:
            rows.append("")
        rows[-1] += chunk
    return " \\\n     ".join(rows).lstrip()
