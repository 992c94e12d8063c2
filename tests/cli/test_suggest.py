"""A batch as it goes to the bench."""

import csv
import io
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from nextbest.sheets.writing import write_rows

HEADER = ["Run", "Type", "Ligand", "Ligand MW", "Solvent", "Total", "A", "B", "A/B", "Yield", "Colour"]
WEIGHTS = {"XPhos": 476.7, "dppf": 554.4}


def runs():
    amounts = 100 * np.random.default_rng(0).integers(5, 30, (10, 2))
    for run, ((a, b), ligand) in enumerate(zip(amounts.tolist(), [*WEIGHTS] * 5, strict=True)):
        yield [
            run,
            "Training",
            ligand,
            WEIGHTS[ligand],
            "THF",
            a + b,
            a,
            b,
            round(a / b, 3),
            a % 7 + run,
            "red",
        ]


def test_a_batch_has_all_that_follows_from_its_settings_and_nothing_that_is_measured(nextbest):
    write_rows(Path("runs.csv"), [HEADER, *runs()])
    nextbest("init", "runs.csv", "--maximize", "Yield")
    shown = nextbest("next", "runs.toml", "-n", "3", "-o", "batch.xlsx").out
    assert shown.split()[:7] == ["#", "Ligand", "A", "B", "Ligand", "MW", "Total"]
    _, *rows = openpyxl.load_workbook("batch.xlsx").active.values
    assert len(rows) == 3
    for row in rows:
        ligand, a, b = row[2], row[6], row[7]
        assert a % 100 == b % 100 == 0
        ratio = pytest.approx(a / b, abs=0.002)
        assert row == (None, None, ligand, WEIGHTS[ligand], "THF", a + b, a, b, ratio, None, None)


def test_a_batch_that_cannot_be_appended_is_written_beside_the_workbook(nextbest):
    write_rows(path := Path("runs.xlsx"), [HEADER, *runs(), ["Mean", *[None] * 8, 7.5]])
    before = path.read_bytes()
    nextbest("init", "runs.xlsx", "--maximize", "Yield")
    for name in ("runs-batch-1.xlsx", "runs-batch-2.xlsx"):
        refusal = nextbest("next", "runs.toml", "--append", status=1).err
        assert "something in row 12" in refusal
        assert name in refusal
        assert openpyxl.load_workbook(name).active.max_row == 2
    assert path.read_bytes() == before


def test_pooled_worksheets_are_named_in_the_advice_and_the_last_gets_the_batch(nextbest):
    book = openpyxl.Workbook()
    for title, rows in {"May": [(10, 1), (20, 9)], "June": [(30, 5), (50, 2)]}.items():
        sheet = book.create_sheet(title)
        for row in [("x", "y"), *rows]:
            sheet.append(row)
    book.save("runs.xlsx")
    nextbest("init", "runs.xlsx", "--maximize", "y", "--worksheet", "May", "--worksheet", "June")
    assert "low = 10, high = 50" in Path("runs.toml").read_text()
    assert "May!3" in nextbest("best", "runs.toml").out
    assert "4 done" in nextbest("next", "runs.toml", "--append").err
    assert [sheet.max_row for sheet in openpyxl.load_workbook("runs.xlsx").worksheets[1:]] == [3, 4]


@pytest.fixture
def screen(nextbest):
    Path("runs.csv").write_text("Solvent,x,y\n")
    Path("s.toml").write_text(
        'sheet = "runs.csv"\nmaximize = "y"\nshared = "Solvent"\n'
        'parameters = { Solvent = { choices = ["A", "B"] }, x = { low = 0, high = 99, step = 1 } }'
    )
    return lambda *more: nextbest("next", "s.toml", "--format", "csv", *more)


def test_a_shuffled_batch_is_the_same_batch_every_time(screen):
    plain, shuffled = (screen("-n", "12", *more).out.splitlines() for more in ([], ["--shuffle"]))
    assert sorted(plain) == sorted(shuffled)
    assert plain != shuffled == screen("-n", "12", "--shuffle").out.splitlines()


def test_a_plate_has_a_map_that_agrees_with_its_list(screen, nextbest):
    finished = screen("--plate", "24", "-o", "plate.xlsx")
    listed = {row["Well"]: row for row in csv.DictReader(io.StringIO(finished.out))}
    assert list(listed) == [f"{row}{column}" for row in "ABCD" for column in range(1, 7)]
    assert f"Solvent is still untried as {({'A', 'B'} - {listed['A1']['Solvent']}).pop()}." in finished.err
    book = openpyxl.load_workbook("plate.xlsx")
    assert {row[3]: row[1] for row in list(book.active.values)[1:]} == {
        w: int(r["x"]) for w, r in listed.items()
    }
    assert book["Plate"]["A1"].value == "x"
    assert book["Plate"]["F4"].value == int(listed["C5"]["x"])
    assert "no room" in nextbest("next", "s.toml", "--plate", "24", "-n", "25", status=1).err


def test_a_part_of_a_plate_takes_the_first_wells_as_the_help_says(nextbest):
    write_rows(Path("runs.csv"), [HEADER, *runs()])
    nextbest("init", "runs.csv", "--maximize", "Yield")
    assert "first wells" in " ".join(nextbest("next", "--help").out.split())
    lines = nextbest("next", "runs.toml", "--plate", "24", "-n", "3", "--format", "csv").out.splitlines()
    assert [line.split(",")[-1] for line in lines] == ["Well", "A1", "A2", "A3"]
