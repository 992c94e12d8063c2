"""Blocks and the decision, from a sheet to each front end."""

import json
from pathlib import Path

import numpy as np
import pytest

from nextbest.studyfile import load_study


@pytest.fixture
def sheet(nextbest):
    """A peak at 60 degrees, which the best day never tried."""
    days = {"Mon": (-20, [20, 40, 60, 60, 80, 100]), "Tue": (0, [30, 50, 70, 90]), "Wed": (30, [25, 85, 95])}
    rng, rows = np.random.default_rng(0), ["Day,Temp,Yield,Impurity"]
    for day, (offset, temps) in days.items():
        for temp in temps:
            made, impurity = 60 + offset - (temp - 60) ** 2 / 50 + 0.2 * rng.normal(), temp / 40
            rows.append(
                f"{day.upper() if temp == 80 else day},{temp},{made:.1f},{impurity + 0.01 * rng.normal():.2f}"
            )
    Path("runs.csv").write_text("\n".join(rows) + "\n")


def described(*lines):
    start = [
        'sheet = "runs.csv"',
        'maximize = "Yield"',
        "parameters.Temp = { low = 20, high = 100, step = 5 }",
    ]
    Path("runs.toml").write_text("\n".join([*start, *lines]))


def test_init_offers_a_column_of_days_and_takes_it(nextbest, sheet):
    start = "init", "runs.csv", "--maximize", "Yield"
    assert "--block Day" in nextbest(*start).err
    assert "has the blocks" in nextbest(*start, "--block", "day", "--force").out
    study = load_study("runs.toml")
    assert study.space.names == ("Temp",)
    assert [trial.block for trial in study.trials] == ["Mon"] * 6 + ["Tue"] * 4 + ["Wed"] * 3


def test_best_and_the_report_give_the_same_decision(nextbest, sheet):
    described('block = "Day"', "worthwhile = 3", 'outcome_constraints = "Impurity <= 1.95"')
    answer = json.loads(nextbest("best", "runs.toml", "--format", "json").out)
    decision = answer["decision"]
    assert answer["params"] == {"Temp": 60} and answer["best"][0]["block"] == "Wed"
    assert decision["worthwhile"] == {"Yield": 3} and decision["window"]["ranges"] == {"Temp": [50, 70]}
    text = " ".join(nextbest("best", "runs.toml", "--worthwhile", "Yield=40").out.split())
    nextbest("report", "runs.toml", "--worthwhile", "40")
    for shown in (text, Path("report.html").read_text()):
        assert "Stop: a worthwhile gain is unlikely" in shown and "more than 40 in Yield" in shown
        assert "20 to 75" in shown


def test_new_rows_do_not_inherit_the_only_day_so_far(nextbest):
    Path("runs.csv").write_text(
        "Day,Rig,Temp,Yield\n" + "".join(f"Mon,A,{t},{t}\n" for t in (20, 40, 60, 80))
    )
    described('block = "Day"')
    nextbest("next", "runs.toml", "--append")
    assert Path("runs.csv").read_text().splitlines()[-1].startswith(",A,")


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ('block = "Temp"', [], "cannot be the `block`"),
        ('block = "Dya"', [], "no column 'Dya'"),
        ("worthwhile = -1", [], "runs.toml: worthwhile"),
        ("", ["--worthwhile", "1,5"], "must be a number"),
        ("", ["--worthwhile", "Yeild=1"], "Did you mean 'Yield'"),
    ],
)
def test_mistakes_are_explained(nextbest, sheet, line, options, message):
    described(line)
    assert message in nextbest("best", "runs.toml", *options, status=1).err
