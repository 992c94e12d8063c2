import subprocess
import sys

import pytest

from nextbest.support.formatting import format_argument, format_estimate


@pytest.mark.parametrize(
    ("estimate", "text"),
    [
        ((71.234, 55.1, 85.9), "71 (55 to 86)"),
        ((0.14221, -0.0001, 0.17320), "0.14 (0.00 to 0.17)"),
        ((8.5, 8.5 - 1e-9, 8.5 + 1e-9), "8.5"),
        ((1.25e-7, 1.2498e-7, 1.2502e-7), "1.25e-07 (1.2498e-07 to 1.2502e-07)"),
        ((1e30, 0.0, 2e30), "1e+30 (0 to 2e+30)"),
    ],
)
def test_an_estimate_has_the_digits_that_its_range_deserves(estimate, text):
    assert format_estimate(*estimate) == text


@pytest.mark.parametrize(
    "text", ["runs.toml", "Jo's R&D (1).toml", r"loss: (\S+)", '{"id": 0, "result": 0.31}']
)
def test_an_argument_reaches_the_program_through_the_shell_of_this_system(text):
    command = f'"{sys.executable}" -c "import sys; print(sys.argv[1])" {format_argument(text)}'
    assert subprocess.check_output(command, shell=True, text=True) == f"{text}\n"
