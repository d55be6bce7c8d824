"""No page for other people holds a user's or a request's id. Each one here has a marker in it."""

import polars as pl
import pytest

MARKER = "zq7"
USER = pl.concat_str(pl.lit(MARKER), "user", pl.lit("@example.com"))


@pytest.fixture
def marked(examples):
    for name in ("lists", "scores", "train", "test"):
        pl.read_csv(examples / f"{name}.csv").with_columns(user=USER).write_csv(examples / f"{name}.csv")
    users = pl.read_csv(examples / "lists.csv")["user"].unique().sort()
    pl.DataFrame({"user": users[3:], "requests": 2}).write_csv(examples / "traffic.csv")
    test, user = pl.read_csv(examples / "test.csv"), pl.col("user")
    test.with_columns(pl.when(user == users[0]).then(user.str.to_uppercase()).otherwise(user)).write_csv(
        examples / "test.csv"
    )
    log = pl.read_csv(examples / "log.csv").with_columns(
        user_id=pl.when(pl.col("market") != "de").then("user_id").otherwise(0)
    )
    ids = (pl.concat_str(pl.lit(MARKER), column).alias(column) for column in ("user_id", "request_id"))
    log.with_columns(ids).write_csv(examples / "log.csv")
    return examples


@pytest.mark.parametrize(
    "line",
    [
        "evaluate lists.csv --traffic traffic.csv --test test.csv --train train.csv",
        "evaluate log.csv --slice market --over day --max-delta-e 0.03",
        f"evaluate log.csv --where \"user_id <> '{MARKER}0'\"",
        "explain lists.csv --traffic traffic.csv",
        "explain lists.csv --traffic traffic.csv --provider p22",
        f"explain log.csv --provider p22 --where \"request_id <> '{MARKER}1'\"",
        "evaluate run.npz",
        "explain run.npz --provider p22",
    ],
)
def test_no_id_reaches_a_page(marked, cli, line):
    condition = f"user <> '{MARKER}u009@example.com'"
    cli(f'rerank scores.csv --providers providers.csv --traffic traffic.csv --where "{condition}" -o run.npz')
    result = cli(f"{line} --providers providers.csv --report report.html --format markdown")
    assert result.returncode < 2
    assert MARKER not in (result.stdout + (marked / "report.html").read_text()).lower()


@pytest.mark.parametrize("command", ["evaluate", "explain"])
def test_examples_go_to_standard_error(marked, cli, command):
    result = cli(f"{command} lists.csv --providers providers.csv --traffic traffic.csv --all")
    assert "for 3 users, so their lists count for nothing" in result.stdout
    assert MARKER not in result.stdout
    assert f"such as '{MARKER}u001@example.com'" in result.stderr


@pytest.mark.parametrize("command", ["evaluate", "explain"])
def test_a_column_of_ids_is_known_by_its_role(marked, cli, command):
    pl.read_csv(marked / "log.csv").rename({"user_id": "email", "request_id": "page"}).write_csv(
        marked / "log.csv"
    )
    line = f"{command} log.csv --providers providers.csv --column user=email --column request=page"
    conditions = f"--where \"email <> '{MARKER}0'\" --where \"page <> '{MARKER}1'\""
    result = cli(f"{line} {conditions} --report report.html --format markdown")
    assert result.returncode == 0
    assert MARKER not in result.stdout + (marked / "report.html").read_text()
    assert "whose ids" in cli(f"{line.replace(command, 'evaluate')} --slice page").stderr
