import random
import re
import shutil
import subprocess
import zipfile
from typing import NamedTuple

import openpyxl
import pytest
from openpyxl.chart import LineChart, Reference
from openpyxl.comments import Comment
from openpyxl.formatting.rule import CellIsRule, FormulaRule
from openpyxl.styles import Font, PatternFill
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.formula import ArrayFormula
from openpyxl.worksheet.table import Table, TableColumn, TableFormula, TableStyleInfo

from nextbest import Categorical, Real
from nextbest.sheets import Layout, read_sheet
from nextbest.sheets.guessing import survey
from nextbest.sheets.workbooks import Obstacle
from nextbest.sheets.writing import append_rows
from nextbest.support.errors import InvalidInput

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
    assert sorted(changed) == ["xl/tables/table1.xml", "xl/workbook.xml", "xl/worksheets/sheet1.xml"]
    assert after["xl/workbook.xml"] == re.sub(rb'calcId="\d+"', b'calcId="0"', before["xl/workbook.xml"])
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


def replace_in(path, *replacements):
    """Change the XML of a workbook, to make what openpyxl cannot."""
    texts = parts(path)
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in texts.items():
            for pattern, replacement in replacements:
                text = re.sub(pattern.encode(), replacement.encode(), text)
            archive.writestr(name, text)


@pytest.mark.parametrize(
    ("code", "value", "shown"),
    [
        ("0", 3.5, "0.0"),
        ("0", 4.0, "0"),
        ("0.00", 3.5, "0.00"),
        ("0.0", 73.28371928374, "0.0000"),
        ("#,##0", 1234.0625, "#,##0.0000"),
        ('0" g/0.5 L";[Red]\\-0', 2.25, '0.00" g/0.5 L";[Red]\\-0.00'),
        ("0E+00", 0.00125, "0.00E+00"),
        ("# ?/?", 0.35, "General"),
        ("0%", 12.5, "0.0%"),
    ],
)
def test_a_setting_is_shown_in_full(book, tmp_path, code, value, shown):
    for row in (2, 3):
        book.active[f"B{row}"].number_format, book.active[f"B{row}"].font = code, Font(italic=True)
    book.save(path := tmp_path / "runs.xlsx")
    table = read_sheet(path, {"Share": Real(0, 2000)}).table
    append_rows(table, [{"Share": value}] * 2, ["Share"])
    sheet = openpyxl.load_workbook(path).active
    assert [sheet[f"B{row}"].number_format for row in (3, 4, 5)] == [code, shown, shown]
    assert sheet["B5"].font.italic


@pytest.mark.parametrize(
    ("formula", "filled"),
    [
        ("=A3+Old!#REF!", "=A5+Old!#REF!"),
        ("=SUM(Z1#)", "=SUM(Z3#)"),
        ('=LOG10(B3)&"B3 ""B3"""&\'Q3 B3\'!B3', '=LOG10(B5)&"B3 ""B3"""&\'Q3 B3\'!B5'),
        ("=SUM(B$2:B3,B:B,3:3)*1E3+ZZZ3+Q3!$B3", "=SUM(B$2:B5,B:B,5:5)*1E3+ZZZ3+Q3!$B5"),
        ("=Runs[[#This Row],[B3]]+[1]Old!B3", "=Runs[[#This Row],[B3]]+[1]Old!B5"),
    ],
)
def test_a_formula_is_filled_down_as_a_spreadsheet_would(book, tmp_path, formula, filled):
    book.active["C3"] = formula
    book.save(path := tmp_path / "runs.xlsx")
    append(path)
    assert openpyxl.load_workbook(path).active["C5"].value == filled


def test_a_formula_that_is_stored_once_for_many_cells_is_filled_down(book, tmp_path):
    book.save(path := tmp_path / "runs.xlsx")
    replace_in(
        path,
        (r"<f>2\*B2.*?</f>", '<f t="shared" ref="C2:C3" si="0">B2+Old!#REF!</f>'),
        (r"<f>2\*B3.*?</f>", '<f t="shared" si="0"/>'),
    )
    append(path)
    assert b"<f>B5+Old!#REF!</f>" in parts(path)["xl/worksheets/sheet1.xml"]


def test_an_array_formula_is_filled_down_or_left_out_with_a_note(book, tmp_path, caplog):
    book.active["C3"] = ArrayFormula("C3", "=MAX(B$2:B3*2)")
    book.save(path := tmp_path / "runs.xlsx")
    append(path)
    filled = openpyxl.load_workbook(path).active["C5"].value
    assert (getattr(filled, "ref", None), getattr(filled, "text", None)) == ("C5", "=MAX(B$2:B5*2)")
    assert not caplog.text

    book.active["C2"], book.active["C3"] = ArrayFormula("C2:C3", "=B2:B3*2"), 0.6
    book.save(path)
    append(path)
    assert openpyxl.load_workbook(path).active["C4"].value is None
    assert "C2:C3, so it is not filled down" in caplog.text


def test_text_that_looks_like_a_stored_line_end_stays_text(book, tmp_path):
    book.save(path := tmp_path / "runs.xlsx")
    space = {"Base": Categorical(["KOH", "a_x000D_"])}
    append_rows(read_sheet(path, space).table, [{"Base": "a_x000D_"}], ["Base"])
    assert b">a_x005F_x000D_<" in parts(path)["xl/worksheets/sheet1.xml"]


class Lab(NamedTuple):
    """A workbook with its header in row `top`, some `runs`, `spare` rows below those, and perhaps totals."""

    top: int
    runs: int
    spare: int
    is_table: bool
    totals: str | None
    added: int

    @property
    def end(self):
        """The last row for data, once rows are added."""
        return self.top + max(self.runs + self.spare, self.runs + self.added)

    @property
    def totals_row(self):
        """Outside an Excel table, an empty row above them is kept."""
        return max(self.end, self.top + self.runs + self.added + (self.spare and not self.is_table)) + 1

    @property
    def temperatures(self):
        return [10 * (run + 1) for run in range(self.runs)] + [3.5 + run for run in range(self.added)]

    def save(self, path):
        book = openpyxl.Workbook()
        sheet, first, last = book.active, self.top + 1, self.top + self.runs + self.spare
        sheet.title = "Jo's runs"
        for index, name in enumerate(NAMES, 1):
            sheet.cell(self.top, index, name).font = Font(bold=True)
        for run, row in enumerate(range(first, last + 1)):
            if run < self.runs:
                for index, value in enumerate([f"R{run}", "DMF", 10 * (run + 1), None, 50 + run], 1):
                    sheet.cell(row, index, value)
            if run < self.runs or self.is_table:
                sheet[f"D{row}"] = f"=C{row}+273"
            sheet[f"C{row}"].number_format = "0"
        rule = DataValidation("list", '"DMF,THF"')
        rule.add(f"B{first}:B{last}")
        sheet.add_data_validation(rule)
        green, formula = PatternFill(bgColor="B7E1CD"), f"C{first}=MIN($C${first}:$C${last})"
        sheet.conditional_formatting.add(f"C{first}:C{last}", FormulaRule([formula], fill=green))
        sheet.conditional_formatting.add(f"E{first}:E{last}", CellIsRule("greaterThan", ["50"], fill=green))
        if self.totals:
            self._add_totals(book, first, last)
        if self.is_table:
            self._add_table(sheet, first, last)
        else:
            sheet.auto_filter.ref = f"A{self.top}:E{last}"
        book.save(path)
        # As Excel leaves it: calculated. What is not calculated again shows as -1.
        replace_in(path, ("<v ?/>|<v></v>", "<v>-1</v>"), ('fullCalcOnLoad="1"', ""))
        return path

    def _add_totals(self, book, first, last):
        sheet = book.active
        for letter, name in ("C", "Temp"), ("E", "Yield"):
            cells = f"Runs[{name}]" if self.is_table and letter == "C" else f"{letter}{first}:{letter}{last}"
            sheet[f"{letter}{last + 1}"] = f"=SUBTOTAL(109,{cells})"
        sheet[f"A{last + 1}"] = self.totals
        book.create_sheet("Summary").append([f"='Jo''s runs'!C{last + 1}", f"=C{last + 1}", "=Heat"])
        book.defined_names["Heat"] = DefinedName("Heat", attr_text=f"'Jo''s runs'!$C${last + 1}")

    def _add_table(self, sheet, first, last):
        table = Table(displayName="Runs", ref=f"A{self.top}:E{last + bool(self.totals)}")
        table.totalsRowCount = 1 if self.totals else None
        table.autoFilter = openpyxl.worksheet.filters.AutoFilter(f"A{self.top}:E{last}")
        table.tableColumns = [TableColumn(id=number, name=name) for number, name in enumerate(NAMES, 1)]
        table.tableColumns[3].calculatedColumnFormula = TableFormula(attr_text=f"C{first}+273")
        table.tableStyleInfo = TableStyleInfo("TableStyleMedium2", showRowStripes=True)
        sheet.add_table(table)

    def appended(self, path):
        table = read_sheet(self.save(path), LAB_SPACE, "Yield").table
        rows = [{"Solvent": "THF", "Temp": each} for each in self.temperatures[self.runs :]]
        append_rows(table, rows, [*LAB_SPACE, "Yield"])
        return path

    def check_experiments(self, path):
        experiments = read_sheet(path, LAB_SPACE, "Yield").experiments
        assert [each.params["Temp"] for each in experiments] == self.temperatures, self
        results = [50 + run for run in range(self.runs)] + [None] * self.added
        assert [each.outcomes.get("Yield") for each in experiments] == results, self

    def check_ranges(self, path):
        sheet, first = openpyxl.load_workbook(path).worksheets[0], self.top + 1

        def cells(letter):
            return f"{letter}{first}" + f":{letter}{self.end}" * (self.end > first)

        assert [str(rule.sqref) for rule in sheet.data_validations.dataValidation] == [cells("B")], self
        coloured = sorted(str(each.sqref) for each in sheet.conditional_formatting)
        assert coloured == [cells("C"), cells("E")], self
        if self.is_table:
            assert sheet.tables["Runs"].ref == f"A{self.top}:E{self.end + bool(self.totals)}", self
        filtered = sheet.tables["Runs"].autoFilter if self.is_table else sheet.auto_filter
        return filtered.ref


NAMES = ["Run", "Solvent", "Temp", "Kelvin", "Yield"]
LAB_SPACE = {"Solvent": Categorical(["DMF", "THF"]), "Temp": Real(0, 200)}
LABS = {
    "totals": Lab(1, 6, 0, True, "Ergebnis", 3),
    "totals with no label": Lab(3, 2, 1, True, " ", 4),
    "totals far below": Lab(1, 3, 5, True, "Łącznie", 2),
    "totals without a table": Lab(2, 3, 1, False, "Yhteensä", 2),
    "spare rows": Lab(1, 3, 2, True, None, 5),
    "only a header": Lab(1, 0, 1, True, None, 3),
    "only a filter": Lab(1, 3, 0, False, None, 2),
}


def random_labs(count):
    rng = random.Random()
    for _ in range(count):
        top, runs, spare, added = rng.randint(1, 9), rng.randint(2, 9), rng.randint(0, 4), rng.randint(1, 6)
        yield Lab(top, runs, spare, rng.random() < 0.6, rng.choice([None, "Összesen"]), added)


@pytest.mark.parametrize("lab", LABS.values(), ids=LABS)
def test_totals_stay_totals_and_ranges_grow_over_new_rows(tmp_path, lab):
    path = lab.appended(tmp_path / "runs.xlsx")
    lab.check_experiments(path)
    assert lab.check_ranges(path) == f"A{lab.top}:E{lab.end}"


def test_the_same_holds_for_workbooks_of_any_shape(tmp_path):
    for lab in random_labs(20):
        test_totals_stay_totals_and_ranges_grow_over_new_rows(tmp_path, lab)


def test_a_spare_row_has_no_part_in_the_ranges_that_are_guessed(tmp_path):
    path = LABS["totals far below"].save(tmp_path / "runs.xlsx")
    assert survey(path, ["Yield"], Layout(), ["Temp"]).tables[0].row_numbers == [2, 3, 4]


def test_the_row_of_totals_is_the_one_that_the_table_names(tmp_path):
    """Even if it looks just like an experiment."""
    book = openpyxl.load_workbook(path := LABS["totals"].save(tmp_path / "runs.xlsx"))
    book.active["B8"], book.active["C8"], book.active["E8"] = "DMF", 35, 52.5
    book.save(path)
    sheet = read_sheet(path, LAB_SPACE, "Yield")
    assert len(sheet.experiments) == 6
    assert "row 8 (Ergebnis, DMF, 35, 52.5) is skipped" in sheet.notes[0]
    book.active.tables["Runs"].totalsRowCount, book.active["A8"] = 0, "R6"
    book.save(path)
    assert len(read_sheet(path, LAB_SPACE, "Yield").experiments) == 7


def test_references_to_the_totals_follow_them(tmp_path):
    lab = LABS["totals"]
    book = openpyxl.load_workbook(path := lab.save(tmp_path / "runs.xlsx"))
    book.active["D7"] = "=C7/C$8"
    book.save(path)
    link = f'<Relationship Id="c" Target="calcChain.xml" Type="{openpyxl.xml.constants.REL_NS}/calcChain"/>'
    replace_in(path, ("(?=<Relationship [^>]*styles)", link))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("xl/calcChain.xml", '<calcChain><c r="C8" i="1"/></calcChain>')
    append_rows(read_sheet(path, LAB_SPACE).table, [{"Temp": 1}] * 2, LAB_SPACE)
    book = openpyxl.load_workbook(path)
    assert [cell.value for cell in book["Summary"][1]] == ["='Jo''s runs'!C10", "=C8", "=Heat"]
    assert book.defined_names["Heat"].attr_text == "'Jo''s runs'!$C$10"
    assert [book.active[f"D{row}"].value for row in (7, 9)] == ["=C7/C$10", "=C9/C$10"]
    assert not any(b"calcChain" in text for text in parts(path).values())


def test_no_row_is_moved_beyond_the_end_of_the_worksheet(tmp_path, monkeypatch):
    monkeypatch.setattr("nextbest.sheets.workbooks.LAST_ROW", 20)
    path = LABS["totals"].save(tmp_path / "runs.xlsx")
    replace_in(path, ("(?<=</row>)(?=</sheetData><cond)", '<row r="18" ht="9"/><row r="20" ht="9"/>'))
    append_rows(read_sheet(path, LAB_SPACE).table, [{"Temp": 1}] * 2, LAB_SPACE)
    rows = re.findall(rb'<row r="(\d+)"', parts(path)["xl/worksheets/sheet1.xml"])
    assert list(map(int, rows)) == [*range(1, 11), 20]


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda sheet: sheet.cell(12, 8, "a list"), "row 12, below the totals"),
        (lambda sheet: setattr(sheet["E8"], "comment", Comment("Low", "Jo")), "a comment on E8"),
    ],
)
def test_totals_that_cannot_move_are_refused(tmp_path, change, why):
    book = openpyxl.load_workbook(path := LABS["totals"].save(tmp_path / "runs.xlsx"))
    change(book.active)
    book.save(path)
    with pytest.raises(InvalidInput, match=why):
        append_rows(read_sheet(path, LAB_SPACE).table, [{"Temp": 1}], LAB_SPACE)


def test_a_rule_does_not_grow_into_another(book, tmp_path):
    for cells in ("A1", "B2:B3", "B4:B9"):
        book.active.add_data_validation(DataValidation("decimal", sqref=cells))
    book.save(path := tmp_path / "runs.xlsx")
    append(path)
    rules = openpyxl.load_workbook(path).active.data_validations.dataValidation
    assert [str(rule.sqref) for rule in rules] == ["A1", "B2:B3", "B4:B9"]


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_libreoffice_calculates_and_saves_what_was_appended(tmp_path):
    labs = {f"{number}.xlsx": lab for number, lab in enumerate([*LABS.values(), *random_labs(5)])}
    paths = [lab.appended(tmp_path / name) for name, lab in labs.items()]
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", tmp_path / "saved"]
    subprocess.run([*command, *paths], check=True, capture_output=True, timeout=300)
    for name, lab in labs.items():
        lab.check_experiments(path := tmp_path / "saved" / name)
        lab.check_ranges(path)
        sheet = openpyxl.load_workbook(path, data_only=True).worksheets[0]
        new = range(lab.top + lab.runs + 1, lab.top + lab.runs + lab.added + 1)
        assert [sheet[f"D{row}"].value - 273 for row in new] == lab.temperatures[lab.runs :], lab
        assert {sheet[f"C{row}"].number_format for row in new} <= {"0.0", "General"}, lab
        if lab.totals:
            totals = [cell.value for cell in sheet[lab.totals_row]][:5:2]
            assert totals == [lab.totals, sum(lab.temperatures), sum(range(50, 50 + lab.runs))], lab


@pytest.mark.parametrize("worksheets", [["May"], ["May", "June"]])
def test_a_column_of_formulas_is_no_input_unless_it_only_looks_one_up(tmp_path, worksheets):
    rng, book = random.Random(0), openpyxl.Workbook()
    for sheet in map(book.create_sheet, worksheets):
        sheet.append(["Run", "Temp", "Time", "Severity", "Speed", "Yield"])
        for row in range(2, 26):
            temp, time, speed = rng.choice([60, 80, 100]), rng.choice([1, 2, 4]), rng.choice([100, 300])
            severity = f"=C{row}*2^(B{row}/20)|{time * 2 ** (temp / 20)}"
            sheet.append([row - 1, temp, time, severity, f"=INDEX(Plan!A:A,A{row})|{speed}", rng.random()])
    book.save(path := tmp_path / "runs.xlsx")
    contents = parts(path)
    with zipfile.ZipFile(path, "w") as archive:  # openpyxl cannot give a formula its value.
        for name, content in contents.items():
            archive.writestr(name, re.sub(rb"\|([\d.]+)</f><v ?/?>(</v>)?", rb"</f><v>\1</v>", content))
    sheet = survey(path, ["Yield"], Layout(worksheets))
    assert [column.name for column in sheet.inputs] == ["Temp", "Time", "Speed"]
    assert "is calculated from 'Temp' and 'Time'" in sheet.left_out.values()
