"""The options for tables that are larger than memory."""

import os
from typing import Annotated

from provfair.core.options import Option

_SECTION = "Large data"

InMemory = Annotated[
    bool, Option("Hold all lists in memory, and write no temporary files.", section=_SECTION)
]
Scratch = Annotated[
    str | os.PathLike[str] | None,
    Option("The folder for the temporary files of large tables.", metavar="FOLDER", section=_SECTION),
]
