"""A request to a sheet counts once, wherever its server is killed, and each row keeps its key."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from nextbest.web import sheets
from nextbest.web.receipts import Row, with_keys

HEADER, KEY = "heat,yield\n", {"Idempotency-Key": "a"}
OWN = {"params": {"heat": 30}, "result": 7}


def rows(file):
    return sorted(file.sheet.table.grid.path.read_text().splitlines()[1:])


@pytest.fixture
def cut_off(connect, monkeypatch, caplog):
    """`cut_off(file, is_written)` sends `OWN` to a server that dies just before or after its write."""

    def cut_off(file, is_written):
        def write(*arguments, write_file=sheets.write_file, **keywords):
            if is_written:
                write_file(*arguments, **keywords)
            raise RuntimeError("killed")

        with monkeypatch.context() as patch:
            patch.setattr(sheets, "write_file", write)
            assert connect(file).post("/api/tell", json=OWN, headers=KEY).status_code == 500

    return cut_off


@pytest.mark.parametrize("is_written", [False, True])
def test_a_retry_after_a_kill_neither_loses_nor_doubles(is_written, sheet, connect, cut_off):
    file = sheet(HEADER + "30,7\n40,1\n")
    cut_off(file, is_written)
    file.sheet.table.grid.path.write_text(HEADER + "\n".join(["50,2", *reversed(rows(file))]) + "\n")
    client = connect(file)
    client.post("/api/tell", json=OWN).raise_for_status()  # Someone else has made the same run.
    for _ in range(2):
        assert client.post("/api/tell", json=OWN, headers=KEY).json()["outcomes"] == {"yield": 7}
    assert rows(file) == ["30,7", "30,7", "30,7", "40,1", "50,2"]


def test_a_retry_is_refused_if_its_row_was_edited_after_the_kill(sheet, connect, cut_off):
    file = sheet(HEADER + "40,1\n")
    cut_off(file, is_written=True)
    file.sheet.table.grid.path.write_text(HEADER + "40,1\n30,7.5\n")
    assert "Look at the sheet" in connect(file).post("/api/tell", json=OWN, headers=KEY).json()["error"]
    assert rows(file) == ["30,7.5", "40,1"]


def test_two_servers_share_their_keys_and_the_results_need_none(sheet, connect):
    file = sheet(HEADER + "40,1\n")
    clients = [connect(file), connect(file)]
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda client: client.post("/api/tell", json=OWN, headers=KEY).text, clients * 2)
    assert (len(set(replies)), rows(file)) == (1, ["30,7", "40,1"])
    assert "another request" in clients[0].post("/api/ask", headers=KEY).json()["error"]

    receipts = file.path.with_name(".runs.csv.receipts")
    receipts.write_text("This is not a database." * 9)
    assert "delete it" in clients[0].post("/api/ask").json()["error"]
    receipts.unlink()
    assert [each["outcomes"]["yield"] for each in connect(file).get("/api/trials").json()] == [1, 7]


def test_a_request_that_could_not_be_written_can_be_sent_again(sheet, connect):
    file = sheet(HEADER + "40,1\n")
    client, lock = connect(file), file.path.with_name("~$runs.csv")
    lock.touch()
    assert client.post("/api/tell", json=OWN, headers=KEY).status_code == 422
    file.sheet.table.grid.path.write_text(HEADER + "40,1\n30,7\n")
    lock.unlink()
    client.post("/api/tell", json=OWN, headers=KEY)
    assert rows(file) == ["30,7", "30,7", "40,1"]


def placed(rows):
    return [Row(place, *cells) for place, cells in enumerate(rows, 2)]


@pytest.mark.parametrize("seed", range(5))
def test_labelled_rows_keep_their_keys_through_sorts_results_and_deletions(seed):
    rng = random.Random(seed)
    rows, known, keys = [], [], {}
    for step in range(200):
        rows.append([rng.choice("abc"), "pending", f"sample {step}"])
        known = with_keys(placed(rows), known)
        assert keys.setdefault(rows[-1][2], known[-1].key) not in [row.key for row in known[:-1]]
        for row in rng.sample(rows, min(len(rows), 2)):
            row[1] = str(rng.random())
        rng.shuffle(rows)
        del rows[12:]
        known = with_keys(placed(rows), known)
        assert [row.key for row in known] == [keys[label] for *_, label in rows]


@pytest.mark.parametrize(
    ("before", "after", "origins"),
    [
        ("a7- a.-", "a.- a7-", [1, 0]),  # sorted
        ("a7- a.-", "a7-", [0]),  # the pending repeat is deleted
        ("a71 a.2", "a.1 a72", [1, 0]),  # sorted, and numbered afresh
        ("a.- a.-", "a7- a.-", [0, 1]),  # the first gets its result
        ("a.- a.-", "a7- a8-", [0, 1]),  # both do
        ("a.- a.-", "a.x a.y", [0, 1]),  # both are labelled
        ("a.- a.- b.-", "b.- a7x a8y", [2, None, None]),  # too much at once to tell
        ("a.-", "b.-", [None]),  # another setting
    ],
)
def test_repeats_are_told_apart_or_else_are_new(before, after, origins):
    """A word is a row: its setting, its result and its label."""
    earlier = with_keys(placed(before.split()), [])
    places = {row.key: place for place, row in enumerate(earlier)}
    assert [places.get(row.key) for row in with_keys(placed(after.split()), earlier)] == origins
