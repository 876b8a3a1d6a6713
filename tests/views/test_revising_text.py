"""What `track`, `backtest` and `band` tell a manager. The data are simulated."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide._text import number, spelt_out, typed
from bide.views import what_if

PLAIN = re.compile(r"-?\d{1,3}(,\d{3})*(\.\d*[1-9])?")
EXPONENT = re.compile(r"\de[+-]?\d")
TRACK = "track walk.csv --time t --value x --noise-var 1 --process-var 1"
MAGNITUDES = st.builds(lambda x, power: x * 10.0**power, st.floats(-10, 10, width=16), st.integers(-99, 99))


def value_of(text):
    return float(text.replace(",", ""))


def walks(count, rows=30):
    x = 100 + np.random.default_rng(0).normal(size=(count, rows)).cumsum(axis=1)
    columns = {"sku": np.repeat(np.arange(count), rows), "t": np.tile(np.arange(rows), count)}
    return pl.DataFrame(columns | {"x": x.ravel(), "now": 100.0})


@settings(max_examples=200)
@given(MAGNITUDES, st.integers(1, 8))
def test_any_number_is_written_in_full_and_reads_back(value, digits):
    text = number(value, digits)
    assert PLAIN.fullmatch(text)
    assert value_of(text) == pytest.approx(value, rel=0.5001 * 10 ** (1 - digits), abs=0)
    assert not EXPONENT.search(spelt_out(f"variance {value:.5g} a step"))


@given(st.integers(1, 10**9), st.integers(-30, 5))
def test_an_input_comes_back_as_it_was_typed(figures, power):
    value = float(f"{figures}e{power}")
    assert value_of(typed(value)) == value


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_no_verdict_has_an_exponent(run, scale):
    walks(1).with_columns(pl.col("x") * scale).write_csv("walk.csv")
    costs = f"--switch-cost {3 * scale} --error-cost {scale}@{scale}"
    series = f"walk.csv --time t --value x --noise-var {scale**2} --process-var {scale**2} {costs}"
    for line in (f"track {series} --current 0", f"backtest {series}", f"band --variance {scale**2} {costs}"):
        assert not EXPONENT.search(run(line).stdout)


def test_costs_come_back_as_typed(run):
    walks(1).write_csv("walk.csv")
    for job in ("track", "backtest"):
        text = run(f"{TRACK.replace('track', job)} --switch-cost 12345.67 --error-cost 100@5000").stdout
        assert "A revision costs 12,345.67. Being off by 5,000 costs 100 for each period." in text


@pytest.mark.parametrize("gap", [0.5, 2.0, 2.4, 9.0])
def test_a_headline_gives_the_saving_and_just_the_costs_that_flip_it(run, answers, gap):
    walks(1).write_csv("walk.csv")
    line = f"{TRACK} --current {answers(f'{TRACK} --switch-cost 10')[0]['estimate'] + gap}"
    lead, (ours,) = run(f"{line} --switch-cost 10").stdout.split("\n")[0], answers(f"{line} --switch-cost 10")
    assert lead.startswith(ours["decision"].capitalize())
    assert value_of(re.search(r"about ([\d,.]*\d)", lead)[1]) == pytest.approx(abs(ours["saving"]), rel=5e-3)
    others = {"halving the cost of a revision": "5", "doubling the cost of a revision": "20"}
    others |= {
        "halving the cost of an error": "10 --error-cost 0.5",
        "doubling the cost of an error": "10 --error-cost 2",
    }
    for phrase, costs in others.items():
        flipped = answers(f"{line} --switch-cost {costs}")[0]["decision"] != ours["decision"]
        assert (phrase in lead) == flipped
    assert ("close call" in lead) == (2 <= gap < 3)


def test_a_catalogue_says_what_it_saves_and_how_its_count_moves(run, answers):
    walks(30).write_csv("walk.csv")
    line = f"{TRACK} --by sku --current now --switch-cost"
    ours, dearer, cheaper = (
        [row["saving"] for row in answers(f"{line} {cost}") if row["decision"] == "revise"]
        for cost in (40, 80, 20)
    )
    assert run(f"{line} 40").stdout.split("\n")[0] == (
        f"Revise {len(ours)} of 30 series and hold {30 - len(ours)} as of 29: that should save about "
        f"{sum(ours):,.0f} against keeping the old values for now, after paying for the "
        "revisions. The costs decide it: a series is revised where that saves more in errors than it costs. "
        f"The number to revise would be {len(dearer)} on "
        f"doubling the cost of a revision and {len(cheaper)} on halving the cost of a revision."
    )


def test_trying_other_costs_leaves_the_state_alone_and_json_does_not_try(run, monkeypatch):
    for rows in (20, 25, 30):
        walks(1).head(rows).write_csv("walk.csv")
        run(f"{TRACK} --switch-cost 3 --state text.json")
        with monkeypatch.context() as patch:
            patch.setattr(what_if, "tried", None)
            run(f"{TRACK} --switch-cost 3 --state plain.json --json")
        assert Path("text.json").read_bytes() == Path("plain.json").read_bytes()


def test_a_large_table_is_decided_once(run, monkeypatch):
    walks(2).write_csv("walk.csv")
    monkeypatch.setitem(what_if._MOST_ROWS, "track", 59)
    monkeypatch.setattr(what_if, "tried", None)
    assert "should save" in run(f"{TRACK} --by sku --current now --switch-cost 1").stdout


def test_as_of_is_the_last_row_with_an_outcome(run):
    walks(2).with_columns(x=pl.when(pl.col("t") < 26 + pl.col("sku")).then("x")).write_csv("walk.csv")
    assert " as of 26." in run(f"{TRACK} --by sku --switch-cost 1").stdout
    Path("rate.csv").write_text("t,won,tries\n1,3,10\n2,4,10\n3,5,10\n4,0,0\n")
    assert " as of 3." in run("track rate.csv --time t --successes won --trials tries --switch-cost 1").stdout
