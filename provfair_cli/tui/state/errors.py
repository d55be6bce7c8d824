"""Errors as the app shows them, and the fields of the forms that they are about."""

from collections.abc import Mapping

from provfair.core.errors import ProvfairError
from provfair.core.options import Parameter, each
from provfair.core.spelling import spelled
from provfair_cli.tui.state.labels import in_form
from provfair_cli.tui.state.plan import EditablePlan


class AppError(Exception):
    """A message for the screen. `options` are those that it mentions, each with any value that it gives."""

    def __init__(self, text: str, options: Mapping[str, str] | None = None) -> None:
        super().__init__(text)
        self.options = options or {}

    @classmethod
    def of(cls, error: BaseException) -> "AppError":
        if isinstance(error, ProvfairError):
            options: dict[str, str] = {}

            def mention(name: str, value: str) -> str:
                options.setdefault(name, value)
                return in_form(name, value)

            return cls(spelled(error.message, mention), options)
        if isinstance(error, OSError):
            return cls(str(error))
        if isinstance(error, MemoryError):
            return cls("Out of memory. Use less data, fewer candidates, or a larger machine.")
        return cls(f"{type(error).__name__}: {error}. This is a bug in provfair; please report it.")

    def fields(self, plan: EditablePlan, failed: str) -> dict[str, str]:
        """The field to change in each form that has one. The stage that failed may not be among them."""
        stages = [name for name in plan.shown_stages[: plan.number(failed)] if name in plan or name == failed]
        forms = {stage: {p.name: p for p in plan.all_fields(stage)} for stage in reversed(stages)}
        named: dict[str, list[str]] = {}
        for name in self.options:
            if having := [stage for stage, fields in forms.items() if name in fields]:
                # An option that the failed stage lacks came from the stage that was given it.
                stage = next((form for form in having if form == failed or name in plan[form]), having[0])
                named.setdefault(stage, []).append(name)
        if quoting := [p.name for p in forms[failed].values() if self._quotes(p, plan[failed].get(p.name))]:
            named.setdefault(failed, quoting)
        # A field that was filled in is likelier to be wrong. One that is named with a value is often advice.
        return {
            stage: min(names, key=lambda name: (name not in plan[stage], bool(self.options.get(name))))
            for stage, names in named.items()
        }

    def _quotes(self, field: Parameter, value: object) -> bool:
        """A message about a file or a rule names it, and not its option."""
        return field.kind in ("path", "texts") and any(
            str(member).replace(" ", "") in str(self).replace(" ", "") for member in each(value)
        )
