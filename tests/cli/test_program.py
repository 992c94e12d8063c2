import pytest

from nextbest.cli.program import fill, unused_names
from nextbest.support.errors import InvalidInput

NAMES = ["lr", "c (%)", "momentum"]


def test_values_are_put_in_once_and_other_braces_stay():
    command = ["train", "--lr={lr}", "{c (%)}", '{"a": {lr}}', "{print}"]
    filled = fill(command, NAMES, {"lr": 0.1, "c (%)": "{lr}; b"})
    assert filled == ["train", "--lr=0.1", "{lr}; b", '{"a": 0.1}', "{print}"]


@pytest.mark.parametrize(
    "option", [["--momentum", "{momentum}"], ["--momentum={momentum}"], ["m={momentum}"]]
)
def test_an_inactive_parameter_goes_with_its_option(option):
    assert fill(["train", "-v", *option, "--lr", "{lr}"], NAMES, {"lr": 1}) == ["train", "-v", "--lr", "1"]


def test_unused_and_misspelt_names_are_found():
    assert unused_names(["awk", "{print}", "{lr}"], NAMES) == ["c (%)", "momentum"]
    with pytest.raises(InvalidInput, match=r"Did you mean \{momentum\}"):
        unused_names(["train", "{Momentun}"], NAMES)
