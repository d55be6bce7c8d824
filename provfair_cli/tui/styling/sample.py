"""A table's first rows, under the role of each column."""

from rich.text import Text

from provfair_cli.tui.state.preview import TablePreview
from provfair_cli.tui.styling.text import ACCENT, fitted, lines, plain

_MAX_CELL_WIDTH = 22


def sample_rows(preview: TablePreview, n_rows: int) -> Text:
    """The first rows. The columns in use come first, so that a wide table cannot push them out of sight."""
    shown = preview.rows[:n_rows]
    order = sorted(enumerate(preview.columns), key=lambda pair: pair[1] not in preview.roles)
    rows = [Text() for _ in range(len(shown) + 2)]
    for place, name in order[:20]:
        role = preview.roles.get(name)
        cells = [f"↓ {role}" if role else "not used", column_label(name), *(row[place] for row in shown)]
        width = min(max(plain(cell).cell_len for cell in cells), _MAX_CELL_WIDTH)
        styles = [f"bold {ACCENT}", "bold"] + [""] * len(shown) if role else ["dim"] * len(cells)
        for row, cell, style in zip(rows, cells, styles, strict=True):
            row.append(fitted(cell, width, style) + "   ")
    return lines(*rows)


def column_label(column: str) -> str:
    return f"col. {column}" if column.isdigit() else column
