import shutil
import socket
import threading
from contextlib import ExitStack

import httpx
import pytest
import uvicorn

from nextbest.web import create_app

TOKEN = "open-sesame"


@pytest.fixture
def connect():
    """`connect(study, **options)` serves a study on a free loopback port, and gives its client."""
    with ExitStack() as stack:

        def connect(study, **options):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            config = uvicorn.Config(create_app(study, TOKEN, **options), log_config=None, ws="none")
            server = uvicorn.Server(config)
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            client = httpx.Client(
                base_url=f"http://127.0.0.1:{listener.getsockname()[1]}",
                headers={"Authorization": f"Bearer {TOKEN}"},
                timeout=60,
                trust_env=False,
                verify=False,  # plain HTTP: this only saves loading certificates
            )
            return stack.enter_context(client)

        yield connect


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("There is no chromium on PATH, so the web page is not tested in a browser.")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, connect, caplog):
    """`visit(study, **options)` opens a study's link. The page must raise nothing and ask no other server."""
    context, faults = browser.new_context(viewport={"width": 1100, "height": 420}), []

    def visit(study, **options):
        address = str(connect(study, **options).base_url).rstrip("/")
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line))
        page.on("response", lambda response: response.status >= 500 and faults.append(response))

        def check(request):
            addresses = request.url.partition("#")[0] + request.headers.get("referer", "")
            if not request.url.startswith((address, "data:")) or TOKEN in addresses:
                faults.append(request)

        page.on("request", check)
        page.goto(f"{address}/#token={TOKEN}")
        page.wait_for_selector("#title")
        return page

    yield visit
    context.close()
    assert not faults
    assert not [record for record in caplog.get_records("call") if record.exc_info]
