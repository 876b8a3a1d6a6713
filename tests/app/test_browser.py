"""The page, driven through headless Chromium. One server and one browser serve every test."""

import http.client
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from bide.app.examples import EXAMPLES
from bide.app.guard import UPLOAD_LIMIT
from bide.app.server import listen, server_for
from bide.cli import main

PATIENCE = 240_000  # milliseconds; a first answer may have to compile
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def port():
    with listen(None) as listener:
        server = server_for(None)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        yield listener.getsockname()[1]
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def new_tab(browser, port):
    """No tab may ask for anything from elsewhere, break the content policy, or raise an error."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(PATIENCE)
    requests, errors = [], []

    def opened():
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("websocket", lambda socket: requests.append(socket.url))
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.goto(f"http://127.0.0.1:{port}/")
        page.wait_for_selector("#browse")
        return page

    yield opened
    context.close()
    own = (f"http://127.0.0.1:{port}/", f"ws://127.0.0.1:{port}/", "data:")
    assert requests
    assert [url for url in requests if not url.startswith(own)] == []
    assert errors == []


def settle(page):
    page.wait_for_selector("body:not(.waiting)")


def upload(page, name, content):
    page.set_input_files("#chooser", {"name": name, "mimeType": "text/csv", "buffer": content})
    settle(page)


def enter(page, option, text):
    page.fill(f"#option-{option}", text)
    page.press(f"#option-{option}", "Enter")
    settle(page)


def download(page, link):
    with page.expect_download() as started:
        page.click(link)
    return Path(started.value.path()).read_bytes()


def example(job):
    return next(example for example in EXAMPLES if example.job == job)


def commands_answer(page, *more):
    result = CliRunner().invoke(main, [*shlex.split(page.inner_text("#command"))[1:], *more])
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.split())


@pytest.mark.parametrize(
    ("job", "option", "text", "output"),
    [
        ("track", "switch_cost", "3", "--changes"),
        ("backtest", "switch_cost", "70", "--out"),
        ("stop", "lift", "3%", "--out"),
        ("choose", "lift", "30%", "--out"),
        ("plan", "lift", "3%", None),
    ],
)
def test_each_job_gives_the_commands_answer(new_tab, tmp_path, monkeypatch, job, option, text, output):
    page, file = new_tab(), example(job).path
    monkeypatch.chdir(tmp_path)
    if file:
        shutil.copy(file, tmp_path)
        upload(page, file.name, file.read_bytes())
        page.select_option("#job", job)
    else:
        page.click(f"#example-{EXAMPLES.index(example(job))}")
    settle(page)
    if job == "track":
        enter(page, "current", "8")
        assert "(found by bide)" in page.inner_text("#option-time")
    enter(page, option, text)

    assert "--" not in page.inner_text(".verdict")
    assert page.inner_text("#command").startswith(f"bide {job} ")
    assert f"--{option.replace('_', '-')} {text}" in page.inner_text("#command")
    assert " ".join(page.inner_text("#headline").split()) in commands_answer(page)
    assert page.locator(".plot img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    if output:
        commands_answer(page, output, "out.csv")
        assert download(page, "#changes") == Path("out.csv").read_bytes()
    assert f"bide {job} " in download(page, "#report").decode()


def test_the_keyboard_moves_a_slider_picks_a_point_zooms_and_copies(new_tab):
    page = new_tab()
    for key in ("Tab", "Tab", "Enter"):  # past "Choose a file", to the first example
        page.keyboard.press(key)
    settle(page)
    expect(page.locator("#headline")).to_be_focused()
    for _ in range(20):  # a quarter of the slider, and faster than answers come
        page.press("#slider-switch_cost", "ArrowRight")
    settle(page)
    assert page.input_value("#option-switch_cost") == "20"
    assert "--switch-cost 20 " in page.inner_text("#command")

    page.press("#point-1", "Enter")
    settle(page)
    expect(page.locator("#point-1")).to_be_focused()
    assert page.inner_text("#point").endswith(f"costs {page.input_value('#option-switch_cost')}.")

    def width():
        return page.locator(".plot").evaluate(
            "plot => JSON.parse(plot.dataset.limits).reduce((a, b) => b - a)"
        )

    before = width()
    page.press("#zoom-in", "Enter")
    settle(page)
    assert width() == pytest.approx(before / 2, rel=0.05)

    page.press("#copy-python", "Enter")
    expect(page.locator("#copy-python")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == page.inner_text("#python")


def test_a_question_is_answered_with_a_button(new_tab):
    page = new_tab()
    rows = [f"{1 + row // 12:02}/{1 + row % 12:02}/2024,{100 + row * 7 % 11}" for row in range(0, 144, 13)]
    upload(page, "unclear.csv", "\n".join(["day,price", "01/02/2023,100", *rows]).encode())
    assert page.inner_text("#headline") == "One question first"
    page.click(".verdict .row button")
    settle(page)
    assert "--dates" in page.inner_text("#command")


def test_groups_are_sorted_found_and_plotted_and_their_text_stays_text(new_tab):
    page, marked = new_tab(), "<i id=marked>$x$</i>"
    keys = [marked, *(f"k{key:02}" for key in range(20))]
    rows = [
        f"2024-01-{day:02},{key},{100 * (at + 1) + day * 7 % 11}"
        for at, key in enumerate(keys)
        for day in range(1, 29)
    ]
    upload(page, "<i id=marked>.csv", "\n".join(["day,<i id=marked>sku,<i id=marked>units", *rows]).encode())
    assert "<i id=marked>.csv" in page.inner_text("#read")
    assert page.inner_text("#place").startswith("1 to 12 of 21")
    assert page.inner_text("#row-0") in page.inner_text("#plotted")
    page.click("#sort-0")
    expect(page.locator("#row-0")).to_have_text("k19")
    page.click("#row-1")
    expect(page.locator("#plotted")).to_contain_text("k18")
    page.fill("#find", "$X$")
    expect(page.locator("#row-0")).to_have_text(marked)
    page.click("#row-0")
    expect(page.locator("#plotted")).to_contain_text(marked)
    page.wait_for_selector("#point-0")
    assert page.locator("#marked").count() == 0


def test_tabs_share_no_files_and_a_closed_tabs_are_removed(new_tab, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    first = new_tab()
    upload(first, "private.csv", example("track").path.read_bytes())
    assert len(list(tmp_path.rglob("private.csv"))) == 1
    second = new_tab()
    second.evaluate("act('receive', 'other.csv')")
    settle(second)
    assert "private" not in second.content()
    assert "empty" in second.inner_text("#problem")
    first.close()
    second.close()
    deadline = time.monotonic() + 30
    while any(tmp_path.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert list(tmp_path.iterdir()) == []


def test_a_large_file_is_refused_before_it_is_sent(new_tab, tmp_path):
    with open(large := tmp_path / "large.csv", "wb") as file:
        file.truncate(UPLOAD_LIMIT + 1)
    page = new_tab()
    page.set_input_files("#chooser", large)
    expect(page.locator("#alert")).to_contain_text("up to 200 MB")


def reply(port, method, path, headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(method, path, headers={name: text.format(port) for name, text in headers.items()})
        return connection.getresponse()
    finally:
        connection.close()


OWN = {"Origin": "http://127.0.0.1:{}"}


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "/", {}, 200),
        ("GET", "/", {"Host": "localhost:{}"}, 200),
        ("GET", "/", {"Host": "other.example:{}"}, 403),
        ("GET", "/", {"Origin": "http://other.example"}, 403),
        ("GET", "/", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ("GET", "/static/page.js", {"Sec-Fetch-Site": "same-site"}, 403),
        ("POST", "/upload/unknown", {}, 403),
        ("POST", "/upload/unknown", {"Origin": "http://127.0.0.1:1"}, 403),
        ("POST", "/upload/unknown", OWN, 404),
        ("POST", "/upload/unknown", OWN | {"Content-Length": str(UPLOAD_LIMIT + 1)}, 413),
        ("POST", "/upload/unknown", OWN | {"Transfer-Encoding": "chunked"}, 411),
    ],
)
def test_only_the_pages_own_requests_are_answered(port, method, path, headers, status):
    response = reply(port, method, path, headers)
    assert response.status == status
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]


@pytest.mark.parametrize("origin", [None, "null", "http://other.example"])
def test_another_sites_websocket_is_refused(port, origin):
    with (
        pytest.raises(InvalidStatus, match="403"),
        connect(f"ws://127.0.0.1:{port}/websocket/", origin=origin, proxy=None),
    ):
        pass


def test_it_listens_on_loopback_and_says_when_its_port_is_busy():
    with listen(None) as taken:
        address, port = taken.getsockname()
        result = CliRunner().invoke(main, ["app", "--port", str(port), "--no-browser"])
    assert address == "127.0.0.1"
    assert result.exit_code == 2
    assert f"Port {port} cannot be used: address already in use" in result.output


@pytest.mark.parametrize("ending", ["SIGHUP", "SIGTERM", "SIGINT"])
def test_however_the_server_is_ended_no_copy_is_left(browser, tmp_path, ending):
    def as_in_a_terminal():
        signal.signal(getattr(signal, ending), signal.SIG_DFL)

    command = [sys.executable, "-m", "bide", "app", "--no-browser", example("track").path]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=environment, preexec_fn=as_in_a_terminal
    ) as server:
        page = browser.new_page()
        try:
            page.goto(server.stdout.readline().split()[-1].decode())
            page.wait_for_selector("#headline", timeout=PATIENCE)
            assert list(tmp_path.rglob("*.csv"))
        finally:
            server.send_signal(getattr(signal, ending))
    page.close()
    assert not list(tmp_path.rglob("*.csv"))
