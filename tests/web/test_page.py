"""The page in a real browser. What was stored is read back from the file."""

import numpy as np
import pytest
from playwright.sync_api import expect

from nextbest import Categorical, Comparison, Integer, Maximize, Minimize, Ordinal, Preference, Real, Study
from nextbest.web import Media

SPACE = {"x": Real(0, 1), "y": Real(0, 1)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.db"


def settle(page):
    expect(page.locator("[aria-busy]")).to_have_count(0)


def click(scope, name):
    scope.get_by_role("button", name=name).click()
    settle(scope.page)


def press(page, key):
    page.keyboard.press(key)
    settle(page)


def fill(scope, values):
    for label, text in values.items():
        scope.get_by_role("textbox", name=label).fill(text)


def unfold(page, selector):
    page.locator(f"{selector} summary").click()
    return page.locator(selector)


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
    page.get_by_label("How many").fill("4")
    page.get_by_role("button", name="Suggest").dblclick()
    settle(page)

    first, second = page.locator("#trial-0"), page.locator("#trial-1")
    click(first, "Save result")
    expect(page.locator("#notice")).to_have_text("Enter a result first.")
    fill(first, {"gain": "1,5", "cost": "2"})
    click(first, "Save result")
    expect(page.locator("#notice")).to_contain_text("'gain' must be a number")
    fill(second, {"gain": "-.5e1"})
    fill(first, {"gain": "1.5"})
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
    click(correction, "Replace result")
    expect(page.locator("#best tbody tr")).to_have_count(2)
    page.locator("#advice").scroll_into_view_if_needed()
    expect(page.locator("#advice")).to_contain_text("Expect cost")

    trials = Study.load(path).trials
    assert [trial.state for trial in trials] == ["done", "done", "failed", "cancelled", "done", "pending"]
    assert {trial.params["batch"] for trial in trials} == {64}
    assert trials[0].outcomes == {"gain": 1.5, "cost": 2.5}
    assert trials[1].outcomes["gain"] == -5
    assert trials[2].error == "boiled over"
    assert trials[4].params == {"rate": 0.01, "depth": 3, "batch": 64, "method": True}
    assert trials[5].params["method"] is None


def test_results_from_elsewhere_appear_with_their_plot(visit, path):
    page = visit(Study(SPACE, Minimize("loss"), seed=0, storage=path))
    worker = Study.load(path)
    for loss in (0.75, 0.125):
        worker.tell(worker.ask(), loss)
    expect(page.locator("#best")).to_contain_text("0.125")
    page.locator("#plot-progress").scroll_into_view_if_needed()
    expect(page.locator("#plot-progress img")).to_have_js_property("complete", True)
    assert page.locator("#plot-progress img").evaluate("image => image.naturalWidth") > 0


def test_an_outcome_that_only_a_function_knows(visit):
    study = Study(SPACE, Maximize("total", of=lambda outcomes: outcomes["curve"].sum(axis=-1)), seed=0)
    study.ask()
    card = visit(study).locator("#trial-0")
    fill(card, {"Name of the outcome": "curve", "Its value": "[1, 2.5]"})
    click(card, "Save result")
    assert study.trials[0].outcomes["total"] == 3.5


def test_a_preference_study(visit, path):
    page = visit(Study(SPACE, Preference(), seed=0, storage=path))
    first = shown(page)
    assert "token" not in page.url
    page.reload()
    page.wait_for_selector(".option")
    assert shown(page) == first

    page.get_by_role("button", name="Prefer A").dblclick(delay=100)
    settle(page)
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
    fill(unfold(page, "#context"), {"x": ""})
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
    page.route("**/api/tell*", lambda route: (study.tie(0, 1), route.continue_()))
    press(page, "a")
    expect(page.locator("#notice")).to_contain_text("no longer open")
    assert study.comparisons == (Comparison(0, (1,), tie=True),)
    assert shown(page) == [trial.id for trial in study.question]


def test_a_lost_reply_can_be_retried(visit):
    study = Study(SPACE, Minimize("loss"), seed=0)
    page = visit(study)
    page.route("**/api/ask", lambda route: (route.fetch(), route.abort()), times=1)
    click(page.locator("#ask"), "Suggest")
    expect(page.locator("#notice")).to_contain_text("safe to try again")
    click(page.locator("#ask"), "Suggest")
    assert len(study.trials) == 1
    click(page.locator("#ask"), "Suggest")
    assert len(study.trials) == 2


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


def test_what_render_gives_is_shown_and_fits_a_phone(visit, caplog):
    svg = b"<svg xmlns='http://www.w3.org/2000/svg' width='900' height='9' onload='alert(1)'/>"
    renderings = iter([Media(svg, "image/svg+xml"), (8000, np.zeros(4000)), "<b>words</b>"])
    page = visit(Study(SPACE, Preference(), seed=0), render=lambda _: next(renderings))
    page.set_viewport_size({"width": 340, "height": 500})
    expect(page.locator(".option img")).to_have_js_property("naturalWidth", 900)
    expect(page.locator(".option audio")).to_have_js_property("duration", 0.5)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    press(page, "k")
    expect(page.locator(".option").first).to_contain_text("<b>words</b>")
    expect(page.locator(".option").last).to_contain_text("failed with StopIteration")
    assert "StopIteration" in caplog.text
    caplog.clear()


def test_the_recommendation_is_rendered_too(visit):
    study = Study(SPACE, Preference(), seed=0)
    study.prefer(*study.ask(2))
    page = visit(study, render=lambda params: f"x is {params['x']}")
    page.locator("#advice").scroll_into_view_if_needed()
    expect(page.locator("#advice")).to_contain_text(f"x is {study.recommend().params['x']}")


def test_hostile_names_stay_text(visit, path):
    tag, quotes = "<img src=x onerror=alert(1)>", "'\"><script>alert(1)</script>{{ 7*7 }}"
    space = {tag: Categorical([quotes, tag]), "__proto__": Real(0, 1), "items": Real(0, 1)}
    study = Study(space, Maximize(quotes), seed=0, storage=path)
    study.fail(study.ask(2)[0], tag)
    page = visit(study, title=quotes)
    page.set_viewport_size({"width": 340, "height": 500})
    own = unfold(page, "#own")
    own.locator("select").select_option(label=quotes)
    for field, text in zip(own.locator("input").all(), ["0.5", "0.25", "2"], strict=True):
        field.fill(text)
    click(own, "Add experiment")

    expect(page.locator("#best")).to_contain_text(tag)
    expect(page.locator("#title")).to_have_text(quotes)
    expect(page.locator("main script, main img[src=x]")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    stored = Study.load(path).trials[-1]
    assert (stored.params, stored.outcomes) == ({tag: quotes, "__proto__": 0.5, "items": 0.25}, {quotes: 2})


def test_the_page_asks_for_a_token_that_it_lacks(visit):
    page = visit(Study(SPACE, Minimize("loss")))
    token = page.evaluate("sessionStorage.token")
    page.evaluate("sessionStorage.clear()")
    page.reload()
    for typed, selector, words in [
        ("wrong", "#notice", "not this server's"),
        (token, "main", "Minimise loss"),
    ]:
        assert "loss" not in page.content()
        page.get_by_label("Token").fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator(selector)).to_contain_text(words)
