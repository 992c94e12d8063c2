import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest
import uvicorn

from nextbest import InvalidInput, Maximize, Real, Study
from nextbest.web import serve

STUDY_FILE = """
storage = "study.db"
preference = true
render = "draw:words"
parameters.x = {low = 0, high = 1}
"""


@pytest.fixture
def study():
    return Study({"x": Real(0, 1)}, Maximize("y"))


def test_the_command_prints_a_working_link_and_stops_quietly(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY_FILE)
    (tmp_path / "draw.py").write_text("def words(params): return 'drawn by the user'")
    command = [sys.executable, "-m", "nextbest", "serve", str(tmp_path / "study.toml"), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            line = server.stdout.readline()
            address, token = re.fullmatch(r"Open (http://127.0.0.1:\d+/)#token=(.{32})\n", line).groups()
            headers = {"Authorization": f"Bearer {token}"}
            page = httpx.post(f"{address}page/study", json={}, headers=headers, timeout=60, trust_env=False)
        finally:
            server.send_signal(signal.SIGINT)
        assert server.stdout.read() == "Ctrl+C stops the server.\n"
    assert server.returncode == 0
    assert "drawn by the user" in page.json()["html"]
    assert len(Study.load(tmp_path / "study.db").question) == 2


def test_a_token_of_your_own_is_not_printed(study, monkeypatch, capsys):
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_: None)
    serve(study, port=0, token="my-own")
    printed = capsys.readouterr()
    assert "http://127.0.0.1:" in printed.err
    assert "my-own" not in printed.err + printed.out


def test_a_port_in_use_is_explained(study):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InvalidInput, match="another port"):
        serve(study, port=taken.getsockname()[1])


def test_a_short_token_is_not_exposed_to_the_network(study):
    with pytest.raises(InvalidInput, match="at least 16"):
        serve(study, host="0.0.0.0", port=0, token="short")
