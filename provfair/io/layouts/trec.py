"""TREC runs and relevance judgments (qrels), read as trec_eval reads them."""

from provfair.io.tables.numbers import are_numbers, loose_numbers
from provfair.io.tables.table import Table

_HIGHEST_GRADE = 10


def is_run(table: Table) -> bool:
    """`query Q0 document rank score tag`, where the second column may hold any one value."""
    if table.headed or len(table.columns) != 6:
        return False
    second = table.texts("2")
    return second.is_in(["Q0", "q0", "0"]).all() or (
        len(table) > 1 and second.n_unique() == 1 and are_numbers(table, "4") and are_numbers(table, "5")
    )


def are_qrels(table: Table, beside_run: bool) -> bool:
    """`query iteration document relevance`, which must not pass for `user item rating time`."""
    if table.headed or len(table.columns) != 4 or not _are_grades(table, "4"):
        return False
    second = table.texts("2")
    if second.is_in(["0", "Q0"]).all() or (beside_run and table.separator in (" ", "\t")):
        return True
    return are_numbers(table, "2") and not _are_grades(table, "3") and _are_grades(table, "2")


def _are_grades(table: Table, column: str) -> bool:
    return are_numbers(table, column) and (loose_numbers(table.cells[column]).abs() <= _HIGHEST_GRADE).all()
