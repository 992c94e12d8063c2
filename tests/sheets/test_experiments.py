import random
import re
import zipfile

import openpyxl
import pytest

from nextbest import Below, Categorical, Integer, Maximize, Ordinal, Real, Study
from nextbest.sheets import Layout, read_sheet
from nextbest.sheets.cells import Percentage
from nextbest.sheets.writing import write_rows
from nextbest.support.errors import InvalidInput

SPACE = {"Solvent": Categorical(["NMP (5)", "None", "NA"]), "Temp /°C": Real(50, 150, step=5)}
CLEAN = "Solvent,Temp /°C,Yield\nNMP (5),60,12.5\nNone,72.5,1.234\nNA,150,\nNA,100,failed\n"
MEANT = [
    ("NMP (5)", 60, {"Yield": 12.5}, "done"),
    ("None", 72.5, {"Yield": 1.234}, "done"),
    ("NA", 150, {}, "pending"),
    ("NA", 100, {}, "failed"),
]


@pytest.fixture
def read(tmp_path):
    def read(content, space=SPACE, outcomes="Yield", **options):
        path = tmp_path / "runs.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_sheet(path, space, outcomes, **options)

    return read


@pytest.fixture
def workbook(tmp_path):
    def write(sheets, number_format="General"):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
                sheet.cell(sheet.max_row, 3).number_format = number_format
        book.save(tmp_path / "runs.xlsx")
        return tmp_path / "runs.xlsx"

    return write


def meaning(sheet):
    return [(*each.params.values(), each.outcomes, each.state) for each in sheet.experiments]


SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "banner": ",Conditions,Results\n" + CLEAN,
    "title": "Screen of 3 May\nGoal,Yield\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "letter case": CLEAN.upper(),
    "stray spaces": CLEAN.replace(",", " , ").replace(" (", "\N{NO-BREAK SPACE}("),
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "errors elsewhere": CLEAN.replace("\n", ",#DIV/0!\n"),
    "other order": "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.splitlines()),
    "unseen signs": CLEAN.replace("60", "60\u200b").replace("None", "\u200eNo\xadne"),
    "units in cells": CLEAN.replace("60", "60 °C").replace("12.5", "12.5%"),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_sheet_means_the_same_however_it_is_saved(read, content):
    sheet = read(content)
    assert meaning(sheet) == MEANT
    assert not sheet.notes


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (CLEAN.replace("Yield\n", "Yield\nDATA,DATA,DATA\n"), "row 2 (DATA, DATA, DATA) is skipped"),
        (CLEAN.replace("Yield\n", "Yield\n,°C,%\n"), "row 2 (°C, %) is skipped"),
        (CLEAN + "Total,382.5,13.7\n", "row 6 (Total, 382.5, 13.7) is skipped"),
        (CLEAN + "Ergebnis,,13.7\n", "row 6 (Ergebnis, 13.7) is skipped"),
        (CLEAN + "Max,150,12.5\nStd. dev.,40,8\n", "row 6 (Max, 150, 12.5) is skipped"),
    ],
)
def test_rows_of_types_units_and_totals_are_skipped_with_a_note(read, content, note):
    sheet = read(content)
    assert meaning(sheet) == MEANT
    assert note in sheet.notes[0]


def test_a_row_with_a_choice_is_never_skipped(read):
    space = {"pooling": Categorical(["max", "mean"])}
    assert len(read("pooling,Yield\nmax,1\nmean,2\n", space).experiments) == 2
    with pytest.raises(InvalidInput, match="B2"):
        read("pooling,Yield\nmax,n.d.\nmean,2\n", space)


def test_the_means_of_groups_are_not_experiments(read):
    content = "Run,Solvent,Temp /°C,Yield\n1,NA,60,1\n2,NA,80,3\nMean,NA,70,2\n3,None,60,5\nMean,None,60,5\n"
    assert [each.row for each in read(content).experiments] == [2, 3, 5]


def test_every_bad_cell_is_listed_with_its_likely_fix(read):
    with pytest.raises(InvalidInput) as error:
        read("Solvent,Temp /°C,Yield\nNA,60,n.d.\nNA,70,~5\n\nNA,1100,3\nNMP,,4\nNA,80,#DIV/0!\n")
    title, *lines = str(error.value).splitlines()
    assert "6 cells cannot be used" in title
    expected = [
        ("C2", "'n.d.'", "write 'failed'"),
        ("C3", "'~5'", "best estimate"),
        ("B5", "'1100'", "Did you mean 110?"),
        ("A6", "'NMP'", "Did you mean 'NMP (5)'?"),
        ("B6", "''", "is blank"),
        ("C7", "'#DIV/0!'", "not a number"),
    ]
    for line, parts in zip(lines, expected, strict=True):
        assert all(part in line for part in parts), line


def test_settings_outside_the_range_inform_the_model(read):
    assert "outside 50 to 150 in row 4" in read(CLEAN.replace("150", "160")).notes[0]
    assert meaning(read(CLEAN.replace("150", "400"), keep_outside=True))[2][1] == 400


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1252", "Größe"),
        ("cp1252", "Solução"),
        ("cp1250", "Stężenie"),
        ("cp1251", "Давление"),
        ("cp1253", "Διαλύτης"),
        ("cp1254", "Sıcaklık"),
        ("cp1252", "Temp (°C)"),
        ("cp1252", "Volume (µL)"),
        ("cp932", "エタノールの量"),
        ("cp949", "반응 시간과 용매의 온도"),
        ("gb18030", "催化剂的用量和反应时间"),
    ],
)
def test_a_code_page_is_told_from_a_word_among_many_numbers(read, encoding, name):
    content = (f"{name},Yield\n" + "0.5,12.5\n" * 50).encode(encoding)
    assert read(content, {name: Real(0, 1)}).experiments[0].params == {name: 0.5}


@pytest.mark.parametrize("rows", [1, 3, 20])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_a_sign_within_a_formula_is_not_taken_for_a_word(read, encoding, rows):
    content = "Acid,Yield\n" + "BF3·OEt2,55\nBH3·THF,31\n" * rows
    sheet = read(content.encode(encoding), {"Acid": Categorical(["BH3·THF", "BF3·OEt2"])})
    assert sheet.experiments[0].params == {"Acid": "BF3·OEt2"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_is_read_as_it_is_in_any_language(read, encoding):
    rng = random.Random()
    signs = ["".join(rng.choices("°®·äßęжλ水甲苯온ab", k=rng.randint(1, 6))) for _ in range(10)]
    for name in ["Opløsning", "Rozpouštědlo", "Давление", "収率", "Celite®", *signs]:
        content = f"Run,Reagent,{name},Yield\n1,DMF,0.5,1\n".encode(encoding)
        assert read(content, {name: Real(0, 1)}).table.header[2] == name


@pytest.mark.parametrize("encoding", ["cp932", "cp950", "gb18030", "utf-16-le"])
def test_a_file_that_gives_too_little_to_judge_by_is_read_in_the_encoding_that_is_named(read, encoding):
    sheet = read("水,Yield\n0.5,1\n".encode(encoding), {"水": Real(0, 1)}, layout=Layout(encoding=encoding))
    assert meaning(sheet) == [(0.5, {"Yield": 1}, "done")]


def test_a_misjudged_encoding_is_named_and_can_be_set(read):
    content, space = "Lösung,Yield\n1,2\n".encode("mac_roman"), {"Lösung": Real(0, 1)}
    with pytest.raises(InvalidInput, match="read with encoding = "):
        read(content, space)
    assert read(content, space, layout=Layout(encoding="mac_roman")).experiments[0].params == {"Lösung": 1}


def test_a_misspelt_name_does_not_hide_the_separator(read):
    with pytest.raises(InvalidInput, match="Did you mean 'Yield'"):
        read("x;Yield\n0,5;1,5\n0,25;2,5\n", {"z": Real(0, 1)}, "Yeild")


def test_a_number_with_two_readings_is_not_guessed(read):
    content = "Solvent;Temp /°C;Yield\nNA;60;1.234\nNA;70;5\n"
    with pytest.raises(InvalidInput, match=r"C2.*may be 1\.234 or 1234"):
        read(content)
    assert read(content, layout=Layout(decimal=",")).experiments[0].outcomes == {"Yield": 1234}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("12.5", "12,5"), "more cells than the header's 3 in row 2"),
        (CLEAN.replace("None", '"None'), "row 3 is not valid CSV"),
        (CLEAN.replace("Yield", "Yeild"), "no column 'Yield'. Did you mean 'Yeild'?"),
        (CLEAN.replace("Yield", "Yield,Yield"), "columns C and D are both called 'Yield'"),
        (CLEAN + "\n" + CLEAN.replace("Yield", "Yield,Notes"), "a header in row 1 and another in row 7"),
        (CLEAN.replace("Yield", "Yield,Notes").replace("12.5", "12,5"), "12,5 may be one number"),
        ('Solvent,Temp /°C,Yield,Notes\nNA,60,1,"\nNA,70,2,"\n', "row 2 .* holds whole rows"),
        (CLEAN.replace("1.234", "1\0\0\0004"), "line 3 has a zero byte"),
        ("", "is empty"),
        (b"PK\x03\x04" + bytes(range(256)), "is not text"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(content)


def test_choices_keep_their_type_and_case_counts_where_it_must(read):
    space = {"metal": Categorical(["Co", "CO"]), "size": Ordinal([16, 64]), "dry": Categorical([True, False])}
    sheet = read("metal,size,dry,Yield\nCO,64.0,TRUE,1\nCo,16,false,2\n", space)
    assert (
        repr([list(each.params.values()) for each in sheet.experiments])
        == "[['CO', 64, True], ['Co', 16, False]]"
    )
    with pytest.raises(InvalidInput, match="A2"):
        read("metal,size,dry,Yield\nco,64,TRUE,1\n", space)


def test_the_cell_of_an_inactive_parameter_does_not_count(read):
    space = {"method": Categorical(["a", "b"]), "depth": Integer(1, 5, when="method == 'b'")}
    sheet = read("method,depth,Yield\na,,1\na,n/a,2\na,3,3\nb,4,4\n", space)
    assert [each.params.get("depth") for each in sheet.experiments] == [None, None, None, 4]
    with pytest.raises(InvalidInput, match=r"(?s)B2.*blank.*B3.*whole number"):
        read("method,depth,Yield\nb,,1\nb,2.5,1\n", space)


def test_a_row_may_lack_some_outcomes(read):
    sheet = read("x,a,b\n0,1,\n1,,2\n", {"x": Real(0, 1)}, ["a", "b"])
    assert meaning(sheet) == [(0, {"a": 1}, "done"), (1, {"b": 2}, "done")]


def test_failed_or_cancelled_holds_for_a_row_that_has_a_cost(read):
    sheet = read("x,yield,cost\n0,failed,2\n1,cancelled,3\n", {"x": Real(0, 1)}, ["yield", "cost"])
    assert meaning(sheet) == [(0, {}, "failed"), (1, {}, "cancelled")]
    (note,) = sheet.notes
    assert "beside 'failed' in row 2 are not used" in note


def test_a_cancelled_row_need_not_be_valid(read):
    assert meaning(read(CLEAN + "Water,,cancelled\n")) == MEANT


def test_reading_twice_doubles_nothing_and_keeps_replicates(read):
    content = CLEAN + "NMP (5),60,12.5\nNA,150,7\n"
    study = Study(SPACE, Maximize("Yield"))
    read(content).tell(study)
    read(content).tell(study)
    assert [trial.state for trial in study.trials] == ["done", "done", "pending", "failed", "done", "done"]
    read(content.replace("NA,150,\n", "NA,150,9\n")).tell(study)
    assert len(study.trials) == 6
    assert study.trials[2].outcomes == {"Yield": 9}


XY = {"x": Real(0, 1000)}


def results(study):
    return sorted((each.params["x"], each.outcomes["y"]) for each in study.trials if each.state == "done")


@pytest.mark.parametrize("size", [1, 2, 9])
def test_a_row_that_was_corrected_is_refused_and_then_corrects_its_trial(read, size):
    rng = random.Random()
    rows = [[rng.choice([10, 20, 30]), number + 0.5] for number in range(size)]

    def sheet():
        return read("x,y\n" + "".join(f"{x},{y}\n" for x, y in rows), XY, "y")

    study, slip = Study(XY, Maximize("y")), rng.randrange(size)
    rows[slip][1] = 950
    sheet().tell(study)
    rows[slip][1] = 9.5
    rows.append([40, 1])
    with pytest.raises(InvalidInput, match=rf"Row {slip + 2}: y = 9\.5 .* Trial {slip}: y = 950"):
        sheet().tell(study)
    assert len(study.trials) == size
    sheet().tell(study, correct=True)
    assert study.trials[slip].outcomes == {"y": 9.5}
    sheet().tell(study)
    assert results(study) == sorted(map(tuple, rows))


@pytest.mark.parametrize(
    ("row", "states"),
    [
        ("20,failed,Mon", ["done", "failed", "done"]),
        ("20,cancelled,Mon", ["done", "cancelled", "done"]),
        ("20,2,Tue", ["done"] * 3),
        ("200,2,Mon", ["done", "cancelled", "done", "done"]),
    ],
)
def test_no_change_to_a_row_makes_it_count_twice(read, row, states):
    study, content = Study(XY, Maximize("y")), "x,y,Day\n10,1,Mon\n{}\n30,3,Mon\n"
    read(content.format("20,2,Mon"), XY, "y", block="Day").tell(study)
    changed = read(content.format(row), XY, "y", block="Day")
    with pytest.raises(InvalidInput, match="Row 3"):
        changed.tell(study)
    changed.tell(study, correct=True)
    changed.tell(study)
    assert [trial.state for trial in study.trials] == states
    assert study.trials[1].block == row[-3:]


def test_a_second_result_fills_the_gap_in_its_trial(read):
    study = Study(XY, [Maximize("y"), Maximize("z")])
    for content in ("x,y,z\n10,1,\n", "x,y,z\n10,1,2\n"):
        read(content, XY, ["y", "z"]).tell(study)
    assert [trial.outcomes for trial in study.trials] == [{"y": 1, "z": 2}]


def test_a_repeat_in_another_sheet_is_a_replicate(read):
    study = Study(XY, Maximize("y"))
    read("x,y\n10,1\n20,2\n", XY, "y").tell(study)
    read("x,y\n10,3\n30,4\n", XY, "y").tell(study)
    study.add({"x": 20}, by_hand=True)
    read("x,y\n20,5\n", XY, "y").tell(study)
    read("x,y\n30,6\n", XY, "y").tell(study, replicates=True)
    assert results(study) == [(10, 1), (10, 3), (20, 2), (20, 5), (30, 4), (30, 6)]
    assert len(study.trials) == 6


def test_a_correction_does_not_complete_a_pending_repeat(read):
    study = Study(XY, Maximize("y"))
    read("x,y\n10,950\n20,2\n", XY, "y").tell(study)
    study.add({"x": 10}, by_hand=True)
    read("x,y\n10,9.5\n20,2\n", XY, "y").tell(study, correct=True)
    assert [trial.outcomes.get("y") for trial in study.trials] == [9.5, 2, None]


HEADER = [*SPACE, "Yield"]


def test_worksheets_with_one_header_are_not_pooled_unasked(workbook):
    path = workbook({"Notes": [["Hello"]], "May": [HEADER, ["NA", 60, 1]], "June": [HEADER, ["NA", 70, 2]]})
    with pytest.raises(InvalidInput, match=r"'May', 'June'\. Which is meant"):
        read_sheet(path, SPACE, "Yield")
    assert meaning(read_sheet(path, SPACE, "Yield", layout=Layout("June"))) == [
        ("NA", 70, {"Yield": 2}, "done")
    ]


def test_a_workbook_is_read_as_it_is_shown(workbook):
    path = workbook({"Notes": [["Hello"]], "May": [[None, "Conditions"], HEADER, ["NA", "60", 0.07]]}, "0.0%")
    assert meaning(read_sheet(path, SPACE, "Yield")) == [("NA", 60, {"Yield": 7}, "done")]


def test_a_formula_that_was_never_calculated_is_not_a_pending_result(workbook):
    with pytest.raises(InvalidInput, match=r"C2.*'=B2/2'.*calculates formulas"):
        read_sheet(workbook({"May": [HEADER, ["NA", 60, "=B2/2"]]}), SPACE, "Yield")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x;Yield\n0;1,5\n0;2,25\n0;1.125\n", r"B4 +Yield +'1\.125' +may be 1\.125 or 1125"),
        ('x,Yield\n0.5,"1,250"\n', r"B2 +Yield +'1,250' +may be 1\.25 or 1250"),
        ("x,Yield\n0,0.7\n0,85%\n0,0.6\n", "B3 +Yield +'85%' +is a percentage"),
    ],
)
def test_a_number_that_its_column_does_not_bear_out_is_named(read, content, message):
    with pytest.raises(InvalidInput, match=f"(?s)1 cell cannot.*{message}"):
        read(content, {"x": Real(0, 1)})


@pytest.fixture
def three_rows(tmp_path):
    """A worksheet to change, and a function that saves it, replaces pieces of its XML and reads it."""
    book = openpyxl.Workbook()
    for row in [HEADER, ["NA", 60, 0.7], ["NA", 70, 0.85], ["None", 80, 0.6]]:
        book.active.append(row)

    def read(*replacements):
        book.save(tmp_path / "saved.xlsx")
        with (
            zipfile.ZipFile(tmp_path / "saved.xlsx") as old,
            zipfile.ZipFile(tmp_path / "runs.xlsx", "w") as new,
        ):
            for name in old.namelist():
                text = old.read(name).decode()
                for pattern, replacement in replacements:
                    text = re.sub(pattern, replacement, text)
                new.writestr(name, text)
        return read_sheet(tmp_path / "runs.xlsx", SPACE, "Yield")

    return book.active, read


@pytest.mark.parametrize(("formatted", "message"), [(["C3"], "'85%'"), (["C2", "C4"], "'0.85'")])
def test_one_cell_in_another_format_is_not_read_on_another_scale(three_rows, formatted, message):
    sheet, read = three_rows
    for place in formatted:
        sheet[place].number_format = "0%"
    with pytest.raises(InvalidInput, match=f"C3 +Yield +{message}.*factor of 100"):
        read()


@pytest.mark.parametrize("place", ["A3", "B3", "C3"])
def test_a_stored_zero_is_no_value_in_a_workbook_that_awaits_calculation(three_rows, place):
    sheet, read = three_rows
    sheet[place] = "=D9"
    with pytest.raises(InvalidInput, match=f"{place}.*'=D9' +was never calculated.*save it"):
        read(("<v ?/>|<v></v>", "<v>0</v>"))


def test_a_calculated_zero_is_a_result(three_rows):
    sheet, read = three_rows
    sheet["C3"] = "=D9"
    calculated = read(("<v ?/>|<v></v>", "<v>0</v>"), ('fullCalcOnLoad="1"', ""))
    assert calculated.experiments[1].outcomes == {"Yield": 0}


@pytest.mark.parametrize("formula", ["=100*E3/B3", "=SUM(D3:F3)", "=Runs[[#This Row],[Mass]]*2"])
def test_a_zero_that_is_calculated_from_a_blank_is_not_a_result(three_rows, formula):
    sheet, read = three_rows
    sheet["C3"], sheet["E1"] = formula, "Mass"
    calculated = ("<v ?/>|<v></v>", "<v>0</v>"), ('fullCalcOnLoad="1"', "")
    with pytest.raises(InvalidInput, match=r"C3.*is calculated from column [DE], which is blank"):
        read(*calculated)
    sheet["E3"] = 0
    assert read(*calculated).experiments[1].outcomes == {"Yield": 0}


@pytest.mark.parametrize("formula", ["=AVERAGE({0}2:{0}4)", "=AVERAGEIF($A2:$A4,$A5,{0}$2:{0}$4)"])
def test_a_row_of_formulas_that_sum_up_their_columns_is_no_experiment(three_rows, formula):
    sheet, read = three_rows
    sheet.append(["NA", formula.format("B"), formula.format("C")])
    found = read(("<v ?/>|<v></v>", "<v>65</v>"))
    assert [each.row for each in found.experiments] == [2, 3, 4]
    assert "row 5 (NA, 65, 65) is skipped as a summary" in found.notes[0]


@pytest.mark.parametrize("formula", ["=MAX(C2:C3,B4)", "=SUM(HPLC!C2:C3)", "=SUM(HPLC[Yield])", "=C3"])
def test_other_formulas_are_results(three_rows, formula):
    sheet, read = three_rows
    sheet["B4"], sheet["C4"] = "=AVERAGE(B2:B3)", formula
    assert read(("<v ?/>|<v></v>", "<v>65</v>")).experiments[2].outcomes == {"Yield": 65}


def test_a_line_end_in_a_cell_is_no_part_of_its_text(three_rows):
    _, read = three_rows
    assert read(("<t>None</t>", "<t>None_x000D_\n</t>")).experiments[2].params["Solvent"] == "None"


def test_a_strict_workbook_is_refused_with_the_cause(three_rows):
    _, read = three_rows
    with pytest.raises(InvalidInput, match=r"Strict Open XML.*Save it as"):
        read(
            ("schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml"),
            ("schemas.openxmlformats.org/officeDocument/2006", "purl.oclc.org/ooxml/officeDocument"),
        )


def test_a_worksheet_need_not_state_its_size_or_the_places_of_its_cells(three_rows):
    sheet, read = three_rows
    sheet["C4"] = "=B4/100"
    with pytest.raises(InvalidInput, match=r"C4 .*'=B4/100'"):
        read((r' r="\w+"', ""), ('ref="A1:C4"', 'ref="A1:B2"'))


def test_a_format_that_shows_a_limit_makes_one(three_rows):
    sheet, read = three_rows
    sheet["C2"].number_format, sheet["C3"].number_format = '"<"0.0', '[<0.05]"<0.05";0.00'
    assert [each.outcomes["Yield"] for each in read().experiments] == [Below(0.7), 0.85, 0.6]


def test_rows_that_are_struck_out_are_used_with_a_note(three_rows):
    sheet, read = three_rows
    sheet["C3"].font = sheet["F4"].font = openpyxl.styles.Font(strike=True)
    assert read().notes[0].endswith("struck-out rows are used like any other: row 3.")


def test_a_merged_setting_holds_for_its_rows_but_a_merged_result_is_refused(three_rows):
    sheet, read = three_rows
    sheet.merge_cells("A2:A4")
    assert [each.params["Solvent"] for each in read().experiments] == ["NA"] * 3
    sheet.merge_cells("C2:C3")
    with pytest.raises(InvalidInput, match=r"C3.*merged with the cell above"):
        read()
    sheet.merge_cells("B2:B3")
    assert [each.row for each in read().experiments] == [2, 4]


def test_hidden_rows_are_used_with_a_note(three_rows):
    sheet, read = three_rows
    sheet.row_dimensions[3].hidden = True
    assert len(read().experiments) == 3
    assert read().notes[0].endswith("hidden rows are used like any other: row 3.")


@pytest.mark.parametrize("digits", [15, 16])
def test_a_batch_that_a_workbook_has_rounded_completes_its_trials(tmp_path, digits):
    study = Study({"a": Real(0, 1), "b": Real(1e-9, 1e9, log=True)}, Maximize("y"), seed=0)
    rows = [[float(f"{value:.{digits}g}") for value in trial.params.values()] for trial in study.ask(20)]
    study.tell(0, 0.1 + 0.2)
    write_rows(tmp_path / "batch.xlsx", [["a", "b", "y"], *([*row, 0.3 + i] for i, row in enumerate(rows))])
    for _ in range(2):
        read_sheet(tmp_path / "batch.xlsx", study.space, "y").tell(study)
    assert [trial.outcomes.get("y") for trial in study.trials] == pytest.approx([0.3 + i for i in range(20)])


def test_a_percentage_in_doubt_is_not_taken_for_a_level(tmp_path):
    write_rows(tmp_path / "runs.xlsx", [["x"], [0.05], [0.5], [Percentage(5)]])
    with pytest.raises(InvalidInput, match=r"A4.*factor of 100"):
        read_sheet(tmp_path / "runs.xlsx", {"x": Ordinal([0.05, 0.5, 5])})


@pytest.mark.parametrize(
    ("cell", "remedy"),
    [("n/a", "'cancelled' if it was not run"), ("#DIV/0!", "formula has an error"), ("trace", "the limit")],
)
def test_a_bad_column_gives_one_message_with_its_remedy(read, cell, remedy):
    with pytest.raises(InvalidInput) as error:
        read(CLEAN + f"NA,60,{cell}\n" * 46)
    _, line = str(error.value).splitlines()
    assert "C6, C7, C8 and 43 more" in line
    assert remedy in line


def test_worksheets_are_pooled_on_request_whatever_the_order_of_their_columns(workbook):
    path = workbook({"May": [HEADER, ["NA", 60, 1]], "June": [["June"], HEADER[::-1], [2, 70, "None"]]})
    sheet = read_sheet(path, SPACE, "Yield", layout=Layout(["May", "June"]))
    assert meaning(sheet) == [("NA", 60, {"Yield": 1}, "done"), ("None", 70, {"Yield": 2}, "done")]
    assert [each.place for each in sheet.experiments] == ["May!2", "June!3"]
    with pytest.raises(InvalidInput, match="no worksheet 'Juni'"):
        read_sheet(path, SPACE, "Yield", layout=Layout(["May", "Juni"]))


@pytest.mark.parametrize("encoding", ["cp1252", "cp932", "cp950", "cp949", "gb18030", "cp1251", "mac_roman"])
def test_no_word_is_misread_without_being_shown(read, encoding):
    """With a guessed encoding, a word is declared, or else refused or named in a note."""
    signs = [each for each in "°µ·éößж水甲苯温물" if each.encode(encoding, "ignore")]
    rng = random.Random(encoding)
    for _ in range(20):
        word = "a" + "".join(rng.choices(signs, k=rng.randint(1, 4)))
        content = f"Day,Temp,Yield\n{word},0.5,1\n".encode(encoding)
        if "\ufffd" not in content.decode(errors="replace"):
            continue  # By chance, these bytes are a file in UTF-8 too.
        try:
            sheet = read(content, {"Temp": Real(0, 1)}, block="Day")
        except InvalidInput as error:
            assert "`encoding`" in str(error)
            continue
        block = sheet.experiments[0].block
        assert block == word or "its encoding was guessed, and gives 'a" in sheet.notes[0]


def test_an_encoding_that_is_named_or_that_declared_words_confirm_needs_no_note(read):
    assert read(CLEAN.encode("cp1252")).notes == ()
    content = CLEAN.replace("Yield", "Yield,Größe").encode("cp1252")
    assert "'Größe'" in read(content).notes[0]
    assert read(content, layout=Layout(encoding="cp1252")).notes == ()


@pytest.mark.parametrize("lost", range(4))
def test_a_row_that_lacks_a_cell_is_named(read, lost):
    cells = ["1", "2", "3", "4"]
    del cells[lost]
    content = f"a,b,Yield,Cost\n1,1,1,1\n{','.join(cells)}\n2,2,2,2\n"
    [note] = read(content, {"a": Real(0, 5), "b": Real(0, 5)}).notes
    assert "fewer cells than usual in row 3" in note
