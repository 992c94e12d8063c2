"""Servers that drop connections, and URLs that hold passwords."""

import json
import logging
import os
import pickle
import random
import socket
import sys
import uuid
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from nextbest import InvalidInput, MissingExtra, NextbestError, StorageError, Study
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
        "postgresql://ann:{secret}%ff@{host}/db",
        "postgresql://ann:{secret}%@{host}/db",
        "postgresql://ann:{secret}\0@{host}/db",
        "postgresql://ann:{secret}@{host},{host}/db",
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
        "postgresql+psycopg://ann%40lab:p%2Fa:s;s=&@127.0.0.1:{port}/my%20db?sslmode=disable&options=-c%20a%3Db",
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
            "postgres://ann%40lab:p%2Fa?+@[::1]:5/my%20db?options=-c%20a%3Db",
            {
                "user": "ann@lab",
                "password": "p/a?+",
                "host": "::1",
                "port": "5",
                "dbname": "my db",
                "options": "-c a=b",
            },
            "PostgreSQL (host=::1 port=5 dbname=my db user=ann@lab)",
        ),
        (
            "postgresql:///db?host=/tmp&password=a?b",
            {"dbname": "db", "host": "/tmp", "password": "a?b"},
            "PostgreSQL (host=/tmp dbname=db)",
        ),
        (
            "postgresql://h1:1,h2:2/db?user=ann@lab&password=a+b@c",
            {"host": "h1,h2", "port": "1,2", "user": "ann@lab", "password": "a+b@c"},
            "PostgreSQL (host=h1,h2 port=1,2 dbname=db user=ann@lab)",
        ),
    ],
)
def test_an_address_is_taken_apart_and_its_copy_lacks_only_the_password(address, parts, place):
    pytest.importorskip("psycopg")
    log = PostgresLog(address)
    assert (log.place, log._open.keywords.items() >= parts.items()) == (place, True)
    copy = PostgresLog(log.__reduce__()[1][0])
    assert copy._open.keywords | {"password": parts["password"]} == log._open.keywords != copy._open.keywords


@pytest.mark.parametrize("seed", range(3))
def test_any_password_is_read_whole_if_it_is_escaped_and_is_never_shown_if_it_is_not(seed):
    """Nothing connects here. A message can repeat any option but the password."""
    pytest.importorskip("psycopg")
    rng = random.Random(seed)
    for _ in range(500):
        password = "".join(rng.choices([*"@:/?&=;,%+#[] é1", SECRET, SECRET], k=rng.randint(1, 6)))
        for template in ("postgresql://ann:{}@h:1/db", "postgresql://ann@h:1/db?password={}"):
            assert (
                PostgresLog(template.format(quote(password, safe="")))._open.keywords["password"] == password
            )
            try:
                log = PostgresLog(template.format(password))
                shown = f"{log.place} {log.__reduce__()} {log._open.keywords | {'password': ''}}"
            except InvalidInput as error:
                shown = everything_said(error)
            assert SECRET not in shown, password


def test_keys_of_every_kind_stay_out_of_a_pickle():
    options = pytest.importorskip("psycopg").pq.Conninfo.get_defaults()
    names = [each.keyword.decode() for each in options]
    for name in [name for name in names if name.endswith(("password", "_secret", "_key"))]:
        assert SECRET.encode() not in pickle.dumps(PostgresLog(f"postgresql://h/db?{name}={SECRET}"))


def test_the_second_of_two_hosts_serves_when_the_first_is_down(postgres, refusing_port):
    with opened(postgres.replace("@", f"@127.0.0.1:{refusing_port},", 1)) as study:
        study.run(loss, 2)
    assert Study.load(postgres).trials == study.trials


def test_a_plus_in_a_password_is_a_plus(postgres, server, monkeypatch):
    schema, url = schema_of(postgres), urlsplit(postgres)
    server.execute(f"CREATE ROLE {schema} LOGIN PASSWORD 'a+b' IN ROLE {url.username}")
    try:
        address = url._replace(netloc=f"{schema}@{url.hostname}:{url.port}").geturl()
        with opened(f"{address}&password=a+b") as study:
            study.run(loss, 1)
            monkeypatch.setenv("PGPASSWORD", "a+b")
            with pickle.loads(pickle.dumps(study)) as copy:
                assert copy.trials == study.trials
    finally:
        server.execute(f"DROP OWNED BY {schema}; DROP ROLE {schema}")


@pytest.fixture
def encoded(server, encoding):
    """The URL of a database in `encoding`."""
    name = f"test_{uuid.uuid4().hex}"
    server.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'")
    yield urlsplit(os.environ["NEXTBEST_TEST_POSTGRES"])._replace(path=name).geturl()
    server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("SQL_ASCII", "Öl 酵素"), ("LATIN1", "Öl"), ("WIN1251", "масло"), ("EUC_TW", "酵素")],
)
def test_a_database_in_any_encoding_keeps_names_and_notes(encoded, name):
    notes = {"Prüfer": "µ → 酵素 🧪"}
    with opened(encoded, name=name) as study:
        study.tell(study.ask(), {"loss": 1.0, **notes})
    for wanted in (name, None):
        with Study.load(encoded, name=wanted) as loaded:
            assert [trial.notes for trial in loaded.trials] == [notes]


@pytest.mark.parametrize("encoding", ["LATIN1"])
def test_a_name_that_the_database_cannot_hold_is_refused(encoded):
    with pytest.raises(StorageError, match="LATIN1"):
        opened(encoded, name="酵素")


@pytest.mark.parametrize("encoding", ["SQL_ASCII"])
def test_another_programs_table_may_have_a_name_in_any_encoding(encoded):
    with pytest.importorskip("psycopg").connect(encoded) as other:
        other.execute('CREATE TABLE "Öl" ()'.encode("latin-1"))
    with opened(encoded) as study:
        assert len(study.run(loss, 1).trials) == 1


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
    with pytest.raises(MissingExtra, match=r"\[postgres\]") as raised:
        opened(f"postgresql://ann:{SECRET}@127.0.0.1:{refusing_port}/db")
    assert SECRET not in everything_said(raised.value)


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
