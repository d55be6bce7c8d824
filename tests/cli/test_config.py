from unittest.mock import Mock

import pytest

GATE = 'providers = "providers.csv"\nmax-delta-e = 0.01\n'


@pytest.mark.parametrize(
    ("file", "table"), [("provfair.toml", "evaluate"), ("pyproject.toml", "tool.provfair.evaluate")]
)
def test_options_come_from_the_file_and_the_command_line_wins(file, table, examples, cli):
    (examples / file).write_text(f"[{table}]\n{GATE}", encoding="utf-8-sig")

    result = cli("evaluate lists.csv")

    assert result.returncode == 1
    assert f"Options from {file}" in result.stderr
    assert cli("evaluate lists.csv --max-delta-e 0.25").returncode == 0
    assert "no groups" in cli("evaluate lists.csv --config none").stderr


def test_paths_are_relative_to_the_file(examples, cli, monkeypatch):
    (examples / "provfair.toml").write_text(f"[evaluate]\n{GATE}")
    (examples / "inner").mkdir()
    monkeypatch.chdir(examples / "inner")
    assert cli("evaluate ../lists.csv").returncode == 1


def test_lists_tables_and_flags(examples, cli):
    (examples / "provfair.toml").write_text(
        '[rerank]\nproviders = "providers.csv"\ntarget = { female = 0.01 }\nat_least = true\n'
        '[evaluate]\nproviders = "providers.csv"\nrequire = ["users>=300", "delta_e<=0.01"]\n'
    )
    assert "Changed 0 of 300" in cli("rerank scores.csv").stderr
    assert "→ 1.00%" in cli("rerank scores.csv --no-at-least").stderr.replace("0.99%", "1.00%")
    assert cli("evaluate lists.csv").returncode == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[evaluate]\nmax-delta = 0.01", "Did you mean 'max-delta-e'"),
        ("[evalute]\nmax-delta-e = 0.01", "Did you mean 'evaluate'"),
        ("max-delta-e = 0.01", "as in [evaluate]"),
        ("[train]\nepoch = 3", "Did you mean 'epochs'"),
        ("[evaluate]\nmax-delta-e = false", "--max-delta-e takes a number"),
        ("[evaluate]\nproviders = 3", "takes a path"),
        ("[evaluate", "is not TOML"),
    ],
)
def test_a_mistake_in_the_file_is_exit_2(content, message, examples, cli):
    (examples / "provfair.toml").write_text(content)
    result = cli("evaluate lists.csv --providers providers.csv")
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.parametrize(("content", "status"), [("tool = 3", 0), ("[tool]\nprovfair = 3", 2)])
def test_a_pyproject_with_a_value_in_place_of_a_table(content, status, examples, cli):
    (examples / "pyproject.toml").write_text(content)
    result = cli("evaluate lists.csv --providers providers.csv")
    assert result.returncode == status
    assert ("tool.provfair must hold tables" in result.stderr) == bool(status)


def test_another_method_overrides_the_files_options_and_says_so(examples, cli):
    (examples / "provfair.toml").write_text('[rerank]\nproviders = "providers.csv"\ntolerance = 0.01\n')
    result = cli("rerank scores.csv --method far")
    assert result.returncode == 0
    assert "overrides, in provfair.toml: tolerance" in result.stderr


@pytest.mark.parametrize(("chosen", "message"), [("other.toml", "--tolerance takes"), ("none", "Started")])
def test_tui_takes_the_config_option(chosen, message, tmp_path, cli, monkeypatch):
    (tmp_path / "other.toml").write_text("[rerank]\ntolerance = 7\n")
    monkeypatch.setattr("provfair_cli.tui.app.ProvfairApp.run", Mock(side_effect=OSError("Started")))
    monkeypatch.setattr("provfair_cli.commands.tui.sys", Mock())  # all of its streams are terminals
    assert message in cli(f"tui --config {chosen}").stderr
