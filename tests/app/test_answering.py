"""The page's answers are the command's, however they were reached."""

import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from bide.app import answering, curve, dropped, recipes
from bide.app.answering import Answerer
from bide.app.form import SPECS, offered, written
from bide.app.screen import screen
from bide.app.tab import Tab
from bide.filtering.auto.learner import Auto
from bide.options.mentions import mentions, spelt
from bide.views.terminal import lines_of

NAME = "-it's $(my) data.csv"
RANDOM = np.random.default_rng(3)
DAYS = np.datetime64("2024-01-01") + np.arange(40)
SALES = pl.DataFrame(
    {
        "sku": np.repeat(["=1+1", "b", "c"], 40),
        "day": np.tile(DAYS, 3),
        "units sold": (100 + 3 * RANDOM.normal(size=(3, 40)).cumsum(1)).ravel().round(1),
        "shelf": 50.0,
    }
)
TESTS = pl.DataFrame(
    {
        "site": np.repeat(["x", "y"], 80),
        "day": np.tile(np.repeat(DAYS, 2), 2),
        "arm": ["1", "2"] * 80,
        "visitors": 1000,
        "orders": RANDOM.binomial(1000, [0.1, 0.11] * 80),
    }
)
SERIES = {"by": ["sku"], "value": "units sold", "switch_cost": 20, "error_cost": "4@2"}
ARMS = {
    "by": ["site"],
    "arm": "arm",
    "successes": ["orders"],
    "trials": "visitors",
    "lift": "3%",
    "horizon": "1y",
}
CASES = {
    "track": (SALES, SERIES | {"current": "shelf", "pool": False, "min": -5, "lines": "", "given": []}),
    "backtest": (SALES, SERIES | {"where": ["sku!=c"]}),
    "stop": (TESTS, ARMS | {"control": "1"}),
    "choose": (TESTS, ARMS),
    "plan": (TESTS, {"good": "12%", "bad": "8%", "safe": "10%", "trials": 200, "horizon": "180d"}),
}


class Desk:
    """A tab, without its browser."""

    def __init__(self):
        self.tab, self.answerer = Tab(), Answerer()

    def open(self, name, content):
        self.close()
        self.tab = Tab(dropped.Dropped(name, content))
        return self.answerer.answer(self.tab)

    def answer(self, job, options):
        """With just these options typed."""
        self.tab = Tab(self.tab.file, job).edit({"job": job, "options": options})
        return self.answerer.answer(self.tab)

    def curve(self, options):
        if traced := self.answerer.curve(self.answer("track", options)):
            traced.trace()
        return traced

    def close(self):
        if self.tab.file:
            self.tab.file.close()


@pytest.fixture
def desk():
    with closing(Desk()) as desk:
        yield desk


def drop(desk, frame, name=NAME):
    return desk.open(name, frame.write_csv().encode())


def line_of(answer):
    return answer.recipe(recipes.command).removeprefix("bide ")


@pytest.mark.parametrize("job", CASES)
def test_the_command_and_the_call_give_the_pages_answer(job, desk, run):
    frame, options = CASES[job]
    drop(desk, frame)
    frame.write_csv(NAME)
    answer = desk.answer(job, options)
    line = line_of(answer)
    assert run(f"{line} --json").stdout == answer.result.summary.write_ndjson()
    assert run(line).stdout.startswith("\n".join(lines_of(answer.verdict)))
    if saved := {"track": "--changes c.csv", "plan": ""}.get(job, "--out c.csv"):
        run(f"{line} {saved}")
        assert answer.table() == Path("c.csv").read_bytes()

    exec(answer.recipe(recipes.python), names := {})
    if job == "plan":
        assert vars(names["answer"]) == answer.result.figures
    else:
        expected = answer.result.rows()[0] if job == "backtest" else answer.result.summary
        assert_frame_equal(names["answer"], expected)


@pytest.mark.parametrize(
    ("job", "steps"),
    [
        (
            "track",
            [
                {"switch_cost": 3},
                {"error_cost": "4@2%"},
                {"error_cost": "shelf@2"},
                {"error_cost": "shelf@9"},
            ],
        ),
        ("track", [{"shared_cost": 50}, {"shared_cost": 5}, {"switch_cost": "shelf"}, {"train": 20}]),
        ("stop", [{"horizon": "20d"}, {"lift": "0.1%"}, {"by": [], "where": ["site=x"]}]),
        ("choose", [{"horizon": "20d"}, {"lift": "0.1%"}]),
    ],
)
def test_an_answer_does_not_depend_on_those_before_it(job, steps, desk):
    frame, options = CASES[job]
    drop(desk, frame)
    desk.answer(job, options)
    for step in steps:
        options = options | step
        with closing(Desk()) as fresh:
            drop(fresh, frame)
            ours, theirs = desk.answer(job, options), fresh.answer(job, options)
        assert (lines_of(ours.verdict), ours.verdict.read) == (lines_of(theirs.verdict), theirs.verdict.read)
        assert_frame_equal(ours.result.summary, theirs.result.summary, check_exact=True)


def test_a_change_of_cost_neither_reads_nor_fits_again(desk, monkeypatch):
    drop(desk, SALES)
    monkeypatch.setattr(dropped, "read", None)
    assert desk.answer("backtest", SERIES).verdict
    first = desk.answer("track", SERIES)
    monkeypatch.setattr(Auto, "start", None)
    second = desk.answer("track", SERIES | {"switch_cost": 2000})
    assert second.result.summary["revisions"].sum() < first.result.summary["revisions"].sum()


@pytest.mark.parametrize("job", ["track", "stop"])
def test_detail_that_is_left_until_asked_for_is_the_same(job, desk, monkeypatch):
    frame, options = CASES[job]
    drop(desk, frame)
    whole = desk.answer(job, options)
    monkeypatch.setattr(answering, "BLOCK_ROWS", 1)
    drop(desk, frame)
    answer = desk.answer(job, options)
    assert not answer.result.path
    for ours, theirs in zip(*(x.verdict.picture(1).chart.layers for x in (answer, whole)), strict=True):
        np.testing.assert_array_equal(ours.y, theirs.y)
    assert answer.table() == whole.table()


@pytest.mark.parametrize(
    ("job", "more"),
    [("track", {}), ("track", {"at_most": 1}), ("backtest", {}), ("stop", {}), ("choose", {})],
)
def test_a_group_that_is_picked_has_the_figures_of_its_row(job, more, desk):
    frame, options = CASES[job]
    drop(desk, frame)
    result = desk.answer(job, options | more).result
    key = result.keys.row(1, named=True)
    assert_frame_equal(result.only(1).summary, result.summary.filter(**key))
    picked = desk.tab.pick(1)
    assert next(iter(key.values())) in desk.answerer.verdict(picked).subject
    assert "Back to all" in screen(desk.answerer, picked, None, False)
    assert desk.answerer.verdict(picked).subject in desk.answerer.report(picked)


def test_groups_come_with_the_largest_saving_first_and_text_stays_text(desk):
    drop(desk, SALES)
    answer = desk.answer("track", SERIES | {"current": "shelf"})
    (listing,) = answer.verdict.listings
    assert answer.result.summary["saving"][listing.rows].is_sorted(descending=True)
    assert [row[0] for row in listing.cells(listing.rows)] == [["=1+1", "b", "c"][i] for i in listing.rows]
    assert b"\n'=1+1," in answer.table()


def test_groups_with_nothing_in_force_get_one_answer_everywhere(desk, run):
    drop(desk, SALES, "sales.csv")
    SALES.write_csv("sales.csv")
    answer = desk.answer("track", SERIES | {"switch_cost": 1})
    listed = pl.read_csv(answer.table())
    assert listed["to"].to_list() == answer.result.summary["estimate"].to_list()
    assert listed["from"].null_count() == 3
    assert run(f"{line_of(answer)} --changes c.csv").stdout.startswith(answer.verdict.action)
    assert Path("c.csv").read_bytes() == answer.table()


@pytest.mark.parametrize("cost", [0.01, 1000])
def test_a_value_to_publish_is_downloaded_with_no_from(cost, desk):
    drop(desk, SALES.filter(sku="b"))
    answer = desk.answer("track", {"value": "units sold", "switch_cost": cost})
    assert answer.verdict.action.startswith("Publish")
    estimate = answer.result.summary["estimate"][0]
    assert pl.read_csv(answer.table()).select("from", "to").rows() == [(None, pytest.approx(estimate))]


@pytest.mark.parametrize(
    ("message", "keywords", "words"),
    [
        ("Give --control.", "Give control.", "Give the setting “Which version is the one you have now?”."),
        (
            "Add --no-cumulative.",
            "Add cumulative=False.",
            "Add “no” for the setting “Are the rows running totals?”.",
        ),
        (
            "Add --time none now.",
            'Add time="none" now.',
            "Add “none” for the setting “Which column holds the date or time?” now.",
        ),
        ('It has "--time 3".', 'It has "--time 3".', 'It has "--time 3".'),
    ],
)
def test_each_face_spells_an_option_in_its_own_way(message, keywords, words):
    parts = mentions(message, SPECS["stop"])
    assert [spelt(parts, way) for way in ("flag", "keyword", "words")] == [message, keywords, words]


def test_the_report_names_the_file_and_not_its_copy(desk):
    drop(desk, SALES, "sales.csv")
    desk.answer("track", {"value": "units sold", "where": ["sku=b"], "switch_cost": 20})
    report = desk.answerer.report(desk.tab)
    assert "bide track sales.csv --" in report
    assert desk.tab.file.path.parent.name not in report


@pytest.mark.parametrize("lead", [0, 3])
def test_each_point_of_the_curve_is_a_replay_at_its_cost(lead, desk):
    drop(desk, SALES.filter(sku="b"))
    options = {"value": "units sold", "revisions": "12/y", "lead": (lead and f"{lead}d") or None}
    points = desk.curve(options).points
    assert len(points) > 3
    assert points[0].revisions > 10
    assert points[-1].revisions == 0
    readings = SALES.filter(sku="b")["units sold"]
    for point in points[::3]:
        result = desk.answer("track", options | {"switch_cost": point.cost, "revisions": None}).result
        held = result.path["held"]
        errors = [readings[t] - held[max(t - 1 - lead, 0)] for t in range(1, 40)]
        assert point.revisions == result.summary["revisions"][0]
        assert point.error == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert desk.curve(options | {"switch_cost": 3, "revisions": None}).points == points


def test_a_large_tables_curve_says_that_it_is_of_a_sample(desk, monkeypatch):
    monkeypatch.setattr(curve, "_MOST_ROWS", 80)
    drop(desk, SALES)
    assert "2 of the 3 series" in desk.curve(SERIES).whose
    assert desk.curve(SERIES | {"value": "nothing"}) is None


@pytest.mark.parametrize("name", ["state", "changes", "scheduler", "out", "report", "times"])
def test_no_option_reaches_a_file(name, desk, tmp_path):
    drop(desk, SALES)
    assert not any(name in offered(job) for job in SPECS)
    with pytest.raises(KeyError):
        desk.answer("track", SERIES | {name: str(tmp_path / "x.json")})
    assert not list(tmp_path.iterdir())


@given(st.lists(st.sampled_from([*"/\\.-\0\na ", "..", "C:", "\ud800", "\u00e9" * 200])).map("".join))
def test_any_name_stays_in_the_private_folder(name):
    with closing(dropped.Dropped(name, b"y\n1\n")) as file:
        folder = Path(file._folder.name)
        assert [path.name for path in folder.iterdir()] == [file.name]
        assert not folder.stat().st_mode & 0o077
    assert not folder.exists()


def test_bad_input_is_a_problem_and_never_an_exception(desk):
    assert "no file yet" in desk.answer("track", SERIES).problem
    assert desk.open("a.csv", b"").problem == "a.csv is empty."
    drop(desk, SALES)
    for bad in (
        {"switch_cost": "-1"},
        {"switch_cost": "2,5"},
        {"sheet": "a"},
        {"train": "0"},
        {"by": ["no"]},
    ):
        assert desk.answer("track", SERIES | bad).problem
        assert "No answer yet" in screen(desk.answerer, desk.tab, None, False)
    assert desk.answer("track", SERIES).verdict


def test_guesses_have_an_answer_for_each_job(desk):
    arms = TESTS.filter(site="x").with_columns(pl.col("arm").replace({"1": "control", "2": "new"}))
    assert drop(desk, arms).job == "stop"
    for other in ("stop", "choose", "plan"):
        answer = desk.answer(other, {"lift": "7"})
        assert (answer.problem, answer.options["lift"]) == ("", "7%")
        assert "lift" not in [guess.name for guess in answer.verdict.guesses] != []


@given(st.integers(1, 10**7), st.integers(0, 99))
def test_an_amount_is_read_as_the_files_numbers_are(whole, cents):
    english = f"{whole:,}.{cents:02}"
    german = english.translate(str.maketrans(",.", ".,"))
    assert written("track", {"current": german}, {}, ",") == {"current": english.replace(",", "")}
    assert written("track", {"current": english}, {}, ".") == {"current": english}


@pytest.mark.skipif(not shutil.which("bash"), reason="needs a shell")
def test_any_name_reaches_the_command_and_the_call_unchanged(tmp_path):
    for name in ("None", "007", "a'b\"c\\", "$(echo x) `echo y`; !z", "\x1b[201~\n\u00e9'7"):
        options = written("stop", {"arm": name, "control": name}, {})
        line = recipes.command("stop", "a b.csv", options)
        assert line.isprintable()
        shell = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True, cwd=tmp_path)
        words = shell.stdout.decode().split("\0")[:-1]
        assert words == ["bide", "stop", "a b.csv", "--arm", name, "--control", name]
        call = recipes.python("stop", "a b.csv", options).replace("bide.stop", "(lambda _, **given: given)")
        exec(call, names := {})
        assert names["answer"] == {"arm": name, "control": name}
    assert recipes.command("track", "a.csv", {"by": ("a,b",)}).startswith("# --by takes no name with a comma")


@pytest.mark.parametrize("job", CASES)
def test_every_option_has_its_control(job, desk):
    frame, options = CASES[job]
    drop(desk, frame)
    desk.answer(job, options)
    html = screen(desk.answerer, desk.tab, None, False)
    assert all(f'id="option-{name}"' in html for name in offered(job))


SOLD = SALES.filter(sku="b").select("day", units=RANDOM.poisson(30, 40))
DOUBTFUL = {
    "running total": SOLD.with_columns(pl.col("units").cum_sum()),
    "serial number": SOLD.select("day", receipt=1001 + pl.int_range(40)),
    "far from the others": pl.concat([SOLD, SOLD[-1].with_columns(pl.col("day").dt.offset_by("1y"))]),
    "never has a 0": SOLD.sample(20, seed=1).sort("day"),
    "infinite": SOLD.with_columns(units=pl.when(pl.int_range(40) == 9).then(np.inf).otherwise("units")),
    "stock-out": SOLD.with_columns(pl.col("units") * (pl.int_range(40) < 36)),
}


@pytest.mark.parametrize("words", DOUBTFUL)
def test_each_choice_on_the_page_gives_the_commands_answer(words, desk, run):
    DOUBTFUL[words].write_csv(NAME)
    asked, start = drop(desk, DOUBTFUL[words]), desk.tab
    assert words in str(asked.problem)
    assert asked.choices
    for choice in asked.choices:
        desk.tab = start.edit({"job": "track", "options": choice.options})
        answer = desk.answerer.answer(desk.tab)
        assert run(f"{line_of(answer)} --json").stdout == answer.result.summary.write_ndjson()


def test_the_page_takes_a_table_of_forecasts(desk, run):
    desk.open("plan.csv", Path("plan.csv").read_bytes())
    answer = desk.answer("track", {"forecast": "forecast", "made": "made", "value": "sold"})
    assert run(f"{line_of(answer)} --json").stdout == answer.result.summary.write_ndjson()
    assert answer.result.summary["model"][0].startswith("your forecasts")
