"""Each kind of storage, empty, and other processes to use it from."""

import multiprocessing
import os
import uuid
from urllib.parse import urlsplit

import pytest

from nextbest.storage import postgres as postgres_log


@pytest.fixture
def sqlite(tmp_path):
    return tmp_path / "study.db"


@pytest.fixture
def server():
    """A connection to the test server."""
    if not (address := os.environ.get("NEXTBEST_TEST_POSTGRES")):
        pytest.skip("no PostgreSQL: set NEXTBEST_TEST_POSTGRES, as `. .ci/postgres` does")
    with pytest.importorskip("psycopg").connect(address, autocommit=True) as connection:
        yield connection


@pytest.fixture
def postgres(server, monkeypatch):
    """The URL of a schema of its own, whose name its connections also go by. Deaths are believed at once."""
    monkeypatch.setattr(postgres_log, "GRACE_SECONDS", 0)
    schema = f"test_{uuid.uuid4().hex}"
    server.execute(f"CREATE SCHEMA {schema}")
    yield f"{os.environ['NEXTBEST_TEST_POSTGRES']}?application_name={schema}&options=-csearch_path%3D{schema}"
    server.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def storage(request):
    return None if request.param == "memory" else request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def context():
    """Starts processes that have the imports done and nothing else."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    forking = multiprocessing.get_context("forkserver")
    forking.set_forkserver_preload(["pytest", "nextbest.storage.sqlite", "psycopg", "tests.storage.programs"])
    return forking


@pytest.fixture
def start(context):
    """start(program, *arguments) gives a process, which does not outlive the test."""
    processes = []

    def started(program, *arguments):
        processes.append(context.Process(target=program, args=arguments))
        processes[-1].start()
        return processes[-1]

    yield started
    for process in processes:
        process.kill()
        process.join()


@pytest.fixture
def server_password():
    return urlsplit(os.environ.get("NEXTBEST_TEST_POSTGRES", "")).password or ""
