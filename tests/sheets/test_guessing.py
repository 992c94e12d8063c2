from types import SimpleNamespace

import numpy as np
import pytest

from nextbest import Binary, Bounded, Categorical, Real
from nextbest.sheets import Layout, read_sheet, tables
from nextbest.sheets.guessing import guess_space, survey
from nextbest.space import Mixture
from nextbest.support.errors import InvalidInput

ROWS = 12
RANDOM = np.random.default_rng(0)
YIELD = RANDOM.uniform(0, 100, ROWS).round(2)
LOADING = np.array([0.5, 2.5, 1.2, 1.2, 2.5, 0.5, 1.9, 0.5, 1.9, 2.5, 1.9, 1.2])
SETTINGS = {"Base": ["KOH", "None", "NA"] * 4, "Temp": [50, 150, 70, 95] * 3, "Loading": LOADING}


@pytest.fixture
def guess(tmp_path):
    def guess(columns, inputs=()):
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        (tmp_path / "runs.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
        sheet = survey(tmp_path / "runs.csv", ["Yield"], Layout(), inputs)
        left_out = [(column.name, why) for column, why in sheet.left_out.items()]
        asked = {column.name: each.why for column, each in sheet.verdicts.items() if each.is_open}
        return SimpleNamespace(
            **vars(guess_space(sheet)), left_out=left_out, asked=asked, tables=sheet.tables
        )

    return guess


def test_kinds_and_ranges_are_those_of_the_sheet(guess):
    rate = [1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 0.1] * 2
    assert guess({**SETTINGS, "Rate": rate, "Yield": YIELD}).parameters == {
        "Base": Categorical(["KOH", "NA", "None"]),
        "Temp": Real(50, 150, step=5),
        "Loading": Real(0.5, 2.5, step=0.1),
        "Rate": Real(1e-5, 0.1, log=True),
    }


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("Product conc", (YIELD / 1000).round(5), "copies 'Yield'"),
        ("TON", (YIELD / LOADING).round(1), "is 'Yield' divided by 'Loading'"),
        ("Data file", [f"run{row}.txt" for row in range(ROWS)], "names settings"),
        ("Run no.", RANDOM.permutation(ROWS), "id or a note"),
        ("Started", ["2024-05-01", "2024-05-02"] * 6, "id or a note"),
        ("Type", ["Training"] * 8 + ["Optimization"] * 4, "stage of the work"),
        ("Volume", [5] * ROWS, "never changes"),
        ("Area", [3, "", 4, 5, 6, ""] * 2, "blank in 4 of the 12 rows"),
        ("Kelvin", np.add(SETTINGS["Temp"], 273.15), "same as 'Temp'"),
        ("Base mass", [56.1, 0, 23] * 4, "describes 'Base'"),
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


def test_an_input_is_never_taken_to_follow_from_a_measurement_after_the_result(guess):
    temps = np.array([20, 40, 60, 60, 80, 100, 30, 50, 70, 90, 25, 85])
    impurity = (temps / 40 + np.random.default_rng(0).normal(0, 0.01, ROWS)).round(2)
    assert list(guess({"Temp": temps, "Yield": YIELD, "Side": impurity}).parameters) == ["Temp"]


def test_designed_levels_need_no_confirmation(guess):
    assert not guess({**SETTINGS, "Yield": YIELD}).asked
    assert not guess({"Temp": [60, 90, 120, 75], "Time /h": [1, 2, 2, 1], "Yield": YIELD[:4]}).asked


@pytest.mark.parametrize("seed", range(20))
def test_a_rating_or_a_replicate_is_never_an_input_without_a_question(guess, seed):
    rng = np.random.default_rng(seed)
    rows, top = rng.choice([24, 60, 300]), rng.integers(2, 8)
    columns = [("Base", rng.choice(["KOH", "NaH"], rows)), ("Temp", rng.choice([50, 70, 90], rows))]
    numbers = rng.integers(1, top + 1, rows) if seed % 2 else np.arange(rows) % top + 1
    columns.insert(rng.integers(3), (name := rng.choice(["Wdh", "Trübung (1-7)"]).item(), numbers))
    guessed = guess(dict(columns) | {"Yield": rng.uniform(0, 100, rows).round(1)})
    assert name in guessed.asked or name not in guessed.parameters


@pytest.mark.parametrize("seed", range(40))
def test_a_reading_is_never_an_input_without_a_question(guess, seed):
    """Whatever its name, its place, its digits and the length of the sheet."""
    rng = np.random.default_rng(seed)
    rows, size = rng.choice([6, 12, 50, 300]), 10 ** rng.uniform(1.5, 4)
    columns = [("Base", rng.choice(["KOH", "NaH"], rows)), ("Temp", rng.choice([50, 70, 90], rows))]
    columns.append(("Yield", rng.uniform(0, 100, rows).round(1)))
    reading = rng.normal(size, size * rng.uniform(0.03, 0.3), rows).round(rng.integers(3))
    columns.insert(rng.integers(4), ("Dauer", reading))
    guessed = guess(dict(columns))
    assert "Dauer" in guessed.asked or "Dauer" not in guessed.parameters


def test_more_rows_than_a_study_holds_are_refused_before_they_are_judged(guess, monkeypatch, tmp_path):
    monkeypatch.setattr(tables, "MAX_TRIALS", ROWS - 1)
    with pytest.raises(InvalidInput, match="12 rows, and a study holds at most 11"):
        guess({**SETTINGS, "Yield": YIELD})
    with pytest.raises(InvalidInput, match="12 rows"):
        read_sheet(tmp_path / "runs.csv", {"Temp": Real(50, 150)}, "Yield")
    assert len(read_sheet(tmp_path / "runs.csv", {"Temp": Real(50, 150)}).experiments) == ROWS


def test_a_name_alone_does_not_rule_out_a_setting(guess):
    columns = {"Type": ["a", "b"] * 6, "Refractive index": LOADING, "Yield": YIELD}
    assert list(guess(columns).parameters) == ["Type", "Refractive index"]


def test_columns_after_the_result_are_inputs_only_if_none_stand_before_it(guess):
    assert list(guess({**SETTINGS, "Yield": YIELD, "Purity": YIELD[::-1]}).parameters) == list(SETTINGS)
    assert list(guess({"Yield": YIELD, **SETTINGS}).parameters) == list(SETTINGS)


def test_named_inputs_replace_the_guess(guess):
    guessed = guess({"Volume": [5] * ROWS, **SETTINGS, "Yield": YIELD}, inputs=["volume", "Temp"])
    assert guessed.parameters == {"Volume": Categorical([5]), "Temp": Real(50, 150, step=5)}
    with pytest.raises(InvalidInput, match="named twice"):
        guess({**SETTINGS, "Yield": YIELD}, inputs=["Yield"])


def test_a_mixture_is_found_and_all_its_rows_are_used(guess):
    parts = (100 * RANDOM.dirichlet([2, 2, 2], ROWS) + RANDOM.uniform(-0.04, 0.04, (ROWS, 3))).round(2)
    parts[1] = parts[0]
    guessed = guess({"Temp": SETTINGS["Temp"], **dict(zip("abc", parts.T, strict=True)), "Yield": YIELD})
    assert guessed.mixture == Mixture(["a", "b", "c"], 100)
    sheet = read_sheet(guessed.tables[0].grid.path, guessed.parameters, "Yield")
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

    columns = {"Run": range(ROWS), **SETTINGS, "Colour": [1, 2, 2, 3, 1, 3] * 2, "Yield": YIELD}
    assert list(guess(longer(columns, "", "KOH", 60, 1, "", "")).parameters) == list(SETTINGS)
    assert list(guess(longer(columns, 99, "", "", "", "", "")).parameters) == [*SETTINGS, "Colour"]


def test_no_range_is_guessed_while_some_of_its_numbers_are_in_doubt(guess):
    with pytest.raises(InvalidInput, match=r"A3 +Mass +'1,250' +may be 1\.25 or 1250"):
        guess({"Mass": [980, '"1,250"', 700], "Yield": [1, 3, 2]})


@pytest.mark.parametrize("total", [1, 250])
def test_parts_that_were_rounded_are_a_mixture(guess, total):
    parts = (total * np.random.default_rng(1).dirichlet([3] * 4, 30)).round(2 if total == 1 else 0)
    assert np.ptp(parts.sum(axis=1)) > 0.007 * total
    guessed = guess({**dict(zip("abcd", parts.T, strict=True)), "Yield": np.resize(YIELD, 30)})
    assert guessed.mixture == Mixture(list("abcd"), total)


@pytest.mark.parametrize(
    ("cells", "parameter"),
    [
        ([0, 0.001, 0.01, 0.1, 1, 10, 100], Real(0.001, 100, log=True, zero=True)),
        ([0, 0.5, 40, 60, 80, 100], Real(0, 100, step=0.5)),
        ([500, 1000, 2000, 3500, 5000], Real(500, 5000, step=500)),
        ([100, 200, 500, 1000, 10000], Real(100, 10000, log=True, step=100)),
        ([16, 32, 128], Real(16, 128, step=16)),
        ([1, 2, 4], Real(1, 4, step=1)),
    ],
)
def test_a_range_holds_the_tried_levels_and_keeps_to_round_numbers(guess, cells, parameter):
    assert guess({"x": cells * 2, "Yield": np.resize(YIELD, 2 * len(cells))}).parameters == {"x": parameter}


@pytest.mark.parametrize("reagents", [[f"Pd-{n}" for n in range(8)], [3, 17, 20, 21, 40, 52, 88, 90]])
def test_an_id_that_repeats_is_a_choice_and_jitter_is_no_setting(guess, reagents):
    rng = np.random.default_rng(0)
    columns = {"Reagent 3 ID": np.resize(reagents, 95), "mmol": rng.normal(0.1, 2e-7, 95).round(8)}
    assert guess({**columns, "Yield": rng.random(95)}).parameters == {"Reagent 3 ID": Categorical(reagents)}


def test_labels_totals_and_ratios_are_no_settings(guess):
    rng = np.random.default_rng(0)
    cement, slag, water = rng.integers(100, 400, (3, ROWS)).repeat(3, axis=1)
    columns = {
        "Mix Name": [f"Mix {row // 3}" for row in range(36)],
        "k": rng.permutation(36),
        "Type": rng.choice(["Training", "Not run"], 36),
        "Binder": cement + slag,
        "Cement": cement,
        "Slag": slag,
        "Water": water,
        "w/b": (water / (cement + slag)).round(2),
        "Age": [1, 7, 28] * ROWS,
        "Conversion": rng.uniform(50, 99, 36).round(1),
        "Check": rng.choice(["pass", "fail"], 36),
        "Yield": rng.random(36),
    }
    guessed = guess(columns)
    assert list(guessed.parameters) == ["Cement", "Slag", "Water", "Age"]
    assert dict(guessed.left_out)["Binder"] == "is the total of 'Cement', 'Slag'"


def test_the_generator_of_a_fractional_factorial_is_a_setting(guess):
    a, b, c = np.indices((2, 2, 2)).reshape(3, 8) * 2 - 1
    assert list(guess({"a": a, "b": b, "c": c, "d": a * b, "Yield": YIELD[:8]}).parameters) == list("abcd")


@pytest.mark.parametrize(
    ("name", "cells", "why"),
    [
        ("Umsatz", (YIELD + RANDOM.uniform(0, 15, ROWS)).round(1), "rises and falls with 'Yield'"),
        ("OD600", RANDOM.uniform(2, 9, ROWS).round(3), "no designed levels"),
        ("Druck", (np.square(SETTINGS["Temp"]) / 700 + LOADING).round(1), "goes closely with"),
        ("Einwaage", RANDOM.normal(100, 0.1, ROWS).round(2), "no designed levels"),
        ("Tag", np.repeat([1, 2, 3], 4), "changes once for all"),
        ("Dye", list("abcdefghijkl"), "other text in most rows"),
        ("Laborant", ["AB", "CD"] * 6, "plain names"),
        ("Ende", ["ok", "ok", "ok", "ok", "crashed", "ok"] * 2, "how a run ended"),
        ("Train seconds", RANDOM.uniform(2, 9, ROWS).round(3), "named like a measurement"),
    ],
)
def test_what_may_be_no_input_is_asked_and_unticked(guess, name, cells, why):
    columns = {**SETTINGS, name: cells, "Yield": YIELD}
    guessed = guess(columns)
    assert list(guessed.asked) == [name] and why in guessed.asked[name]
    assert list(guessed.parameters) == list(SETTINGS)
    assert list(guess(columns, [*SETTINGS, name]).parameters) == [*SETTINGS, name]


def test_what_may_be_a_person_or_a_block_is_asked(guess):
    assert "Baker" in guess({**SETTINGS, "Baker": ["Ann", "Bob"] * 6, "Yield": YIELD}).asked
    columns = {"Date": ["2024/5/1", "2024/5/2"] * 6, **SETTINGS, "Raum": [21.5, 19] * 6, "Yield": YIELD}
    assert guess(columns).asked == {"Raum": "changes only with 'Date'"}


def test_a_heading_with_the_word_impurity_gets_a_bound(tmp_path):
    (tmp_path / "runs.csv").write_text("x,Impurity A (area %)\n10,0.2\n20,1.4\n30,0.1\n")
    sheet = survey(tmp_path / "runs.csv", ["Impurity A (area %)"], Layout())
    assert guess_space(sheet).kinds == {"Impurity A (area %)": Bounded(0)}


def test_a_column_that_is_blank_for_some_choices_is_conditional(guess):
    amounts = [1, "", 2, 3, "", 1, 2, "", 2, 1, "", 3]
    guessed = guess({**SETTINGS, "Equivalents": amounts, "Yield": YIELD})
    assert guessed.parameters["Equivalents"].when == "`Base` in ['KOH', 'NA']"


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (YIELD, Bounded(0, 100)),
        (YIELD + 20, Bounded(0, None)),
        (YIELD / 100, Bounded(0, None)),
        (YIELD - 20, None),
        (["pass", "fail"] * 6, Binary()),
    ],
)
def test_the_kind_of_a_result(guess, cells, kind):
    assert guess({**SETTINGS, "Yield": cells}).kinds.get("Yield") == kind


def test_a_total_is_not_taken_for_its_largest_part_in_other_units(guess):
    water = np.resize([1000, 1200, 1500, 1800, 2000], ROWS)
    guessed = guess({"Salt": LOADING, "Water": water, "Mass": water + LOADING, "Yield": YIELD})
    assert guessed.left_out == [("Mass", "is the total of 'Water', 'Salt'")]


def test_a_setting_that_is_recorded_with_jitter_at_its_bounds_is_ticked(guess):
    rng = np.random.default_rng(0)
    loading = (np.resize([0.5, 2.5, 0.5, 2.5, 1.2], 40) + rng.normal(0, 0.01, 40)).round(4)
    columns = {"Temp": np.resize([30, 70, 110], 40), "Loading": loading, "Yield": rng.random(40)}
    assert list(guess(columns).parameters) == ["Temp", "Loading"]


def test_levels_that_stand_after_the_result_are_a_doubt(guess):
    asked = guess({**SETTINGS, "Yield": YIELD, "Stirring": [300] * 7 + [600] * 5}).asked
    assert "stands after the result" in asked["Stirring"]


def test_a_product_of_three_follows_from_them_and_a_lone_reading_is_a_doubt(guess):
    speed, feed, depth = np.indices((3, 3, 3)).reshape(3, -1) * [[40], [0.05], [0.5]] + [[80], [0.1], [0.5]]
    rng = np.random.default_rng(0)
    columns = {"Room": rng.uniform(18, 25, 27).round(2), "v": speed, "f": feed.round(2), "d": depth}
    columns |= {"Rate": (speed * feed / depth).round(2), "Yield": rng.random(27)}
    guessed = guess(columns)
    assert list(guessed.asked) == ["Room"] and list(guessed.parameters) == ["v", "f", "d"]
    assert ("Rate", "follows from 'd', 'f' and 'v'") in guessed.left_out
