"""Tables whose users' rows are strewn over the parts of a folder, and ways to compare two results."""

from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

import provfair
from provfair.core import limits
from provfair.io import blocks
from provfair.io.tables import containers, content

N_ITEMS = 120


def providers():
    """Three groups, items with two providers, and unlabelled ones."""
    random = np.random.default_rng(0)
    items = [*range(N_ITEMS), *range(0, N_ITEMS, 7)]
    who = random.integers(40, size=len(items))
    labels = random.choice(["north", "south", "east", ""], 40, p=[0.5, 0.25, 0.2, 0.05])
    return pl.DataFrame({"item": [f"i{i}" for i in items], "provider": who, "region": labels[who]})


def pairs(n_users, per_user, seed, first_user=0):
    """Shuffled rows, up to `per_user` for a user, with scores that favour the first items."""
    random = np.random.default_rng(seed)
    items = random.random((n_users, N_ITEMS)).argsort()[:, :per_user].ravel()
    users = np.repeat(np.arange(n_users), per_user) + first_user
    rows = pl.DataFrame({"user": users, "item": items, "score": random.random(len(items)) - items / 300})
    rows = rows.with_columns(user=pl.format("a-rather-long-id-{}", "user"), item=pl.format("i{}", "item"))
    return rows.sample(fraction=0.9, shuffle=True, seed=seed)


def as_parts(rows, folder, n_parts=3):
    folder.mkdir()
    for number, part in enumerate(rows.iter_slices(-(-len(rows) // n_parts))):
        part.write_parquet(folder / f"part-{number}.parquet")
    return folder


def flat(value, path=""):
    if isinstance(value, dict | list | tuple):
        members = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: leaf for name, member in members for key, leaf in flat(member, f"{path}/{name}").items()}
    return {path: value}


def assert_alike(ours, theirs):
    def near(leaf):
        return pytest.approx(leaf, rel=1e-9, abs=1e-12) if isinstance(leaf, float) else leaf

    ours, theirs = flat(ours), flat(theirs)
    assert ours.keys() == theirs.keys(), list(ours.keys() ^ theirs.keys())[:5]
    differing = {path: (ours[path], leaf) for path, leaf in theirs.items() if ours[path] != near(leaf)}
    assert not differing, list(differing.items())[:5]


@contextmanager
def in_one_block():
    """As for a small table: one chunk, one block, and no file."""
    with pytest.MonkeyPatch.context() as patch:
        for module, name in ((limits, "MAX_HELD_BYTES"), (containers, "CHUNK_ROWS"), (blocks, "BLOCK_ROWS")):
            patch.setattr(module, name, 10**8)
        patch.setattr(content, "CHUNK_BYTES", 2**23)
        yield


def assert_evaluated_alike(*sources, **options):
    """In many blocks and in one: every number, note and line of the summary."""
    ours = provfair.evaluate(*sources, **options)
    with in_one_block():
        theirs = provfair.evaluate(*sources, **options)
    assert_alike(ours.to_dict(), theirs.to_dict())
    assert ours.stages == theirs.stages
    return ours


def assert_reranked_alike(source, output, **options):
    """In many blocks and in one: the very same rows, boosts and summary."""
    ours = provfair.rerank(source, output=output, **options)
    with in_one_block():
        theirs = provfair.rerank(source, **options)
    assert pl.read_parquet(output).equals(provfair.export(theirs))
    assert provfair.export(ours).equals(provfair.export(theirs))
    assert np.array_equal(ours.boosts, theirs.boosts)
    assert_alike([vars(stage) for stage in ours.stages], [vars(stage) for stage in theirs.stages])
    return ours
