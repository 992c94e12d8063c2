import re
import zipfile

import openpyxl
import pytest
from openpyxl.chart import LineChart, Reference
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

from nextbest import Categorical, Real
from nextbest.sheets import read_sheet
from nextbest.sheets.workbooks import Obstacle
from nextbest.sheets.writing import append_rows

SPACE = {"Base": Categorical(["KOH", "=1+1 & <b>"]), "Share": Real(0, 100)}
NEW = [{"Base": "=1+1 & <b>", "Share": 12.5, "Twice": 0.25}, {"Base": "KOH", "Share": 40.0}]


@pytest.fixture
def book():
    """With formulas, formats, an Excel table, a chart and a second worksheet."""
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["Base", "Share", "Twice", "Yield"])
    for row in (2, 3):
        sheet.append(["KOH", row / 10, f"=2*B{row}+$F$1", 10 * row])
        sheet[f"B{row}"].number_format = "0.0%"
    sheet.add_table(Table(displayName="Runs", ref="A1:D3"))
    chart = LineChart()
    chart.add_data(Reference(sheet, 4, 2, 4, 9))
    sheet.add_chart(chart, "G2")
    book.create_sheet("Summary")["A1"] = "=MAX(Sheet!D:D)"
    return book


def append(path):
    append_rows(read_sheet(path, SPACE, "Yield").table, NEW, [*SPACE, "Yield"])


def parts(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_rows_are_added_and_all_else_is_kept(book, tmp_path):
    book.active["A5"].font, book.active["F5"].font = Font(italic=True), Font(bold=True)
    book.active["F9"] = "further down"
    book.save(path := tmp_path / "runs.xlsx")
    before = parts(path)
    append(path)
    after = parts(path)
    changed = [name for name in before if after[name] != before[name]]
    assert sorted(changed) == ["xl/tables/table1.xml", "xl/worksheets/sheet1.xml"]
    others = [re.sub(rb'<row r="[45]".*?</row>', b"", each[max(changed)]) for each in (before, after)]
    assert others[0] == others[1]

    sheet = openpyxl.load_workbook(path).active
    assert [cell.value for cell in sheet[4]][:4] == ["=1+1 & <b>", 0.125, "=2*B4+$F$1", None]
    assert (sheet["A4"].data_type, sheet["B5"].number_format, sheet["C5"].value) == (
        "s",
        "0.0%",
        "=2*B5+$F$1",
    )
    assert (sheet["A5"].font.italic, sheet["F5"].font.bold, sheet.tables["Runs"].ref) == (True, True, "A1:D5")
    assert openpyxl.load_workbook(path, data_only=True).active["C4"].value == 0.25
    append(path)
    pending = [each for each in read_sheet(path, SPACE, "Yield").experiments if each.state == "pending"]
    assert [each.params["Share"] for each in pending] == [12.5, 40] * 2


def test_a_result_s_formula_is_not_filled_down(book, tmp_path):
    """It would give 0, or an error, for a row that has not been run."""
    book.save(path := tmp_path / "runs.xlsx")
    append_rows(read_sheet(path, SPACE).table, [{"Base": "KOH", "Share": 1.0}], [*SPACE, "Twice"])
    assert openpyxl.load_workbook(path).active["C4"].value is None


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda sheet: sheet.append(["Total", None, None, 50]), "something in row 4"),
        (lambda sheet: sheet.merge_cells("A5:D5"), "merged cells in row 5"),
        (lambda sheet: setattr(sheet.row_dimensions[4], "hidden", True), "hidden"),
        (lambda sheet: sheet.protection.enable(), "protected"),
        (lambda sheet: setattr(sheet["B4"], "number_format", "yyyy-mm-dd"), "as they are meant"),
    ],
)
def test_a_workbook_that_would_be_harmed_is_refused_untouched(book, tmp_path, change, why):
    change(book.active)
    book.save(path := tmp_path / "runs.xlsx")
    before = path.read_bytes()
    with pytest.raises(Obstacle, match=why):
        append(path)
    assert path.read_bytes() == before
