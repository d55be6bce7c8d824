"""Other groups for a run that is already made."""

from dataclasses import replace

import numpy as np

from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.io.ids.codes import Ids, id_series
from provfair.io.ids.match import Match
from provfair.io.ids.report import ReadReport
from provfair.io.providers.table import ProviderTable
from provfair.io.runs.catalog_summary import describe_catalog
from provfair.io.runs.numbering import with_items
from provfair.io.runs.partial_catalog import marked_if_partial
from provfair.io.tables.columns import refuse_unused_choices
from provfair.io.tables.options import TableOptions, recorded


def regroup(run: Run, options: TableOptions, providers: ProviderTable, beside_tables: bool) -> Run:
    """The run with the groups and providers of provider tables, and any items that only they name."""
    report = ReadReport()
    report.add(*providers.reports)
    if not beside_tables:  # Else reading those checks `--column`, which may be meant for them.
        # One set of options may serve every command, so what the run was made with is no mistake.
        new = [text for text in options.column if text not in run.settings.columns]
        refuse_unused_choices(replace(options, column=new), report.reports)
    used = run.train.items if run.candidates is None or len(run.train) else run.candidates.items
    items = Ids(id_series(run.catalog.items), used).take(slice(None))
    for table in providers.tables:
        match = Match("item", "the run", items, table.name, table.items)
        report.check(match, match.misses_most_rows)

    run = with_items(run, providers, options.credit, interacted_only=run.settings.interacted_only)
    if run.candidates is not None:
        ids, k = id_series(run.catalog.items), run.settings.k
        shown = filter(None, [run.lists, run.candidates.top(k) if k else run.candidates])
        listed = ids.gather(np.unique(np.concatenate([lists.items for lists in shown])))
        trained = ids.filter(run.training_counts() > 0)
        run = replace(run, catalog=marked_if_partial(run.catalog, providers, listed, trained))
    summary = [*report.summary, *describe_catalog(run, options.by)]
    return run.after(
        Stage("regroup", recorded(options), summary=summary, notes=report.notes, brief=report.brief)
    )
