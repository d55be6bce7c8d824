"""Which columns order a table of lists. A wrong guess would reverse every list, so names are not enough."""

from collections.abc import Mapping

import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.io.tables.cells import are_numbers, are_times
from provfair.io.tables.columns import Columns
from provfair.io.tables.names import Role, could_order, fit, is_final_score, may_number_slots

LIST = "\0list"

_VALUE = pl.col("value")
_STEP = _VALUE.diff().over("user")
# Fewer neighbouring rows than this may all stand in one direction by chance.
_STEPS_FOR_A_TREND = 4
_LENGTH_PER_ROW_SEEN = 3


def order_columns(columns: Columns, lists: pl.DataFrame, are_whole: bool) -> dict[Role, str | None]:
    """The rank, and the score or the distance, or None for those that the table lacks.

    `lists` are a sample: `LIST` tells them apart, beside the columns of numbers. Only when they `are_whole`,
    and not just their rows in the head, is an unclear order refused.
    """
    table = columns.table
    rank = rank_column(columns)
    distance = columns.optional("distance") if columns.chosen("distance") is not None else None
    usual = _unnamed_numbers(columns, lists, are_whole) if not (table.headed or distance) else {}
    rank = rank or (columns.optional("rank", usual["rank"]) if "rank" in usual else None)
    score = columns.optional("score", usual.get("score")) if not distance or columns.chosen("score") else None
    if score and distance:
        raise InputError(
            f"{table.name}: {option('column')} names both a score and a distance. Keep one of them."
        )
    if not (score or distance) and columns.chosen("score") is None:
        distance = columns.optional("distance")
    return {"rank": rank, "score": score, "distance": distance}


def rank_column(columns: Columns) -> str | None:
    # A `bestseller_rank` or a `prob_pos` only ends like a rank. `refuse_other_order` judges its content.
    columns.ruled_out |= {name for name in columns.free if fit(name, "rank") < 3 and not fit(name, "score")}
    rank = columns.optional("rank")
    columns.ruled_out.clear()
    return rank


def refuse_other_order(columns: Columns, lists: pl.DataFrame, named: Mapping[Role, str]) -> None:
    """Without ranks, stop if the order could as well be the reverse, or that of an unused column."""
    table, scores = columns.table, named.get("score") or named.get("distance")
    alternatives = [
        name
        for name in columns.free
        if could_order(name) and are_numbers(table, name) and not are_times(table, name)
    ]
    is_plain = scores is None or ("score" in named and fit(scores, "score") == 3)
    if not named.keys() & {"rank", "score", "distance"} and columns.chosen("rank") is None:
        alternatives += [name for name in columns.free if _numbers_shuffled_slots(columns, lists, name)]
    if "rank" in named or (is_plain and not alternatives):
        return
    if scores:
        if not is_plain:
            _refuse_reversed(columns, lists, "score" if "score" in named else "distance", scores)
        lists = lists.sort(scores, descending="score" in named, maintain_order=True)
    for name in alternatives:
        _refuse_alternative(columns, _values(lists, name), name, named)


def _values(lists: pl.DataFrame, name: str) -> pl.DataFrame:
    return lists.select(user=LIST, value=name).drop_nulls("value")


def _numbers_shuffled_slots(columns: Columns, lists: pl.DataFrame, name: str) -> bool:
    """Whether a column that is named like an id counts each list's items, in another order than the rows."""
    if not (may_number_slots(name) and are_numbers(columns.table, name)):
        return False
    values = _values(lists, name)
    if not (_steps(values) < 0).any() or not _are_whole(values["value"]) or values.is_duplicated().any():
        return False
    # Rows may have been left out of a list.
    longest = pl.len().over("user").max()
    return bool(values.select((_VALUE.min() <= 1) & (_VALUE.max() < _LENGTH_PER_ROW_SEEN * longest)).item())


def _refuse_reversed(columns: Columns, lists: pl.DataFrame, role: Role, name: str) -> None:
    """Lists are saved best first. When every one runs from worst to best, the direction is in doubt."""
    steps = _steps(_values(lists, name)) * (1 if role == "score" else -1)
    is_chosen = columns.chosen(role) is not None and not (role == "score" and fit(name, "distance"))
    if is_chosen or (steps < 0).any() or (steps > 0).sum() < _STEPS_FOR_A_TREND:
        return
    table, direction = columns.table, "rises" if role == "score" else "falls"
    higher = f"give {option('column', quoted('score=' + name))}"
    if role == "score" and fit(name, "distance"):
        higher = "rename the column"
    raise InputError(
        f"{table.name}: {table.called(name)} {direction} along every list, so as a {role} it would reverse "
        f"them all. If lower is better, give {option('column', quoted('distance=' + name))}. If higher is, "
        f"{higher}."
    )


def _refuse_alternative(columns: Columns, lists: pl.DataFrame, name: str, named: Mapping[Role, str]) -> None:
    """`lists` have the column's values, in the order that would be used."""
    table, steps = columns.table, _steps(lists)
    role: Role = "distance" if "distance" in named else "score"
    scores = named.get(role)
    is_chosen = columns.chosen(role) is not None
    remedy = f"{option('column')} " + quoted(f"{role}={scores or 'none'}")
    if not (fit(name, "rating") or fit(name, "score")) and _look_like_ranks(lists):
        in_order = (steps == 1).all() and (_start_at_top(lists) or lists["value"].is_unique().all())
        if in_order or columns.chosen("rank") is not None or (is_chosen and not fit(name, "rank")):
            return
        remedy = f"{option('column', 'rank=none')}"
    else:
        is_score = scores is not None and (role == "distance" or fit(scores, "score") > 1)
        could_replace = not is_score or is_final_score(name) or fit(name, "distance")
        is_flag = lists["value"].is_in([0.0, 1.0]).all()
        against = steps < 0 if fit(name, "distance") else steps > 0
        if is_chosen or is_flag or not could_replace or not against.any():
            return
    raise InputError(
        f"{table.name}: {table.called(name)} could order the lists, and it disagrees with the order of "
        f"{table.called(scores) if scores else 'the rows'}. Give {option('column', 'score=NAME')} if higher "
        f"is better, {option('column', 'distance=NAME')} if lower is, or {option('column', 'rank=NAME')} if "
        f"it counts positions. To keep that order, give {remedy}."
    )


def _unnamed_numbers(columns: Columns, lists: pl.DataFrame, are_whole: bool) -> Mapping[Role, str]:
    """The rank and the score of a table without a header."""
    table = columns.table
    usual: dict[Role, str] = {}
    unclear = []
    for column in [name for name in columns.free if name in table.numbered][:2]:
        if column not in columns.reserved and column in lists.columns:
            if role := _role_of(lists.select(user=LIST, value=column)):
                usual.setdefault(role, column)
            else:
                unclear.append(column)
    if not unclear or columns.chosen("score") is not None:
        return usual
    if (
        "rank" in usual
        or "rank" in columns.roles.values()
        or columns.chosen("rank") is not None
        or not are_whole
    ):
        return {"score": unclear[0], **usual}
    if are_times(table, unclear[0]):
        return usual
    raise InputError(
        f"{table.name}: the whole numbers in column {unclear[0]} could be ranks, with the lowest first, or "
        f"scores, with the highest first. Give {option('column', 'rank=' + unclear[0])} or "
        f"{option('column', 'score=' + usual.get('score', unclear[0]))}."
    )


def _steps(lists: pl.DataFrame) -> pl.Series:
    return lists.select(_STEP).to_series().drop_nulls()


def _are_whole(values: pl.Series) -> bool:
    return not values.has_nulls() and ((values >= 0) & (values % 1 == 0)).all()


def _start_at_top(lists: pl.DataFrame) -> bool:
    return (lists.group_by("user").agg(_VALUE.min())["value"] <= 1).all()


def _look_like_ranks(lists: pl.DataFrame) -> bool:
    """Whole numbers that rise along every list, or that count most lists from the top in any order."""
    steps = _steps(lists)
    if steps.is_empty() or not _are_whole(lists["value"]):
        return False
    counted = lists.group_by("user").agg(n=pl.len(), fits=(_VALUE.min() <= 1) & _VALUE.is_unique().all())
    return (steps > 0).all() or counted.select(pl.col("fits").filter(pl.col("n") > 1).mean() > 0.5).item()


def _role_of(rows: pl.DataFrame) -> Role | None:
    """None for numbers that could be either."""
    if not _are_whole(rows["value"]):
        return "score"
    steps = _steps(rows)
    if (steps == 0).all():
        return "score"
    if (steps > 0).all():
        return "rank" if (rows["value"] <= 1).any() or 2 * (steps == 1).sum() > len(steps) else None
    lists = rows.group_by("user").agg(
        low=_VALUE.min(), high=_VALUE.max(), n=pl.len(), distinct=_VALUE.n_unique()
    )
    low, high, n, distinct = pl.col("low"), pl.col("high"), pl.col("n"), pl.col("distinct")
    untied = (distinct == n).all()
    if (steps <= 0).all():
        # 3, 2, 1 may be ranks from the bottom up. 950, 400, 12 and 5, 5, 4 are scores.
        return None if lists.select(untied & (high.max() <= 2 * n.max())).item() else "score"
    from_the_top = ((low <= 1) & (high - low + 1 == n)).filter(n > 1)
    return "rank" if lists.select(untied & (from_the_top.mean() > 0.5)).item() else None
