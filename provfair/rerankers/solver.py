"""Linear and integer programs through PuLP and HiGHS, in the calls that PuLP 3 and 4 share."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from provfair.data.arrays import Bools, Floats, Sparse
from provfair.errors import ProvfairError, UnreachableError
from provfair.progress import Progress, Update

_VARIABLES_PER_REPORT = 2**14
_SECONDS_PER_REPORT = 0.1


@dataclass(frozen=True, eq=False)
class Program:
    """Minimize `costs @ x`, with `rows @ x` equal to `needs` where `exact`, and at least `needs` elsewhere.

    The first `choices` variables lie between 0 and 1. The others are slack, and have no upper bound.
    """

    costs: Floats
    rows: Sparse
    needs: Floats
    exact: Bools
    choices: int


@dataclass(frozen=True, eq=False)
class Solver:
    """Solves programs until `seconds` have passed in all."""

    seconds: float
    progress: Progress
    started: float = field(default_factory=time.monotonic)

    def solve(self, program: Program, *, integer: bool = False, gap: float = 0) -> tuple[Floats, Floats]:
        """The variables, and each row's dual value, which means nothing for an integer program."""
        import highspy
        import pulp

        model, used_rows = self._model(program, integer)
        watch, events = _Watch(self), highspy.cb.HighsCallbackType
        model.solve(
            pulp.HiGHS(
                msg=False,
                gapRel=0,
                gapAbs=gap,
                timeLimit=self.check("Solving"),
                callbackTuple=(watch, None),
                callbacksToActivate=[events.kCallbackSimplexInterrupt, events.kCallbackMipInterrupt],
            )
        )
        if watch.error is not None:
            raise watch.error
        # PuLP's own status calls a program that ran out of time optimal.
        status = model.solverModel.getModelStatus()
        if status == highspy.HighsModelStatus.kTimeLimit:
            raise self._out_of_time()
        if status != highspy.HighsModelStatus.kOptimal:
            raise ProvfairError(f"The solver gave up: {model.solverModel.modelStatusToString(status)}.")
        solution, duals = model.solverModel.getSolution(), np.zeros(len(program.needs))
        duals[used_rows] = solution.row_dual
        return np.array(solution.col_value), duals

    def check(self, task: str) -> float:
        """Report progress, and return the seconds that are left."""
        elapsed = time.monotonic() - self.started
        self.progress(Update(task, elapsed))
        if elapsed >= self.seconds:
            raise self._out_of_time()
        return self.seconds - elapsed

    def _model(self, program: Program, integer: bool) -> tuple[Any, list[int]]:
        import pulp

        model, variables = pulp.LpProblem("rerank", pulp.LpMinimize), []
        for number in range(len(program.costs)):
            if not number % _VARIABLES_PER_REPORT:
                self.check("Building the program")
            choice = number < program.choices
            kind = "Integer" if integer and choice else "Continuous"
            # PuLP 3 hands variables to the solver in the order of their names.
            variables.append(model.add_variable(f"x{number:09}", 0, 1 if choice else None, kind))

        # PuLP 4 moved the quick way to build an expression.
        expression = getattr(pulp, "lpSum_vars_coefs", pulp.LpAffineExpression)

        def total(columns: list[int], weights: list[float]) -> Any:
            return expression([(variables[c], weight) for c, weight in zip(columns, weights, strict=True)])

        model.setObjective(total(list(range(len(variables))), program.costs.tolist()))
        rows = program.rows
        used_rows = np.flatnonzero(np.diff(rows.indptr)).tolist()
        for row in used_rows:
            cells = slice(rows.indptr[row], rows.indptr[row + 1])
            side, need = (
                total(rows.indices[cells].tolist(), rows.data[cells].tolist()),
                float(program.needs[row]),
            )
            model += side == need if program.exact[row] else side >= need
        return model, used_rows

    def _out_of_time(self) -> UnreachableError:
        return UnreachableError(
            f"The solver did not finish within --time-limit {self.seconds:g} seconds. Raise it, loosen "
            "--min-per-provider or --max-per-item, or use --method fair-rec, which needs no solver."
        )


class _Watch:
    """HiGHS's callback. An exception cannot pass through the solver, so it is kept until that has stopped."""

    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._next_report = 0.0
        self.error: BaseException | None = None

    def __call__(self, _kind: Any, _message: Any, _state: Any, control: Any, _data: Any) -> None:
        try:
            if self.error is None and time.monotonic() >= self._next_report:
                self._next_report = time.monotonic() + _SECONDS_PER_REPORT
                self._solver.check("Solving")
        except BaseException as error:
            self.error = error
        control.user_interrupt = self.error is not None
