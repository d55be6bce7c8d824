import pytest

import provfair
from provfair.core.spelling import option
from provfair_cli.tui.plan import EditablePlan
from provfair_cli.tui.view import AppError


def test_one_message_names_an_option_as_each_interface_does(cli):
    with pytest.raises(provfair.OptionError) as caught:
        provfair.prepare("ratings.csv", min_rating="high")
    shown = AppError.of(caught.value)

    rest = "takes a number, not 'high'."
    assert str(caught.value) == f"min_rating {rest}"
    assert cli("prepare ratings.csv --min-rating high").stderr == f"Error: --min-rating {rest}\n"
    assert (str(shown), shown.options) == (f"“Lowest rating” {rest}", {"min_rating": ""})


@pytest.mark.parametrize(
    ("message", "failed", "fields"),
    [
        (
            f"{option('max_gini')} needs {option('providers', 'FILE')}.",
            "rerank",
            {"rerank": "max_gini", "data": "providers"},
        ),
        (f"Give {option('by')}.", "rerank", {"data": "by"}),
        (f"Raise {option('tolerance')}, or lower {option('max_gini')}.", "rerank", {"rerank": "max_gini"}),
        (f"Lower {option('k')}.", "evaluate", {"evaluate": "k"}),
        ("Cannot read sold.csv.", "rerank", {"rerank": "exclude"}),
        ("Out of luck.", "rerank", {}),
    ],
)
def test_an_error_leads_to_the_form_that_has_its_field(message, failed, fields):
    plan = EditablePlan.of_table("scores", "scores.csv", {}).changed(
        "rerank", max_gini=0.5, exclude="sold.csv", k=5
    )
    assert AppError.of(provfair.OptionError(message)).fields(plan, failed) == fields
