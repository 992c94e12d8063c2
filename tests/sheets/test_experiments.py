import openpyxl
import pytest

from nextbest import Categorical, Integer, Maximize, Ordinal, Real, Study
from nextbest.errors import InvalidInput
from nextbest.sheets import Layout, read_sheet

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


def test_every_bad_cell_is_listed_with_its_likely_fix(read):
    with pytest.raises(InvalidInput) as error:
        read("Solvent,Temp /°C,Yield\nNA,60,n.d.\nNA,70,<5\n\nNA,1100,3\nNMP,,4\nNA,80,#DIV/0!\n")
    title, *lines = str(error.value).splitlines()
    assert "6 cells cannot be used" in title
    expected = [
        ("C2", "'n.d.'", "write 'failed'"),
        ("C3", "'<5'", "best estimate"),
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


def test_a_misjudged_encoding_is_named_and_can_be_set(read):
    content, space = "Směs,Yield\n1,2\n".encode("cp1250"), {"Směs": Real(0, 1)}
    with pytest.raises(InvalidInput, match="read with encoding = "):
        read(content, space)
    assert read(content, space, layout=Layout(encoding="cp1250")).experiments[0].params == {"Směs": 1}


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


HEADER = [*SPACE, "Yield"]


def test_worksheets_with_one_header_are_never_pooled(workbook):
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
