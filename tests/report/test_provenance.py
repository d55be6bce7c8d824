import shutil
from hashlib import sha256

import pytest

import provfair
from provfair.files.digests import FOLDER_COMMAND, Digests
from provfair.files.source import as_input
from provfair.report import report_html
from provfair.report.method import Provenance
from tests.report.reading import Report

EVALUATE = "evaluate lists.csv --providers providers.csv --report r.html"
needs_sha256sum = pytest.mark.skipif(not shutil.which("sha256sum"), reason="sha256sum is not installed")


def fingerprints(path):
    return {entry.lines[0]: entry.texts("code") for entry in Report(path).section("The files").all("li")}


def of_file(path):
    return [sha256(path.read_bytes()).hexdigest()]


def test_every_file_that_was_read_has_its_hash_also_from_a_pipe(examples, shell):
    shell(
        "gzip -k test.csv; cat lists.csv | provfair evaluate --baseline scores.csv --test test.csv.gz "
        "--train train.csv --traffic activity --providers /dev/fd/7 --report r.html 7< <(cat providers.csv)"
    )
    files = {"standard input": "lists.csv", "/dev/fd/7": "providers.csv"}
    files |= {name: name for name in ("scores.csv", "train.csv", "test.csv.gz")}
    assert fingerprints(examples / "r.html") == {
        name: of_file(examples / file) for name, file in files.items()
    }


@needs_sha256sum
def test_a_folder_has_the_hash_that_the_printed_command_gives(tmp_path, shell):
    names = ["day=1/b.csv", "day=1/B.csv", "day=1.csv", "day=10/é a.csv", "a\\b\n.csv", "_SUCCESS", ".git/x"]
    for number, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(str(number))
    (tmp_path / "link.csv").symlink_to(tmp_path / "day=1.csv")
    digests = Digests()
    digests.add(as_input(tmp_path))
    (digest,) = digests
    assert (digest.sha256, digest.files) == (shell(FOLDER_COMMAND).stdout.split()[0], 7)


def test_a_file_that_grew_while_it_was_read_has_no_hash(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("item\na\n")
    digests = Digests()
    digests.add(as_input(log))
    log.write_text("item\na\nb\n")
    assert [digest.sha256 for digest in digests] == [None]


def test_nothing_is_hashed_without_a_report(examples, cli, monkeypatch):
    monkeypatch.delattr(Digests, "add")
    assert cli(EVALUATE.removesuffix(" --report r.html")).returncode == 0


def test_the_printed_command_makes_the_same_report(examples, cli, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    (examples / "provfair.toml").write_text("[evaluate]\nrequire = ['coverage>=0.1']\n")
    cli(f"{EVALUATE} -k 5 --target female=0.2 --no-similarity")
    report = Report(examples / "r.html")
    assert report.main.texts("dd")[:2] == ["14 November 2023, 22:13 UTC", f"provfair {provfair.__version__}"]

    cli(f"{report.appendix.texts('pre')[0].removeprefix('provfair ')} --report again.html")

    assert (examples / "again.html").read_text() == report.html


def test_a_bad_date_is_refused(examples, cli, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "yesterday")
    done = cli(EVALUATE)
    assert (done.returncode, "SOURCE_DATE_EPOCH is 'yesterday'" in done.stderr) == (2, True)


def test_a_stored_run_is_traced_to_commands_that_give_its_hash(examples, cli):
    cli("prepare ratings.csv --providers providers.csv --split random --seed 3 -o data.npz")
    cli("train data.npz --backbone popular -o run.npz")
    cli("evaluate run.npz --report r.html")

    first, second = Report(examples / "r.html").appendix.texts("pre")[1].replace("provfair ", "").split(" | ")
    cli(f"{first} -o again.npz")
    cli(f"{second} again.npz -o rebuilt.npz")

    assert fingerprints(examples / "r.html") == {"run.npz": of_file(examples / "rebuilt.npz")}


def test_a_report_that_is_saved_later_says_when_its_hashes_were_taken(examples):
    lists, providers = examples / "lists.csv", examples / "providers.csv"
    evaluation = provfair.evaluate(lists, providers=providers)
    providers.unlink()

    html = report_html(evaluation, Provenance.of_files([str(lists), str(providers)], "provfair evaluate"))

    (examples / "r.html").write_text(html)
    assert fingerprints(examples / "r.html") == {str(lists): of_file(lists)}
    assert "taken when this report was saved" in html
