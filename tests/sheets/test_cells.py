import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextbest.sheets.cells import escape, readings, unescape


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("12", {".": 12, ",": 12}),
        ("12.5", {".": 12.5}),
        ("12,5", {",": 12.5}),
        ("0,125", {",": 0.125}),
        (".5", {".": 0.5}),
        ("1,234", {".": 1234, ",": 1.234}),
        ("1,234.5", {".": 1234.5}),
        ("1.234,5", {",": 1234.5}),
        ("1 234,5", {",": 1234.5}),
        ("1’234.5", {".": 1234.5}),
        ("1,234,567", {".": 1234567}),
        ("−4,5E-2", {",": -0.045}),
        ("４６.１", {".": 46.1}),
        ("46.1 %", {".": 46.1}),
    ],
)
def test_numbers_as_people_write_them(text, expected):
    assert readings(text) == expected


@pytest.mark.parametrize(
    "text",
    ["", "n.d.", "<5", "nan", "inf", "1e999", "1_000", "1.2.3", "5-10", "12 5", "10²", "1½", "#DIV/0!"],
)
def test_what_is_no_number(text):
    assert readings(text) == {}


@pytest.mark.parametrize("name", ["Time /min", "Time (min)", "Time [min]", "time_min"])
def test_only_the_unit_of_the_column_may_follow_a_number(name):
    assert readings("2.5 min", name) == {".": 2.5}
    assert readings("2.5 h", name) == {}


@settings(derandomize=True, max_examples=100)
@given(st.text("'=+-@ \ta1", max_size=5))
def test_escaped_text_is_no_formula_and_reads_back(text):
    assert not escape(text).lstrip().startswith(("=", "+", "-", "@"))
    assert unescape(escape(text)) == text
