"""One message names an option as `min_rating` in Python and as `--min-rating` in the shell."""

import ast
import json
import pickle
import re

import click
import pytest

import provfair
from provfair.core.spelling import key_of
from provfair_cli import main
from tests.conftest import ROOT

MARKS = re.compile("[\ue000-\ue002]")
FLAG = re.compile(r"(?<![\w-])--(?!help)[a-z]")
# A whole shell command is spelled for the shell whoever reads it.
WRITE_COMMANDS = ("provfair/core/spelling.py", "provfair/pipeline/plan.py", "provfair/sweeps/sweep.py")
WRITE_COMMANDS += ("provfair/pages/",)  # These are what the commands print.
SHELL_COMMAND = re.compile(r"`(provfair|pip) [^`]*`?")


def source_nodes(*packages):
    for path in (path for package in packages for path in sorted((ROOT / package).rglob("*.py"))):
        for node in ast.walk(ast.parse(path.read_text())):
            yield f"{path.relative_to(ROOT)}:{getattr(node, 'lineno', 0)}", node


def called_name(node):
    return getattr(node.func, "id", "") if isinstance(node, ast.Call) else ""


def test_an_error_is_spelled_for_its_caller(examples, cli):
    with pytest.raises(provfair.OptionError) as raised:
        provfair.evaluate(examples / "lists.csv", providers=examples / "providers.csv", min_rating=3)
    in_python = str(raised.value)
    in_shell = cli("evaluate lists.csv --providers providers.csv --min-rating 3").stderr

    assert "min_rating" in in_python
    assert not FLAG.search(in_python)
    assert "--min-rating" in in_shell
    assert "min_rating" not in in_shell
    assert not MARKS.search(in_python + in_shell)


@pytest.mark.parametrize("name", ["learning_rate", "lambda_"])
def test_another_methods_option_has_its_python_name_and_survives_pickling(name):
    with pytest.raises(provfair.OptionError) as raised:
        provfair.train(provfair.synth(users=20, items=40), backbone="svd", **{name: 1})
    copy = pickle.loads(pickle.dumps(raised.value))
    assert f"cannot honour {name};" in copy.args[0]
    assert f"cannot honour --{key_of(name)};" in copy.shell_message


def test_the_reason_for_a_null_metric_is_spelled_for_its_reader(examples, cli):
    evaluation = provfair.evaluate(examples / "lists.csv", providers=examples / "providers.csv")
    printed = cli("evaluate lists.csv --providers providers.csv --format json").stdout

    assert evaluation.results[0].missing["ndcg"] == "there are no test interactions (`test`)"
    for document in (evaluation.to_dict(), json.loads(printed)):
        text = json.dumps(document, ensure_ascii=False)
        assert "there are no test interactions (--test)" in text
        assert not MARKS.search(text)


def test_every_marked_option_is_declared():
    commands = [main.cli.get_command(click.Context(main.cli), name) for name in main.COMMANDS]
    declared = {flag.lstrip("-") for command in commands for param in command.params for flag in param.opts}
    marked = [
        (place, node.args[0].value)
        for place, node in source_nodes("provfair", "provfair_cli")
        if called_name(node) == "option" and isinstance(node.args[0], ast.Constant)
    ]
    assert len(marked) > 100
    assert [(place, name) for place, name in marked if key_of(name) not in declared] == []


def test_no_message_in_the_library_has_a_literal_flag():
    """Only help texts, docstrings and the modules that write shell commands may have one."""
    nodes = list(source_nodes("provfair"))
    allowed = {
        id(part)
        for _, node in nodes
        if called_name(node) == "Option"
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        for part in ast.walk(node)
    }
    found = [
        (place, node.value)
        for place, node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in allowed
        if not place.startswith(WRITE_COMMANDS) and FLAG.search(SHELL_COMMAND.sub("", node.value))
    ]
    assert not found, "\n".join(map(str, found))
