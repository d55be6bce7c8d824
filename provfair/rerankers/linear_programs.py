"""Linear and integer programs through PuLP and HiGHS, in the calls that PuLP 3 and 4 share."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from provfair.core.errors import ProvfairError, UnreachableError
from provfair.core.progress import Progress, Update
from provfair.core.spelling import option
from provfair.data.arrays import Bools, Floats, Ints, Sparse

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
class Deadline:
    """The time that all calls to the solver may take together."""

    seconds: float
    progress: Progress
    started: float = field(default_factory=time.monotonic)

    def check(self, task: str) -> float:
        """Report progress, and return the seconds that are left."""
        elapsed = time.monotonic() - self.started
        self.progress(Update(task, elapsed))
        if elapsed >= self.seconds:
            raise self.out_of_time()
        return self.seconds - elapsed

    def out_of_time(self) -> UnreachableError:
        return UnreachableError(
            f"The solver did not finish within {option('time_limit', format(self.seconds, 'g'))} seconds. "
            f"Raise it, loosen {option('min_per_provider')} or {option('max_per_item')}, or use "
            f"{option('method', 'fair-rec')}, which needs no solver."
        )


class Solution:
    """The optimum of a program, to within `gap` if its choices are integers."""

    values: Floats
    duals: Floats
    """One for each row. They mean nothing for an integer program."""

    def __init__(
        self, program: Program, deadline: Deadline, *, integer: bool = False, gap: float = 0
    ) -> None:
        import highspy
        import pulp

        self._deadline, self._callback = deadline, _Callback(deadline)
        self._filled = np.diff(program.rows.indptr) > 0
        model = _model(program, np.flatnonzero(self._filled), integer, deadline)
        events = highspy.cb.HighsCallbackType
        model.solve(
            pulp.HiGHS(
                msg=False,
                gapRel=0,
                gapAbs=gap,
                timeLimit=deadline.check("Solving"),
                callbackTuple=(self._callback, None),
                callbacksToActivate=[events.kCallbackSimplexInterrupt, events.kCallbackMipInterrupt],
            )
        )
        self._highs = model.solverModel
        self._read()

    def add_choices(self, costs: Floats, columns: Sparse) -> None:
        """Solve again with more variables after the others.

        They go straight to HiGHS, which carries on from its last basis. PuLP would build everything anew.
        """
        cells, size = columns[self._filled].tocsc(), len(costs)
        bounds = np.zeros(size), np.ones(size)
        self._highs.addCols(size, costs, *bounds, cells.nnz, cells.indptr[:-1], cells.indices, cells.data)
        self._highs.run()
        self._read()

    def _read(self) -> None:
        import highspy

        if self._callback.error is not None:
            raise self._callback.error
        # PuLP's own status calls a program that ran out of time optimal.
        status = self._highs.getModelStatus()
        if status == highspy.HighsModelStatus.kTimeLimit:
            raise self._deadline.out_of_time()
        if status != highspy.HighsModelStatus.kOptimal:
            raise ProvfairError(f"The solver gave up: {self._highs.modelStatusToString(status)}.")
        solution = self._highs.getSolution()
        self.values, self.duals = np.array(solution.col_value), np.zeros(len(self._filled))
        self.duals[self._filled] = solution.row_dual


def _model(program: Program, rows: Ints, integer: bool, deadline: Deadline) -> Any:
    import pulp

    model, variables = pulp.LpProblem("rerank", pulp.LpMinimize), []
    for number in range(len(program.costs)):
        if not number % _VARIABLES_PER_REPORT:
            deadline.check("Building the program")
        choice = number < program.choices
        kind = "Integer" if integer and choice else "Continuous"
        # PuLP 3 hands variables to the solver in the order of their names.
        variables.append(model.add_variable(f"x{number:09}", 0, 1 if choice else None, kind))

    # PuLP 4 moved the quick way to build an expression.
    expression = getattr(pulp, "lpSum_vars_coefs", pulp.LpAffineExpression)

    def total(columns: Ints, weights: Floats) -> Any:
        terms = zip(columns.tolist(), weights.tolist(), strict=True)
        return expression([(variables[column], weight) for column, weight in terms])

    model.setObjective(total(np.arange(len(variables)), program.costs))
    for row in rows.tolist():
        cells = slice(program.rows.indptr[row], program.rows.indptr[row + 1])
        side, need = total(program.rows.indices[cells], program.rows.data[cells]), float(program.needs[row])
        model += side == need if program.exact[row] else side >= need
    return model


class _Callback:
    """HiGHS's callback. An exception cannot pass through the solver, so it is kept until that has stopped."""

    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        self._next_report = 0.0
        self.error: BaseException | None = None

    def __call__(self, _kind: Any, _message: Any, _state: Any, control: Any, _data: Any) -> None:
        try:
            if self.error is None and time.monotonic() >= self._next_report:
                self._next_report = time.monotonic() + _SECONDS_PER_REPORT
                self._deadline.check("Solving")
        except BaseException as error:
            self.error = error
        control.user_interrupt = self.error is not None
