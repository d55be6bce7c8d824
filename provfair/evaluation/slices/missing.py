"""Traffic that should be in a log and is not: empty lists, periods without rows, and vanished slices."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from provfair.core.text import first_few
from provfair.data.arrays import Bools
from provfair.data.log import Period
from provfair.evaluation.slices.results import SliceResult, slice_key, slice_name
from provfair.metrics.estimate import MIN_UNITS
from provfair.metrics.slicing import Slicing

_NAMED = 3
_LISTS_EXPECTED = 10
"""A slice that should have had this many lists does not lack them all by chance."""


def outage(slicing: Slicing, shown: Bools, unshown: Bools, empty: Bools) -> str | None:
    """In words, the slices and periods that show nothing in the top k, or whose lists were mostly `empty`.

    Most of the lists may well lie past k, as later pages do. `unshown` has those and the empty ones.
    """
    if not unshown.any():
        return None
    filled, missing, blank = (slicing.counts(lists, None) for lists in (shown, unshown, empty))
    enough = np.full(filled.shape, MIN_UNITS)
    # A whole period or slice is missed however small it is, but for the stray lists that name no slice.
    enough[0] = enough[[None not in values.values() for values in slicing.all_slices], -1] = 1
    is_out = ((filled == 0) & (missing >= enough)) | ((blank > filled) & (blank >= MIN_UNITS))
    if not is_out.any():
        return None
    # Where one period has them all, it comes before all time.
    number, period = divmod(int((missing * is_out).argmax()), missing.shape[1])
    name = slice_name(slicing.all_slices[number], [*slicing.periods, None, None][period])
    others = [
        slice_name(slicing.all_slices[other])
        for other in np.flatnonzero(is_out[:, -1]).tolist()
        if other not in (0, number)
    ]
    rest = f", and in {first_few(others, _NAMED)}" if others else ""
    return f"{name} ({missing[number, period]:,} of {(missing + filled)[number, period]:,}){rest}"


def vanished(
    slices: Sequence[SliceResult], lists: int, earlier: Sequence[SliceResult], lists_then: int
) -> str | None:
    """In words, a baseline's sizeable slices that are not among `slices`. That of empty cells may go."""
    present = {slice_key(result.slice) for result in slices}
    gone = [
        result
        for result in earlier
        if present
        and result.period is None
        and None not in result.slice.values()
        and slice_key(result.slice) not in present
        if result.lists >= MIN_UNITS and result.lists * lists >= _LISTS_EXPECTED * lists_then
    ]
    gone.sort(key=lambda result: -result.lists)
    return first_few((slice_name(result.slice) for result in gone), _NAMED) or None


def calendar(first: str, last: str, over: Period) -> list[str]:
    """The first day of every period, with or without rows.

    >>> calendar("2026-01-01", "2026-03-01", "month")
    ['2026-01-01', '2026-02-01', '2026-03-01']
    """
    unit = "datetime64[M]" if over == "month" else "datetime64[D]"
    start, stop = np.array([first, last], "datetime64[D]").astype(unit)
    days = np.arange(start, stop + 1, 7 if over == "week" else 1).astype("datetime64[D]")
    return list(map(str, days))


def gap_notes(slices: Sequence[SliceResult], over: Period) -> Iterator[str]:
    """The periods without rows: in the whole log, and in slices too busy to lack any by chance."""
    series = [list(results) for _, results in groupby(slices, lambda result: result.slice)]
    logged = [result.period for result in series[0] if result.period]
    if gaps := _gaps(calendar(logged[0], logged[-1], over), series[0]):
        yield f"The log has no rows for the {over}s {gaps}."
    lacking = [
        f"{slice_name(whole.slice)} ({gaps})"
        for whole, *periods in series[1:]
        if whole.lists >= _LISTS_EXPECTED * len(periods) and None not in whole.slice.values()
        if (gaps := _gaps(logged, periods))
    ]
    if lacking:
        yield f"On some {over}s there are no rows for {first_few(lacking, _NAMED)}."


def _gaps(periods: Sequence[str], results: Sequence[SliceResult]) -> str:
    present = {result.period for result in results}
    runs = [list(run) for has_rows, run in groupby(periods, present.__contains__) if not has_rows]
    return first_few((run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs), _NAMED)
