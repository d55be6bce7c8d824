"""The report of a sweep: the chosen setting, the table of all settings, and their frontier."""

from base64 import b64encode

from provfair.core.text import count
from provfair.pages.page import Line, Verbatim
from provfair.pages.sweep import headline, metric_label, notes_of, objective_label, points_table, table_legend
from provfair.pages.verdict import scope, unprotected
from provfair.report.document import Block, Document, Picture, Section
from provfair.report.method import Provenance
from provfair.sweeps.result import Sweep


def sweep_document(sweep: Sweep, provenance: Provenance) -> Document:
    def frontier() -> str:
        from provfair.pages.images import frontier_image  # Matplotlib is slow to load.

        return b64encode(frontier_image(sweep, "svg")).decode()

    title = f"{metric_label(sweep.against)} and {objective_label(sweep)}"
    on_front = f"The Pareto front has {len(sweep.front):,} of {count(len(sweep.points), 'setting')}."
    table: list[Block] = [points_table(sweep, len(sweep.points)), Line(table_legend(sweep), "faint")]
    return Document(
        title=title,
        facts=provenance.facts,
        outcome="measured" if not sweep.rules else "passed" if sweep.passed else "failed",
        verdict=[headline(sweep), on_front] if sweep.rules else [on_front],
        caveats=[*unprotected(sweep), *sweep.notes],
        introduction=f"Each setting was measured in the top {sweep.k}, {scope(sweep)}.",
        sections=[
            Section("Each setting", table),
            Section("The frontier", [Picture(frontier, title)] if sweep.front else []),
        ],
        appendix=[
            Section("The chosen setting", [Verbatim(sweep.chosen.command)] if sweep.chosen else []),
            Section("Notes", [Line(note) for note in notes_of(sweep)]),
        ],
    )
