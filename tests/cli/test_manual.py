"""The manual's commands run as written. Those of the campaign print at least the lines that it shows."""

import math
import re
import shlex
import sys
from pathlib import Path

import openpyxl
import pytest

from nextbest.studyfile import load_study

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "campaign.md").read_text(encoding="utf-8")
WORKBOOK = "coupling.xlsx"
TRAIN = """
import json, os
for epoch in range(1, 51):
    print(json.dumps({"loss": 1 / epoch + int(os.environ["NEXTBEST_TRIAL"]), "seconds": 1}))
"""


def make_workbook():
    """From the first table of the page."""
    book = openpyxl.Workbook()
    header, _, *rows = re.search(r"(?m)(^\|.*\n)+", PAGE)[0].splitlines()
    for line in (header, *rows):
        cells = line.strip("| ").split(" | ")
        book.active.append([float(cell) if cell[0].isdigit() else cell for cell in cells])
    book.save(WORKBOOK)


def run_pending_experiments():
    book = openpyxl.load_workbook(WORKBOOK)
    for _, ligand, _, temperature, loading, *_, result in book.active.iter_rows(min_row=2):
        if result.value is None:
            most = {"XPhos": 95, "SPhos": 72, "dppf": 48}[ligand.value]
            warmth = math.exp(-(((temperature.value - 95) / 40) ** 2))
            result.value = round(most * warmth * loading.value / (loading.value + 0.7))
    book.save(WORKBOOK)


def test_every_console_block_runs_with_the_experiments_done_in_between(nextbest):
    make_workbook()
    for block in re.findall(r"(?ms)^```console\n(.*?)^```$", PAGE):
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n|\n)*)", block):
            program, *arguments = shlex.split(command, comments=True)
            assert program == "nextbest"
            finished = nextbest(*arguments)
            printed = " ".join((finished.out + finished.err).split())
            for line in shown.splitlines():
                assert " ".join(line.split()) in printed, command
        run_pending_experiments()
    assert "XPhos" in Path("coupling.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "name", ["README.md", "docs/sheets.md", "docs/command-line.md", "docs/paying-less.md"]
)
def test_the_commands_of_a_page_run_on_its_study_file(nextbest, name):
    text = (ROOT / name).read_text(encoding="utf-8")
    Path("runs.csv").write_text("Solvent,Temp,Yield\nDMF,60,12\nTHF,90,31\nDMF,120,48\nTHF,75,20\n")
    Path("train.py").write_text(TRAIN)
    for study_file in re.findall(r"(?ms)^```toml\n(.*?)^```$", text):
        Path("tune.toml").write_text(study_file)
    commands = re.findall(r"(?m)^\$ nextbest (.*)", text)
    assert commands
    for command in commands:
        arguments = shlex.split(command, comments=True)
        nextbest(*(sys.executable if each == "python" else each for each in arguments))
    if Path("tune.toml").exists():
        with load_study("tune.toml") as study:
            assert study.best
            assert {trial.state for trial in study.trials} <= {"done", "stopped"}
