"""When tables are read in pieces, and where that work runs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from provfair.core import limits
from provfair.core.errors import OptionError
from provfair.core.options import Option
from provfair.core.spelling import option
from provfair.files.source import Input
from provfair.runtime.executors import Cluster

_SECTION = "Large data"


@dataclass(frozen=True)
class PieceOptions:
    """The options of the verbs that can read tables in pieces."""

    in_memory: Annotated[
        bool, Option("Hold Parquet tables whole, however many rows they have.", section=_SECTION)
    ] = False
    scratch: Annotated[
        str | os.PathLike[str] | None,
        Option(
            "Where to keep temporary files of tables read in pieces. A cluster's workers must see it.",
            metavar="FOLDER",
            section=_SECTION,
        ),
    ] = None
    cluster: Cluster = None

    def apply_to(self, tables: Sequence[Input], obstacle: str | None) -> bool:
        """Whether to read these tables in pieces. `obstacle` says what needs them whole, if anything does."""
        obstacle = f"{option('in_memory', True)} is given" if self.in_memory else obstacle
        if self.cluster is not None and obstacle:
            raise OptionError(
                f"{option('cluster')} reads tables in pieces, which cannot be done when {obstacle}."
            )
        on_disk = [table for table in tables if table.is_parquet_on_disk]
        if self.cluster is not None or obstacle or not on_disk:
            return self.cluster is not None
        from provfair.parts.pieces import Pieces

        return sum(Pieces.of(table).pairs for table in on_disk) > limits.MAX_HELD_PARQUET_ROWS
