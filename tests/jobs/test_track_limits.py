"""Bounds and reviews never lead to advice that contradicts itself. The data are simulated."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bide

LEVEL = {"value": "x", "time": "t", "noise_var": 1, "process_var": 1}
TRACK = "track x.csv --value x --time t --noise-var 1 --process-var 1"


def ramp(rows=45):
    return pl.DataFrame({"t": np.arange(rows), "x": 100 + 5.0 * np.arange(rows)})


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 999), st.sampled_from([2, 7, 100]), st.sampled_from([0, 1e6]))
def test_the_value_held_never_breaks_a_bound(seed, review, cost):
    low = np.random.default_rng(seed).uniform(50, 300, 15).repeat(3)
    frame = ramp().with_columns(low=low, high=low + 40)
    held = bide.track(frame, switch_cost=cost, min="low", max="high", review=review, **LEVEL)["held"]
    assert ((low <= held.to_numpy()) & (held.to_numpy() <= low + 40)).all()


@pytest.mark.parametrize("rows", [41, 45, 149])
def test_a_first_run_publishes_a_value_worth_keeping(tmp_path, rows):
    options = LEVEL | {"switch_cost": 1, "review": 10, "state": tmp_path / "s.json", "summary": True}
    first = bide.track(ramp(rows), **options).row(0, named=True)
    assert first["keep_low"] <= first["held"] <= first["keep_high"]
    assert bide.track(ramp(rows + 1), **options).row(0, named=True)["previous"] == first["held"]


def test_the_next_review_comes_when_it_was_said_to(run):
    texts = []
    for rows in (45, 47, 50, 51):
        ramp(rows).write_csv("x.csv")
        texts.append(run(f"{TRACK} --switch-cost 1 --review 10 --state s.json").stdout)
    assert [text.split()[0] for text in texts] == ["Publish", "Hold", "Hold", "Revise"]
    assert "no review is due at this row, and the next is 4 rows away" in texts[1]


@pytest.mark.parametrize("limit", [{"max": 31}, {"min": 400}, {"step": 4}])
def test_a_forced_revision_has_no_saving(run, limit):
    row = bide.track(ramp(), switch_cost=1e9, current=33, summary=True, **limit, **LEVEL).row(0, named=True)
    assert (row["decision"], row["saving"]) == ("revise", None)
    ramp().write_csv("x.csv")
    [(name, amount)] = limit.items()
    text = run(f"{TRACK} --switch-cost 1e9 --current 33 --{name} {amount}").stdout
    assert "33 is not an allowed value" in text
    assert "The best value to move to is" in text
    assert "expected to" not in text


def test_a_range_of_one_value_is_called_that(run):
    ramp().write_csv("x.csv")
    assert "of exactly 100 is worth keeping." in run(f"{TRACK} --switch-cost 1 --min 100 --max 100").stdout


def test_the_groups_with_an_outlier_are_named(run):
    x = 100 + np.random.default_rng(0).normal(size=60)
    groups = [ramp(60).with_columns(x=x, shop=pl.lit(name)) for name in ("east", "west")]
    groups[1][59, "x"] = 900.0
    pl.concat(groups).write_csv("x.csv")
    assert (
        "reading of west looks like" in run("track x.csv --value x --time t --by shop --switch-cost 5").stdout
    )


def test_no_rival_stays_above_a_cap_until_the_next_review():
    """The cap falls 100 below a steady series for the last 10 rows, so 9 readings meet it."""
    frame = ramp(60).with_columns(x=200.0, cap=pl.when(pl.col("t") < 50).then(300.0).otherwise(100.0))
    scores = bide.backtest(frame, switch_cost=1, max="cap", review=100, **LEVEL)
    assert scores["error_cost"].to_list() == pytest.approx([9 * 100**2] * len(scores))
