"""Every command that `explain` prints runs as it stands, and helps."""

import json
import shlex

import polars as pl
import pytest

import provfair


@pytest.fixture
def follow(cli):
    """Runs each remedy for some input. Returns the commands, and the focus group before and after each."""

    def explained(arguments):
        done = cli(f"explain {arguments} --format json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def run(source, options=""):
        result = explained(f"{shlex.quote(source)} {options}")
        results, commands = [result], [remedy["command"] for remedy in result["remedies"]]
        for command in commands:
            *earlier, last = (stage.removeprefix("provfair ") for stage in command.split(" | "))
            piped = ""
            for stage in earlier:
                assert cli(f"{stage} {piped} -o piped{len(stage)}.npz").returncode == 0
                piped = f"piped{len(stage)}.npz"
            done = cli(f"{last} {piped}")
            assert done.returncode == 0, done.stderr
            results.append(explained(f"{shlex.quote(shlex.split(last)[-1])} {options}"))
        focus = result["focus"]
        return commands, [result["attributes"][focus["by"]]["groups"][focus["group"]] for result in results]

    return run


@pytest.fixture(scope="module")
def trained():
    data = provfair.synth(users=400, items=400, interactions=8000, catalog_share=0.3, interaction_share=0.1)
    return provfair.train(data, backbone="svd", factors=3, candidates=30)


@pytest.mark.slow
def test_a_gap_from_the_data_is_retrained_and_a_floor_reaches_every_provider(follow, trained):
    trained.save("it's mine.npz")
    commands, (before, retrained, floored) = follow("it's mine.npz", "--attention geometric:0.8")
    assert before["cause"] == "interactions"
    assert commands[0].startswith("provfair upsample")
    assert before["gap"] < -0.1
    assert abs(retrained["gap"]) < 0.002 > abs(floored["gap"])
    assert retrained["items"]["exposure"] > before["items"]["exposure"]
    assert (
        floored["providers"]["exposure"]
        == before["providers"]["catalog"]
        > 2 * before["providers"]["exposure"]
    )


def test_a_run_that_stopped_short_keeps_its_rules_and_loses_its_tolerance(follow, trained):
    provfair.rerank(trained, tolerance=0.1, keep_top=1, k=5).save("short.npz")
    commands, (before, after, *_) = follow("short.npz")
    assert "--keep-top 1" in commands[0]
    assert before["gap"] < -0.09 < -0.002 < after["gap"]


def test_a_table_of_scores_is_reranked_with_the_options_that_it_was_read_with(follow, examples):
    table = pl.read_csv("providers.csv")
    table.with_columns(pl.col("gender").replace("female", "wo men's")).write_csv("my $providers.csv")
    options = "--providers 'my $providers.csv' --by gender --target \"wo men's=0.4\" -k 5 --traffic activity"
    _, (before, after, *_) = follow("scores.csv", f"{options} --train train.csv")
    assert before["gap"] < -0.1 < -0.002 < after["gap"]


def test_with_too_few_candidates_it_says_so_and_gets_nearer(follow, trained, cli):
    provfair.export(trained, k=12).write_csv("few.csv")
    provfair.export(trained, table="providers").write_csv("p.csv")
    assert cli("rerank few.csv --providers p.csv -o never.csv").returncode == 2
    commands, (before, after, *_) = follow("few.csv", "--providers p.csv")
    assert "--best-effort" in commands[0]
    assert before["gap"] < after["gap"] < -0.01


def test_lists_with_no_candidates_point_to_a_table_of_scores(follow, examples):
    commands, (before, after) = follow("lists.csv", "--providers providers.csv")
    assert commands == ["provfair rerank scores.csv --providers providers.csv -o scores-fair.csv"]
    assert before["gap"] < -0.1 < -0.002 < after["gap"]


def test_lists_that_are_fair_need_no_command(examples):
    run = provfair.rerank(examples / "scores.csv", providers=examples / "providers.csv")
    result = provfair.explain(run)
    assert (result.focus.cause, result.command) == (None, None)


def test_a_group_with_many_providers_for_its_slots_still_gets_a_floor(follow, tmp_path):
    # Each of 40 users has one slot, so the group's quarter is 10 slots for its 8 providers.
    items = pl.DataFrame({"item": range(32), "provider": range(100, 132), "tier": ["new"] * 8 + ["old"] * 24})
    items.write_csv(tmp_path / "p.csv")
    scores = pl.DataFrame({"user": range(40)}).join(items.select("item"), how="cross")
    scores.with_columns(score=pl.col("item") / 32).write_csv(tmp_path / "s.csv")
    commands, (before, *_, floored) = follow("s.csv", "--providers p.csv -k 1")
    assert "--provider-floor new=" in commands[-1]
    assert (before["providers"]["exposure"], floored["providers"]["exposure"]) == (0, 8)
