import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextbest.sheets.cells import Column, Percentage, escape, readings, unescape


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


DOUBT = None


@pytest.mark.parametrize(
    ("cells", "usual", "numbers"),
    [
        (["1,5", "2,25", "1.125"], ",", [1.5, 2.25, DOUBT]),
        (["1,5", "2,25", "1.125"], ".", [1.5, 2.25, DOUBT]),
        (["1.5", "1,125"], ".", [1.5, DOUBT]),
        (["1,5", "2.25", "1.125"], ".", [1.5, 2.25, DOUBT]),
        (["1,250", "7"], ".", [DOUBT, 7]),
        (["-1.250"], ",", [DOUBT]),
        (["1.250"], None, [DOUBT]),
        (["1 250,5", "1.250"], ",", [1250.5, DOUBT]),
        (["1,250"], ",", [1.25]),
        (["1,5", "1,125"], ".", [1.5, 1.125]),
        (["1,5 g", "1,125 g"], None, [1.5, 1.125]),
        (["2,000.5", "1,250", "1.250"], None, [2000.5, 1250, 1.25]),
        (["2.000.000", "1.250"], ".", [2e6, 1250]),
    ],
)
def test_a_mark_is_a_thousands_separator_only_where_the_column_shows_it(cells, usual, numbers):
    assert Column("Mass (g)", 0, cells, usual).numbers == numbers


@pytest.mark.parametrize("percent", [Percentage, "{}%".format])
def test_a_percentage_must_be_on_the_scale_of_its_column(percent):
    def numbers(*cells):
        return Column("Yield", 0, list(cells), ".").numbers

    assert numbers(0.7, 0.6, percent(85)) == [0.7, 0.6, DOUBT]
    assert numbers(0.7, 0.6, 1.02, percent(5)) == [0.7, 0.6, 1.02, DOUBT]
    assert numbers(percent(70), percent(60), 0.85, 0.0) == [70, 60, DOUBT, 0]
    assert numbers(70.0, 60.0, percent(8500)) == [70, 60, DOUBT]
    assert numbers(70.0, 0.5, 60.0, percent(85)) == [70, 0.5, 60, 85]
    assert numbers(percent(70), percent(0.5), 0.0) == [70, 0.5, 0]
