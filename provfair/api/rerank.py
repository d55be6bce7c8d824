"""Make the final lists from scored candidates."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any

from provfair.api.common import K, MinRating, TargetOption, TestTable, TrainTable, list_length, stage
from provfair.api.export import export
from provfair.api.inputs import Opener
from provfair.backbones.candidates import candidates_for
from provfair.core.errors import InputError, OptionError, UnreachableError
from provfair.core.options import Option, values_of
from provfair.core.progress import Progress, silent
from provfair.core.spelling import option
from provfair.data.groups import Groups
from provfair.data.interactions import NO_INTERACTIONS
from provfair.data.run import Run
from provfair.data.stages import Aim, Stage
from provfair.data.target import Target
from provfair.files.source import Source
from provfair.io.tables import options as tables
from provfair.io.tables.options import TableOptions
from provfair.io.tables.write import TableOutput, write_table
from provfair.rerankers import RERANKERS
from provfair.rerankers.balance import Balance, Boosting
from provfair.rerankers.base import Outcome, Problem, Reranker, TargetedReranker
from provfair.rerankers.candidates import CandidateStats, scored_by_rank, with_own_scores, without_pairs
from provfair.rerankers.effect import Effect
from provfair.rerankers.harm import harm_done
from provfair.runtime.executors import Cluster
from provfair.runtime.large_data import InMemory, Scratch
from provfair.runtime.storage import Storage


@stage
def rerank(
    source: Run | Source,
    *,
    method: Annotated[str, Option("How to choose each user's list.")] = "balance",
    k: K = None,
    target: TargetOption = None,
    group: Annotated[
        str | None, Option("The one group to protect, for balance, ilp and fa-ir.", metavar="LABEL")
    ] = None,
    save_boosts: Annotated[
        str | os.PathLike[str] | None,
        Option("Write a table of item,boost, for a live service to add to its scores."),
    ] = None,
    train: TrainTable = None,
    test: TestTable = None,
    min_rating: MinRating = None,
    providers: tables.Providers = None,
    attributes: tables.Attributes = None,
    by: tables.By = None,
    unknown: tables.Unknown = (),
    merge: tables.Merge = (),
    list_separator: tables.ListSeparator = None,
    credit: tables.CreditOption = None,
    column: tables.Column = (),
    layout: tables.Layout = None,
    missing_scores: tables.MissingScores = "error",
    sheet: tables.Sheet = (),
    encoding: tables.Encoding = None,
    separator: tables.Separator = None,
    header: tables.Header = "auto",
    decimal: tables.Decimal = None,
    dates: tables.Dates = None,
    in_memory: InMemory = False,
    scratch: Scratch = None,
    cluster: Cluster = None,
    output: str | os.PathLike[str] | TableOutput | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Run:
    """Choose each user's final list from a trained run, or from a table of scored candidates.

    Other options are the method's own, and those that say how to read tables. A run that was re-ranked
    before starts again from the model's scores.

    The lists are also written to `output`, a .csv, .tsv or .parquet file. With an `output`, `balance` reads
    large Parquet tables in pieces, and the run then has the catalog, boosts and stages but no users or lists.
    """
    opener = Opener(
        TableOptions.among(locals()), train, test, min_rating, Storage(scratch, in_memory), cluster, progress
    )
    reranker = RERANKERS.build(method, options)
    for name, value in {"target": target, "group": group, "save_boosts": save_boosts}.items():
        if value is not None and not reranker.takes(name):
            others = ", ".join(key for key, other in RERANKERS.items() if other.takes(name))
            raise OptionError(f"{option('method', method)} takes no {option(name)}. These do: {others}.")
    inputs = [source, train, test, opener.options.providers, opener.options.attributes]
    boosts_file = None if save_boosts is None else TableOutput.at(save_boosts, inputs)
    if isinstance(output, str | os.PathLike):
        output = TableOutput.at(output, inputs)

    ((run,),) = (runs.values() for runs in opener.open([source], [None]))
    run = run.before("rerank")
    groups = opener.groups_of(run, required=reranker.needs_groups)
    minority = groups.minority(group)
    job = _Job(
        method,
        reranker,
        opener.options,
        list_length(k, run),
        groups,
        replace(run.target(groups, target), only=None if group is None else minority),
        boosts_file,
        progress,
    )
    reranker.check(run, groups, job.aim, job.k)
    run = job.run(run, minority)
    if output is not None:
        with output.open() as file:
            write_table(export(run), file, output.kind)
    return run


@dataclass(frozen=True, eq=False)
class _Job:
    """One re-ranking, wherever the candidates are held."""

    method: str
    reranker: Reranker
    options: TableOptions
    k: int
    groups: Groups
    aim: Target
    boosts_file: TableOutput | None
    progress: Progress

    def run(self, run: Run, minority: int | None) -> Run:
        run = replace(run, candidates=run.candidates and run.candidates.without_gaps())
        given = candidates_for(run, self.k, self.groups)
        # A table's candidates may hold training items. A model's never do.
        own = given if run.stage("train") else without_pairs(given, run.train, run.shape[1])
        stats = CandidateStats.of(given, own, self.groups)
        stats.check(self.groups)
        scores = scored_by_rank(own) if stats.by_rank or own.scores is None else own.scores
        blind, candidates = replace(run, test=NO_INTERACTIONS), replace(own, scores=scores)
        problem = Problem(blind, candidates, self.groups, self.aim, self.k, minority, self.progress)
        with self._explained(run, stats) as notes:
            outcome = self.reranker.rerank(problem)
        run = self._recorded(run, stats, outcome, Effect.of(problem.plain, outcome.lists, self.groups), notes)
        lists = with_own_scores(outcome.lists, own, run.shape) if stats.by_rank else outcome.lists
        return replace(run, candidates=own if stats.seen else run.candidates, lists=lists)

    @contextmanager
    def _explained(self, run: Run, stats: CandidateStats) -> Iterator[list[str]]:
        """Notes on the candidates. If the target is unreachable, it says first that there are too few."""
        if self.boosts_file is not None and stats.by_rank:
            raise InputError(
                f"{option('save_boosts')} needs scores that agree with the ranks, since boosts are added to "
                "them."
            )
        too_few = []
        if stats.longest <= self.k and run.factors is None:
            too_few.append(
                f"No user has more than {self.k} candidates, so the lists could only be reordered."
            )
        try:
            yield [*stats.notes(), *too_few]
        except UnreachableError as error:
            raise UnreachableError(" ".join([*too_few, error.message])) from None

    def _recorded(
        self, run: Run, stats: CandidateStats, outcome: Outcome | Boosting, effect: Effect, notes: list[str]
    ) -> Run:
        """The run with its stage and its boosts, which are saved if that was asked for."""
        groups, options = self.groups, self.options
        harm = self._accepted_harm(effect)
        aimed = Aim.of(groups, self.aim).facts() if self.reranker.aims_at_target else {"by": groups.by}
        by = f", by {groups.by}" if groups else ""
        record = Stage(
            "rerank",
            options={"k": self.k, "by": options.by, "credit": options.credit, **values_of(self.reranker)},
            facts={**aimed, **effect.facts(groups), **outcome.facts},
            summary=[
                f"Re-ranked with {self.method}{by}, for lists of {self.k}.",
                *effect.summary(groups, self.aim),
                *outcome.summary,
            ],
            notes=[*notes, *outcome.notes, *harm],
        )
        boosts = None if stats.by_rank else outcome.boosts
        run = run.after(record, boosts=boosts)
        if self.boosts_file is not None:
            _save_boosts(run, self.boosts_file)
        return run

    def _accepted_harm(self, effect: Effect) -> list[str]:
        """Refuse lists that harm an under-served group. With `--best-effort`, a note says so instead."""
        if not isinstance(self.reranker, TargetedReranker):
            return []
        if (harm := harm_done(effect, self.groups, self.aim, self.k)) is None:
            return []
        if self.reranker.best_effort:
            return [f"{self.method} {harm}."]
        instead = (
            ""
            if isinstance(self.reranker, Balance)
            else f", or use {option('method', 'balance')} to meet the target"
        )
        raise UnreachableError(
            f"{option('method', self.method)} {harm}. Add {option('best_effort', True)} to accept "
            f"that{instead}."
        )


def _save_boosts(run: Run, output: TableOutput) -> None:
    if run.boosts is None:
        raise UnreachableError(
            "Boosts alone would miss the target by more than 0.001: many users' scores tie, and only some "
            f"of them should flip. Serve the re-ranked lists instead, and leave out {option('save_boosts')}."
        )
    boosts = export(run, table="boosts")
    with output.open() as file:
        write_table(boosts, file, output.kind)
