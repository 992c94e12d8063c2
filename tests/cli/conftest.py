import io
from typing import NamedTuple

import pytest

from nextbest.cli import main


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def nextbest(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in a temporary folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, typed="", status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
        with pytest.raises(SystemExit) as stopped:
            main(list(arguments))
        finished = Finished(stopped.value.code, *capsys.readouterr())
        assert finished.status == status, finished.err
        return finished

    return call
