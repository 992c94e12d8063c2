import pytest

from nextbest.studyfile import StudyFile
from nextbest.support.errors import InvalidInput

DESCRIPTORS = 'parameters.ligand.descriptors = "table.csv"'
CANDIDATES = 'candidates = "table.csv"\nparameters.ligand = {}'


@pytest.fixture
def read(tmp_path):
    def read(keys, table):
        (tmp_path / "table.csv").write_text(table, "utf-8")
        (tmp_path / "study.toml").write_text(f'storage = "study.db"\nminimize = "loss"\n{keys}')
        return StudyFile(tmp_path / "study.toml").space

    return read


@pytest.mark.parametrize("cell", ["(0.5)", "0.5-", "<0.5"])
def test_a_descriptor_is_not_dropped_for_how_most_of_its_numbers_are_written(read, cell):
    with pytest.raises(InvalidInput, match=r"C2 +charge"):
        read(DESCRIPTORS, f"ligand,mass,charge\nA,1,{cell}\nB,2,{cell}\nC,3,1\n")


def test_a_range_is_not_taken_from_the_few_candidates_that_are_beyond_doubt(read):
    with pytest.raises(InvalidInput, match=r"parameters\.ligand: .*2 cells"):
        read(CANDIDATES, 'ligand,n\n980,1\n"1,250",2\n"2,400",3\n')


@pytest.mark.parametrize(
    ("keys", "rows", "note"),
    [
        (CANDIDATES, "A,1\nA.,2\n", "'A' and 'A.' are two choices"),
        (CANDIDATES, "Co,1\nCO,2\nNi,3\n", "['CO'] is read as 'Co'"),
        (CANDIDATES, "A,1\nB,2\nTotal,3\n", "row 4 (Total, 3) is skipped"),
        (DESCRIPTORS, "A,1\nB,2\nTotal,3\n", "row 4 (Total, 3) is skipped"),
    ],
)
def test_what_is_assumed_of_a_table_is_said(read, caplog, keys, rows, note):
    read(keys, f"ligand,mass\n{rows}")
    assert note in caplog.text


def test_angles_zeros_tuples_and_guesses(read):
    keys = """[parameters]
angle = { low = 0, high = 360, periodic = true }
penalty = { low = 0.1, high = 10, log = true, zero = true, guess = 0 }
layers = { choices = [[8], [8, 8]], guess = [8, 8] }
n = { low = 1, high = 5, integer = true, guess = 2 }
"""
    space = read(keys, "")
    assert space.parameters["angle"].periodic
    assert space.guess == {"penalty": 0, "layers": (8, 8), "n": 2}
    assert read(f'{CANDIDATES[:-2]}{{ guess = "B" }}', "ligand\nA\nB\n").guess == {"ligand": "B"}
    with pytest.raises(InvalidInput, match=r"parameters\.n: guess \(7\)"):
        read(keys.replace("guess = 2", "guess = 7"), "")
    with pytest.raises(InvalidInput, match="`periodic`"):
        read(keys.replace("guess = 2", "periodic = true"), "")


def test_a_sheet_of_candidates_may_hold_zero_on_a_log_scale_that_has_it(read):
    keys = 'candidates = "table.csv"\nparameters.dose = { low = 0.1, high = 10, log = true, zero = true }'
    assert read(keys, "dose,n\n0,1\n5,2\n").candidates["dose"].tolist() == [0, 5]
