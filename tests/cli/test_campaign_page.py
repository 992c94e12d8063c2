"""The shell commands of docs/campaign.md run as written, and print at least the lines that it shows."""

import math
import re
import shlex
from pathlib import Path

import openpyxl

PAGE = (Path(__file__).parents[2] / "docs" / "campaign.md").read_text(encoding="utf-8")
WORKBOOK = "coupling.xlsx"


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
