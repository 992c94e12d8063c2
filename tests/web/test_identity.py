"""A card, a form and a row belong to one trial, and a request changes only what the person changed."""

import time

import pytest
from playwright.sync_api import expect

from nextbest import Bounded, Categorical, Integer, Maximize, Mixture, Real, Space, Study
from nextbest.front.briefing import forecasts
from tests.web.actions import (
    catch_up,
    click,
    fill,
    hold_the_next_request,
    lazy,
    paste,
    press,
    results,
    settle,
    unfold,
    with_trials,
)

PERCENT = {"yield": Bounded(0, 100)}
BLOCKED = 'maximize = "yield"\noutcome_constraints = ["purity >= 1"]\nblock = "Day"'


def card(page, name):
    return page.get_by_role("article", name=name, exact=True)


def set_block(page, name):
    if not page.locator("#block").is_visible():
        unfold(page, "#blocks")
    fill(page.locator("#blocks"), {"Block": name})


def edit(page, name, values, button="Save changes"):
    click(page.locator("#trials"), f"Edit {name}")
    fill(page.locator("#correct"), values)
    click(page.locator("#correct"), button)


def test_a_trial_stays_in_its_block_when_the_rest_of_its_result_comes(visit, sheet):
    file = sheet("Day,heat,yield,purity\n,30,,\nWed,40,,\n,50,,\n", BLOCKED)
    page = visit(file)
    set_block(page, "Mon")
    fill(card(page, "Row 2"), {"yield": "5\n"})
    settle(page)
    set_block(page, "Tue")
    fill(card(page, "Row 2"), {"purity": "9\n6\n7\n"})
    settle(page)
    rows = file.sheet.table.grid.path.read_text().splitlines()
    assert rows[1:] == ["Mon,30,5,9", "Wed,40,6,", "Tue,50,7,"]


def test_the_block_outlasts_a_reload_above_the_cards_and_a_new_window_is_asked(visit):
    page = visit(study := with_trials(3))
    set_block(page, "Mon")
    fill(card(page, "Trial 0"), {"yield": "1\n"})
    settle(page)
    page.reload()
    fill(card(page, "Trial 1"), {"yield": "2\n"})
    settle(page)
    assert [trial.block for trial in study.trials] == ["Mon", "Mon", None]
    expect(page.locator("#blocks summary")).to_have_text("Block: Mon")
    assert page.locator("#blocks").bounding_box()["y"] < card(page, "Trial 2").bounding_box()["y"]

    other = visit()
    fill(card(other, "Trial 2"), {"yield": "3\n"})
    settle(other)
    expect(other.locator("#notice")).to_contain_text("Other results have a block")
    assert results(study) == [1, 2, None]
    press(other, "Enter")
    assert (results(study), study.trials[2].block) == ([1, 2, 3], None)


def test_a_refused_field_keeps_the_focus(visit):
    page = visit(study := with_trials(2, outcomes=PERCENT))
    for number, slip in enumerate(["850", "8,5"]):
        fill(card(page, f"Trial {number}"), {"yield": f"{slip}\n"})
        expect(page.locator("#notice")).to_contain_text(slip)
        page.keyboard.type(f"8{number}\n")
        settle(page)
        assert results(study)[number:] == [80 + number, None][: 2 - number]


def test_what_is_typed_ahead_of_a_refusal_is_saved_nowhere(visit):
    page = visit(study := with_trials(4, outcomes=PERCENT))
    go = hold_the_next_request(page)
    fill(card(page, "Trial 0"), {"yield": "850\n85\n7"})
    go()
    press(page, "0")  # The focus does not leave a number that is half typed.
    press(page, "Enter")
    assert results(study) == [None] * 4
    expect(page.locator("#notice")).to_contain_text("850")
    typed = [each.input_value() for each in page.get_by_role("textbox", name="yield").all()[:4]]
    assert typed == ["850", "85", "70", ""]
    page.keyboard.type("85\n")
    settle(page)
    assert results(study) == [85, None, None, None]


def test_the_edit_form_holds_only_its_own_trials_values(visit):
    study = with_trials(5)
    for number in range(5):
        study.tell(number, number)
    page = visit(study)
    form, before = page.locator("#correct"), [trial.params for trial in study.trials]
    click(page.locator("#trials"), "Edit trial 0")
    fill(form, {"x": "0.33"})
    edit(page, "trial 4", {"yield": "40"})
    fill(form, {"Trial number": "1", "x": "0.33"})
    fill(form, {"Trial number": "2", "yield": "20\n"})
    settle(page)
    assert ([trial.params for trial in study.trials], results(study)) == (before, [0, 1, 20, 3, 40])


def test_a_card_and_the_edit_form_keep_their_rows_among_repeats(visit, sheet):
    file = sheet("heat,yield\n30,7\n30,\n40,1\n")
    runs, page = file.sheet.table.grid.path, visit(file)
    click(page.locator("#trials"), "Edit row 2")
    expect(page.locator("#correct output")).to_contain_text("yield = 7")
    fill(card(page, "Row 3"), {"yield": "71"})
    runs.write_text("heat,yield\n30,\n40,1\n30,7\n")
    catch_up(page)
    expect(page.locator("article:focus-within h3")).to_have_text("Row 2")
    press(page, "Enter")
    assert runs.read_text() == "heat,yield\n30,71\n40,1\n30,7\n"
    expect(page.get_by_label("Row number")).to_have_value("4")
    page.server.restart()
    fill(page.locator("#correct"), {"yield": "8\n"})
    settle(page)
    assert runs.read_text() == "heat,yield\n30,71\n40,1\n30,8\n"


def test_an_edit_of_a_replaced_trial_goes_to_its_replacement(visit):
    study = with_trials(2)
    study.tell(0, 5)
    page = visit(study)
    edit(page, "trial 0", {"x": "0.25"})
    edit(page, "trial 0", {"yield": "6"})
    counted = [(trial.params["x"], trial.outcomes) for trial in study.trials if trial.state == "done"]
    assert counted == [(0.25, {"yield": 6})]

    fill(card(page, "Trial 1"), {"yield": "7"})
    edit(page, "trial 1", {"x": "0.75"})
    click(card(page, "Trial 3"), "Save result")
    assert [trial.state for trial in study.trials] == ["cancelled", "cancelled", "done", "done"]
    assert (study.best.params["x"], study.best.outcomes) == (0.75, {"yield": 7})


def test_a_pasted_table_is_checked_against_the_cards_and_read_by_its_header(visit):
    study = Study(
        {"solvent": Categorical(["THF", "2-MeTHF", "-x"]), "dry": Categorical([True, False])},
        Maximize("yield"),
    )
    for solvent in ("THF", "-x", "2-MeTHF"):
        study.add({"solvent": solvent, "dry": True})
    page = visit(study)
    fields = page.locator("article").get_by_role("textbox", name="yield")
    for text, words in [
        ("Trial\tsolvent\tyield\n0\t2-MeTHF\t5", "solvent = THF, not 2-MeTHF"),
        ("trial\tDry\tYIELD\n0\tFALSE\t5", "dry = true, not FALSE"),
        ("Trial\tyield\n0\t5\n0\t6", "Trial 0 is there twice"),
        ("Yield (%)\n5\n6", "“Yield (%)” is not a result"),
    ]:
        paste(fields.first, text)
        assert [each.input_value() for each in fields.all()] == [""] * 3
        expect(page.locator("#notice")).to_contain_text(words)
    paste(fields.first, "Trial\tsolvent\tdry\tYield\tmass\n1\t'-x\tTRUE\t6\t2")
    expect(page.locator("#notice")).to_contain_text("left out: mass")
    click(page.locator("#together"), "Save all")
    assert results(study) == [None, 6, None]


def test_a_pasted_header_in_other_letters_shifts_nothing(visit):
    page = visit(study := with_trials(3))
    paste(card(page, "Trial 0").get_by_role("textbox", name="yield"), "Yield\n5\n6")
    press(page, "Enter")
    assert results(study) == [5, 6, None]


def test_a_run_that_breaks_a_constraint_is_marked_wherever_the_page_shows_it(visit):
    space = Space({"temp": Real(20, 100), "time": Real(10, 100)}, ["temp * time <= 6000"])
    study = Study(space, Maximize("yield"))
    study.tell({"temp": 50, "time": 50}, 1)
    study.tell({"temp": 90, "time": 90}, 2)
    study.add({"temp": 80, "time": 80})
    page = visit(study)
    for shown in (page.locator("#best"), card(page, "Trial 2")):
        assert "Breaks the constraint temp * time <= 6000." in shown.inner_text()
    marked = page.locator("#trials tr", has_text="breaks a constraint").get_by_role("button")
    assert [each.get_attribute("aria-label") for each in marked.all()] == ["Edit trial 2", "Edit trial 1"]
    click(page.locator("#trials"), "Edit trial 1")
    expect(page.locator("#correct output")).to_contain_text("Breaks the constraint")


def test_the_focus_moves_on_after_it_failed(visit):
    page = visit(study := with_trials(2))
    click(unfold(page, "#trial-0"), "It failed")
    page.keyboard.type("5\n")
    settle(page)
    assert [trial.state for trial in study.trials] == ["failed", "done"]


@pytest.mark.parametrize("kind", ["storage", "sheet"])
def test_a_failure_is_entered_in_edit_withdrawn_and_restored(kind, visit, sheet):
    source = sheet("heat,yield\n30,5\n") if kind == "sheet" else with_trials(1)
    page, name = visit(source), "row 2" if kind == "sheet" else "trial 0"
    for values, button, state in [
        ({"yield": "failed"}, "Save changes", "failed"),
        ({}, "Withdraw", "cancelled"),
        ({}, "Save changes", "failed"),
    ]:
        edit(page, name, values, button)
        assert page.locator("#trials .badge").inner_text() == state


def test_a_withdrawn_failure_is_restored_with_its_reason(connect):
    study = with_trials(1)
    study.fail(0, "boiled over")
    study.cancel(0, correct=True)
    connect(study).post("/api/edit", json={"id": 0})
    assert (study.trials[0].state, study.trials[0].error) == ("failed", "boiled over")


def probe(visit, space, settings):
    study = Study(space, Maximize("yield"), seed=0)
    for number, setting in enumerate(settings):
        study.tell(dict(zip(study.space.names, setting, strict=True)), number)
    model = lazy(visit(study), "#probe")
    model.locator("#expected dd").wait_for()
    return study, model


def type_slowly(model, name, text):
    """Each key has its reply before the next is pressed. Returns all that the fields then show."""
    model.get_by_role("textbox", name=name, exact=True).select_text()
    for key in text:
        with model.page.expect_response("**/page/probe") as reply:
            model.page.keyboard.type(key)
        reply.value.finished()
        model.page.evaluate("new Promise((drawn) => setTimeout(drawn, 300))")
    return [each.input_value() for each in model.get_by_role("textbox").all()]


def test_typing_in_the_model_changes_only_that_field(visit):
    space = {"rate": Real(1e-3, 1, log=True), "heat": Integer(20, 100), "x": Real(0, 1)}
    study, model = probe(visit, space, [(0.01, 30, 0.2), (0.5, 90, 0.875)])
    assert type_slowly(model, "rate", "0.02") == ["0.02", "90", "0.875"]
    expected = forecasts(study, [{"rate": 0.02, "heat": 90, "x": 0.875}])["yield"][0]
    expect(model.locator("#expected dd")).to_have_text(str(expected))
    assert type_slowly(model, "heat", "80.5") == ["0.02", "80.5", "0.875"]
    expect(model.locator("#expected")).to_contain_text("whole")
    expect(model.locator("#expected dd")).to_have_count(0)


def test_a_recipe_can_be_typed_and_the_forecast_is_for_what_is_shown(visit):
    space = Space({name: Real(0, 0.7) for name in "abc"}, [Mixture(list("abc"))])
    study, model = probe(visit, space, [(0.1, 0.2, 0.7), (0.6, 0.3, 0.1), (0.25, 0.5, 0.25)])
    for name, text, shown in [
        ("a", ".9", [0.9, 0.5, 0.25]),
        ("a", ".2", [0.2, 0.5, 0.25]),
        ("b", ".3", [0.2, 0.3, 0.25]),
        ("c", ".5", [0.2, 0.3, 0.5]),
    ]:
        model.get_by_role("textbox", name=name, exact=True).fill(text)
        expected = forecasts(study, [dict(zip("abc", shown, strict=True))])["yield"][0]
        expect(model.locator("#expected dd")).to_have_text(str(expected))
        assert [float(each.input_value()) for each in model.get_by_role("textbox").all()] == shown
        assert ("their sum is" in model.inner_text()) == (name != "c")


def test_an_unfinished_trial_says_when_it_last_reported(visit, monkeypatch):
    study, earlier = with_trials(1, steps=4), time.time() - 3.5 * 3600
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: earlier)
        study.report(0, 2, 1)
    page = visit(study)
    assert "Running" not in page.locator("main").inner_text()
    expect(card(page, "Trial 0")).to_contain_text("It last reported step 2, 3 hours ago.")
    expect(page.locator("#running")).to_contain_text("3 hours ago")
