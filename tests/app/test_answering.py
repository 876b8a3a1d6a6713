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

from bide import BideError
from bide.app import curve, dropped, loading, recipes
from bide.app.answering import Desk
from bide.app.controls import linked
from bide.app.form import SPECS, fields, filled
from bide.filtering.auto.learner import Auto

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


@pytest.fixture
def desk():
    with closing(Desk()) as desk:
        yield desk


def drop(desk, frame, name=NAME):
    return desk.open(name, frame.write_csv().encode())


@pytest.mark.parametrize("job", CASES)
def test_the_command_and_the_call_give_the_pages_answer(job, desk, run):
    frame, options = CASES[job]
    drop(desk, frame)
    frame.write_csv(NAME)
    answer = desk.answer(job, options)
    assert answer.problem is None
    line = desk.command().removeprefix("bide ")
    assert run(f"{line} --json").stdout == answer.result.summary.write_ndjson()
    saved = {"track": "--changes c.csv", "plan": ""}.get(job, "--out c.csv")
    printed = run(line).stdout.splitlines()
    assert printed[0] == answer.headline
    assert set(answer.reasons) <= set(printed)
    if saved:
        run(f"{line} {saved}")
        assert desk.changes() == Path("c.csv").read_bytes()
        assert answer.groups["#"].max() == answer.result.keys.height - 1
    exec(desk.python(), names := {})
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
        ("stop", [{"horizon": "20d"}, {"lift": "0.1%"}, {"by": None, "where": ["site=x"]}]),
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
        assert ours.problem is None
        assert (ours.headline, ours.read) == (theirs.headline, theirs.read)
        assert_frame_equal(ours.result.summary, theirs.result.summary, check_exact=True)


def test_a_change_of_cost_neither_reads_nor_fits_again(desk, monkeypatch):
    drop(desk, SALES)
    first = desk.answer("track", SERIES)
    monkeypatch.setattr(dropped, "read", None)
    assert desk.answer("backtest", SERIES).problem is None
    monkeypatch.setattr(Auto, "start", None)
    second = desk.answer("track", SERIES | {"switch_cost": 2000})
    assert second.result.summary["revisions"].sum() < first.result.summary["revisions"].sum()


def test_detail_that_is_left_until_asked_for_is_the_same(desk, monkeypatch):
    job, (frame, options) = "track", CASES["track"]
    drop(desk, frame)
    whole, changes = desk.answer(job, options).result, desk.changes()
    monkeypatch.setattr(loading, "BLOCK_ROWS", 1)
    answer = desk.answer(job, options)
    assert not answer.result.path
    rows = slice(*whole.data.starts[1:3])
    for name, column in whole.path.items():
        np.testing.assert_array_equal(answer.detailed(1).path[name][rows], column[rows])
    assert desk.changes() == changes


def test_groups_come_with_the_largest_saving_first_and_text_stays_text(desk):
    drop(desk, SALES)
    groups = desk.answer("track", SERIES | {"current": "shelf"}).groups
    assert groups["saving"].is_sorted(descending=True)
    assert groups["sku"].to_list() == [["=1+1", "b", "c"][number] for number in groups["#"]]
    assert b"\n'=1+1," in desk.changes()


def test_groups_with_nothing_in_force_get_one_answer_everywhere(desk, run):
    drop(desk, SALES, "sales.csv")
    SALES.write_csv("sales.csv")
    answer = desk.answer("track", SERIES | {"switch_cost": 1})
    listed = pl.read_csv(desk.changes())
    assert answer.headline.startswith("Publish")
    assert listed["to"].to_list() == pytest.approx(answer.groups["now"].to_list())
    assert listed["from"].null_count() == 3
    line = desk.command().removeprefix("bide ")
    assert run(f"{line} --changes c.csv").stdout.splitlines()[0] == answer.headline
    assert Path("c.csv").read_bytes() == desk.changes()


@pytest.mark.parametrize("cost", [0.01, 1000])
def test_a_value_to_publish_is_downloaded_with_no_from(cost, desk):
    drop(desk, SALES.filter(sku="b"))
    answer = desk.answer("track", {"value": "units sold", "switch_cost": cost})
    assert answer.headline.startswith("Publish")
    estimate = answer.result.summary["estimate"][0]
    assert pl.read_csv(desk.changes()).select("from", "to").rows() == [(None, pytest.approx(estimate))]


def test_a_message_has_the_controls_words_and_no_flags():
    shown = str(linked("To start from yours, give --current, or use --state.", fields("track")))
    assert "What value is in force now?" in shown
    assert "--" not in shown


def test_the_report_names_the_file_and_not_its_copy(desk):
    drop(desk, SALES, "sales.csv")
    desk.answer("track", {"value": "units sold", "where": ["sku=b"], "switch_cost": 20})
    report = desk.report()
    assert "bide track sales.csv --value" in report
    assert desk._file.path.parent.name not in report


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
        result = desk.answer("track", options | point.options).result
        held = result.path["held"]
        errors = [readings[t] - held[max(t - 1 - lead, 0)] for t in range(1, 40)]
        assert point.revisions == result.summary["revisions"][0]
        assert point.error == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert desk.curve(options | points[1].options).points is points


def test_a_large_tables_curve_says_that_it_is_of_a_sample(desk, monkeypatch):
    monkeypatch.setattr(curve, "_MOST_ROWS", 80)
    drop(desk, SALES)
    assert "2 of the 3 series" in desk.curve(SERIES).caption
    assert desk.curve(SERIES | {"value": "nothing"}) is None


@pytest.mark.parametrize("name", ["state", "changes", "scheduler", "out", "report", "times"])
def test_no_option_reaches_a_file(name, desk, tmp_path):
    drop(desk, SALES)
    assert name not in [field.name for job in SPECS for field in fields(job)]
    assert f'no option "{name}"' in desk.answer("track", SERIES | {name: str(tmp_path / "x.json")}).problem
    assert not list(tmp_path.iterdir())
    with pytest.raises(BideError, match="no answer"):
        desk.changes()


@given(st.lists(st.sampled_from([*"/\\.-\0\na ", "..", "C:", "\ud800", "\u00e9" * 200])).map("".join))
def test_any_name_stays_in_the_private_folder(name):
    with closing(dropped.Dropped(name, b"y\n1\n")) as file:
        folder = Path(file._folder.name)
        assert [path.name for path in folder.iterdir()] == [file.name]
        assert not folder.stat().st_mode & 0o077
    assert not folder.exists()


def test_bad_input_is_a_problem_and_never_an_exception(desk, tmp_path):
    assert "no file yet" in desk.answer("track", SERIES).problem
    assert desk.open("a.csv", b"").problem == "a.csv is empty."
    assert desk.suggestion is None
    assert "Could not open b.csv" in desk.open("b.csv", tmp_path / "gone").problem
    drop(desk, SALES)
    assert "no job" in desk.answer("learn", {}).problem
    for bad in (
        {"switch_cost": "-1"},
        {"switch_cost": [1, 2]},
        {"exact": "yes"},
        {"sheet": "a"},
        {"train": 0},
    ):
        assert desk.answer("track", SERIES | bad).problem
    assert desk.answer("track", SERIES).problem is None
    assert desk.read.columns == SALES.columns


def test_a_suggestion_has_an_answer_for_each_job(desk):
    drop(desk, TESTS.filter(site="x").with_columns(pl.col("arm").replace({"1": "control", "2": "new"})))
    assert desk.suggestion.job == "stop"
    for other in ("stop", "choose", "plan"):
        answer = desk.answer(other, desk.suggested(other) | {"lift": "7%"})
        assert (answer.problem, answer.options["lift"]) == (None, "7%")


@pytest.mark.skipif(not shutil.which("bash"), reason="needs a shell")
def test_any_name_reaches_the_command_and_the_call_unchanged(tmp_path):
    for name in ("None", "007", "a'b\"c\\", "$(echo x) `echo y`; !z", "\x1b[201~\n\u00e9'7"):
        options = filled("stop", {"arm": name, "control": name})
        line = recipes.command("stop", "a b.csv", options)
        assert line.isprintable()
        shell = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True, cwd=tmp_path)
        words = shell.stdout.decode().split("\0")[:-1]
        assert words == ["bide", "stop", "a b.csv", "--arm", name, "--control", name]
        call = recipes.python("stop", "a b.csv", options).replace("bide.stop", "(lambda _, **given: given)")
        exec(call, names := {})
        assert names["answer"] == {"arm": name, "control": name}
    assert recipes.command("track", "a.csv", {"by": ("a,b",)}).startswith("# --by takes no name with a comma")


def test_fields_follow_the_spec():
    form = {field.name: field for field in fields("track", ["a"], {"error_cost": "100@0.10", "over": "2nd"})}
    controls = {"value": "column", "by": "columns", "blank": "choice", "exact": "switch", "lead": "length"}
    assert {name: form[name].control for name in controls} == controls
    assert (form["by"].choices, form["log"].choices) == (("a", "none"), (True, False))
    assert form["error_cost"].slider.written(1234.5) == "1200@0.10"
    assert form["over"].slider is None


@pytest.mark.parametrize("job", CASES)
def test_both_ends_of_every_slider_can_be_written(job):
    for field in fields(job, [], CASES[job][1] | {"lift": "2%", "revisions": "12/y"}):
        if slider := field.slider:
            assert slider.low <= slider.value <= slider.high
            for end in (slider.low, slider.high):
                SPECS[job].options()[field.name].kind.parse(field.name, slider.written(end))
