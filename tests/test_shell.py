import shlex

import numpy as np

import provfair
from provfair.data.run import Stage
from provfair.pipeline.plan import pipeline_command


def test_defaults_are_left_out_and_a_run_file_keeps_its_k():
    stages = [Stage("rerank", {"method": "balance", "k": 10, "tolerance": 0.0, "at_least": True})]
    assert pipeline_command(stages, "a.npz") == "provfair rerank a.npz -k 10 --at-least"
    assert pipeline_command([Stage("synth"), Stage("train", {"k": 10}), *stages], None) == (
        "provfair synth | provfair train | provfair rerank --at-least"
    )


def test_a_default_that_overrules_a_preset_is_kept():
    stage = Stage("train", {"preset": "paper", "init": "normal", "factors": 100})
    assert pipeline_command([stage], None) == "provfair train --init normal --preset paper"


def test_dashes_mappings_and_repeats():
    read = Stage(
        "read", {"lists": "-a.csv", "unknown": ["-", "n a"], "providers": "$(p).csv", "header": "auto"}
    )
    stages = [read, Stage("rerank", {"target": {"it's": 0.1}}), Stage("evaluate", {"similarity": False})]
    assert shlex.split(pipeline_command(stages, None)) == [
        *["provfair", "rerank", "./-a.csv", "--target", "it's=0.1", "--providers", "$(p).csv"],
        *[
            "--unknown=-",
            "--unknown",
            "n a",
            "--format",
            "run",
            "|",
            "provfair",
            "evaluate",
            "--no-similarity",
        ],
    ]


def test_a_shell_makes_the_same_run(shell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    rows = [f"u{user},i{item},{item % 5 - 2}" for user in range(60) for item in random.permutation(60)[:20]]
    (tmp_path / "my ratings.csv").write_text("\n".join(["user,item,rating", *rows]))
    labels = [f"i{item},{['a b', 'c', 'd', '-x'][item % 4]}" for item in range(60)]
    (tmp_path / "-p.csv").write_text("\n".join(["item,kind", *labels]))
    run = provfair.prepare(
        "my ratings.csv", providers="-p.csv", min_rating=-1, unknown=["-x"], merge={"d": "c"}, seed=3
    )
    run = provfair.train(provfair.upsample(run, strategy="fake"), epochs=2, k=5)
    run = provfair.rerank(run, target={"a b": 1 / 3 + 0.1})
    done = shell(f"{pipeline_command(run.stages, None)} -o again.npz")
    assert done.returncode == 0, done.stderr
    again = provfair.load("again.npz")
    assert np.array_equal(again.lists.items, run.lists.items)
    assert np.array_equal(again.lists.scores, run.lists.scores)
