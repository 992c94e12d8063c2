import errno
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from filelock import SoftFileLock

from nextbest.support import files
from nextbest.support.errors import InvalidInput
from nextbest.support.files import write_file

EARLIER = b"x,y\n1,2\n"
CHANGES = pytest.mark.parametrize("content", [EARLIER + b"3,4\n", b"a\n"], ids=["longer", "replaced"])


@pytest.fixture
def path(tmp_path):
    (tmp_path / "runs.csv").write_bytes(EARLIER)
    return tmp_path / "runs.csv"


@CHANGES
def test_the_file_stays_the_same_file(path, content):
    """So its owner, group and access list stay too."""
    other = path.with_name("other.csv")
    other.hardlink_to(path)
    before = path.stat()
    write_file(path, content)
    assert other.read_bytes() == content
    assert os.path.samestat(path.stat(), before)
    assert sorted(path.parent.iterdir()) == [other, path]


@CHANGES
def test_a_symbolic_link_stays(path, content):
    link = path.with_name("link.csv")
    with suppress(OSError):
        link.symlink_to(path)
    if not link.is_symlink():
        pytest.skip("No symbolic link can be made here")
    write_file(link, content)
    assert link.is_symlink()
    assert path.read_bytes() == content


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes or numbered owners")
@CHANGES
def test_the_owner_the_group_and_the_mode_stay(path, content):
    path.chmod(0o664)
    owner = (1234, 5678) if os.getuid() == 0 else (os.getuid(), max([os.getgid(), *os.getgroups()]))
    os.chown(path, *owner)
    write_file(path, content)
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (*owner, 0o664)


@pytest.mark.skipif(os.name != "nt", reason="Only on Windows does opening a file keep others out")
def test_a_file_that_excel_holds_is_refused(path):
    import _winapi

    share_for_reading = 1
    handle = _winapi.CreateFile(
        str(path), _winapi.GENERIC_READ, share_for_reading, 0, _winapi.OPEN_EXISTING, 0, 0
    )
    with pytest.raises(InvalidInput, match="If a spreadsheet has it open, close it"):
        write_file(path, b"a")
    _winapi.CloseHandle(handle)
    assert path.read_bytes() == EARLIER


@pytest.mark.parametrize("lock", [".~lock.runs.csv#", "~$runs.csv"])
def test_a_file_that_a_spreadsheet_has_open_is_refused(path, lock):
    path.with_name(lock).touch()
    with pytest.raises(InvalidInput, match="open in a spreadsheet") as error:
        write_file(path, b"a\n")
    assert lock in str(error.value)
    assert path.read_bytes() == EARLIER


def fill_disk(monkeypatch, failing):
    """A network disk reports that it is full only at a sync. Those whose numbers are in `failing` do."""
    count = iter(range(9))

    def sync(descriptor):
        if next(count) in failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)


@pytest.mark.parametrize(
    ("name", "content", "failing"),
    [("runs.csv", EARLIER * 2, 0), ("runs.csv", b"a", 0), ("runs.csv", b"a", 1), ("new.csv", b"a", 0)],
    ids=["appending", "copying", "replacing", "creating"],
)
def test_a_full_disk_leaves_the_folder_as_it_was(path, monkeypatch, name, content, failing):
    fill_disk(monkeypatch, [failing])
    with pytest.raises(InvalidInput, match=r"No space left.*Nothing was written"):
        write_file(path.with_name(name), content)
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == {path: EARLIER}


def test_a_disk_that_stays_full_leaves_the_old_content(path, monkeypatch):
    fill_disk(monkeypatch, [1, 2])
    with pytest.raises(InvalidInput, match="Nothing was written"):
        write_file(path, b"a")
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == {path: EARLIER}


def refuse(number):
    def call(*arguments, **keywords):
        raise OSError(number, os.strerror(number))

    return call


@CHANGES
@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_flock_is_written_to(path, monkeypatch, content, number):
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse(number))
    write_file(path, content, expected=EARLIER)
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == {path: content}


def test_a_file_system_without_hard_links_is_written_to(path, monkeypatch):
    monkeypatch.setattr(os, "link", refuse(errno.EPERM))
    path.chmod(0o640)
    mode = path.stat().st_mode
    write_file(path, b"a", expected=EARLIER)
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == {path: b"a"}
    assert path.stat().st_mode == mode


@CHANGES
def test_the_file_is_whole_between_any_two_calls_of_a_write(path, content):
    """A kill leaves the file as another program sees it at that moment."""
    seen = set()

    def look(frame, event, argument):
        if event == "c_return":
            with suppress(PermissionError):  # Windows
                seen.add(path.read_bytes())

    sys.setprofile(look)
    try:
        write_file(path, content)
    finally:
        sys.setprofile(None)
    assert seen == {EARLIER, content}


@pytest.mark.parametrize("syncs", [0, 1])
def test_a_write_that_is_killed_leaves_the_old_file_and_hinders_no_later_one(path, syncs):
    program = (
        "import os, pathlib, sys; from nextbest.support.files import write_file;"
        f"left = iter(range({syncs}, -1, -1)); os.fsync = lambda _: next(left) or os._exit(9);"
        "write_file(pathlib.Path(sys.argv[1]), b'a' * 200)"
    )
    assert subprocess.run([sys.executable, "-c", program, path], capture_output=True).returncode == 9
    assert path.read_bytes() == EARLIER
    write_file(path, b"b", expected=EARLIER)
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == {path: b"b"}


def test_a_lock_that_is_never_released_is_named(path, monkeypatch):
    monkeypatch.setattr(files, "LOCK_TIMEOUT", 0.01)
    lock = path.with_name(".runs.csv.nextbest-lock")
    with SoftFileLock(lock), ThreadPoolExecutor() as threads:
        error = threads.submit(write_file, path, b"a").exception()
    assert f"delete {lock}" in str(error)


def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    if not hasattr(os, "mkfifo"):
        pytest.skip("Windows has no pipes in folders")
    os.mkfifo(pipe := tmp_path / "runs.csv")
    with pytest.raises(InvalidInput, match="not a file"):
        write_file(pipe, b"a")
    assert pipe.is_fifo()


def test_a_write_that_stops_halfway_is_undone(path):
    pytest.importorskip("resource")
    program = (
        "import pathlib, resource, sys; from nextbest.support.files import write_file;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100));"
        "write_file(pathlib.Path(sys.argv[1]), b'a' * 200)"
    )
    finished = subprocess.run([sys.executable, "-B", "-c", program, path], capture_output=True, text=True)
    assert "Nothing was written" in finished.stderr
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == {path: EARLIER}


def test_of_two_changes_to_one_version_the_second_is_refused(path, monkeypatch):
    # Without the lock, both would have read the file by the time that they meet here.
    meeting, change = threading.Barrier(2), files._change

    def change_together(*arguments):
        with pytest.raises(threading.BrokenBarrierError):
            meeting.wait(0.3)
        change(*arguments)

    monkeypatch.setattr(files, "_change", change_together)
    with ThreadPoolExecutor(2) as threads:
        rows = {
            threads.submit(write_file, path, EARLIER + row, expected=EARLIER): row for row in (b"a", b"b")
        }
    first, second = sorted(rows, key=lambda future: bool(future.exception()))
    assert path.read_bytes() == EARLIER + rows[first]
    assert "has changed" in str(second.exception())
