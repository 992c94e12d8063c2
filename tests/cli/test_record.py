"""A sheet as a laboratory's record: its own names, what was advised, and `predict`."""

import csv
import json
from functools import partialmethod
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup

from nextbest.strategy import Suggestion
from nextbest.studyfile import StudyFile

HEADER = ["Run ID", "Date", "Temp", "Base", "Yield", "Notes"]


def measured(temp, base):
    return round(80 - (float(temp) - 63) ** 2 / 30 - 9 * (base == "KOH"), 2)


def write(rows):
    with Path("runs.csv").open("w", newline="") as file:
        csv.writer(file).writerows([HEADER, *rows])


def read():
    return [*csv.reader(Path("runs.csv").read_text().splitlines())][1:]


@pytest.fixture
def lab(nextbest):
    settings = [(20 + 9.5 * step, ["KOH", "CsF"][step % 2]) for step in range(9)]
    write(
        [f"JS-{100 + row}", f"2026-05-0{row + 1}", *each, measured(*each), "<b>cloudy</b>" * (row == 5)]
        for row, each in enumerate(settings)
    )
    nextbest("init", "runs.csv", "--maximize", "Yield")
    return nextbest


def report(lab, *options):
    lab("report", "runs.toml", *options)
    return BeautifulSoup(Path("report.html").read_text("utf-8"), "html.parser")


def rows_of(page, section):
    return [[cell.text for cell in row("td")] for row in page.select(f"#{section} tbody tr")]


def test_runs_go_by_their_own_names_and_keep_their_details_as_text(lab):
    assert "JS-105" in lab("best", "runs.toml").out
    (best,) = json.loads(lab("best", "runs.toml", "--format", "json").out)["best"]
    assert (best["row"], best["name"], best["details"]["Date"]) == (7, "JS-105", "2026-05-06")
    write([["JS-105", *row[1:]] if row[0] == "JS-100" else row for row in read()])
    (row,) = rows_of(report(lab), "leaders")
    assert (row[0], row[-1]) == ("JS-105 in row 7", "<b>cloudy</b>")


def test_the_report_names_the_experiments_that_its_command_adds(lab):
    page = report(lab, "-n", "2", "--worthwhile", "0.001")
    assert "from runs.csv" in page.header.text and "Use this" not in page.text
    lab(*page.code.text.split()[1:])
    added = [[float(row[2]), row[3]] for row in read()[9:]]
    assert [[float(row[0]), row[1]] for row in rows_of(page, "next")] == added
    assert [row[0] for row in rows_of(report(lab), "next")] == ["row 11", "row 12"]


def test_what_was_forecast_stays_with_its_row_through_sorting_and_damage(lab):
    lines = lab("next", "runs.toml", "-n", "3", "--append", "--format", "json").out.splitlines()
    rows, expected = read(), {}
    for number, (row, line) in enumerate(zip(rows[9:], lines, strict=True)):
        row[0], row[4] = f"N{number}", measured(*row[2:4])
        expected[row[0]] = json.loads(line)["predicted"]["Yield"]["mean"], row[4]
    write(rows[row] for row in np.random.default_rng(0).permutation(len(rows)))
    with Path("runs.suggested.jsonl").open("a") as record:
        record.write('\n{"time": "20')
    page = report(lab)
    shown = {row[0]: (float(row[2].split()[0]), float(row[3])) for row in rows_of(page, "record")}
    assert shown == {name: pytest.approx(pair, abs=0.5) for name, pair in expected.items()}
    assert "your own" not in page.text

    before = lab("best", "runs.toml").out
    Path("runs.suggested.jsonl").unlink()
    assert lab("best", "runs.toml").out == before


def test_a_suggested_repeat_is_not_credited_with_the_earlier_result(lab):
    first, *others = read()
    Path("runs.toml").write_text("repeats = true\n" + Path("runs.toml").read_text())
    lab("next", "runs.toml", "--fixed", f"Temp={first[2]}", "--fixed", f"Base={first[3]}")
    write([first, ["again", "", *first[2:4], 11, ""], *others])
    assert [row[0] for row in rows_of(report(lab), "record")] == ["again"]


def test_predict_takes_a_setting_or_a_sheet_of_them(lab):
    one = json.loads(lab("predict", "runs.toml", "Temp=50", "Base=csf", "--format", "json").out)
    assert one["predicted"]["Yield"]["mean"] == pytest.approx(measured(50, "CsF"), abs=2)
    Path("plan.csv").write_text("Temp;Who\n50,0;me\n90,5;you\n")
    options = ["--sheet", "plan.csv", "--fixed", "Base=CsF", "--format", "csv"]
    rows = csv.DictReader(lab("predict", "runs.toml", *options).out.splitlines())
    assert [float(row["Yield mean"]) for row in rows] == pytest.approx([74.4, 54.8], abs=4)
    assert "90% of the time" in lab("predict", "runs.toml", "Temp=50", "Base=CsF").out


@pytest.mark.parametrize(
    ("given", "words"), [([], "Give either"), (["Temp=50"], "'Base'"), (["Tmp=5"], "Did you mean 'Temp'")]
)
def test_predict_says_what_is_wrong(lab, given, words):
    assert words in lab("predict", "runs.toml", *given, status=1).err


def test_a_reason_calls_a_run_by_its_own_name_or_else_by_its_row(lab, monkeypatch):
    def repeat(request):
        return [Suggestion(request.history.trials[3].params, "a repeat of trial 3 and of trial 4")]

    monkeypatch.setattr(StudyFile, "open", partialmethod(StudyFile.open, strategy=repeat))
    rows = read()
    rows[4][0] = ""
    write(rows)
    assert "a repeat of run JS-103 and of row 6" in lab("next", "runs.toml").out
    assert "a repeat of run JS-103 and of row 6" in Path("runs.suggested.jsonl").read_text()
