"""The page, driven through headless Chromium. One server and one browser serve every test."""

import html
import http.client
import io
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

import numpy as np
import openpyxl
import polars as pl
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from bide.app import curve, sessions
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


def reveal(page, option):
    page.locator(f"#option-{option}").evaluate(
        "x => { while (x = x.closest('details:not([open])')) x.open = true }"
    )


def pick(page, control, words):
    reveal(page, control)
    page.select_option(f"#option-{control}", label=words)
    settle(page)


def ask(page, job):
    page.select_option("#job", f'"{job}"')
    settle(page)


def click(page, selector):
    page.click(selector)
    settle(page)


def enter(page, option, text):
    reveal(page, option)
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
    page, file = new_tab(), next(iter(example(job).paths), None)
    monkeypatch.chdir(tmp_path)
    if file:
        shutil.copy(file, tmp_path)
        upload(page, file.name, file.read_bytes())
        ask(page, job)
    else:
        page.click(f"#example-{EXAMPLES.index(example(job))}")
    settle(page)
    if job == "track":
        enter(page, "current", "8")
        assert "found by bide" in page.inner_text("#field-time")
    enter(page, option, text)

    assert "--" not in page.inner_text("#verdict") + page.inner_text("#reasons")
    assert page.inner_text("#command").startswith(f"bide {job} ")
    assert f"--{option.replace('_', '-')} {text}" in page.inner_text("#command")
    assert " ".join(page.inner_text("#headline").split()) in commands_answer(page)
    assert page.locator("#plot img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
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

    page.wait_for_selector("#curve:not(.stale)")
    page.press("#point-1", "Enter")
    settle(page)
    expect(page.locator("#point-1")).to_be_focused()
    assert page.inner_text("#point").endswith(f"costs {int(page.input_value('#option-switch_cost')):,}.")

    def width():
        return page.locator(".plot").evaluate(
            "plot => JSON.parse(plot.dataset.limits).reduce((a, b) => b - a)"
        )

    click(page, "#zoom-in")  # past the margins of the whole plot
    before = width()
    page.press("#zoom-in", "Enter")
    settle(page)
    assert width() == pytest.approx(before / 2, rel=0.05)

    page.press("#copy-python", "Enter")
    expect(page.locator("#copy-python")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == page.text_content("#python")


def test_a_question_is_answered_with_a_button(new_tab):
    page = new_tab()
    rows = [f"{1 + row // 12:02}/{1 + row % 12:02}/2024,{100 + row * 7 % 11}" for row in range(0, 144, 13)]
    upload(page, "unclear.csv", "\n".join(["day,price", "01/02/2023,100", *rows]).encode())
    assert page.inner_text("#headline") == "One question first"
    page.click("#choice-0")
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
    assert page.inner_text("#row-0 td") in page.inner_text("#plotted")
    page.click("#sort-0")
    expect(page.locator("#row-0 td").first).to_have_text("k19")
    page.click("#row-1")
    expect(page.locator("#plotted")).to_contain_text("k18")
    page.fill("#find", "$X$ ")
    expect(page.locator("#row-0 td").first).to_have_text(marked)
    page.click("#row-0")
    expect(page.locator("#plotted")).to_contain_text(marked)
    page.wait_for_selector("#point-0")
    assert page.locator("#marked").count() == 0


def test_tabs_share_no_files_and_a_closed_tabs_are_removed(new_tab, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sessions, "GRACE", 0.1)
    first = new_tab()
    upload(first, "private.csv", example("track").paths[0].read_bytes())
    assert len(list(tmp_path.rglob("private.csv"))) == 1
    second = new_tab()
    assert "private" not in second.content()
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
        connect(f"ws://127.0.0.1:{port}/socket/any", origin=origin, proxy=None),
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

    command = [sys.executable, "-m", "bide", "app", "--no-browser", example("track").paths[0]]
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


def walks(count=1, rows=60):
    rng = np.random.default_rng(0)
    day, sku = np.divmod(np.arange(rows * count), count)
    units = (1700 + rng.normal(0, 20, (rows, count)).cumsum(axis=0).ravel()).round()
    columns = {"day": np.datetime64("2024-01-01") + day, "sku": [f"s{i:02}" for i in sku], "units": units}
    return pl.DataFrame(columns).with_columns(tonnes=pl.col("units") / 1000, now=1700.0)


def arms(names="AB", tests=1):
    rng, rows = np.random.default_rng(1), 28 * len(names) * tests
    day, rest = np.divmod(np.arange(rows), len(names) * tests)
    test, arm = np.divmod(rest, len(names))
    columns = {"test": [f"t{i}" for i in test], "day": np.datetime64("2024-01-01") + day}
    columns |= {
        "arm": [names[i] for i in arm],
        "visitors": 4000,
        "orders": rng.binomial(4000, 0.1 + 0.01 * arm),
    }
    return pl.DataFrame(
        columns | {"refunds": rng.poisson(100 + 34 * (arm == 1)), "clicks": rng.binomial(4000, 0.3, rows)}
    )


def opened(new_tab, frame):
    upload(page := new_tab(), "table.csv", frame.write_csv().encode())
    return page


def report(page):
    return html.unescape(download(page, "#report").decode())


def test_downloads_and_copies_wait_for_every_edit(new_tab, monkeypatch):
    page = opened(new_tab, walks(12))
    pick(page, "current", "now")
    quick = sessions.screen
    monkeypatch.setattr(sessions, "screen", lambda *given: time.sleep(0.3) or quick(*given))
    page.fill("#option-switch_cost", "1e9")
    page.fill("#option-error_cost", "3")
    assert download(page, "#changes").decode().splitlines() == ["sku,time,from,to,saving"]
    page.fill("#option-switch_cost", "7")
    page.click("#copy-command")
    expect(page.locator("#copy-command")).to_have_text("Copied")
    assert "--switch-cost 7 " in page.evaluate("navigator.clipboard.readText()")


def test_guards_and_filters_have_rows_and_the_report_says_all_that_the_screen_does(new_tab):
    page = opened(new_tab, arms("ABC"))
    pick(page, "control", "A")
    for row, (column, way) in {"guard": ("refunds", "rise"), "guard-2": ("clicks", "fall")}.items():
        pick(page, row, column)
        pick(page, f"{row}-way", f"may not {way} by more than")
        enter(page, f"{row}-value", "5")
    for row, (column, way, value) in {
        "where": ("test", "is", "t0"),
        "where-2": ("visitors", "is above", "9"),
    }.items():
        pick(page, row, column)
        pick(page, f"{row}-way", way)
        enter(page, f"{row}-value", value)
    command, text = page.inner_text("#command"), report(page)
    assert "--guard refunds:+5% --guard clicks:-5%" in command
    assert "--where test=t0 --where 'visitors>9'" in command
    ask(page, "choose")
    assert "--where test=t0 --where 'visitors>9'" in page.inner_text("#command")
    ask(page, "stop")
    assert "B: The guard that refunds may not rise by more than 5% is broken" in page.inner_text("#reasons")
    for said in page.locator("#reasons :is(p, li), .cause, #groups td").all_inner_texts():
        assert said in text


def test_guesses_are_marked_until_they_are_confirmed(new_tab):
    page = opened(new_tab, walks())
    assert "This rests on bide's guesses" in report(page)
    for box in ("option-switch_cost", "option-error_cost"):
        page.fill(f"#{box}", page.get_attribute(f"#{box}", "placeholder"))
        page.press(f"#{box}", "Enter")
    assert "bide's guess" not in report(page) + page.inner_text("#verdict")


def test_the_python_call_publishes_and_the_plot_shows_the_value_in_force(new_tab, tmp_path, monkeypatch):
    page = opened(new_tab, walks())
    monkeypatch.chdir(tmp_path)
    walks().write_csv("table.csv")
    exec(page.inner_text("#python"), names := {})
    decision, held = names["answer"]["decision", "held"].row(0)
    assert page.inner_text("#headline").startswith(f"{decision.capitalize()} units at {held:,.0f} ")
    enter(page, "current", "3000")
    svg = page.locator("#plot img").evaluate("image => atob(image.src.split(',')[1])")
    assert ">in force<" in svg
    assert ">3000<" in svg


def test_guesses_follow_the_reading_and_the_column_and_amounts_are_read_as_the_files(new_tab):
    page, plain = new_tab(), opened(new_tab, walks()["day", "units"])
    rows = (f"{day:%d.%m.%Y};{units / 1000:.3f}" for day, units in walks()["day", "units"].rows())
    upload(page, "table.csv", "\n".join(["day;units", *rows]).encode())
    page.locator("#choices button", has_text="thousand").click()
    for each, text in ((page, "1.600"), (plain, "1600")):
        enter(each, "current", text)
    assert page.inner_text("#headline") == plain.inner_text("#headline")
    enter(page, "switch_cost", "2,5")
    assert "--switch-cost 2.5" in page.inner_text("#command")
    enter(plain, "switch_cost", "2,5")
    assert "with a point for decimals" in plain.inner_text("#problem")

    page = opened(new_tab, walks())
    before = float(page.get_attribute("#at-error_cost", "placeholder"))
    pick(page, "value", "tonnes")
    assert float(page.get_attribute("#at-error_cost", "placeholder")) == before / 1000


def test_units_stand_in_the_box_and_the_verdict_and_a_second_measure_replaces_the_first(new_tab):
    page = opened(new_tab, arms())
    enter(page, "lift", "2")
    enter(page, "ship_cost", "90000")
    assert [page.inner_text(f"#field-{name} .unit") for name in ("lift", "ship_cost")] == ["%", "orders"]
    assert "within 2% either way" in page.inner_text("#reasons")
    assert page.inner_text(".cause").startswith("The cost of 90000 orders to adopt decides it")
    pick(page, "successes", "clicks")
    pick(page, "value", "refunds")
    assert "--value refunds" in page.inner_text("#command")
    assert "--successes" not in page.inner_text("#command")


def test_a_review_interval_still_revises_what_is_far_off(new_tab):
    page = opened(new_tab, walks(4).with_columns(now=100.0))
    assert page.inner_text("#headline").startswith("Publish these values for 4 series")
    assert pl.read_csv(download(page, "#changes"))["from"].null_count() == 4
    pick(page, "current", "now")
    enter(page, "review", "1y")
    assert page.inner_text("#headline").startswith("Revise all 4 series")


def test_what_is_typed_replaces_a_guess(new_tab):
    page = opened(new_tab, walks())
    for option, text in {"over": "1", "under": "4", "revisions": "12/y"}.items():
        enter(page, option, text)
    assert page.inner_text("#command").endswith("--revisions 12/y --over 1 --under 4")
    assert "cost" not in page.inner_text("#command")


def test_a_click_does_not_wait_for_the_curve(new_tab, monkeypatch):
    entered, released = threading.Event(), threading.Event()
    monkeypatch.setattr(curve.Curve, "trace", lambda _: (entered.set(), released.wait(60)))
    page = opened(new_tab, walks(3))
    assert entered.wait(60)
    click(page, "#row-1")
    assert page.inner_text("#subject b") == "sku=s01"
    assert opened(new_tab, walks()).inner_text("#headline").startswith("Publish")
    released.set()


def test_a_tab_outlives_a_reload_a_look_elsewhere_a_bad_file_and_another_question(new_tab):
    page = opened(new_tab, walks())
    enter(page, "current", "1500")
    enter(page, "switch_cost", "77")
    command = page.inner_text("#command")
    for upset in (
        page.reload,
        lambda: (page.goto("data:,"), page.go_back()),
        lambda: upload(page, "slides.pdf", b"%PDF-1.7\n1 0 obj\n<< /Length 3 >>\nstream\n\x00\x9c\xff\n"),
        lambda: [ask(page, job) for job in ("backtest", "plan", "stop", "track")],
    ):
        upset()
        settle(page)
        assert (page.inner_text("#command"), page.input_value("#option-switch_cost")) == (command, "77")


def test_answers_to_questions_outlive_later_edits(new_tab):
    page, cells = new_tab(), [f"{100 + row * 7 % 11},5" for row in range(40)]
    cells[5], cells[9], cells[20] = "k.A.", "-999", "-999"
    upload(page, "table.csv", "\n".join(["t;price", *(f"{t};{x}" for t, x in enumerate(cells))]).encode())
    for _ in range(2):
        assert page.inner_text("#headline") == "One question first"
        click(page, "#choice-0")
    enter(page, "switch_cost", "5")
    assert page.inner_text("#headline").startswith("Publish price")


def test_sheets_are_tested_as_arms(new_tab, tmp_path, monkeypatch):
    book, page = openpyxl.Workbook(), new_tab()
    book.remove(book.active)
    for arm, name in (("A", "Control"), ("B", "Experiment")):
        rows, sheet = arms().filter(arm=arm)["day", "visitors", "orders"], book.create_sheet(name)
        for row in (rows.columns, *rows.rows()):
            sheet.append(row)
    book.save(content := io.BytesIO())
    monkeypatch.chdir(tmp_path)
    Path("test.xlsx").write_bytes(content.getvalue())
    upload(page, "test.xlsx", content.getvalue())
    click(page, "#as-arms")
    assert page.inner_text("#headline").startswith("Adopt Experiment")
    assert page.inner_text("#headline") in commands_answer(page)
    assert "orders" in page.inner_text("#option-successes")


def test_one_test_of_many_has_its_own_verdict_and_report_and_a_way_back(new_tab):
    page = opened(new_tab, arms("ABC", 5))
    ask(page, "choose")
    whole = page.inner_text("#headline")
    page.fill("#find", "t3")
    expect(page.locator("#row-0 td").first).to_have_text("t3")
    click(page, "#row-0")
    assert page.inner_text("#headline").startswith("For the next day, send")
    assert "test=t3" in report(page)
    assert "t2" not in report(page).split("base64")[-1].split('">', 1)[1]
    click(page, "#back")
    assert page.inner_text("#headline") == whole


@pytest.mark.parametrize("width", [1280, 390])
def test_the_verdict_stays_in_view_while_a_cost_is_changed(new_tab, width):
    page = new_tab()
    page.set_viewport_size({"width": width, "height": 700})
    click(page, "#example-3")
    expect(page.locator("#headline")).to_be_in_viewport()
    enter(page, "run_cost", "100")
    for selector in ("#headline", "#option-run_cost"):
        expect(page.locator(selector)).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_second_table_is_joined_and_its_scorecard_is_drawn(new_tab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    users, orders = (
        Path(shutil.copy(path, tmp_path)) for path in next(x for x in EXAMPLES if x.paths[1:]).paths
    )
    page = new_tab()
    upload(page, users.name, users.read_bytes())
    ask(page, "stop")
    with page.expect_file_chooser() as choosing:
        page.click("#option-outcomes")
    choosing.value.set_files(orders)
    expect(page.locator("#command")).to_contain_text("--outcomes orders.csv")
    enter(page, "window", "7d")
    for control, words in {
        "guard": "refunds",
        "guard-over": "over orders",
        "guard-way": "is only reported",
    }.items():
        pick(page, control, words)
    assert page.inner_text("#command").endswith("--guard refunds/orders")
    assert page.inner_text("#headline") in commands_answer(page)
    assert page.locator("#scorecard svg").count() == 2
    assert download(page, "#report").count(b"<svg") == 2
    click(page, "#unjoin")
    assert "orders.csv" not in page.inner_text("main")
