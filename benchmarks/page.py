"""How quickly the web page responds with many trials: python -m benchmarks.page browser sqlite

`browser` times it inside Chromium. `server` gives the server's CPU time alone, which a busy machine spares.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
from playwright.sync_api import sync_playwright

from nextbest.sheets.writing import write_rows
from nextbest.studyfile import StudyFile, load_study
from nextbest.web.desk import Desk
from nextbest.web.page import Page, Probe, Renderer, Request
from nextbest.web.server import source_of

NAMES, PENDING, REPEATS = ["a", "b", "c", "d"], 24, 7
GOAL = 'maximize = "yield"\noutcome_constraints = ["impurity <= 1"]\n'
# Seconds from an action until the frame in which a selector matches other text than before.
TIMER = """async ([action, selector]) => {
  const [start, text] = [performance.now(), () => document.querySelector(selector).textContent];
  const [before, field] = [text(), document.querySelector(action.field)];
  field.value = action.value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
  field.form?.requestSubmit(field.form.querySelector("button"));
  while (text() === before) await new Promise(requestAnimationFrame);
  return (performance.now() - start) / 1000;
}"""
LOADED = """async () => {
  while (!document.querySelector("article input")) await new Promise(requestAnimationFrame);
  return performance.now() / 1000;
}"""


def study_file(folder, kind, size):
    rng = np.random.default_rng(0)
    points = rng.random((size, len(NAMES))).round(4)
    results = np.column_stack([np.sin(3 * points).sum(axis=1), points[:, 0] + points[:, 1]])
    results = (results + rng.normal(0, 0.05, results.shape)).round(4).tolist()
    rows = [[*point, *result] for point, result in zip(points.tolist(), results, strict=True)]
    rows[-PENDING:] = [[*row[:-2], None, None] for row in rows[-PENDING:]]
    write_rows(folder / "runs.csv", [[*NAMES, "yield", "impurity"], *rows])
    rest = GOAL + "".join(f"parameters.{name} = {{low = 0, high = 1}}\n" for name in NAMES)
    for name, first in (("sheet", 'sheet = "runs.csv"'), ("sqlite", 'storage = "runs.db"')):
        (folder / f"{name}.toml").write_text(f"{first}\n{rest}")
    if kind == "sqlite":
        StudyFile(folder / "sheet.toml").sheet.tell(load_study(folder / "sqlite.toml"))
    return folder / f"{kind}.toml"


def measure(page, link):
    """Seconds by name. Saves are timed while the models are refitted behind them, as they are in use."""
    page.goto(link)
    times = {"first load": [page.evaluate(LOADED)]}
    page.locator("#probe").scroll_into_view_if_needed()
    page.wait_for_selector("#expected dd", timeout=300_000)
    times["first forecast"] = [page.evaluate("performance.now() / 1000")]
    slider = {"field": "#probe [type=range]"}
    times["slider"] = [
        page.evaluate(TIMER, [slider | {"value": at}, "#expected"]) for at in np.linspace(0, 1, REPEATS)
    ]
    page.evaluate("scrollTo(0, 0)")
    times["save"] = []
    for _ in range(REPEATS):
        card = {"field": "article:has([data-lazy]) input", "value": "1.5"}
        times["save"].append(page.evaluate(TIMER, [card, "#counts"]))
        page.wait_for_timeout(1000)
    page.reload()
    return times | {"reload": [page.evaluate(LOADED)]}


def in_browser(path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page()
        command = [sys.executable, "-m", "nextbest", "serve", path, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                return measure(page, re.search(r"http\S+", server.stderr.readline())[0])
            finally:
                server.kill()


def in_server(path):
    desk, renderer = Desk(source_of(StudyFile(path)), {}, ()), Renderer(None)

    def load():
        desk.revision()
        Page(desk, renderer).overview("", desk.revision(settled=True), Request())

    def probe(**moved):
        desk.revision()
        Page(desk, renderer).probe(Probe(**moved))

    def save(number):
        desk.change(lambda source: source.study.tell(source.study.trials[-1 - number], {"yield": 1.5}))
        load()

    def seconds(action, count):
        return [timeit(partial(action, each), "gc.enable()", time.process_time, 1) for each in range(count)]

    return {
        "first load": seconds(lambda _: load(), 1),
        "first forecast": seconds(lambda _: probe(), 1),
        "slider": seconds(lambda at: probe(moved="a", position=at / REPEATS), REPEATS),
        "save": seconds(save, REPEATS),
        "reload": seconds(lambda _: load(), 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("where", choices=["browser", "server"])
    parser.add_argument("kind", choices=["sqlite", "sheet"])
    parser.add_argument("--trials", type=int, default=5000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = study_file(Path(folder), arguments.kind, arguments.trials)
        times = (in_browser if arguments.where == "browser" else in_server)(path)
    for name, seconds in times.items():
        print(f"{name}: median {np.median(seconds):.3f} s, worst {max(seconds):.3f} s")


if __name__ == "__main__":
    main()
