import csv
import io
import json
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

EVALUATE = "evaluate lists.csv --providers providers.csv"
AWKWARD = [
    "[red]x[/red]",
    "<script>alert(1)</script>",
    "a\x1b[2Jb",
    "=1+1",
    "**b** _i_ `c` [l](u) ![i](u) $x$ &amp;",
    "$\\frac$",
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, text):
        self.texts.append(text.strip())


@pytest.fixture
def awkward(tmp_path):
    """A group, and a provider, for each awkward text. Returns the texts as they should be shown."""
    with (tmp_path / "providers.csv").open("w", newline="") as file:
        rows = [(f"i{n}", text, text) for n, text in enumerate(AWKWARD)]
        csv.writer(file).writerows([("item", "provider", "label"), *rows])
    (tmp_path / "lists.csv").write_text("user,item,rank\n" + "".join(f"u{n},i{n % 6},1\n" for n in range(14)))
    return [text.replace("\x1b", "\\x1b") for text in AWKWARD]


def test_json_has_the_documented_keys(examples, cli):
    data = json.loads(cli(f"{EVALUATE} --max-delta-e 1% --format json").stdout)
    (result,) = data["results"]
    assert [data[key] for key in ("schema", "k", "by", "credit", "minority")] == [
        1,
        10,
        "gender",
        "item",
        "female",
    ]
    assert (result["name"], result["users"], result["metrics"]["ndcg"]) == ("lists.csv", 300, None)
    assert set(result["groups"]["female"]) == {
        "providers_shown",
        "top_provider_share",
        *("catalog", "interactions", "target", "relevance", "visibility", "exposure", "coverage"),
    }
    low, high = result["intervals"]["delta_e"]
    assert low < result["metrics"]["delta_e"] < high
    check = {
        "result": "lists.csv",
        "rule": "delta_e<=0.01",
        "value": result["metrics"]["delta_e"],
        "passed": False,
        "member": None,
        "members_past": None,
    }
    assert data["gate"]["checks"] == [
        check | {"threshold": 0.01, "attribute": None, "slice": {}, "period": None}
    ]


def test_a_failure_prints_each_rule_even_when_quiet(examples, cli):
    result = cli(
        f"{EVALUATE} --max-delta-e 0.01 --require 'users>=301' --require 'coverage>0.1' -q -o out.json"
    )
    assert result.returncode == 1
    assert re.search(r"delta_e<=0.01: value 19\.86 pp, threshold 1\.00 pp", result.stderr)
    assert "users>=301: value 300, threshold 301" in result.stderr
    assert "coverage" not in result.stderr
    assert json.loads((examples / "out.json").read_text())["gate"]["passed"] is False


def test_csv_has_the_same_numbers_as_json(examples, cli):
    command = "evaluate lists.csv scores.csv --providers providers.csv --test test.csv -k 5"
    rows = list(csv.DictReader(io.StringIO(cli(f"{command} --format csv").stdout)))
    results = json.loads(cli(f"{command} --format json").stdout)["results"]
    for row, result in zip(rows, results, strict=True):
        assert (row["name"], float(row["ndcg"]), row["novelty"]) == (
            result["name"],
            result["metrics"]["ndcg"],
            "",
        )
        assert float(row["exposure:female"]) == result["groups"]["female"]["exposure"]


def test_compare_puts_each_value_side_by_side_and_marks_real_differences(examples, cli):
    cli("rerank scores.csv --providers providers.csv -o fair.csv")
    sets = {"plain": "lists.csv", "same": "lists.csv", "fair": "fair.csv"}
    rows = [
        f"{name},{row}" for name, file in sets.items() for row in (examples / file).read_text().split()[1:]
    ]
    (examples / "all.csv").write_text("\n".join(["model,user,item,rank,score", *rows]))

    shown = cli("evaluate all.csv --compare model --providers providers.csv --all").stdout

    assert re.search(r"Metric +plain +same +fair", shown)
    assert re.search(r"\nsame +0\.00 pp ±0\.00\n", shown)
    assert re.search(r"\nfair +-19\.\d+ pp \[-2\d\.\d+, -1\d\.\d+\] \*", shown)


def test_a_narrow_terminal_cuts_no_number_short(examples, cli, monkeypatch):
    command = "evaluate lists.csv scores.csv --providers providers.csv --test test.csv"
    wide = cli(command).stdout
    monkeypatch.setenv("COLUMNS", "45")
    narrow = cli(command).stdout
    assert sorted(re.findall(r"\d\.\d+", narrow)) == sorted(re.findall(r"\d\.\d+", wide))


def test_labels_stay_text_in_a_terminal(awkward, cli):
    result = cli(EVALUATE)
    assert "\x1b" not in result.stdout + result.stderr
    assert all(text in result.stdout for text in awkward if len(text) < 28)


def test_labels_stay_text_in_markdown(awkward, cli):
    page = Page(MarkdownIt("commonmark").enable("table").render(cli(f"{EVALUATE} --format markdown").stdout))
    assert set(awkward) <= set(page.texts)
    assert page.tags <= {"h3", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}


def test_no_cell_of_a_metrics_csv_is_a_formula(awkward, cli, tmp_path):
    (tmp_path / "lists.csv").rename(tmp_path / "=lists.csv")
    header, row = csv.reader(
        io.StringIO(cli("evaluate =lists.csv --providers providers.csv --format csv").stdout)
    )
    assert (row[0], "exposure:=1+1" in header) == ("'=lists.csv", True)
    assert not any(cell.startswith(("=", "+", "@")) for cell in header + row)


def test_labels_stay_text_in_the_report_which_fetches_nothing(awkward, cli, tmp_path):
    assert cli(f"{EVALUATE} --report report.html").returncode == 0
    html = (tmp_path / "report.html").read_text()
    page = Page(html)
    assert set(awkward) <= set(page.texts)
    assert not page.tags & {"script", "img", "iframe"}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert not re.search(r"url\((?!#)|@import|\x1b", html)
