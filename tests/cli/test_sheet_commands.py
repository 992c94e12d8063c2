import csv
import errno
import io
import json
import ntpath
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from nextbest.sheets import read_sheet
from nextbest.sheets.writing import write_rows
from nextbest.studyfile import load_study

BASES = ["=1+1", "[bold]x[/]", 'a "b" \\c']
HEADER = ["Run", "Base", "Temp /°C", "Yield /%", "Conc"]


def measure(base, temperature):
    return round(80 - (temperature - 110) ** 2 / 60 + 10 * (base == BASES[0]), 1)


def experiments():
    settings = [(BASES[row % 3], temperature) for row, temperature in enumerate(range(50, 151, 9))]
    return [[f"E{row}", *each, measure(*each), measure(*each) / 8] for row, each in enumerate(settings)]


@pytest.fixture
def sheet(nextbest):
    with Path("runs.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([["", "Conditions"], HEADER, *experiments()])
    nextbest("init", "runs.csv", "--maximize", "Yield /%")
    return Path("runs.csv")


def test_init_shows_its_guess_and_keeps_an_edited_file(nextbest, sheet):
    assert tomllib.loads(Path("runs.toml").read_text("utf-8")) == {
        "sheet": "runs.csv",
        "run_name": "Run",
        "maximize": "Yield /%",
        "outcomes": {"Yield /%": {"low": 0, "high": 100, "loose": True}},
        "parameters": {"Base": {"choices": BASES}, "Temp /°C": {"low": 50, "high": 149, "step": 1}},
    }
    assert "exists" in nextbest("init", "runs.csv", "--maximize", "Yield /%", status=1).err
    shown = nextbest("init", "runs.csv", "--maximize", "yield /%", "--force").out
    assert all(text in shown for text in ("[bold]x[/]", "copies 'Yield /%'", "looks like an id"))


def test_a_campaign_from_a_sheet(nextbest, sheet):
    before = sheet.read_bytes()
    printed = nextbest("next", "runs.toml", "-n", "5", "--format", "csv").out
    assert sheet.read_bytes() == before
    assert nextbest("next", "runs.toml", "-n", "5", "--format", "csv", "--append").out == printed
    header, *batch = csv.reader(io.StringIO(printed))
    assert header == ["Base", "Temp /°C"]
    added = list(csv.reader(io.StringIO(sheet.read_bytes().removeprefix(before).decode())))
    assert added == [["", *setting, "", ""] for setting in batch]
    assert "'=1+1" in [base for base, _ in batch]

    for row in added[:4]:
        row[3] = measure(row[1].lstrip("'"), float(row[2]))
    sheet.write_bytes(before)
    with sheet.open("a", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(added)
    again = nextbest("next", "runs.toml", "-n", "3", "--format", "csv")
    assert "16 done, 1 pending" in again.err
    assert not set(again.out.splitlines()[1:]) & set(printed.splitlines())

    advice = json.loads(nextbest("best", "runs.toml", "--format", "json").out)
    assert measure(*advice["params"].values()) > 88
    assert advice["predicted"]["Yield /%"]["mean"] == pytest.approx(90, abs=3)
    assert "predicts unseen results well" in nextbest("best", "runs.toml").out


def test_a_fixed_setting_holds_for_suggestions_and_for_the_best(nextbest, sheet):
    shown = nextbest("next", "runs.toml", "-n", "2", "--fixed", f"Base={BASES[1]}").out
    assert shown.count(BASES[1]) == 2
    advice = json.loads(nextbest("best", "runs.toml", "--fixed", f"Base={BASES[1]}", "--format", "json").out)
    assert advice["params"]["Base"] == BASES[1]
    assert advice["best"][0]["params"] == {"Base": BASES[1], "Temp /°C": 113}
    assert "Did you mean 'Base'" in nextbest("next", "runs.toml", "--fixed", "Bsae=1", status=1).err


def test_a_bad_cell_stops_everything(nextbest, sheet):
    sheet.write_bytes(content := sheet.read_bytes() + b"E13,\x1b[2J,60,n.d.,\r\n")
    finished = nextbest("next", "runs.toml", "--append", status=1)
    assert "B15" in finished.err
    assert "D15" in finished.err
    assert "\x1b" not in finished.err
    assert not finished.out
    assert sheet.read_bytes() == content


def test_a_workbook_changes_only_with_append(nextbest):
    write_rows(Path("runs.xlsx"), [HEADER, *experiments()])
    before = Path("runs.xlsx").read_bytes()
    nextbest("init", "runs.xlsx", "--maximize", "Yield /%")
    assert "never overwritten" in nextbest("next", "runs.toml", "-o", "runs.xlsx", "--force", status=1).err
    nextbest("next", "runs.toml", "-n", "2", "-o", "batch.xlsx")
    header, *rows = openpyxl.load_workbook("batch.xlsx").active.values
    assert list(header) == HEADER
    assert [row[1] in BASES and row[3] is None for row in rows] == [True, True]
    assert Path("runs.xlsx").read_bytes() == before
    nextbest("next", "runs.toml", "-n", "2", "--append")
    assert list(openpyxl.load_workbook("runs.xlsx").active.values)[-2:] == rows


def test_best_says_when_the_model_is_no_better_than_a_guess(nextbest):
    write_rows(Path("noise.csv"), [["a", "b", "y"], *np.random.default_rng(0).random((30, 3)).tolist()])
    nextbest("init", "noise.csv", "--minimize", "y", "--inputs", "a", "--inputs", "b")
    assert "no better than a guess" in nextbest("best", "noise.toml").out


def test_best_shows_the_trade_offs(nextbest):
    Path("two.csv").write_text("x,gain,cost\n10,1,1\n20,3,2\n35,2,3\n40,5,9\n")
    nextbest("init", "two.csv", "--maximize", "gain", "--minimize", "cost")
    shown = nextbest("best", "two.toml").out
    rows = [line.split() for line in shown.partition("The trade-offs")[2].splitlines()[3:6]]
    assert rows == [["5", "40", "5", "9"], ["3", "20", "3", "2"], ["2", "10", "1", "1"]]
    assert "Too few results" in shown


def test_a_sheet_of_no_rows_starts_a_study(nextbest, sheet):
    sheet.write_text(",".join(HEADER), "utf-8")
    nextbest("next", "runs.toml", "-n", "3", "--append")
    assert len(set(sheet.read_text("utf-8").splitlines())) == 4
    assert "no result yet" in nextbest("best", "runs.toml", status=1).err


WRITERS = {
    "runs.csv": ["next", "runs.toml", "--append"],
    "runs.toml": ["init", "runs.csv", "--minimize", "Yield /%", "--force"],
    "out.csv": ["export", "runs.toml", "-o", "out.csv", "--force"],
    "out.xlsx": ["next", "runs.toml", "-o", "out.xlsx", "--force"],
    "report.html": ["report", "runs.toml"],
}


@pytest.mark.parametrize(("name", "command"), WRITERS.items(), ids=WRITERS)
def test_every_command_takes_the_same_care_of_a_file(nextbest, sheet, monkeypatch, name, command):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    sheet.write_text(",".join(HEADER), "utf-8")
    if name == "runs.toml":
        write_rows(sheet, [HEADER, *experiments()])
    path, link, lock = Path(name), Path("link"), Path(f"~${name}")
    if not path.exists():
        path.write_text("earlier")
    link.hardlink_to(path)
    before = path.read_bytes()
    lock.touch()
    refused = nextbest(*command, status=1)
    assert "open in a spreadsheet" in refused.err
    assert not refused.out
    lock.unlink()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        assert "No space left" in nextbest(*command, status=1).err
    assert path.read_bytes() == before
    nextbest(*command)
    assert link.read_bytes() == path.read_bytes() != before


def test_a_note_stays_text_in_every_output(nextbest, monkeypatch):
    Path("s.toml").write_text('storage = "s.db"\nmaximize = "y"\nparameters.x = { low = 0, high = 1 }')
    nextbest("tell", "s.toml", json.dumps({"params": {"x": 0}, "failed": "a\r=1+1\x1b[2J\uffff"}))
    shown = r"=1+1\x1b[2J\uffff"
    _, row = csv.reader(io.StringIO(nextbest("export", "s.toml").out, newline=""))
    assert row[-1] == f"a\r{shown}"
    nextbest("export", "s.toml", "-o", "s.xlsx")
    assert list(openpyxl.load_workbook("s.xlsx").active.values)[1][-1].endswith(shown)
    nextbest("report", "s.toml")
    assert shown in Path("report.html").read_text("utf-8")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert rf"a\r{shown}" in nextbest("export", "s.toml").out


def test_init_names_a_sheet_on_another_drive_in_full(nextbest, sheet, monkeypatch):
    with monkeypatch.context() as patch:
        relative = ntpath.relpath
        patch.setattr(os.path, "relpath", lambda *_: relative("C:/runs.csv", "D:/"))
        nextbest("init", "runs.csv", "--maximize", "Yield /%", "-o", "far.toml")
    assert Path(tomllib.loads(Path("far.toml").read_text("utf-8"))["sheet"]) == sheet.resolve()


def test_the_command_that_init_suggests_can_be_pasted_into_the_shell(nextbest, sheet):
    hint = nextbest("init", "runs.csv", "--maximize", "Yield /%", "-o", "Jo's R&D (1).toml").err
    command = f'"{sys.executable}" -m {hint.partition("then: ")[2].strip()} --format csv'
    assert len(subprocess.run(command, shell=True, capture_output=True, check=True).stdout.splitlines()) == 6


def test_the_version_is_that_of_the_project(nextbest):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
    assert nextbest("--version").out == f"nextbest {project['version']}\n"
    assert "Usage" in nextbest("--", status=2).err


def test_a_stored_study_takes_back_the_batch_that_it_wrote(nextbest):
    Path("s.toml").write_text('storage = "s.db"\nmaximize = "y"\nparameters.x = { low = 0, high = 1 }')
    nextbest("next", "s.toml", "-n", "8", "-o", "batch.xlsx")
    book = openpyxl.load_workbook("batch.xlsx")
    for number, (x, y) in enumerate(book.active["A2:B9"]):
        x.value, y.value = float(f"{x.value:.15g}"), number
    book.save("batch.xlsx")
    with load_study("s.toml") as study:
        read_sheet("batch.xlsx", study.space, "y").tell(study)
        assert [trial.outcomes for trial in study.trials] == [{"y": number} for number in range(8)]


def test_a_fixed_number_with_two_readings_is_refused(nextbest, sheet):
    assert "may be 1.25 or 1250" in nextbest("next", "runs.toml", "--fixed", "Temp /°C=1,250", status=1).err
