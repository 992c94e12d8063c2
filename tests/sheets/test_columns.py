import pytest

from nextbest.sheets.cells import Percentage
from nextbest.sheets.columns import Column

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
