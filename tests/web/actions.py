"""What a person does on the page, and what the network may do to their requests."""

import pytest

from nextbest import Maximize, Real, Study

SPACE = {"x": Real(0, 1), "y": Real(0, 1)}
# Firefox takes twice as long, so it is kept for typing and the focus, in which browsers differ.
in_both_browsers = pytest.mark.parametrize("browser", ["chromium", "firefox"])


def settle(page):
    """Wait until no form is busy. `expect` would look too seldom."""
    page.evaluate(
        """async () => {
          for (const end = Date.now() + 15000; document.querySelector("[aria-busy]"); ) {
            if (Date.now() > end) throw new Error("A form is still busy.");
            await new Promise((resolve) => setTimeout(resolve, 100));
          }
        }"""
    )


def click(scope, name):
    scope.get_by_role("button", name=name).click()
    settle(scope.page)


def double_click(scope, name):
    """Two clicks in quick succession, and the end of a slow double click."""
    button, go = scope.get_by_role("button", name=name), hold_the_next_request(scope.page)
    button.dblclick()
    go()
    second = {"detail": 2, "bubbles": True, "cancelable": True}
    button.evaluate("(button, click) => button.dispatchEvent(new MouseEvent('click', click))", second)
    settle(scope.page)


def press(page, key):
    page.keyboard.press(key)
    settle(page)


def fill(scope, values):
    """Type into fields key by key, in place of what they hold."""
    for label, text in values.items():
        field = scope.get_by_role("textbox", name=label)
        field.select_text()
        scope.page.keyboard.type(text)


def lose_the_next_reply(page):
    page.evaluate("() => { window.network = (send) => send().then(() => Promise.reject(new TypeError())) }")


def lose_the_next_request(page):
    page.evaluate("() => { window.network = () => Promise.reject(new TypeError()) }")


def hold_the_next_request(page):
    """Returns a function that lets it go."""
    page.evaluate("() => { window.network = (send) => new Promise((go) => (window.go = go)).then(send) }")
    return lambda: (page.evaluate("go()"), settle(page))


def with_trials(count, objective=None, **options):
    study = Study(SPACE, objective or Maximize("yield"), seed=0, **options)
    for number in range(count):
        study.add({"x": number / count, "y": 0.5})
    return study


def results(study):
    return [trial.outcomes.get("yield") for trial in study.trials]


def unfold(page, selector):
    page.locator(f"{selector} summary").click()
    return page.locator(selector)


def lazy(page, selector):
    page.locator(selector).scroll_into_view_if_needed()
    page.evaluate("(selector) => { window.lazy = selector }", selector)
    return page.locator(selector)


def paste(field, text):
    field.evaluate(
        """(field, text) => {
          const clipboardData = new DataTransfer();
          clipboardData.setData("text/plain", text);
          const options = { clipboardData, bubbles: true, cancelable: true };
          field.dispatchEvent(new ClipboardEvent("paste", options));
        }""",
        text,
    )


def catch_up(page):
    """Wait until the page shows the study as it is now."""
    page.evaluate(
        """async () => {
          const Authorization = `Bearer ${sessionStorage.token}`;
          const headers = { Authorization, "Content-Type": "application/json" };
          for (const end = Date.now() + 15000; Date.now() < end; ) {
            const body = JSON.stringify({ revision: document.getElementById("study").revision });
            const reply = await fetch("page/study", { method: "POST", headers, body });
            if ((await reply.json()).html === null) return;
            await new Promise((resolve) => setTimeout(resolve, 600));
          }
          throw new Error("The page is still behind.");
        }"""
    )
