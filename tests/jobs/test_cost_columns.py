"""Costs and bounds from columns, and percentages among them. All the data is simulated."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bide

few = settings(max_examples=4, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32 - 1)
AS_READ = {"process_var": 1, "noise_var": 0}
SQUARED = {"switch_cost": "reprint", "error_cost": "wrong"}
LOPSIDED = {"switch_cost": "reprint", "over": "wrong", "under": "short", "move_cost": "carry"}
BOUNDED = {"min": "least", "max": "most"}
NAMED = [SQUARED, SQUARED | BOUNDED, LOPSIDED | BOUNDED | {"step": "pack"}, {"revisions": 0.1} | BOUNDED]


def products(seed, rows=40):
    """Three products, a hundred times apart in size, with their rows interleaved."""
    rng, parts = np.random.default_rng(seed), []
    for sku, size in zip("abc", (1, 100, 10_000), strict=True):
        units = size * (50 + np.cumsum(rng.normal(size=rows)) + rng.normal(size=rows))
        costs = {name: rng.uniform(0.5, 5) / size for name in ("wrong", "short", "carry")}
        costs |= {"reprint": rng.uniform(1, 20), "least": 47.0 * size, "most": 53.0 * size, "pack": size / 2}
        parts.append(pd.DataFrame({"sku": sku, "day": np.arange(rows), "units": units} | costs))
    return pd.concat(parts).sort_values("day", kind="stable").reset_index(drop=True)


def track(frame, job=bide.track, **options):
    return job(frame, **{"by": "sku", "time": "day", "value": "units", "model": "level"} | options)


@pytest.mark.parametrize("job", [bide.track, bide.backtest])
@pytest.mark.parametrize("named", NAMED)
@few
@given(seeds)
def test_one_run_with_columns_is_a_run_for_each_group_with_numbers(job, named, seed):
    frame = products(seed)
    together = track(frame, job, **named)
    for sku, own in frame.groupby("sku"):
        numbers = {option: own[name].iloc[0] if name in own else name for option, name in named.items()}
        ours, alone = together[together.sku == sku], track(own, job, **numbers)
        if job is bide.backtest:  # the smoother has one setting for all the groups
            ours, alone = (rules[rules.rule != "hindsight smoother"] for rules in (ours, alone))
        pd.testing.assert_frame_equal(ours.reset_index(drop=True), alone.reset_index(drop=True))


@pytest.mark.parametrize("job", [bide.track, bide.backtest])
@pytest.mark.parametrize("price", [{"switch_cost": 3}, {"revisions": 0.1}])
@few
@given(seeds, st.sampled_from([2.0**-3, 2.0**10, 2.0**30]))
def test_with_a_percentage_the_units_do_not_matter(job, price, seed, factor):
    frame = products(seed)
    one, other = (
        track(frame.assign(units=frame.units * k), job, error_cost="2@3%", **price) for k in (1, factor)
    )
    if job is bide.track:
        assert_array_equal(one.revised, other.revised)
        assert_allclose(one.held * factor, other.held, rtol=1e-6)
    else:
        assert_allclose(one.total, other.total, rtol=1e-6)


@few
@given(seeds, st.sampled_from([2.0**-10, 2.0**20]))
def test_with_columns_the_units_do_not_matter(seed, k):
    frame = products(seed)
    scaled = frame.assign(**{name: frame[name] * k for name in ("units", "least", "most", "pack")})
    one, other = (track(x, switch_cost="reprint", error_cost="2@pack", **BOUNDED) for x in (frame, scaled))
    assert_allclose(one.held * k, other.held, rtol=1e-6)


@few
@given(seeds)
def test_each_row_has_the_band_of_its_own_costs_and_level(seed):
    rng = np.random.default_rng(seed)
    y, cost = 100 + np.cumsum(rng.normal(size=12)), rng.choice([1.0, 9.0, 40.0], 12)
    frame = pd.DataFrame({"day": range(12), "units": y, "reprint": cost})
    out = bide.track(frame, switch_cost="reprint", error_cost="5@2%", **AS_READ)
    bands = [
        bide.Band(1.0, k, 5 / (0.02 * level) ** 2, 1).half_width for k, level in zip(cost, y, strict=True)
    ]
    assert_allclose(out.half_width[1:], bands[1:], rtol=1e-3)


@few
@given(seeds, st.integers(1, 39))
def test_a_change_applies_from_its_row_on(seed, day):
    frame = products(seed)
    later = frame.day >= day
    changed = frame.assign(reprint=frame.reprint.mask(later, 1e12))
    before, after = (track(x, **SQUARED) for x in (frame, changed))
    pd.testing.assert_frame_equal(before[~later], after[~later])
    assert not after.revised[later].any()
    capped = frame.assign(most=frame.most.mask(later, frame.least))
    assert_array_equal(track(capped, **SQUARED, **BOUNDED).held[later], frame.least[later])


def test_a_backtest_charges_each_row_its_own_costs():
    rng = np.random.default_rng(0)
    y, fee, wrong = 50 + np.cumsum(rng.normal(size=60)), rng.uniform(1, 9, 60), rng.uniform(1, 3, 60)
    frame = pd.DataFrame({"day": range(60), "units": y, "reprint": fee, "wrong": wrong})
    ours = bide.track(frame, train=20, **SQUARED, **AS_READ)
    score = bide.backtest(frame, train=20, **SQUARED, **AS_READ).set_index("rule").loc["bide"]
    held = ours.held.to_numpy()
    assert score.revision_cost == pytest.approx(sum(fee[t] for t in range(20, 60) if held[t] != held[t - 1]))
    assert score.error_cost == pytest.approx(sum(wrong[t] * (held[t] - y[t + 1]) ** 2 for t in range(20, 59)))


@pytest.mark.parametrize("whole_history", [True, False])
def test_nightly_runs_follow_the_columns(tmp_path, whole_history):
    frame = products(3)
    frame["reprint"] *= 1 + frame.day % 7
    options = {"switch_cost": "reprint", "error_cost": "wrong@2%", "train": 10, "summary": True}
    for first, stop in [(0, 15), (15, 16), (16, 40)]:
        rows = frame[frame.day.between(0 if whole_history else first, stop - 1)]
        last = track(rows, state=tmp_path / "s.json", **options)
    once = track(frame, **options)
    assert_allclose(last[["estimate", "switch_cost"]], once[["estimate", "switch_cost"]])
    assert_allclose(last[["keep_low", "keep_high"]], once[["keep_low", "keep_high"]])


def test_a_stream_goes_on_following_the_level():
    y = 20 * np.exp(np.cumsum(np.random.default_rng(1).normal(0.05, 0.05, 60)))
    options = {"switch_cost": 3, "error_cost": "1@5%", "model": "level", "train": 30}
    tracker = bide.track(y[:35], **options).tracker()
    assert_allclose([tracker.update(x).half_width for x in y[35:]], bide.track(y, **options).half_width[35:])


@pytest.mark.parametrize("written", [lambda x: x, lambda x: [f"{400 * share:.1f}%" for share in x]])
def test_of_a_share_a_percentage_is_points(written):
    frame = pl.DataFrame({"day": range(30), "rate": written(np.random.default_rng(2).uniform(0.2, 0.4, 30))})
    one, other = (
        bide.track(frame, value="rate", model="level", switch_cost=1, error_cost=cost, min=least)
        for cost, least in [("4@2%", "30%"), ("4@0.02", 0.3)]
    )
    assert one.equals(other)


def test_periods_with_no_lines_keep_the_last_cost():
    days = pd.to_datetime("2024-01-01") + pd.to_timedelta([0, 1, 1, 4, 5, 8, 9], "D")
    lines = pd.DataFrame({"day": days, "units": [3, 1, 4, 1, 5, 9, 2], "fee": [2, 2, 2, 7, 7, 7, 7]})
    daily = lines.groupby("day").agg({"units": "sum", "fee": "last"}).asfreq("D").reset_index()
    daily = daily.fillna({"units": 0}).ffill()
    ours = bide.track(lines, sum_per="1d", switch_cost="fee", **AS_READ)
    assert_allclose(ours.half_width, bide.track(daily, switch_cost="fee", **AS_READ).half_width)


def test_rows_with_no_reading_need_no_cost():
    frame = products(0)
    frame.loc[(frame.sku == "b") | (frame.day == 7), ["units", "reprint"]] = np.nan
    with pytest.warns(UserWarning, match="sku=b"):
        ours, filled = (track(x, **SQUARED) for x in (frame, frame.fillna({"reprint": 5})))
    assert_array_equal(ours.estimate, filled.estimate)


@pytest.mark.parametrize(
    ("options", "cell", "message"),
    [
        ({"switch_cost": "5%"}, None, "does not say of what"),
        ({"over": "5%", "under": 1}, None, "does not say of what"),
        ({"move_cost": "1%"}, None, "does not say of what"),
        ({"error_cost": "10%"}, None, "Only the error may be one"),
        ({"step": "5%"}, None, "units is not a share"),
        ({"min": 5, "max": 4}, None, "5 is above max=4"),
        ({"min": "most", "max": "least"}, None, "row 1, has a min of 53, above its max of 47"),
        ({"over": 1}, None, "go together"),
        ({"over": 1, "under": 2, "error_cost": 3}, None, "one or the other"),
        ({"move_cost": -1}, None, "0 or more"),
        ({"switch_cost": "reprnt"}, None, "takes a number or a column.*reprint"),
        ({"switch_cost": "reprint"}, -2, 'row 5, has -2 under "reprint", but switch_cost must be 0 or more'),
        ({"error_cost": "1@reprint"}, 0, "must be above 0"),
        ({"max": "reprint"}, np.nan, 'row 5, has nothing under "reprint", which gives max'),
        ({"switch_cost": "margin"}, None, "holds percentages"),
        ({"min": "margin"}, None, "units is not a share"),
    ],
)
def test_what_cannot_be_meant_is_refused(options, cell, message):
    frame = products(0).assign(margin="5%")
    if cell is not None:
        frame.loc[4, "reprint"] = cell
    with pytest.raises(bide.BideError, match=message):
        track(frame, **{"switch_cost": 1} | options)


def test_an_array_has_no_columns():
    with pytest.raises(bide.ModelError, match="no table"):
        bide.track([1.0, 2.0, 3.0], switch_cost="reprint")


def test_a_report_names_the_columns(run, tmp_path):
    products(0).to_csv(tmp_path / "products.csv", index=False)
    costs = "--switch-cost reprint --error-cost 4@10% --min least --model level"
    run(f"track {tmp_path}/products.csv --by sku --value units {costs} --report {tmp_path}/plan.html")
    page = (tmp_path / "plan.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("reprint", "Being off by 10% costs 4", "Cost of an error doubled"))


@few
@given(seeds, st.integers(1, 39), st.sampled_from(["pack", "least"]))
def test_a_changed_ladder_binds_at_once(seed, day, name):
    frame = products(seed)
    frame.loc[frame.day >= day, name] *= 1.03
    rungs = (track(frame, **NAMED[2]).held - frame.least) / frame.pack
    assert_allclose(rungs, rungs.round(), atol=1e-9)
