"""A request to a sheet counts once, wherever its server is killed."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from nextbest.web import sources

HEADER, KEY = "heat,yield\n", {"Idempotency-Key": "a"}
OWN = {"params": {"heat": 30}, "result": 7}


def rows(file):
    return sorted(file.sheet.table.grid.path.read_text().splitlines()[1:])


@pytest.fixture
def cut_off(connect, monkeypatch, caplog):
    """`cut_off(file, is_written)` sends `OWN` to a server that dies just before or after its write."""

    def cut_off(file, is_written):
        def write(*arguments, write_file=sources.write_file, **keywords):
            if is_written:
                write_file(*arguments, **keywords)
            raise RuntimeError("killed")

        with monkeypatch.context() as patch:
            patch.setattr(sources, "write_file", write)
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
