"""Small tables, and short ways to read them."""

import io

import polars as pl

import provfair
from provfair.api.export import export_blocks
from provfair.api.inputs import InputReader
from provfair.core.options import take
from provfair.io.tables.options import TableOptions

PROVIDERS = "item,provider,gender\na,p1,female\nb,p2,male\nc,p3,male\nd,p3,male\n"
RATINGS = "user,item\nu1,a\nu1,b\nu2,c\nu2,d\n"


def file(content, name="table.csv"):
    """Text or bytes as a named pipe would give them. Anything else is a source already."""
    if isinstance(content, list):
        return [file(part, f"{place + 1}-{name}") for place, part in enumerate(content)]
    if not isinstance(content, str | bytes):
        return content
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    stream.name = name
    return stream


def _with_files(options):
    tables = ("providers", "attributes", "train", "validation", "test")
    return {name: file(value, f"{name}.csv") if name in tables else value for name, value in options.items()}


def options_of(**options):
    return take(TableOptions, _with_files(options))


def prepare(ratings=RATINGS, **options):
    return provfair.prepare(file(ratings, "ratings.csv"), **_with_files(options))


def read_all(lists, compare=None, like=None, **options):
    options = _with_files(options)
    opener = InputReader(take(TableOptions, options), **options)
    sources = [file(lists, "lists.csv"), *([like] if like else [])]
    return opener.open(sources, [compare, None][: len(sources)])[0]


def read(lists, **options):
    (run,) = read_all(lists, **options).values()
    return run


def measure(lists, providers=PROVIDERS, k=3, **options):
    """The last result of `evaluate`."""
    options = _with_files({"providers": providers, **options})
    return provfair.evaluate(file(lists, "lists.csv"), k=k, similarity=False, **options).results[-1]


def female(lists, **options):
    return measure(lists, **options).groups["female"]["exposure"]


def rows(run, table):
    """With ids as text, whatever type the file gave them."""
    return pl.concat(export_blocks(run, table=table)).rows()


def lists_of(run):
    """The items of each user who has any."""
    lists = {}
    for user, item, *_ in rows(run, "candidates"):
        lists.setdefault(user, []).append(item)
    return lists


def counts_of(run, by=None):
    """Each labelled item's providers per group."""
    groups = run.groups(by) if by else run.catalog.groups
    return {
        item: {name: count for name, count in zip(groups.names, row, strict=True) if count}
        for item, row in zip(run.catalog.items, groups.counts.toarray().tolist(), strict=True)
        if any(row)
    }


def told(run):
    stage = run.stages[-1]
    return "\n".join([*stage.summary, *stage.notes])
