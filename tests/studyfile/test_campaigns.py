import openpyxl
import pytest

from nextbest import Ordinal, Space
from nextbest.sheets import Layout
from nextbest.studyfile.campaigns import read_campaign
from nextbest.support.errors import InvalidInput


@pytest.fixture
def campaign(tmp_path):
    """A worksheet to change, and a function that saves and reads it."""
    book = openpyxl.Workbook()
    for row in [["rpm", "y"], [800, 1], [900, 2], [1200, 3]]:
        book.active.append(row)

    def read():
        book.save(tmp_path / "old.xlsx")
        return read_campaign(tmp_path / "old.xlsx", Space({"rpm": Ordinal([800, 1200])}), ["y"], Layout())

    return book.active, read


def test_rows_that_are_skipped_are_named(campaign, caplog):
    sheet, read = campaign
    sheet.append(["Total", 6])
    assert read().to_dict("list") == {"rpm": [800, 900, 1200], "y": [1, 2, 3]}
    assert "row 5 (Total, 6) is skipped" in caplog.text


def test_a_merged_result_does_not_count_twice(campaign):
    sheet, read = campaign
    sheet.merge_cells("B2:B3")
    with pytest.raises(InvalidInput, match=r"B3.*merged"):
        read()


def test_a_level_in_doubt_is_not_taken_for_an_unknown_one(campaign):
    sheet, read = campaign
    sheet["A4"] = "1,200"
    with pytest.raises(InvalidInput, match=r"A4.*may be 1\.2 or 1200"):
        read()
