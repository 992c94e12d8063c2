"""Two people at their pages, a program and a spreadsheet act at random. What they meant is what is stored.

NEXTBEST_TEST_SEEDS and NEXTBEST_TEST_STEPS make it longer. A failure prints the steps that led to it.
"""

import csv
import os
import random
import uuid
from dataclasses import dataclass, field

import httpx
import pytest
from playwright.sync_api import expect

from nextbest import Bounded, Maximize, Real, Study
from tests.web.actions import (
    catch_up,
    fill,
    lose_the_next_reply,
    lose_the_next_request,
    settle,
    unfold,
)

SEEDS = int(os.environ.get("NEXTBEST_TEST_SEEDS", "1"))
STEPS = int(os.environ.get("NEXTBEST_TEST_STEPS", "8"))
OUTCOMES = ("yield", "purity")
# There are few settings, so that many runs are repeats.
HEATS, DAYS = (30, 40, 50), ("Mon", "Tue", "Wed")
KEYS = """maximize = "yield"
outcome_constraints = ["purity >= 1"]
block = "Day"
outcomes.yield = {low = 0, high = 100}
outcomes.purity = {low = 0, high = 100}
"""


@dataclass(eq=False)
class Run:
    """One run in the laboratory. `number` is its row or its trial, and `earlier` its state if withdrawn."""

    number: int
    heat: int
    state: str = "pending"
    results: dict = field(default_factory=dict)
    block: str = ""
    sample: str = ""
    earlier: str = ""
    had_result: bool = False

    @property
    def held(self):
        return self.heat, self.state, dict(self.results) if self.state == "done" else {}

    @property
    def blanks(self):
        """The outcomes for which it has a card."""
        is_open = self.state in ("pending", "done")
        return [name for name in OUTCOMES if is_open and name not in self.results]

    def take(self, results, block=""):
        self.block = self.block or ("" if self.had_result else block)
        self.state, self.results, self.had_result = "done", self.results | results, True


class Storage:
    noun = "Trial"

    def __init__(self, storage):
        self.where, self.runs, self.size = {"storage": storage, "name": uuid.uuid4().hex}, [], 0
        bounds = dict.fromkeys(OUTCOMES, Bounded(0, 100))
        self.source = Study(
            {"heat": Real(20, 80)},
            Maximize("yield"),
            constraints=["purity >= 1"],
            outcomes=bounds,
            **self.where,
        )
        for heat in HEATS * 2:
            self.source.add({"heat": self.add(heat).heat})
        self.reader = Study.load(**self.where)

    def add(self, heat):
        self.runs.append(Run(self.size, heat))
        self.size += 1
        return self.runs[-1]

    def move(self, run, heat):
        run.heat, run.number, self.size = heat, self.size, self.size + 1
        self.runs.sort(key=lambda each: each.number)

    def end(self, run, state):
        run.earlier, run.state = run.state, state

    def forget(self):
        """A restart loses nothing."""

    def shuffle(self, rng, client):
        """Trials have no order to change."""

    def check(self):
        stored = []
        for trial in self.reader.trials:
            if "corrected settings" not in (trial.error or ""):
                results = {name: each for name, each in trial.outcomes.items() if each == each}
                held = trial.params["heat"], trial.state, results if trial.state == "done" else {}
                stored.append((trial.id, held, trial.block or ""))
        assert stored == [(run.number, run.held, run.block) for run in self.runs]


class Spreadsheet:
    noun = "Row"

    def __init__(self, sheet):
        self.runs = []
        for heat in HEATS * 2:
            self.add(heat)
        self.runs[0].block = "Sun"  # It was planned in advance.
        rows = "".join(f",{run.block},{run.heat},,\n" for run in self.runs)
        self.source = sheet(f"Sample,Day,heat,yield,purity\n{rows}", KEYS)
        self.path = self.source.sheet.table.grid.path

    def add(self, heat):
        self.runs.append(Run(len(self.runs) + 2, heat))
        return self.runs[-1]

    def move(self, run, heat):
        run.heat = heat

    def end(self, run, state):
        run.earlier, run.state, run.had_result = run.state, state, False

    def forget(self):
        for run in self.runs:
            run.earlier = ""

    def shuffle(self, rng, client):
        """Rows that are alike in every cell could not be told apart, so each is first given a label."""
        header, *rows = csv.reader(self.path.read_text().splitlines())
        for run, row in zip(self.runs, rows, strict=True):
            row[0] = run.sample = run.sample or f"S-{rng.getrandbits(32):x}"
        self._save([header, *rows])
        client.get("/api/trials").raise_for_status()
        rng.shuffle(self.runs)
        self._save([header, *(rows[run.number - 2] for run in self.runs)])
        for number, run in enumerate(self.runs, 2):
            run.number = number

    def _save(self, rows):
        (fresh := self.path.with_suffix(".new")).write_text("".join(",".join(row) + "\n" for row in rows))
        fresh.replace(self.path)

    def check(self):
        stored = []
        for row in csv.DictReader(self.path.read_text().splitlines()):
            cells = {name: row[name] for name in OUTCOMES if row[name]}
            words = [word for word in ("cancelled", "failed") if word in cells.values()]
            results = {} if words else {name: float(text) for name, text in cells.items()}
            state = words[0] if words else "done" if results else "pending"
            stored.append((row["Sample"], (int(row["heat"]), state, results), row["Day"]))
        assert stored == [(run.sample, run.held, run.block) for run in self.runs]


class Person:
    """Each method without an underscore is one thing that they may do."""

    def __init__(self, page, lab, rng):
        self.page, self.lab, self.rng, self.block = page, lab, rng, ""
        self.meanwhile = lambda: None

    def enter(self):
        """Type a result, perhaps after a slip, and perhaps with an interruption before its last digit."""
        if not (run := self._pick(lambda run: run.blanks)):
            return
        name, value, seen = self.rng.choice(run.blanks), self._value(), run.held
        field = self._card(run).get_by_role("textbox", name=name).element_handle()
        field.focus()
        if self.rng.random() < 0.4:
            self.page.keyboard.type(self.rng.choice(["850\n", "8,5\n"]))
            self._confirm(["Someone else"])
            expect(self.page.locator("#notice")).to_contain_text("8")
            self.lab.check()
        self.page.keyboard.type(str(value)[:-1])
        self.meanwhile()
        self.page.keyboard.type(str(value)[-1])
        if run.state in ("failed", "cancelled"):
            self.reload()
            return
        self._save(is_changed=run.held != seen, lacks_block=self._lacks_block(run, self.block))
        run.take({name: value}, self.block)
        if self.rng.random() < 0.5:
            self._carry_on()

    def fail(self):
        if run := self._pick(lambda run: run.state == "pending"):
            self._card(run).get_by_role("textbox", name="yield").focus()
            self.page.keyboard.type("failed")
            self._save()
            self.lab.end(run, "failed")

    def edit(self):
        """Correct a result, a setting or a block, perhaps after giving up an edit of another run."""
        if self.rng.random() < 0.4:
            fill(self._open(self._pick()), {"heat": "77", "purity": "77"})
        run = self._pick()
        form, seen = self._open(run), run.held
        what = self.rng.choice(
            ["result", "heat", "failed", *["block"] * bool(run.state == "done" and run.block)]
        )
        names = [self.rng.choice(OUTCOMES)] if run.state == "done" else OUTCOMES
        results = {name: self._value() for name in names}
        heat, block = self.rng.choice([each for each in HEATS if each != run.heat]), self.rng.choice(DAYS)
        typed = {
            "result": results,
            "heat": {"heat": heat},
            "failed": {"yield": "failed"},
            "block": {"Block": block},
        }
        fill(form, {name: str(value) for name, value in typed[what].items()})
        self.meanwhile()
        if run.state != seen[1]:
            return
        self._save(is_changed=run.held != seen, lacks_block=what == "result" and self._lacks_block(run, ""))
        if what == "result":
            run.take(results)
        elif what == "heat" and heat != run.heat:
            self.lab.move(run, heat)
        elif what == "failed":
            self.lab.end(run, "failed")
        elif what == "block":
            run.block = block

    def withdraw_or_restore(self):
        if run := self._pick(lambda run: run.state == "cancelled" and run.earlier in ("done", "failed")):
            self._open(run)
            self._save(may_restart=False)
            run.state, run.had_result = run.earlier, run.had_result or run.earlier == "done"
        elif run := self._pick(lambda run: run.state != "cancelled"):
            self._open(run).get_by_role("button", name="Withdraw").focus()
            self._save(may_restart=False)
            self.lab.end(run, "cancelled")

    def add_own(self):
        """With a result, it completes the first run that is waiting at its setting."""
        heat, results = self.rng.choice(HEATS), self.rng.choice([{}, {"yield": self._value()}])
        own = self.page.locator("#own")
        if own.get_attribute("open") is None:
            unfold(self.page, "#own")
        fill(own, {name: str(value) for name, value in {"heat": heat, **results}.items()})
        waiting = [run for run in self.lab.runs if results and (run.heat, run.state) == (heat, "pending")]
        self._save(
            lacks_block=bool(results) and self._lacks_block(waiting[0] if waiting else Run(0, 0), self.block)
        )
        run = waiting[0] if waiting else self.lab.add(heat)
        if results:
            run.take(results, self.block)

    def set_block(self):
        if not self.page.locator("#block").is_visible():
            unfold(self.page, "#blocks")
        self.block = self.rng.choice(DAYS)
        fill(self.page.locator("#blocks"), {"Block": self.block})

    def reload(self):
        self.page.reload()
        self.page.wait_for_selector("#title")

    def _carry_on(self):
        """Type a result for the card that the focus has moved on to, if it is still open."""
        catch_up(self.page)
        where = self.page.evaluate(
            "[document.activeElement.closest('article')?.ariaLabel, document.activeElement.dataset.key]"
        )
        for run in self.lab.runs:
            for name in run.blanks:
                if where == [f"{self.lab.noun} {run.number}", f'"{name}"']:
                    self.page.keyboard.type(str(value := self._value()))
                    self._save(lacks_block=self._lacks_block(run, self.block))
                    run.take({name: value}, self.block)

    def _value(self):
        return self.rng.randrange(101, 999, 2) / 10

    def _pick(self, suits=lambda run: True):
        catch_up(self.page)
        return self.rng.choice([run for run in self.lab.runs if suits(run)] or [None])

    def _card(self, run):
        return self.page.get_by_role("article", name=f"{self.lab.noun} {run.number}", exact=True)

    def _open(self, run):
        self.page.get_by_label(f"Edit {self.lab.noun.lower()} {run.number}", exact=True).press("Enter")
        expect(self.page.locator("#correct output")).to_contain_text(f"{self.lab.noun} {run.number},")
        return self.page.locator("#correct")

    def _lacks_block(self, run, typed):
        others = any(each.block and each.had_result for each in self.lab.runs)
        return others and not (typed or run.block or run.had_result)

    def _notice(self):
        settle(self.page)
        return self.page.evaluate("document.querySelector('#notice:not([hidden]) p')?.textContent ?? ''")

    def _confirm(self, questions):
        """Press again for as long as the page asks one of these. Returns those that it asked."""
        asked = []
        while question := next((each for each in questions if each in self._notice()), None):
            assert question not in asked
            asked.append(question)
            self.lab.check()
            self.page.keyboard.press("Enter")
        return asked

    def _save(self, *, is_changed=False, lacks_block=False, may_restart=True):
        """Press until it is saved. The first press may be lost, and the server may then restart."""
        if self._notice():
            self.page.evaluate("document.querySelector('#notice button').click()")
        if lose := self.rng.choice([None, None, lose_the_next_reply, lose_the_next_request]):
            lose(self.page)
            self.page.keyboard.press("Enter")
            assert "safe to try again" in self._notice()
            if may_restart and self.rng.random() < 0.5:
                self.page.server.restart()
                self.lab.forget()
        self.page.keyboard.press("Enter")
        asked = self._confirm(["Someone else", "have a block"])
        assert not self._notice()
        assert ("have a block" in asked) == lacks_block
        assert "Someone else" in asked or not is_changed


class Program:
    """It reads the trials, and sends each change twice under one key. The sheet may be sorted in between."""

    def __init__(self, lab, rng, client):
        self.lab, self.rng, self.client = lab, rng, client

    def tell(self):
        run, seen = self._read(lambda run: run.state in ("pending", "done"))
        if run:
            results = {name: self.rng.randrange(1, 100) for name in OUTCOMES}
            self._send("tell", {"id": seen["id"], "result": results, "correct": True, "replaces": seen})
            run.take(results)

    def move(self):
        run, seen = self._read(lambda run: True)
        heat = self.rng.choice([each for each in HEATS if each != run.heat])
        self._send("edit", {"id": seen["id"], "params": {"heat": heat}, "replaces": seen})
        self.lab.move(run, heat)

    def add(self):
        self._send("add", {"params": {"heat": self.lab.add(self.rng.choice(HEATS)).heat}})

    def sort(self):
        self.lab.shuffle(self.rng, self.client)

    def _read(self, suits):
        run = self.rng.choice([run for run in self.lab.runs if suits(run)] or [None])
        seen = run and self.client.get("/api/trials").json()[run.number - 2 * (self.lab.noun == "Row")]
        if self.rng.random() < 0.5:
            self.sort()
        return run, seen

    def _send(self, route, body):
        key = {"Idempotency-Key": uuid.uuid4().hex}
        first, second = (self.client.post(f"/api/{route}", json=body, headers=key) for _ in range(2))
        assert (first.status_code, first.json()) == (200, second.json())


@pytest.mark.parametrize("browser", ["chromium", "firefox"])
@pytest.mark.parametrize("kind", ["sqlite", "postgres", "sheet"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_what_is_stored_is_what_was_meant(seed, kind, browser, visit, sheet, tmp_path):
    storage = tmp_path / "study.db" if kind == "sqlite" else os.environ.get("NEXTBEST_TEST_POSTGRES")
    if kind == "postgres" and not storage:
        pytest.skip("no PostgreSQL: set NEXTBEST_TEST_POSTGRES, as `. .ci/postgres` does")
    rng, lab = (
        random.Random(f"{seed} {kind} {browser}"),
        Spreadsheet(sheet) if kind == "sheet" else Storage(storage),
    )
    pages = [visit(lab.source), visit()]
    headers = {"Authorization": f"Bearer {pages[0].evaluate('sessionStorage.token')}"}
    with httpx.Client(
        base_url=pages[0].server.address, headers=headers, timeout=60, trust_env=False
    ) as client:
        people, program = [Person(page, lab, rng) for page in pages], Program(lab, rng, client)
        outside = [program.tell, program.move, program.add, *[program.sort] * 3 * (kind == "sheet")]

        def act(action, who):
            print(f"{who}: {action.__name__}")
            if isinstance(action.__self__, Person):
                action.__self__.page.bring_to_front()
            action()
            lab.check()

        def interrupt(person):
            """Something else happens while `person` is in the middle of typing, and may reach their page."""
            (other,) = (each for each in people if each is not person)
            other.meanwhile = lambda: None
            act(rng.choice([*outside, other.enter, other.edit]), "  meanwhile")
            person.page.bring_to_front()
            if rng.random() < 0.7:
                catch_up(person.page)

        for _ in range(STEPS):
            person = rng.choice(people)
            person.meanwhile = (
                (lambda person=person: interrupt(person)) if rng.random() < 0.6 else lambda: None
            )
            often = [person.enter, person.enter, person.edit, person.withdraw_or_restore]
            seldom = [person.fail, person.add_own, person.set_block, person.reload, rng.choice(outside)]
            act(rng.choice(2 * often + seldom), f"person {people.index(person)}")
