import pytest

import provfair
from provfair_cli.tui.state.errors import AppError


def test_one_message_names_an_option_as_each_interface_does(cli):
    with pytest.raises(provfair.OptionError) as caught:
        provfair.prepare("ratings.csv", min_rating="high")
    shown = AppError.of(caught.value)

    rest = "takes a number, not 'high'."
    assert str(caught.value) == f"min_rating {rest}"
    assert cli("prepare ratings.csv --min-rating high").stderr == f"Error: --min-rating {rest}\n"
    assert (str(shown), shown.options) == (f"“min-rating” {rest}", ["min_rating"])
