import pytest


@pytest.mark.parametrize(
    ("step", "command"),
    [("audit", "evaluate"), ("fix", "rerank"), ("serve", "apply"), ("monitor", "evaluate --over day")],
)
def test_the_name_of_a_step_leads_to_its_command(cli, step, command):
    done = cli(f"{step} lists.csv")
    assert done.returncode == 2
    assert f"To {step}, use `provfair {command}`." in done.stderr
