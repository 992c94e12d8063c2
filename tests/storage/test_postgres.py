"""Servers that drop connections, and URLs that hold passwords."""

import json
import logging
import pickle
import socket
import sys
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from nextbest import MissingExtra, NextbestError, StorageError, Study
from nextbest.cli import main
from nextbest.storage.postgres import PostgresLog
from tests.storage.programs import loss, opened

SECRET = "sesame"


def schema_of(address):
    return parse_qs(urlsplit(address).query)["application_name"][0]


def everything_said(error):
    """The messages of an exception and of all that it is chained to, shown or not."""
    if error is None:
        return ""
    return f"{error!r} {everything_said(error.__cause__)} {everything_said(error.__context__)}"


@pytest.fixture
def refusing_port():
    """A port of our own on which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://ann:{secret}@{host}/db",
        "postgres://ann:a%40{secret}@{host}/db",
        "postgresql://ann:a/b?{secret}@{host}/db",
        "postgresql://ann:a@{secret}@{host}/db",
        "postgresql://{host}/db?user=ann&password={secret}",
        "postgresql://{host}?password=a@{secret}",
        "postgresql://{host}/db?password=a@{secret}",
        "postgresql://ann:{secret}/db",
        "postgresql:/ann:{secret}@{host}/db",
        "mysql://ann:{secret}@{host}/db",
        "host={host} password={secret}",
        "Host={host};Pwd={secret}",
        "postgresql://{host}/db&password={secret}",
        "postgresql://{host}/db;password={secret}",
        "postgresql://{host}/db?sslmode=require?password={secret}",
        "postgresql://{host}/db?sslmode=require,password={secret}",
        "postgresql://{host}/db?password=a&{secret}=b",
        "postgresql:///ann:{secret}@db?host={host}",
        "postgresql://ann;{secret}@{host}/db",
        "postgresql//ann:{secret}@{host}/db",
        "postgresql:ann:{secret}@{host}/db",
        "ann:{secret}@{host}/db",
        "ann:a/{secret}@{host}/db",
        "ann:{secret}@{host}",
    ],
)
def test_a_password_is_in_no_message_log_or_file(
    template, refusing_port, tmp_path, monkeypatch, caplog, capsys
):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "psycopg")
    address = template.format(secret=SECRET, host=f"127.0.0.1:{refusing_port}")
    for storage in (address, Path(address)):
        with pytest.raises(NextbestError) as raised:
            opened(storage)
        assert SECRET not in everything_said(raised.value) + caplog.text
    commands = [["best", address], ["init", address, "--minimize", "loss"]]
    for key, value in (("storage", address), ("sheet", address), ("storage", [address])):
        name = f"{len(commands)}.toml"
        Path(name).write_text(
            f"{key} = {json.dumps(value)}\nminimize = 'y'\nparameters.x = {{low = 0, high = 1}}"
        )
        commands.append(["best", name])
    for command in commands:
        with pytest.raises(SystemExit, match="1"):
            main(command)
        assert SECRET not in str(capsys.readouterr()) + caplog.text
    assert {path.suffix for path in tmp_path.iterdir()} == {".toml"}


def test_an_address_among_a_commands_arguments_is_not_repeated(capsys):
    with pytest.raises(SystemExit):
        main(["best", "study.toml", f"postgresql://ann:{SECRET}@127.0.0.1/db"])
    assert SECRET not in str(capsys.readouterr())


@pytest.mark.parametrize(
    "template",
    [
        "postgresql+psycopg://ann%40lab:p/a:s;s=&@127.0.0.1:{port}/my db?sslmode=disable&options=-c%20a%3Db",
        "postgresql:///db?host=127.0.0.1&port={port}&password=a?b",
    ],
)
def test_an_unusual_address_reaches_the_driver(template, refusing_port):
    pytest.importorskip("psycopg")
    with pytest.raises(StorageError, match=f"{refusing_port} failed"):
        opened(template.format(port=refusing_port))


@pytest.mark.parametrize(
    ("address", "parts", "place"),
    [
        (
            "postgres://ann%40lab:p/a%3F+@[::1]:5/my db?options=-c%20a%3Db",
            {
                "user": "ann@lab",
                "password": "p/a?+",
                "host": "::1",
                "port": "5",
                "dbname": "my db",
                "options": "-c a=b",
            },
            "postgresql://ann%40lab@[::1]:5/my db",
        ),
        (
            "postgresql:///db?host=/tmp&password=a?b",
            {"dbname": "db", "host": "/tmp", "password": "a?b"},
            "postgresql:///db",
        ),
    ],
)
def test_an_address_is_taken_apart_and_its_copy_lacks_only_the_password(address, parts, place):
    pytest.importorskip("psycopg")
    log = PostgresLog(address)
    assert (log.place, log._open.keywords.items() >= parts.items()) == (place, True)
    copy = PostgresLog(log.__reduce__()[1][0])
    assert copy._open.keywords | {"password": parts["password"]} == log._open.keywords != copy._open.keywords


def test_a_wrong_password_is_named_but_not_shown(postgres, server_password):
    with pytest.raises(StorageError, match="password authentication failed") as raised:
        opened(postgres.replace(server_password, SECRET))
    assert SECRET not in everything_said(raised.value)


def test_the_right_password_is_in_no_log_repr_or_pickle(postgres, server_password, caplog):
    caplog.set_level(logging.DEBUG, "psycopg")
    with opened(postgres) as study:
        study.run(loss, 1)
        assert server_password not in f"{caplog.text} {study!r} {pickle.dumps(study)}"


def test_a_missing_driver_names_the_extra(monkeypatch, refusing_port):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(MissingExtra, match=r"\[postgres\]"):
        opened(f"postgresql://127.0.0.1:{refusing_port}/db")


def test_a_connection_dropped_during_a_trial_loses_nothing(postgres, server):
    drop = "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = %s"
    study, alive = opened(postgres), []

    def long_trial(params):
        (run,) = study._session.ledger.running.values()
        with Study.load(postgres) as other:
            alive.append(other._session.log.is_alive(run))
        assert server.execute(drop, (schema_of(postgres),)).fetchall()
        return loss(params)

    assert study.run(long_trial, 3).trials == opened(None).run(loss, 3).trials
    assert alive == [True] * 3


def test_loading_creates_no_tables_and_a_newer_format_is_refused(postgres, server):
    schema = schema_of(postgres)
    with pytest.raises(StorageError, match="holds no study"):
        Study.load(postgres)
    assert server.execute("SELECT FROM pg_tables WHERE schemaname = %s", [schema]).rowcount == 0
    opened(postgres)
    server.execute(f"UPDATE {schema}.nextbest_format SET version = 99")
    with pytest.raises(StorageError, match="newer nextbest"):
        opened(postgres)


def test_the_session_sets_what_it_needs_whatever_the_servers_defaults(postgres):
    unhelpful = "%20-csynchronous_commit%3Doff%20-cidle_session_timeout%3D100"
    log = opened(postgres + unhelpful)._session.log
    show = "SELECT current_setting('synchronous_commit'), current_setting('idle_session_timeout')"
    assert log._use(lambda connection: connection.execute(show).fetchone()) == ("on", "0")
