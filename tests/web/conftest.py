import re
import shutil
import socket
import threading
from contextlib import ExitStack, closing
from functools import cache
from itertools import count

import httpx
import pytest
import uvicorn

from nextbest.studyfile import StudyFile
from nextbest.web import create_app

TOKEN = "open-sesame"
PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}
# Emulating a GPU would be much of Chromium's work.
LAUNCH = {"chromium": {"args": ["--disable-gpu"]}, "firefox": {"channel": "moz-firefox"}}
# The page's timers run ten times as fast. A test may set `network` to a function that is given the next
# request to the API, to delay or lose it. Models are dear, so a part is drawn only if it is inside `lazy`.
INSTRUMENTS = """{
  const [wait, send] = [window.setTimeout, window.fetch];
  window.setTimeout = (action, delay, ...others) => wait(action, delay / 10, ...others);
  const select = document.querySelectorAll;
  document.querySelectorAll = (what) =>
    select.call(document, what === "[data-lazy]" ? `:is(${window.lazy}, ${window.lazy} *)${what}` : what);
  window.fetch = (path, options) => {
    const [network, request] = [window.network, () => send(path, options)];
    if (!network || !path.startsWith("api/")) return request();
    window.network = null;
    return network(request);
  };
}"""


class Server:
    """Serves a study on a free loopback port. A `restart` keeps the port, and nothing that was in memory."""

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        # As in `serve`: without it, each reply waits 40 ms.
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        config = uvicorn.Config(self.serve, interface="asgi3", lifespan="off", log_config=None, ws="none")
        self.server = uvicorn.Server(config)
        self.thread = threading.Thread(target=self.server.run, args=([self.listener],))
        self.thread.start()

    def open(self, study, **options):
        self.study, self.options = study, options
        self.restart()

    def restart(self, token=TOKEN):
        self.app = create_app(self.study, token, **self.options)

    async def serve(self, scope, receive, send):
        await self.app(scope, receive, send)

    def close(self):
        self.server.should_exit = True
        self.thread.join()
        self.listener.close()


@pytest.fixture(scope="module")
def servers():
    """`servers(number)` is a server that the tests of a module share, since one takes 0.2 s to stop."""
    with ExitStack() as stack:
        yield cache(lambda number: stack.enter_context(closing(Server())))


@pytest.fixture
def connect(servers):
    """`connect(study, **options)` serves a study, and gives its client."""
    unused = map(servers, count())
    with ExitStack() as stack:

        def connect(study, **options):
            server = next(unused)
            server.open(study, **options)
            client = httpx.Client(
                base_url=server.address,
                headers={"Authorization": f"Bearer {TOKEN}"},
                timeout=60,
                trust_env=False,
                verify=False,  # plain HTTP: this only saves loading certificates
            )
            return stack.enter_context(client)

        yield connect


@pytest.fixture(scope="module")
def windows():
    """`windows(name, number)` is a window of a browser. Playwright drives a stock Firefox by WebDriver BiDi.

    Its event loop would disturb other tests, so it lasts for a module and not for the session.
    """
    from playwright.sync_api import Error, expect, sync_playwright

    @cache
    def launched(name):
        path = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
        if path is None:
            pytest.skip(f"There is no {name} on PATH, so the web page is not tested in it.")
        return getattr(playwright, name).launch(executable_path=path, **LAUNCH[name])

    @cache
    def window(name, number):
        try:
            context = launched(name).new_context()
        except Error as error:
            if "unknown command" not in error.message:
                raise
            pytest.skip(f"This Playwright is too new for {name}. Install the one in pyproject.toml.")
        context.set_default_timeout(15_000)
        context.add_init_script(INSTRUMENTS)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on(
            "console",
            lambda line: re.search("Content.Security|duplicate ids", line.text) and faults.append(line),
        )
        page.server, page.faults = server, faults
        return page

    expect.set_options(timeout=15_000)
    with closing(Server()) as server, sync_playwright() as playwright:
        yield window


@pytest.fixture
def browser():
    return "chromium"


@pytest.fixture
def visit(windows, browser, caplog):
    """`visit(study, **options)` opens a study's link. The page must raise nothing and ask no other server.

    `visit()` opens the same link in a second window.
    """
    pages = {0: windows(browser, 0)}

    def visit(study=None, size=(1100, 420), **options):
        page = pages[0] if study is not None else pages.setdefault(1, windows(browser, 1))
        if study is not None:
            page.server.open(study, **options)
        page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
        page.bring_to_front()
        page.mouse.move(0, 0)
        page.goto(f"{page.server.address}/#token={TOKEN}")
        page.wait_for_selector("#title")
        return page

    yield visit
    fetched, faults = [], []
    for page in pages.values():
        fetched += page.evaluate("performance.getEntriesByType('resource').map((each) => each.toJSON())")
        page.goto("about:blank")
        faults, page.faults[:] = faults + page.faults, []
    assert not faults
    for each in fetched:
        assert each["name"].startswith((page.server.address, "data:")) and TOKEN not in each["name"]
        assert each["responseStatus"] < 500
    assert not [record for record in caplog.get_records("call") if record.exc_info]


@pytest.fixture
def sheet(tmp_path):
    """`sheet(text, keys)` writes runs.csv, and gives its study file."""

    def sheet(text, keys='maximize = "yield"'):
        (tmp_path / "runs.csv").write_bytes(text.encode())
        (tmp_path / "runs.toml").write_text(
            f'sheet = "runs.csv"\n{keys}\nparameters.heat = {{low = 20, high = 80}}'
        )
        return StudyFile(tmp_path / "runs.toml")

    return sheet
