import numpy as np
import pytest

from nextbest import Categorical, Real
from nextbest.errors import InvalidInput
from nextbest.sheets import Layout, read_sheet
from nextbest.sheets.guessing import guess_space
from nextbest.space import Mixture

ROWS = 12
RANDOM = np.random.default_rng(0)
YIELD = RANDOM.uniform(0, 100, ROWS).round(2)
LOADING = np.array([0.5, 2.5, *RANDOM.uniform(0.5, 2.5, ROWS - 2).round(1)])
SETTINGS = {"Base": ["KOH", "None", "NA"] * 4, "Temp": [50, 150, 70, 95] * 3, "Loading": LOADING}


@pytest.fixture
def guess(tmp_path):
    def guess(columns, inputs=()):
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        (tmp_path / "runs.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
        return guess_space(tmp_path / "runs.csv", ["Yield"], inputs, Layout())

    return guess


def test_kinds_and_ranges_are_those_of_the_sheet(guess):
    rate = [1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 0.1] * 2
    assert guess({**SETTINGS, "Rate": rate, "Yield": YIELD}).parameters == {
        "Base": Categorical(["KOH", "NA", "None"]),
        "Temp": Real(50, 150, step=1),
        "Loading": Real(0.5, 2.5, step=0.1),
        "Rate": Real(1e-5, 0.1, log=True),
    }


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("Product conc", (YIELD / 1000).round(5), "copies 'Yield'"),
        ("TON", (YIELD / LOADING).round(1), "is 'Yield' divided by 'Loading'"),
        ("Data file", [f"run{row}.txt" for row in range(ROWS)], "id or a note"),
        ("Run no.", RANDOM.permutation(ROWS), "id or a note"),
        ("Started", ["2024-05-01", "2024-05-02"] * 6, "id or a note"),
        ("Type", ["Training"] * 8 + ["Optimization"] * 4, "stages of the work"),
        ("Volume", [5] * ROWS, "never changes"),
        ("Area", [3, "", 4] * 4, "blank in 4 of the 12 rows"),
        ("Kelvin", np.add(SETTINGS["Temp"], 273.15), "same as 'Temp'"),
        ("Base mass", [56.1, 0, 23] * 4, "same as 'Base'"),
    ],
)
def test_what_is_no_input_is_left_out_with_the_reason(guess, name, cells, reason):
    guessed = guess({**SETTINGS, name: cells, "Yield": YIELD})
    assert list(guessed.parameters) == list(SETTINGS)
    [(left_out, why)] = guessed.left_out
    assert left_out == name
    assert reason in why


def test_a_first_column_that_counts_the_rows_is_an_id(guess):
    assert list(guess({"k": range(ROWS), **SETTINGS, "Yield": YIELD}).parameters) == list(SETTINGS)


def test_a_name_alone_does_not_rule_out_a_setting(guess):
    columns = {"Type": ["a", "b"] * 6, "Refractive index": LOADING, "Yield": YIELD}
    assert list(guess(columns).parameters) == ["Type", "Refractive index"]


def test_columns_after_the_result_are_inputs_only_if_none_stand_before_it(guess):
    assert list(guess({**SETTINGS, "Yield": YIELD, "Purity": YIELD[::-1]}).parameters) == list(SETTINGS)
    assert list(guess({"Yield": YIELD, **SETTINGS}).parameters) == list(SETTINGS)


def test_named_inputs_replace_the_guess(guess):
    guessed = guess({"Volume": [5] * ROWS, **SETTINGS, "Yield": YIELD}, inputs=["volume", "Temp"])
    assert guessed.parameters == {"Volume": Categorical([5]), "Temp": Real(50, 150, step=1)}
    with pytest.raises(InvalidInput, match="named twice"):
        guess({**SETTINGS, "Yield": YIELD}, inputs=["Yield"])


def test_a_mixture_is_found_and_all_its_rows_are_used(guess):
    parts = (100 * RANDOM.dirichlet([2, 2, 2], ROWS) + RANDOM.uniform(-0.04, 0.04, (ROWS, 3))).round(2)
    parts[1] = parts[0]
    guessed = guess({"Temp": SETTINGS["Temp"], **dict(zip("abc", parts.T, strict=True)), "Yield": YIELD})
    assert guessed.mixture == Mixture(["a", "b", "c"], 100)
    sheet = read_sheet(guessed.table.grid.path, guessed.parameters, "Yield")
    assert [[each.params[name] for name in "abc"] for each in sheet.experiments] == parts.tolist()


def test_doubts_are_noted(guess):
    columns = {"Base": ["KOH", "koh", "KOH", "NaH"] * 3, "Temp": [1100, *range(50, 105, 5)], "Yield": YIELD}
    guessed = guess(columns)
    assert guessed.parameters["Base"] == Categorical(["KOH", "NaH"])
    assert "['koh'] is read as 'KOH'" in guessed.notes[0]
    assert "1100 is far above" in guessed.notes[1]
    [note] = guess({"Solvent": ["NMP (5)", "NMP", "DMF"] * 4, "Yield": YIELD}).notes
    assert "'NMP (5)' and 'NMP' are two choices" in note


def test_rows_without_a_result_tell_settings_from_measurements(guess):
    def longer(columns, *cells):
        return {
            name: [*column, *[cell] * 3] for (name, column), cell in zip(columns.items(), cells, strict=True)
        }

    columns = {"Run": range(ROWS), **SETTINGS, "Purity": YIELD[::-1], "Yield": YIELD}
    assert list(guess(longer(columns, "", "KOH", 60, 1, "", "")).parameters) == list(SETTINGS)
    assert list(guess(longer(columns, 99, "", "", "", "", "")).parameters) == [*SETTINGS, "Purity"]


def test_no_range_is_guessed_while_some_of_its_numbers_are_in_doubt(guess):
    with pytest.raises(InvalidInput, match=r"A3 +Mass +'1,250' +may be 1\.25 or 1250"):
        guess({"Mass": [980, '"1,250"', 700], "Yield": [1, 3, 2]})
