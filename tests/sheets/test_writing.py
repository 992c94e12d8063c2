import openpyxl
import pytest

from nextbest import Categorical, Real
from nextbest.sheets import Layout, read_sheet
from nextbest.sheets.writing import append_rows, csv_text, edited, in_columns, write_rows
from nextbest.support.errors import InvalidInput

HOSTILE = [
    "=1+1",
    "+x",
    "-78 C",
    "@SUM(A1)",
    "'=quoted",
    "<b>x</b>",
    'a,"b";c',
    "a\r=1",
    "\x1b[2J",
    "\uffff",
    "\ud800",
]
SPACE = {"Base": Categorical(["KOH", "Äther", "水", *HOSTILE]), "T °C": Real(0, 9)}
NEW = [{"T °C": 1.234, "Base": "Äther"}]


def table_of(path, content):
    path.write_bytes(content)
    return read_sheet(path, SPACE, "y").table


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_change_leaves_the_text_of_other_cells(tmp_path, encoding):
    text = '"a;b";Base;T °C;y\r\n"two\r\nlines; ""so""";KOH;  1,50;{}\r\n\r\n007; "Äther";2{}'
    table = table_of(tmp_path / "runs.csv", text.format("7,5", "").encode(encoding))
    content = edited(table, {2: {"y": None}, 4: {"y": 0.25}}, NEW)
    assert content == text.format("", ";0,25\r\n;Äther;1,2340;\r\n").encode(encoding)


@pytest.mark.parametrize(
    ("before", "added", "encoding"),
    [
        ("id,base,T °C,y\n1,KOH,2,3\n", ",Äther,1.234,\n", "utf-8"),
        ("\ufeffBase,T °C,y\r\nKOH,2,3", "\r\nÄther,1.234,\r\n", "utf-8"),
        ("Base;T °C;y\r\nKOH;2,5;3\r\n", "Äther;1,2340;\r\n", "cp1252"),
        ("Base;T °C;y\nKOH;2.5;3\n", "Äther;1.2340;\n", "utf-8"),
        ("\ufeffBase\tT °C\ty\nKOH\t2\t3\n", "Äther\t1.2340\t\n", "utf-16-le"),
        ("\ufeffBase,T °C,y\nKOH,2,3\n", "Äther,1.234,\n", "utf-16-be"),
        ('"Base","T °C","y"\n"KOH","2","3"\n', '"Äther","1.234",""\n', "utf-8"),
    ],
)
def test_rows_are_added_in_the_dialect_of_the_file(tmp_path, before, added, encoding):
    path = tmp_path / "runs.csv"
    append_rows(table_of(path, before.encode(encoding)), NEW)
    assert path.read_bytes() == (before + added).encode(encoding)
    assert read_sheet(path, SPACE, "y").experiments[-1].params == NEW[0]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("layout", [Layout(), Layout(encoding="UTF8"), Layout(encoding="utf-8-sig")])
def test_an_ascii_file_gets_the_mark_that_excel_needs_once_it_needs_it(tmp_path, layout):
    path, space = tmp_path / "runs.csv", {"Base": Categorical(["KOH", "α"])}
    path.write_bytes(b"Base,y\r\n")
    append_rows(read_sheet(path, space, layout=layout).table, [{"Base": "KOH"}])
    assert path.read_bytes() == b"Base,y\r\nKOH,\r\n"
    for _ in range(2):
        append_rows(read_sheet(path, space, layout=layout).table, [{"Base": "α"}])
    assert path.read_bytes() == "Base,y\r\nKOH,\r\nα,\r\nα,\r\n".encode("utf-8-sig")


def test_an_edit_made_meanwhile_is_not_lost(tmp_path):
    path = tmp_path / "runs.csv"
    table = table_of(path, "Base,T °C,y\nKOH,2,\n".encode())
    path.write_text("Base,T °C,y\nKOH,2,3\n", "utf-8")
    with pytest.raises(InvalidInput, match="has changed"):
        append_rows(table, NEW)
    assert path.read_text("utf-8") == "Base,T °C,y\nKOH,2,3\n"
    assert list(tmp_path.iterdir()) == [path]


def test_text_that_the_encoding_lacks_is_refused(tmp_path):
    before = "Base;T °C;y\r\nKOH;2,5;3\r\n".encode("cp1252")
    with pytest.raises(InvalidInput, match="has no '水'"):
        append_rows(table_of(tmp_path / "runs.csv", before), [{"Base": "水", "T °C": 1}])
    assert (tmp_path / "runs.csv").read_bytes() == before


@pytest.mark.parametrize("name", ["batch.csv", "batch.tsv", "batch.xlsx"])
def test_hostile_choices_read_back_as_themselves(tmp_path, name):
    write_rows(tmp_path / name, [list(SPACE), *([text, 0.1 + 0.2] for text in HOSTILE)])
    experiments = read_sheet(tmp_path / name, SPACE).experiments
    assert [each.params["Base"] for each in experiments] == HOSTILE
    assert experiments[0].params["T °C"] == pytest.approx(0.3, rel=1e-15)


def test_text_is_never_written_as_a_formula(tmp_path):
    rows = [["=name", "-x"], ["=1+1", -2.0]]
    write_rows(tmp_path / "out.csv", rows)
    assert (tmp_path / "out.csv").read_text() == "'=name,'-x\n'=1+1,-2\n"
    write_rows(tmp_path / "out.xlsx", rows)
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active for cell in row]
    assert [(cell.value, cell.data_type) for cell in cells] == [
        ("=name", "s"),
        ("-x", "s"),
        ("=1+1", "s"),
        (-2, "n"),
    ]


@pytest.mark.parametrize("sign", "\r\n;\t")
def test_text_cannot_break_out_of_its_cell(sign):
    assert csv_text([[1, f"a{sign}=1+1"]]) == f'1,"a{sign}=1+1"\n'


def test_a_column_of_percentages_gets_percentages(tmp_path):
    path = tmp_path / "runs.csv"
    table = table_of(path, "Base,T °C,y\nKOH,5%,3\n".encode())
    append_rows(table, NEW)
    assert path.read_text("utf-8").endswith("Äther,1.234%,\n")
    write_rows(tmp_path / "batch.xlsx", [table.header, *in_columns(table, NEW)], table)
    cell = openpyxl.load_workbook(tmp_path / "batch.xlsx").active["B2"]
    assert (cell.value, cell.number_format[-1]) == (pytest.approx(0.01234), "%")
