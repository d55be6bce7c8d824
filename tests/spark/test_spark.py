"""On real Spark, every figure is that of one machine."""

import polars as pl
import pytest

import provfair
from provfair.core.errors import InputError, OptionError
from provfair.serving import Policy
from tests.conftest import ROOT
from tests.large.tables import assert_alike

pytestmark = pytest.mark.spark

DATA = ROOT / "examples" / "data"
GROUPS = {"providers": DATA / "providers.csv"}
LOG, LISTS, SCORES, TEST, MARKETS = (
    pl.read_csv(DATA / f"{name}.csv", try_parse_dates=True)
    for name in ("log", "lists", "scores", "test", "market_scores")
)
# Ties fall by the order of the rows, which these tests shuffle.
SCORES, MARKETS = (
    rows.with_columns(pl.col("score") + pl.int_range(pl.len()) * 1e-9) for rows in (SCORES, MARKETS)
)
BY_MARKET = GROUPS | {"attributes": DATA / "origins.csv", "by": "origin", "slice": "market"}
BY_MARKET["targets"] = DATA / "market_targets.csv"


def on(spark, rows, partitions=2):
    """The rows shuffled, so that no list is whole in a partition."""
    rows = rows.sample(fraction=1, shuffle=True, seed=partitions)
    return spark.createDataFrame(rows.to_arrow(compat_level=pl.CompatLevel.oldest())).repartition(partitions)


def assert_as_on_one_machine(spark, rows, partitions=2, **options):
    frames = {
        name: on(spark, options[name])
        for name in ("test", "baseline")
        if hasattr(options.get(name), "columns")
    }
    ours = provfair.evaluate(on(spark, rows, partitions), **options | frames)
    assert_alike(ours.to_dict(), provfair.evaluate(rows, **options).to_dict())
    return ours


@pytest.mark.parametrize(("before", "after"), [(1, 1), (5, 7)])
def test_a_sliced_log_and_its_gate_for_any_partitioning(spark, before, after):
    spark.conf.set("spark.sql.shuffle.partitions", after)
    log = pl.concat([LOG, LOG.head(10).with_columns(market=None, request_id=pl.lit(-1, pl.Int64))])
    options = {
        "slice": ["market", "market+surface"],
        "over": "day",
        "max_delta_e": 0.03,
        "max_per_provider": 2,
    }
    evaluation = assert_as_on_one_machine(spark, log, before, **GROUPS, **options)
    spark.conf.set("spark.sql.shuffle.partitions", 3)
    assert evaluation.results[0].changes
    assert not evaluation.passed


def test_accuracy_against_a_baseline_with_providers_in_spark(spark):
    lists = LISTS.filter(pl.col("user") != "u007").with_columns(
        item=pl.col("item").replace("i033", "outside")
    )
    evaluation = assert_as_on_one_machine(spark, lists, **GROUPS, test=TEST, baseline=SCORES)
    assert evaluation.metrics["rbo"] < 1
    providers = spark.read.csv(str(GROUPS["providers"]), header=True)
    assert_alike(
        provfair.evaluate(on(spark, lists), providers=providers, test=on(spark, TEST)).metrics["ndcg"],
        evaluation.metrics["ndcg"],
    )


def test_targets_and_labels_by_slice(spark):
    # One market has no range, and one is in a single partition.
    rows = MARKETS.with_columns(market=pl.when(request=5).then(pl.lit("es")).otherwise("market"))
    assert assert_as_on_one_machine(spark, rows, **BY_MARKET).metrics["slices_on_target"] < 1


def test_arms_with_revenue_and_visitors(spark):
    log = LOG.with_columns(
        arm=pl.when(pl.col("user_id") % 2 == 0).then(pl.lit("control")).otherwise(pl.lit("fair")),
        user_id=pl.when(pl.col("request_id") % 50 > 0).then("user_id"),
        changed=pl.col("position") > 7,
        price=pl.col("position") * 1.5,
    ).with_columns(arm=pl.when(request_id=3).then(pl.lit("tiny")).otherwise("arm"))
    options = {"compare": "arm", "baseline": "control", "column": "price=price", "slice": "surface"}
    log = log.sort(pl.col("arm") != "control", "arm", maintain_order=True)
    evaluation = assert_as_on_one_machine(
        spark, log, **GROUPS, **options, where="market <> 'uk' OR arm = 'tiny'"
    )
    assert evaluation.results[1].differences["revenue_per_list"].changed_slots


def test_an_id_that_stands_for_many_people(spark):
    user = pl.when(market="de").then(pl.lit("shop")).when(pl.col("request_id") % 9 == 0).then(pl.lit("null"))
    log = LOG.with_columns(user_id=user.otherwise(pl.col("user_id").cast(pl.String)))
    evaluation = assert_as_on_one_machine(spark, log, **GROUPS, slice="market", max_delta_e=0.01)
    assert "2 user ids seem to stand for many people" in " ".join(evaluation.results[0].notes)


def test_lists_in_arrays_and_logs_of_impressions(spark):
    nested = SCORES.group_by("user").agg(recommendations=pl.struct("item", rating="score"))
    assert_as_on_one_machine(spark, nested, **GROUPS)
    assert_as_on_one_machine(spark, LOG.drop("request_id", "user_id"), **GROUPS, slice="market")
    # Only the second pass shows that a user's rows are not one list.
    assert_as_on_one_machine(spark, LOG.drop("request_id"), **GROUPS)


def test_bad_data_is_the_usual_error(spark):
    repeated = pl.concat([LISTS, LISTS.head(1).with_columns(rank=pl.lit(11, pl.Int64))])
    with pytest.raises(InputError, match=r"partition \d, rows? \d+.*the user 'u001' has the same item twice"):
        provfair.evaluate(on(spark, repeated), **GROUPS)
    with pytest.raises(InputError, match="user ids of data frame and data frame do not match"):
        provfair.evaluate(
            on(spark, LISTS), **GROUPS, test=on(spark, TEST.with_columns(user="x" + pl.col("user")))
        )
    with pytest.raises(InputError, match="have no order"):
        provfair.evaluate(on(spark, LISTS.select("user", "item")), **GROUPS)


def test_options_that_cannot_work_are_refused_by_name(spark, policy):
    lists = on(spark, LISTS)
    for name, value in {"train": TEST, "traffic": "activity", "test": TEST, "baseline": SCORES}.items():
        with pytest.raises(OptionError, match=name):
            provfair.evaluate(lists, **GROUPS, **{name: value})
    for name, value in {"train": TEST, "save_policy": "p.json", "output": "o.csv"}.items():
        with pytest.raises(OptionError, match=name.replace("_", "-")):
            provfair.apply(policy, lists, **{name: value})
    with pytest.raises(OptionError, match="Only `evaluate` and `apply`"):
        provfair.rerank(lists, **GROUPS)


@pytest.fixture
def policy(tmp_path):
    provfair.rerank(MARKETS, **BY_MARKET, save_policy=tmp_path / "policy.json")
    return tmp_path / "policy.json"


def test_one_replica_serves_as_one_machine_does(spark, policy):
    requests = MARKETS.with_columns(
        user=pl.col("request") % 70, time=1_800_000_000 + pl.col("request"), title="item"
    )
    spark.conf.set("spark.sql.shuffle.partitions", 1)
    served = provfair.apply(policy, on(spark, requests), holdout=0.2)
    spark.conf.set("spark.sql.shuffle.partitions", 3)
    expected = provfair.apply(policy, requests, holdout=0.2)
    assert pl.DataFrame(served.toArrow()).sort("time", "rank").equals(expected)
    evaluation = provfair.evaluate(served, policy=policy, where="arm = 'fair'")
    assert_alike(
        evaluation.to_dict(), provfair.evaluate(expected, policy=policy, where="arm = 'fair'").to_dict()
    )

    unscored = requests.with_columns(score=pl.when(pl.col("request") != 200).then("score"))
    with pytest.raises(InputError, match="'score' is empty"):
        provfair.apply(Policy.load(policy), on(spark, unscored))
