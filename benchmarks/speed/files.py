"""The rows that start from files: whole processes, with text ids and every input check on."""

import json
import math
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

import provfair
from benchmarks.speed.timing import PROVFAIR, Command, Row, Usage, measure, side_by_side

ROOT = Path(__file__).parents[2]
ITEMS, K = 50_000, 10
FORMATS = {"csv": "CSV", "parquet": "Parquet"}
GROUPS = "--providers", "providers.csv", "--by", "gender", "--quiet"


def evaluate_files(scale: float) -> Iterator[Row]:
    users = round(1_000_000 * scale)
    with _folder_of(_ranked(users, K), "lists", *FORMATS) as folder:
        for ending, name in FORMATS.items():
            path = f"lists.{ending}"
            ours, theirs = side_by_side(_evaluate(path), script("polars_exposure", path), cwd=folder)
            _assert_same(_exposure(ours), json.loads(theirs.output))
            work = f"`evaluate`, {users:,} lists of {K} from {name}"
            yield _row(work, ours, "Polars' scan, join and group-by", theirs)


def evaluate_train(scale: float) -> Iterator[Row]:
    users = round(1_000_000 * scale)
    items = (ITEMS * np.random.default_rng(1).random(5 * users) ** 3).astype(np.int64)  # a few are popular
    with _folder_of(_ranked(users, K), "lists", "parquet") as folder:
        train = pl.DataFrame({"user": np.arange(users).repeat(5), "item": items})
        _with_text_ids(train).write_parquet(folder / "train.parquet")
        trained = *_evaluate("lists.parquet"), "--train", "train.parquet"
        *others, plain = side_by_side(
            trained, (*trained, "--no-similarity"), trained[:-2], cwd=folder, repeats=2
        )
    works = f"`evaluate --train`, {users:,} lists and 5 interactions each", "the same with `--no-similarity`"
    yield from (
        _row(work, ours, "without `--train`", plain) for work, ours in zip(works, others, strict=True)
    )


def rerank_files(scale: float) -> Iterator[Row]:
    users = round(200_000 * scale)
    with _folder_of(_ranked(users, 50).drop("rank"), "scores", *FORMATS) as folder:
        for ending, name in FORMATS.items():
            scores, fair, plain = (f"{stem}.{ending}" for stem in ("scores", "fair", "plain"))
            rerank = PROVFAIR, "rerank", scores, *GROUPS, "-o", fair
            ours, theirs = side_by_side(rerank, script("polars_top_10", scores, plain), cwd=folder)
            # Both start from the same top 10, and by the script's measure the new lists are on target.
            _assert_same(*(_exposure(measure(_evaluate(path), folder)) for path in (scores, plain)))
            after = json.loads(measure(script("polars_exposure", fair), folder).output)
            _assert_same(after, {"female": 0.25, "male": 0.75}, tolerance=1e-3)
            work = f"`rerank`, {users:,} users × 50 from {name}"
            yield _row(work, ours, "Polars writing each user's top 10", theirs)


def evaluate_frames(scale: float) -> Iterator[Row]:
    users = round(1_000_000 * scale)
    ranked = _ranked(users, 2 * K).drop("score")
    with _folder_of(ranked.filter(pl.col("rank") <= K), "lists", "csv") as folder:
        # Five test items a user, of which three are in the list.
        test = ranked.filter(pl.col("rank").is_in([2, 5, 9, 13, 18])).drop("rank")
        _with_text_ids(test).write_csv(folder / "test.csv")
        runs = ("rectools", "pandas"), ("provfair", "pandas"), ("provfair", "polars")
        theirs, *others = side_by_side(*(script("accuracy_of_frames", *run) for run in runs), cwd=folder)
    expected = json.loads(theirs.output)
    their_call = expected.pop("seconds")
    for library, ours in zip(("pandas", "Polars"), others, strict=True):
        metrics = json.loads(ours.output)
        call = metrics.pop("seconds")
        _assert_same(metrics, expected)
        work = f"`evaluate` with accuracy, {users:,} lists in {library} frames"
        yield Row(work, f"{call:.2f} s", f"RecTools' three metrics {their_call:.2f} s", call / their_call)
        yield _row("the whole process, which also reads the frames", ours, "RecTools", theirs)


def cold_start() -> Iterator[Row]:
    command = *_evaluate("lists.csv"), "--train", "train.csv", "--test", "test.csv"
    folder, rounds = ROOT / "examples/data", []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as cache:
            ours = measure(command, folder, NUMBA_CACHE_DIR=cache)
        rounds.append((ours, measure([sys.executable, "-c", "import numpy, polars"])))
    ours, theirs = map(min, zip(*rounds, strict=True))
    _assert_same(_exposure(ours), json.loads(measure(script("polars_exposure", "lists.csv"), folder).output))
    yield _row("`evaluate` on examples/data, empty compile cache", ours, "`import numpy, polars`", theirs)


def input_shapes(scale: float) -> Iterator[Row]:
    """Time per row of CSV, against that of `evaluate` on lists of 10, in order, with short text ids."""
    users, random = round(1_000_000 * scale), np.random.default_rng(0)
    lists = _ranked(users, K)
    lengths = pl.Series(random.integers(1, 2 * K, users))
    ragged = _ranked(users, 2 * K).filter(pl.col("rank") <= pl.lit(lengths).gather(pl.col("user")))
    shapes = {
        "shuffled rows": (lists.sample(fraction=1, shuffle=True, seed=0), _with_text_ids),
        "integer ids": (lists, lambda frame: frame),
        "UUIDs as ids": (lists, _with_uuids),
        f"ragged lists of 1 to {2 * K - 1}": (ragged, _with_text_ids),
    }
    with _folder_of(lists, "lists", "csv") as folder:

        def against_tidy(work: str, command: Command, rows: int) -> tuple[Row, Usage]:
            ours, tidy = side_by_side(command, _evaluate("lists.csv"), cwd=folder)
            per_row, tidy_per_row = 1e9 * ours.seconds / rows, 1e9 * tidy.seconds / len(lists)
            against = f"tidy lists {tidy_per_row:.0f} ns a row ({tidy})"
            return Row(work, f"{per_row:.0f} ns a row ({ours})", against, per_row / tidy_per_row), ours

        (other := folder / "other").mkdir()
        for name, (frame, with_ids) in shapes.items():
            with_ids(frame).write_csv(other / "lists.csv")
            with_ids(_providers()).write_csv(other / "providers.csv")
            command = PROVFAIR, "evaluate", "other/lists.csv", "--providers", "other/providers.csv"
            options = "--by", "gender", "-k", str(frame["rank"].max()), "--format", "json", "--quiet"
            row, ours = against_tidy(f"`evaluate`, {name}", (*command, *options), len(frame))
            expected = measure(script("polars_exposure", "lists.csv"), other)
            _assert_same(_exposure(ours), json.loads(expected.output))
            yield row

        # A log: in order of time, so each user's rows are far apart.
        log = _ranked(users // 10, 10 * K).select("user", "item").sample(fraction=1, shuffle=True, seed=0)
        _with_text_ids(log).with_columns(timestamp=1_700_000_000 + pl.int_range(len(log))).write_csv(
            folder / "log.csv"
        )
        prepare = PROVFAIR, "prepare", "log.csv", *GROUPS, "-o", "run.npz"
        row, _ = against_tidy(f"`prepare`, {len(log):,} interactions", prepare, len(log))
        made = provfair.inspect(folder / "run.npz")
        assert (made["users"], made["interactions"]) == (log["user"].n_unique(), len(log))
        yield row


def _ranked(users: int, length: int) -> pl.DataFrame:
    """Each user's distinct items, best first, with integer ids. Scores favour the majority and never tie."""
    random = np.random.default_rng(0)
    steps = random.integers(1, ITEMS // length, (users, length), np.int32)
    items = (random.integers(ITEMS, size=(users, 1)) + steps.cumsum(axis=1)) % ITEMS
    scores = random.random(items.shape) + 0.1 * ~_is_female(items)
    order = np.argsort(-scores, axis=1)
    items, scores = (np.take_along_axis(array, order, axis=1) for array in (items, scores))
    columns = {
        "user": np.repeat(np.arange(users), length),
        "item": items.ravel(),
        "rank": np.tile(np.arange(1, length + 1), users),
        "score": (scores - 2e-6 * np.arange(length)).round(6).ravel(),
    }
    return pl.DataFrame(columns)


def _is_female(items: np.ndarray) -> np.ndarray:
    return items // 5 % 4 == 0


def _providers() -> pl.DataFrame:
    items = np.arange(ITEMS)
    genders = np.where(_is_female(items), "female", "male")
    return pl.DataFrame({"item": items, "provider": items // 5, "gender": genders})


def _id_columns(frame: pl.DataFrame) -> list[str]:
    return [name for name in ("user", "item", "provider") if name in frame.columns]


def _with_text_ids(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.format(name + "{}", name).alias(name) for name in _id_columns(frame))


def _with_uuids(frame: pl.DataFrame) -> pl.DataFrame:
    for name in _id_columns(frame):
        ids = [str(uuid.uuid5(uuid.NAMESPACE_OID, f"{name}{n}")) for n in range(frame[name].max() + 1)]
        frame = frame.with_columns(pl.Series(name, ids).gather(frame[name]))
    return frame


@contextmanager
def _folder_of(frame: pl.DataFrame, stem: str, *endings: str) -> Iterator[Path]:
    """A temporary folder with the provider table, and the frame in each of these formats."""
    with tempfile.TemporaryDirectory() as name:
        _with_text_ids(_providers()).write_csv(Path(name, "providers.csv"))
        for ending in endings:
            getattr(_with_text_ids(frame), f"write_{ending}")(Path(name, f"{stem}.{ending}"))
        yield Path(name)


def _evaluate(path: str) -> Command:
    return PROVFAIR, "evaluate", path, *GROUPS, "--format", "json"


def script(name: str, *arguments: str) -> Command:
    return sys.executable, ROOT / "benchmarks/scripts" / f"{name}.py", *arguments


def _exposure(evaluated: Usage) -> dict[str, float]:
    groups = json.loads(evaluated.output)["results"][0]["groups"]
    return {name: shares["exposure"] for name, shares in groups.items()}


def _assert_same(ours: Mapping[str, float], theirs: Mapping[str, float], tolerance: float = 1e-9) -> None:
    assert ours.keys() == theirs.keys(), (ours, theirs)
    assert all(math.isclose(ours[name], theirs[name], abs_tol=tolerance) for name in ours), (ours, theirs)


def _row(work: str, ours: Usage, peer: str, theirs: Usage) -> Row:
    return Row(work, str(ours), f"{peer} {theirs}", ours.seconds / theirs.seconds)
