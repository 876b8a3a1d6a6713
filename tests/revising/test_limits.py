"""Bounds, a lead and reviews, against value iteration and plain arithmetic. All data are simulated."""

import json
import pickle

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import bide
from bide.cli import main

WALK = bide.LocalLevel(process_var=1, noise_var=0)


def walk(rows, seed=0):
    return np.random.default_rng(seed).normal(size=rows).cumsum()


def paid(y, held, switch_cost, lead=0):
    """The cost a row of values that first meet the reading `lead` + 1 rows on."""
    errors = y[lead + 1 :] - held[: -lead - 1]
    return np.mean(errors**2) + switch_cost * np.mean(np.diff(held) != 0)


def best_policy(levels, values, switch_cost, review=1):
    """By value iteration on a unit walk: which value to hold, for each level and value in force."""
    gaps = levels[:, None] - levels
    moves = np.exp(-(gaps**2) / (2 * review))
    moves /= moves.sum(axis=1, keepdims=True)
    loss = review * (levels[:, None] - values) ** 2
    V = np.zeros_like(loss)
    for _ in range(400):
        keep = loss + moves @ V
        V = np.minimum(keep, switch_cost + keep.min(axis=1, keepdims=True))
    return np.where(keep <= V, np.arange(len(values)), keep.argmin(axis=1)[:, None])


def least_held(y, switch_cost, review=1, rung=0.125):
    """What the best rule holds on a ladder without ends. It looks the same from every rung."""
    levels, values = np.arange(-240, 241) / 8, rung * np.arange(-(16 // rung), 16 // rung + 1)
    policy, middle = best_policy(levels, values, switch_cost, review), len(values) // 2
    held, now = np.empty(len(y)), 0
    for t, level in enumerate(y.tolist()):
        if t % review == 0:
            near = round(level / rung)
            row = 240 + round(8 * (level - near * rung))
            now = near + int(policy[row, min(max(now - near + middle, 0), 2 * middle)]) - middle
        held[t] = now * rung
    return held


@pytest.mark.parametrize(
    ("switch_cost", "terms"), [(10, {"lead": 3}), (40, {"review": 4}), (40, {"lead": 2, "review": 3})]
)
def test_timing_costs_what_value_iteration_does(switch_cost, terms):
    y, lead = walk(40_000), terms.get("lead", 0)
    ours = bide.track(y, switch_cost, model=WALK, **terms).held
    best = least_held(y, switch_cost, terms.get("review", 1))
    assert paid(y, ours, switch_cost, lead) == pytest.approx(paid(y, best, switch_cost, lead), rel=0.02)


def test_bounds_within_the_decision_come_nearer_the_optimum_than_clipping_does():
    """Walks from just inside a bound, charged only for the error that an allowed value could avoid."""
    y = 2 + np.random.default_rng(1).normal(size=(150, 400)).cumsum(axis=0)
    levels, values = np.arange(-240, 241) / 4, np.arange(25) / 4
    policy, now, best = best_policy(levels, values, 10), np.full(400, 8), np.empty_like(y)
    for t, level in enumerate(y):
        now = policy[np.round(4 * level).astype(int) + 240, now]
        best[t] = values[now]
    y[0] = best[0] = 2

    def regret(held):
        errors = (y - held) ** 2 - (y - y.clip(0, 6)) ** 2
        return errors.mean() + 10 * np.mean(np.diff(held, axis=0) != 0)

    ours = regret(bide.track(y, 10, model=WALK, min=0, max=6).held)
    clipped = regret(bide.track(y, 10, model=WALK).held.clip(0, 6))
    assert regret(best) < ours < clipped


@seed(16)
@settings(max_examples=60, deadline=None, database=None)
@given(
    st.integers(0, 999),
    st.floats(-8, 8),
    st.floats(0, 8),
    st.sampled_from([0, 0.01, 3, 500]),
    st.sampled_from([WALK, None]),
    st.sampled_from([{}, {"lead": 2}, {"review": 3}, {"lead": 400, "review": 2.5}]),
)
def test_nothing_beyond_the_bounds_is_published_or_kept(draw, lowest, span, switch_cost, model, timing):
    y = walk(60, draw) + np.tile([0, 3, -3], 20)
    y[draw % 50 + 1 :][:4] = np.nan
    out = bide.track(y, switch_cost, model=model, min=lowest, max=lowest + span, **timing)
    for values in (out.held, out.estimate, out.keep_low, out.keep_high):
        assert ((lowest <= values) & (values <= lowest + span)).all()
    assert ((out.keep_low <= out.estimate) & (out.estimate <= out.keep_high)).all()
    decided = np.isfinite(out.half_width)
    assert ((out.keep_low - 1e-9 <= out.held) & (out.held <= out.keep_high + 1e-9))[decided].all()
    assert (out.saving[out.revised] >= -1e-9).all()


@pytest.mark.parametrize("model", [WALK, None])
def test_limits_that_never_bind_change_nothing(model):
    y = 1000 + walk(200) + np.tile([0, 3, -3, 1], 50)  # far above the floor at zero
    free, bound = (bide.track(y, 5, model=model, **terms) for terms in ({}, {"min": -1e6, "review": 1}))
    for name in ("held", "keep_low", "keep_high", "saving"):
        np.testing.assert_allclose(getattr(bound, name), getattr(free, name), atol=1e-6)


def test_a_lead_aims_at_the_season_that_it_will_meet():
    y = np.tile([0.0, 10, 40, 20, 5, 30], 60) + np.random.default_rng(2).normal(0, 0.1, 360)
    held = bide.track(y, 0.01, lead=2).held
    np.testing.assert_allclose(held[200:-3], y[203:], atol=1)


def test_a_review_aims_at_the_mean_until_the_next():
    y = np.tile([0.0, 10, 40, 20, 5, 30], 60) + np.random.default_rng(2).normal(0, 0.1, 360)
    held = bide.track(y, 0.01, lead=1, review=3).held
    np.testing.assert_allclose(held[300:354:3], y[302:356].reshape(-1, 3).mean(axis=1), atol=1)


def test_only_reviews_revise_and_a_gap_delays_one():
    times = np.delete(np.arange(30.0), [10, 11])
    out = bide.track(walk(28), 0, model=WALK, times=times, review=5)
    assert times[out.revised].tolist() == [5, 12, 15, 20, 25]


@pytest.mark.parametrize(
    "terms", [{}, {"min": -1, "max": 2}, {"review": 6, "lead": 2}, {"step": 0.5, "move_cost": 1}]
)
def test_a_stream_decides_as_a_batch_does(terms):
    y, times, model = walk(80), 2.0 * np.arange(80), bide.LocalLevel(1, 1)
    batch = bide.track(y, 4, 3, model=model, times=times, **terms)
    fresh = bide.Tracker(model, 4, 3, period=2, **terms)
    resumed = bide.track(y[:41], 4, 3, model=model, times=times[:41], **terms).tracker()
    for tracker, start in ((fresh, 0), (resumed, 41)):
        rows = pickle.loads(pickle.dumps([tracker.update(reading) for reading in y[start:]]))
        for name in ("held", "half_width", "keep_low", "keep_high", "saving"):
            np.testing.assert_allclose([getattr(row, name) for row in rows], getattr(batch, name)[start:])
    assert np.isfinite(batch.saving[1:]).all()


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"over": 1}, "go together"),
        ({"over": 1, "under": 2, "error_cost": 3}, "one or the other"),
        ({"min": 2, "max": 1}, "above max"),
        ({"lead": -1}, "lead"),
        ({"step": 0}, "step"),
    ],
)
def test_a_tracker_refuses_terms_that_make_no_sense(terms, words):
    with pytest.raises(bide.ModelError, match=words):
        bide.Tracker(WALK, 1, **terms)


@pytest.mark.parametrize("name", ["move_cost", "min", "max", "step", "lead", "review"])
def test_a_joint_band_refuses_what_it_cannot_honour(name):
    model = bide.StateSpace(F=np.zeros((2, 2)), Q=np.eye(2), A=np.eye(2), R=np.eye(2))
    with pytest.raises(bide.ModelError, match=name):
        bide.Tracker(model, 1, **{name: 2})
    with pytest.raises(bide.ModelError, match=name):
        bide.track(np.ones((5, 2)), 1, model=model, **{name: 2})


@pytest.mark.parametrize("switch_cost", [2, 10])
def test_a_ladder_with_a_lead_costs_what_value_iteration_does(switch_cost):
    y = walk(20_000)
    ours = bide.track(y, switch_cost, model=WALK, step=2, lead=1).held
    assert (ours % 2 == 0).all()
    best = least_held(y, switch_cost, rung=2)
    assert paid(y, ours, switch_cost, 1) == pytest.approx(paid(y, best, switch_cost, 1), rel=0.02)


def band(*flags):
    return CliRunner().invoke(main, ["band", "--switch-cost", "10", "--json", *flags])


def test_band_gives_the_edges_that_track_settles_to():
    y = walk(6000) + np.random.default_rng(5).normal(size=6000)
    out = bide.track(y, 10, model=bide.LocalLevel(1, 1), over=1, under=9)
    level = bide.track(y, 10, model=bide.LocalLevel(1, 1)).estimate
    figures = json.loads(band("--variance=1", "--noise-var=1", "--over=1", "--under=9").stdout)
    for name, values in {
        "keep_low": out.keep_low,
        "keep_high": out.keep_high,
        "raise_to": out.estimate,
    }.items():
        assert figures[name] == pytest.approx(np.median((values - level)[1000:]), abs=0.2)


def test_band_reviews_are_longer_steps_and_a_move_cost_stops_short():
    plain = json.loads(band("--variance=2", "--step=3").stdout)
    reviewed = json.loads(band("--variance=2", "--step=0.5", "--review=3").stdout)
    assert reviewed["keep_high"] == pytest.approx(plain["half_width"])
    moved = json.loads(band("--variance=1", "--move-cost=4", "--estimate=5", "--max=6").stdout)
    assert moved["keep_low"] < moved["raise_to"] < 5 < moved["lower_to"] <= moved["keep_high"] == 6


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--lead=1"], "--variance"),
        (["--variance=1", "--min=0"], "--estimate"),
        (["--variance=1", "--step=0", "--move-cost=1"], "--step"),
    ],
)
def test_band_ignores_no_option(flags, words):
    result = band(*flags)
    assert result.exit_code != 0
    assert words in result.output


@pytest.mark.parametrize(
    ("terms", "expected"),
    [({"lead": "1w"}, 140), ({"lead": "3d"}, 100), ({"review": "1w"}, 130), ({"lead": "1w", "step": 1}, 140)],
)
@pytest.mark.parametrize("move_cost", [None, 1e-6])
def test_a_lead_and_a_review_run_on_through_weekends(terms, expected, move_cost):
    days = np.busday_offset("2024-01-01", np.arange(303))  # the last is a Wednesday
    y = np.resize([100, 120, 180, 140, 110], 303) + np.random.default_rng(0).normal(0, 0.1, 303)
    assert bide.track(y, 0.01, times=days, move_cost=move_cost, **terms).estimate[-1] == pytest.approx(
        expected, abs=0.5
    )


@pytest.mark.parametrize("terms", [{"step": 4, "min": 2, "max": 31}, {"step": 8}, {"move_cost": 1}])
def test_no_revision_is_expected_to_lose_money(terms):
    hours = np.arange(600)
    y = 20 + 16 * np.sin(hours * np.pi / 12) + np.random.default_rng(3).normal(size=600)
    result = bide.track(y, switch_cost=40, over=1, under=9, **terms)
    assert result.revised[100:].any()
    assert (result.saving[100:][result.revised[100:]] > 0).all()
