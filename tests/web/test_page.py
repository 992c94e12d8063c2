"""The page in a real browser. What was stored is read back from the file."""

import csv
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from nextbest import (
    Above,
    Below,
    Bounded,
    Categorical,
    Comparison,
    Integer,
    Maximize,
    Minimize,
    Ordinal,
    Preference,
    Real,
    Space,
    Study,
)
from nextbest.front.briefing import Briefing, forecasts, naming_of
from nextbest.space import Mixture
from nextbest.support.formatting import format_chance
from nextbest.web import Media
from tests.web.actions import (
    SPACE,
    click,
    double_click,
    fill,
    hold_the_next_request,
    in_both_browsers,
    lazy,
    lose_the_next_reply,
    lose_the_next_request,
    paste,
    press,
    results,
    settle,
    unfold,
    with_trials,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.db"


def shown(page):
    return [int(each.get_attribute("id").removeprefix("option-")) for each in page.locator(".option").all()]


def test_a_numeric_study(visit, path):
    space = {
        "rate": Real(1e-4, 1, log=True),
        "depth": Integer(1, 9),
        "batch": Ordinal([16, 64]),
        "method": Categorical(["adam", "sgd", None, True]),
        "momentum": Real(0, 1, when="method == 'sgd'"),
    }
    page = visit(Study(space, [Maximize("gain"), Minimize("cost")], seed=0, storage=path))
    context = unfold(page, "#context")
    context.get_by_label("batch").select_option("64")
    click(context, "Set context")
    fill(page.locator("#ask"), {"How many": "4"})
    double_click(page.locator("#ask"), "Suggest")

    first, second = page.locator("#trial-0"), page.locator("#trial-1")
    click(first, "Save result")
    expect(page.locator("#notice")).to_contain_text("Enter a result first.")
    fill(second, {"gain": "-.5e1"})
    fill(first, {"gain": "1.5", "cost": "2"})
    click(first, "Save result")
    click(second, "Save result")  # what was typed there has outlived a redrawing
    fill(unfold(page, "#trial-2"), {"What happened": "boiled over"})
    click(page.locator("#trial-2"), "It failed")
    click(unfold(page, "#trial-3"), "It never ran")

    own = unfold(page, "#own")
    for result in ({"gain": "3", "cost": "4"}, {}):
        own.get_by_role("combobox", name="method").select_option(label="True" if result else "None")
        fill(own, {"rate": "0.01", "depth": "3", **result})
        click(own, "Add experiment")
    correction = unfold(page, "#correct")
    fill(correction, {"Trial number": "0", "cost": "2.5"})
    click(correction, "Save changes")
    expect(page.locator("#best tbody tr")).to_have_count(2)
    expect(lazy(page, "#advice")).to_contain_text("Expect on a")

    trials = Study.load(path).trials
    assert [trial.state for trial in trials] == ["done", "done", "failed", "cancelled", "done", "pending"]
    assert {trial.params["batch"] for trial in trials} == {64}
    assert trials[0].outcomes == {"gain": 1.5, "cost": 2.5}
    assert trials[1].outcomes["gain"] == -5
    assert trials[2].error == "boiled over"
    assert trials[4].params == {"rate": 0.01, "depth": 3, "batch": 64, "method": True}
    assert trials[5].params["method"] is None


def test_limits_and_a_pass_are_entered_and_shown(visit):
    study = with_trials(1, constraints=["stable == 1", "impurity <= 2"])
    page = visit(study)
    fill(page.locator("#trial-0"), {"yield": "> 90", "stable": "Pass", "impurity": "<.05"})
    click(page.locator("#trial-0"), "Save result")
    assert study.best.readings == {"yield": Above(90), "stable": 1, "impurity": Below(0.05)}
    expect(page.locator("#best")).to_contain_text(">90")
    expect(page.locator("#trials .outcome")).to_have_text([">90", "pass", "<0.05"])
    correction = unfold(page, "#correct")
    fill(correction, {"Trial number": "0", "yield": "93"})
    expect(correction).to_contain_text("stable = pass, impurity = <0.05")
    study.tell(0, {"yield": Below(90)}, correct=True)  # Only the side differs.
    click(correction, "Save changes")
    expect(page.locator("#notice")).to_contain_text("has yield = <90")
    click(correction, "Save changes")
    assert study.best.censored == {"impurity": "below"}


def test_results_from_elsewhere_appear_with_their_plot(visit, path):
    page = visit(Study(SPACE, Minimize("loss"), seed=0, storage=path))
    worker = Study.load(path)
    for loss in (0.75, 0.125):
        worker.tell(worker.ask(), loss)
    expect(page.locator("#best")).to_contain_text("0.125")
    lazy(page, "#plots")
    lazy(page, "#plot-progress")
    expect(page.locator("#plot-progress img")).to_have_js_property("complete", True)
    assert page.locator("#plot-progress img").evaluate("image => image.naturalWidth") > 0


def test_an_outcome_that_only_a_function_knows(visit):
    study = Study(
        SPACE, Maximize("total", of=lambda each: each["scale"] * each["curve"].sum(axis=-1)), seed=0
    )
    study.ask()
    card = visit(study).locator("#trial-0")
    fill(card, {"curve": "[1, 2.5]", "scale": "2", "Its value": "9\n"})
    expect(card).to_contain_text("needs a name")
    settle(card.page)
    fill(card, {"Name of the outcome": "mass"})
    click(card, "Save result")
    assert (study.trials[0].outcomes["total"], study.trials[0].outcomes["mass"]) == (7, 9)


def test_a_preference_study(visit, path):
    page = visit(Study(SPACE, Preference(), seed=0, storage=path))
    first = shown(page)
    assert "token" not in page.url
    page.reload()
    page.wait_for_selector(".option")
    assert shown(page) == first

    double_click(page.locator("#answer"), "Prefer A")
    second = shown(page)
    press(page, "ArrowRight")
    skipped = shown(page)
    press(page, "k")
    third = shown(page)
    assert third != skipped
    press(page, "a")
    press(page, "u")
    assert shown(page) == third
    press(page, "s")
    fill(unfold(page, "#context"), {"x": "1"})
    press(page, "a")  # typing is not answering

    assert Study.load(path).comparisons == (
        Comparison(first[0], (first[1],)),
        Comparison(second[1], (second[0],)),
        Comparison(third[0], (third[1],), tie=True),
    )
    expect(page.locator("#counts")).to_have_text("3 answers")


def test_a_page_that_is_behind_cannot_answer(visit):
    study = Study(SPACE, Preference(), seed=0)
    page = visit(study)
    go = hold_the_next_request(page)
    page.keyboard.press("a")
    study.tie(0, 1)
    go()
    expect(page.locator("#notice")).to_contain_text("no longer open")
    assert study.comparisons == (Comparison(0, (1,), tie=True),)
    assert shown(page) == [trial.id for trial in study.question]


def test_a_press_just_after_another_has_answered_is_not_for_the_next_question(visit):
    study = Study(SPACE, Preference(), seed=0)
    page = visit(study)
    page.locator("#answer").evaluate(
        """(form) => new MutationObserver(() => form.querySelector("button").click())
            .observe(form, { attributeFilter: ["data-post"] })"""
    )
    study.tie(0, 1)
    expect(page.locator("#question")).to_contain_text("Question 2")
    settle(page)
    assert len(study.comparisons) == 1


def test_undo_after_skip_brings_the_skipped_pair_back(visit):
    study = Study(SPACE, Preference(), seed=0)
    page = visit(study)
    press(page, "a")
    skipped = shown(page)
    press(page, "k")
    press(page, "u")
    assert (shown(page), len(study.comparisons)) == (skipped, 1)


@in_both_browsers
def test_typing_and_cards_stay_while_others_settle_trials(visit):
    study = with_trials(4)
    page = visit(study, size=(1100, 1400))
    field = page.locator("#trial-2").get_by_role("textbox", name="yield")
    field.click()
    place = field.bounding_box()
    page.keyboard.type("71")
    study.tell(0, {"yield": 5})
    study.fail(1)
    expect(page.locator("#counts")).to_contain_text("1 failed")
    assert field.bounding_box() == pytest.approx(place, abs=1)
    page.keyboard.type(".85\n")
    settle(page)
    assert results(study) == [5, None, 71.85, None]
    page.locator("#title").click()
    expect(page.locator("article")).to_have_count(1)


@in_both_browsers
def test_text_stays_under_its_name_when_the_fields_change(visit):
    study = with_trials(3)
    study.tell(1, {"yield": 1, "mass": 2})
    page = visit(study)
    fill(page.locator("#trial-2"), {"mass": "3"})
    study.tell(0, {"yield": 1, "colour": 7})
    expect(page.locator("#trial-2")).to_contain_text("colour")
    page.keyboard.type(".5")
    fill(page.locator("#trial-2"), {"yield": "4\n"})
    settle(page)
    assert study.trials[2].outcomes["mass"] == 3.5


def test_a_card_that_another_settles_stays_and_replaces_nothing_unseen(visit):
    study = with_trials(1)
    page = visit(study)
    card = page.locator("#trial-0")
    fill(card, {"yield": "71"})
    study.tell(0, 64.5)
    expect(card).to_contain_text("has yield = 64.5")
    page.keyboard.type(".85\n")
    settle(page)
    expect(page.locator("#notice")).to_contain_text("Yours was not saved")
    assert results(study) == [64.5]
    click(card, "Save result")
    assert results(study) == [71.85]
    expect(card).to_have_count(0)


def test_the_second_of_two_corrections_is_told_of_the_first(visit):
    study = with_trials(1)
    study.tell(0, 1.2345678901234567e18)  # JavaScript spells this as another, whole number
    page = visit(study)
    form = unfold(page, "#correct")
    fill(form, {"Trial number": "0", "yield": "50\n"})
    settle(page)
    fill(form, {"Trial number": "0", "yield": "52"})
    expect(form).to_contain_text("has yield = 50")
    study.tell(0, 51, correct=True)
    click(form, "Save changes")
    expect(page.locator("#notice")).to_contain_text("has yield = 51")
    assert results(study) == [51]
    click(form, "Save changes")
    assert results(study) == [52]


@in_both_browsers
def test_the_next_result_can_be_typed_at_once_and_answers_no_question(visit):
    study = with_trials(4, Preference(outcomes=["yield"]))
    study.tell(0, {"yield": 1})
    study.tell(1, {"yield": 2})
    page = visit(study)
    go = hold_the_next_request(page)
    fill(page.locator("#trial-2"), {"yield": "9.5\n11"})
    go()
    page.keyboard.type(".2\n")
    settle(page)
    page.evaluate("scrollTo(0, 0)")
    press(page, "1")  # as if there were another card
    page.locator("#trials").click(position={"x": 5, "y": 5})
    page.evaluate("scrollTo(0, 9999)")
    press(page, "a")
    assert (results(study), study.comparisons) == ([1, 2, 9.5, 11.2], ())
    page.evaluate("scrollTo(0, 0)")
    press(page, "a")
    assert len(study.comparisons) == 1


@in_both_browsers
def test_what_is_typed_while_a_form_is_sent_stays(visit):
    study = with_trials(0)
    page = visit(study)
    own, go = unfold(page, "#own"), hold_the_next_request(page)
    for field, text in zip(own.get_by_role("textbox").all(), ["0.5", "0.5", "7\n8"], strict=True):
        field.press_sequentially(text)
    go()
    assert [field.input_value() for field in own.get_by_role("textbox").all()] == ["", "", "8"]
    assert results(study) == [7]


def test_an_answer_whose_reply_is_lost_counts_once(visit):
    study = Study(SPACE, Preference(), seed=0)
    page = visit(study)
    for answers, restart in enumerate([False, True], 1):
        pair = shown(page)
        lose_the_next_reply(page)
        press(page, "a")
        expect(page.locator("#notice")).to_contain_text("safe to try again")
        if restart:
            page.server.restart()
        press(page, "a")
        assert (len(study.comparisons), study.comparisons[-1].winner) == (answers, pair[0])
        assert shown(page) == [trial.id for trial in study.question]


def test_experiments_whose_replies_are_lost_count_once_across_a_restart(visit):
    study = with_trials(0)
    page = visit(study)
    own = unfold(page, "#own")

    def press_twice(scope, name, lose=lose_the_next_reply):
        lose(page)
        click(scope, name)
        expect(page.locator("#notice")).to_contain_text("safe to try again")
        page.server.restart()
        click(scope, name)
        expect(page.locator("#notice")).to_be_hidden()

    # It is added, then completed, then repeated with the same result.
    for result, lose in [("", lose_the_next_reply), ("7", lose_the_next_reply), ("7", lose_the_next_request)]:
        for field, text in zip(own.get_by_role("textbox").all(), ["0.5", "0.25", result], strict=True):
            field.press_sequentially(text)
        press_twice(own, "Add experiment", lose)
    assert results(study) == [7, 7]
    press_twice(page.locator("#ask"), "Suggest")
    fill(page.locator("#trial-2"), {"yield": "9"})
    press_twice(page.locator("#trial-2"), "Save result")
    click(page.locator("#ask"), "Suggest")
    assert results(study) == [7, 7, 9, None]


def test_the_context_in_view_is_the_one_in_force_after_a_restart(visit):
    study = with_trials(0)
    page = visit(study)
    context = unfold(page, "#context")
    fill(context, {"x": "0.25\n"})
    settle(page)
    go = hold_the_next_request(page)
    page.get_by_role("button", name="Suggest").click()
    page.server.restart()
    expect(context.get_by_role("textbox", name="x")).to_have_value("")
    expect(page.locator("#notice")).to_contain_text("changed from x = 0.25 to none")
    go()
    assert study.trials[0].params["x"] == 0.25


def test_a_number_is_read_rightly_or_not_at_all(visit):
    study = with_trials(1)
    study.tell(study.add({"x": 1, "y": 1}), {"yield": 1, "curve": [1, 2]})
    page = visit(study)
    card = page.locator("#trial-0")
    fill(page.locator("#ask"), {"How many": "1,5\n"})
    for label, text, words in [
        ("yield", "1,250", "“1,250” is not"),
        ("curve", "[1,5, 2]", "two ways"),
        ("curve", "[1e999, 2]", "“1e999” is not"),
    ]:
        fill(card, {"yield": "−.5e1", label: f"{text}\n"})
        settle(page)
        expect(page.locator("#notice")).to_contain_text(words)
        assert results(study) == [None, 1]
    fill(card, {"curve": "[+.5, NaN]\n"})
    settle(page)
    assert results(study) == [-5, 1]
    np.testing.assert_array_equal(study.trials[0].outcomes["curve"], [0.5, np.nan])


def test_a_blank_constrained_outcome_keeps_its_card(visit):
    study = with_trials(2, constraints=["impurity <= 2"])
    page = visit(study)
    fill(page.locator("#trial-0"), {"yield": "80\n70\n"})
    expect(page.locator("#trials .incomplete")).to_have_count(2)
    page.reload()
    fill(page.locator("#trial-0"), {"impurity": "3\n1\n"})
    expect(page.locator("article")).to_have_count(0)
    expect(page.locator("#trials .badge")).to_have_text(["done", "infeasible"])
    assert [tuple(trial.outcomes.values()) for trial in study.trials] == [(80, 3), (70, 1)]


@in_both_browsers
def test_a_shortcut_answers_after_a_click_on_play(visit):
    study = Study(SPACE, Preference(), seed=0)
    page = visit(study, render=lambda _: (8000.0, np.zeros(80_000)))
    player = page.locator("audio").first
    expect(player).to_have_js_property("duration", 10)
    player.click(position={"x": 25, "y": player.bounding_box()["height"] / 2})
    expect(player).to_have_js_property("paused", False)
    expect(player).not_to_be_focused()
    press(page, "ArrowRight")
    assert study.comparisons == (Comparison(1, (0,)),)


def test_render_is_tried_again_after_it_fails(visit, caplog, monkeypatch):
    monkeypatch.setattr("nextbest.web.page.RETRY_SECONDS", 0, raising=False)
    printer = {}
    page = visit(Study(SPACE, Preference(), seed=0), render=lambda _: printer["paper"])
    expect(page.locator(".option").first).to_contain_text("failed with KeyError")
    printer["paper"] = "printed"
    expect(page.locator(".option").first).to_contain_text("printed")
    assert caplog.text.count("Part of the page failed") <= 1
    caplog.clear()


def test_an_error_on_a_phone_is_in_plain_words_covers_no_button_and_closes(visit):
    study = Study({"kind": Categorical(["p", "q"])}, Maximize("yield"))
    study.ask(2)
    page = visit(study, size=(340, 500))
    click(page.locator("#ask"), "Suggest")
    notice = page.locator("#notice")
    expect(notice.locator("p")).to_have_text("Every point has been tried or is pending.")
    error = notice.bounding_box()
    for button in page.locator("form button:visible").all():
        box = button.bounding_box()
        assert box["y"] + box["height"] <= error["y"] or box["y"] >= error["y"] + error["height"]
    click(notice, "Close")
    expect(notice).to_be_hidden()


def test_preferences_over_outcomes(visit, path):
    study = Study(SPACE, Preference(outcomes=["taste", "price"]), seed=0, storage=path)
    study.ask(2)
    page = visit(study)
    expect(page.locator("#question")).to_contain_text("needs two complete results")
    for number, taste in enumerate(["7.25", "4.5"]):
        fill(page.locator(f"#trial-{number}"), {"taste": taste, "price": "3"})
        click(page.locator(f"#trial-{number}"), "Save result")
    click(page.locator(".option", has_text="7.25"), "Prefer")
    assert Study.load(path).comparisons == (Comparison(0, (1,)),)


def test_what_render_gives_is_shown_and_fits_a_phone(visit):
    svg = b"<svg xmlns='http://www.w3.org/2000/svg' width='900' height='9' onload='alert(1)'/>"
    renderings = iter([Media(svg, "image/svg+xml"), (8000, np.zeros(4000)), "<b>words</b>", "more"])
    page = visit(Study(SPACE, Preference(), seed=0), size=(340, 500), render=lambda _: next(renderings))
    expect(page.locator(".option img")).to_have_js_property("naturalWidth", 900)
    expect(page.locator(".option audio")).to_have_js_property("duration", 0.5)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    press(page, "k")
    expect(page.locator(".option").first).to_contain_text("<b>words</b>")


def test_the_recommendation_is_rendered_too(visit):
    study = Study(SPACE, Preference(), seed=0)
    study.prefer(*study.ask(2))
    page = visit(study, render=lambda params: f"x is {params['x']}")
    expect(lazy(page, "#advice")).to_contain_text(f"x is {study.recommend().params['x']}")


def test_hostile_names_stay_text(visit, path):
    tag, quotes = "<img src=x onerror=alert(1)>", "'\"><script>alert(1)</script>{{ 7*7 }}"
    space = {tag: Categorical([quotes, tag]), "__proto__": Real(0, 1), "items": Real(0, 1)}
    study = Study(space, Maximize(quotes), seed=0, storage=path)
    study.fail(study.ask(2)[0], tag)
    page = visit(study, size=(340, 500), title=quotes)
    own = unfold(page, "#own")
    own.locator("select").select_option(label=quotes)
    for field, text in zip(own.locator("input").all(), ["0.5", "0.25", "2"], strict=True):
        field.press_sequentially(text)
    click(own, "Add experiment")

    expect(page.locator("#best")).to_contain_text(tag)
    expect(page.locator("#title")).to_have_text(quotes)
    expect(page.locator("main script, main img[src=x]")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    stored = Study.load(path).trials[-1]
    assert (stored.params, stored.outcomes) == ({tag: quotes, "__proto__": 0.5, "items": 0.25}, {quotes: 2})


def test_a_new_token_is_asked_for_and_what_was_typed_stays(visit):
    study = with_trials(1)
    page = visit(study)
    fill(page.locator("#trial-0"), {"yield": "71.85"})
    page.server.restart("new-token")
    expect(page.locator("#unlock")).to_be_in_viewport()
    page.get_by_label("Token").press_sequentially("new-token\n")
    click(page.locator("#trial-0"), "Save result")
    assert results(study) == [71.85]


def test_the_page_asks_for_a_token_that_it_lacks(visit):
    page = visit(Study(SPACE, Minimize("fouling")))
    token = page.evaluate("sessionStorage.token")
    page.evaluate("sessionStorage.clear()")
    page.reload()
    for typed, selector, words in [
        ("wrong", "#notice", "not this server's"),
        (token, "main", "Minimise fouling"),
    ]:
        assert "fouling" not in page.content()
        page.get_by_label("Token").fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator(selector)).to_contain_text(words)


def test_a_pasted_column_is_stored_whole_or_not_at_all(visit, path):
    study = with_trials(24, outcomes={"yield": Bounded(0, 100)}, storage=path)
    page = visit(study)
    fields, together = page.locator("article").get_by_role("textbox", name="yield"), page.locator("#together")
    marked = page.locator("article:has([aria-invalid]) h3")
    column = [*map(str, range(21)), "<0.5", "", "failed"]
    paste(fields.nth(1), "\r\n".join(column) + "\r\n")
    expect(page.locator("#notice")).to_contain_text("24 rows, but there are 23 cards")

    for slips, words in [({3: "1,5", 9: "n.d."}, "“n.d.” is not"), ({4: "170", 8: "-2"}, "2 of 23 results")]:
        paste(fields.first, "\n".join(slips.get(place, cell) for place, cell in enumerate(column)))
        press(page, "Enter")
        expect(page.locator("#notice")).to_contain_text(words)
        expect(marked).to_have_text([f"Trial {place}" for place in slips])
        assert results(Study.load(path)) == [None] * 24

    paste(fields.first, "\n".join(["yield", *column]))
    lose_the_next_reply(page)
    click(together, "Save all")
    page.server.restart()
    click(together, "Save all")
    expect(page.locator("#notice")).to_be_hidden()
    expect(page.locator("article h3")).to_have_text(["Trial 22"])
    trials = Study.load(path).trials
    assert [trial.readings.get("yield") for trial in trials] == [*range(21), Below(0.5), None, None]
    assert trials[23].state == "failed"


def test_the_downloaded_batch_is_pasted_back_by_its_numbers(visit):
    study = with_trials(3, [Maximize("yield"), Minimize("cost")])
    page = visit(study)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download .csv").click()
    header, *rows = csv.reader(download.value.path().read_text().splitlines())
    assert (header, rows[1]) == (["Trial", "x", "y", "yield", "cost"], ["1", str(1 / 3), "0.5"])
    field = page.locator("#trial-1").get_by_role("textbox", name="cost")
    paste(field, "\t".join(header) + "\n2\t0.7\t0.6\t1\t2")
    expect(page.locator("#notice")).to_contain_text("Trial 2 has y = 0.5, not 0.6")
    paste(field, "\t".join(header) + "\n2\t0.667\t0.5\t1\t2\n0\t0\t0,50\t3\t4\n")
    press(page, "Enter")
    assert [list(trial.outcomes.values()) for trial in study.trials] == [[3, 4], [], [1, 2]]


@in_both_browsers
def test_typing_follows_its_row_when_the_sheet_is_sorted(visit, sheet):
    file = sheet("heat,yield\n30,\n40,\n50,7\n")
    runs, page = file.sheet.table.grid.path, visit(file)
    fill(page.get_by_role("article", name="Row 2"), {"yield": "71"})
    runs.write_text("heat,yield\n50,8\n40,\n30,\n")
    expect(page.locator("article:focus-within h3")).to_have_text("Row 4")
    go = hold_the_next_request(page)
    page.keyboard.type(".85\n")
    runs.write_text("heat,yield\n50,8\n30,\n40,\n")
    go()
    assert runs.read_text() == "heat,yield\n50,8\n30,71.85\n40,\n"

    fill(page.get_by_role("article", name="Row 4"), {"yield": "5"})
    runs.write_text("heat,yield\n50,oops\n30,71.85\n")
    expect(page.locator("#offline")).to_contain_text("B2")
    runs.write_text("heat,yield\n50,9\n30,71.85\n")
    expect(page.locator("article.settled").get_by_role("textbox")).to_have_value("5")


def test_the_page_prints_the_briefing_of_its_context(visit, sheet):
    file = sheet("heat,yield\n\n30,1\n40,5\n50,4\n")
    briefing = Briefing.of(file.open(), {"heat": 30}, naming_of(file))
    page = visit(file, fixed={"heat": 30})
    expect(page.locator("#best")).to_contain_text("Row 3")
    assert briefing.cautions
    expected = str(briefing.forecasts["yield"])
    for words in (briefing.heading, *briefing.cautions, *briefing.remarks, briefing.next_step, expected):
        expect(lazy(page, "#advice")).to_contain_text(words)
    expect(lazy(page, "#probe").get_by_role("slider")).to_be_disabled()
    expect(page.locator("#expected")).to_contain_text(expected)


def test_the_table_sorts_and_filters_all_trials(visit):
    study = with_trials(60)
    for number in range(1, 60):
        study.tell(number, number * 7 % 60)
    page = visit(study)
    table, first = page.locator("#trials"), page.locator("#trials tbody .outcome").first
    click(table, "Next")
    expect(page.locator("#listed")).to_have_text("51 to 60 of 60")
    for top in ("59", "1"):
        click(table, "yield")
        expect(first).to_have_text(top)
    page.get_by_label("Filter").press_sequentially("done, Yield >= 58")
    expect(page.locator("#trials tbody .outcome")).to_have_text(["58", "59"])
    page.get_by_label("Filter").fill("yeild < 2")
    expect(page.locator("#listed")).to_contain_text("Did you mean 'yield'?")


def test_a_slip_is_queried_and_can_be_mended_withdrawn_and_restored(visit):
    study = Study({"heat": Real(20, 80)}, Maximize("yield"))
    page = visit(study)
    own = unfold(page, "#own")
    fill(own, {"heat": "600", "yield": "91"})
    click(own, "Add experiment")
    expect(page.locator("#notice")).to_contain_text("heat = 600 is far outside 20 to 80")
    assert not study.trials
    click(own, "Add experiment")
    expect(page.locator("#best")).to_contain_text("far outside")

    form = page.locator("#correct")
    for number, typed, button, state in [
        (0, {"heat": "60"}, "Save changes", "done"),
        (1, {"yield": "92"}, "Withdraw", "cancelled"),
        (1, {}, "Save changes", "done"),
    ]:
        click(page.locator("#trials"), f"Edit trial {number}")
        fill(form, typed)
        lose_the_next_reply(page)
        click(form, button)
        page.server.restart()
        click(form, button)
        expect(page.locator("#notice")).to_be_hidden()
        assert [trial.state for trial in study.trials] == ["cancelled", state]
    assert (study.best.params, study.best.outcomes) == ({"heat": 60}, {"yield": 91})
    click(page.locator("#trials"), "Edit trial 1")
    expect(form).to_contain_text(
        "has yield = 91. Before that, it was cancelled: withdrawn. Before that, it had"
    )


def test_any_answer_is_taken_back_once(visit):
    study = Study({"x": Real(0, 9)}, Preference(), seed=0)
    for winner in (1, 2, 3):
        study.prefer({"x": winner}, over={"x": 0})
    page = visit(study)
    expect(page.locator("#answers tbody tr").last.locator("dd")).to_have_text(["1", "0"])
    double_click(page.locator("#answers"), "Take back answer 2")
    go = hold_the_next_request(page)
    page.get_by_role("button", name="Take back answer 1").click()
    study.retract(0)  # Someone else was quicker.
    go()
    assert [study.trials[each.winner].params["x"] for each in study.comparisons] == [3]
    expect(lazy(page, "#probe")).to_contain_text("beats the best liked")


def test_answers_to_take_back_show_their_options_as_they_were_judged(visit):
    study = Study({"x": Real(0, 9)}, Preference(), seed=0)
    study.prefer({"x": 3}, over={"x": 5})
    page = visit(study, render=lambda params: np.zeros((2, int(params["x"]) + 1)))
    pictures = lazy(page, "#answers").locator("img")
    expect(pictures).to_have_count(2)
    widths = "all => Promise.all(all.map(each => each.decode().then(() => each.naturalWidth)))"
    assert pictures.evaluate_all(widths) == [4, 6]


def test_the_model_answers_for_a_picked_point_and_a_moved_slider(visit):
    parts = {name: Real(0, 1) for name in "abc"}
    goal = [Maximize("yield"), Minimize("cost")]
    study = Study(Space(parts, [Mixture(list(parts))]), goal, constraints=["cost <= 6"], seed=0)
    for a, b in [(0.125, 0.25), (0.5, 0.25), (0.25, 0.5), (0.75, 0.125)]:
        study.tell({"a": a, "b": b, "c": 1 - a - b}, {"yield": 10 * a + b, "cost": 10 * a})
    page = visit(study)
    model = lazy(page, "#model")
    model.get_by_role("button", name="Trial 2").press("Enter")
    expect(model.get_by_role("textbox", name="b")).to_have_value("0.5")
    model.get_by_role("slider", name="a").press("End")
    expect(model.get_by_role("textbox", name="b")).to_have_value("0")
    corner = {"a": 1, "b": 0, "c": 0}
    expect(page.locator("#expected")).to_contain_text(str(forecasts(study, [corner])["cost"][0]))
    expect(page.locator("#expected")).to_contain_text(f"fail: {format_chance(study.chance_feasible(corner))}")


def test_results_go_into_the_block_that_is_typed_and_can_be_moved(visit):
    page = visit(study := with_trials(2))
    fill(unfold(page, "#blocks"), {"Block": "<b>Tue"})
    for number in (0, 1):
        fill(card := page.locator(f"#trial-{number}"), {"yield": "5"})
        click(card, "Save result")
    expect(page.locator("#trials td", has_text="<b>Tue")).to_have_count(2)
    click(page.locator("#trials"), "Edit trial 1")
    expect(page.locator("#correct output")).to_contain_text("yield")
    fill(page.locator("#correct"), {"Block": "Wed"})
    click(page.locator("#correct"), "Save changes")
    assert [trial.block for trial in study.trials] == ["<b>Tue", "Wed"] and results(study) == [5, 5]
    expect(page.locator("#trials td", has_text="Wed")).to_have_count(1)


def test_curves_and_cost_are_followed_as_they_come(visit):
    study = with_trials(4, steps=4, stopping=lambda trial, history: trial.id == 1)
    study.report(1, 1, 0)
    for step in range(1, 5):
        study.report(0, step, 2 * step)
    page = visit(study)
    expect(page.locator("#live")).to_contain_text("Cost in whole trials: 1.25")
    expect(page.locator("#curves .chart .stopped")).to_have_count(1)
    fill(page.locator("#trial-3"), {"yield": "7"})
    study.report(2, 1, 1)
    study.report(2, 2, 6, duration=12)
    expect(page.locator("#running td")).to_have_text(
        ["Trial 2", "2 of 4", re.compile("ago"), "6", "12", "0.5", "0.5"]
    )
    # The scales run from 0 to 4 steps and from 0 to 8, downwards.
    assert page.locator("#curves .chart .running").get_attribute("points").split()[:2] == [
        "25.0,87.5",
        "50.0,25.0",
    ]
    page.keyboard.type(".5\n")
    settle(page)
    assert results(study) == [8, None, None, 7.5]
    expect(page.locator("#costs polyline")).to_have_count(1)
