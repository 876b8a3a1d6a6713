"""Running totals, the split, the first period, and outcomes that come late. All the data is simulated."""

import shutil
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bide

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STAKES = {"lift": "2%", "horizon": "1y"}
AB = {"arm": "arm", "control": "A", "successes": "orders", "trials": "visitors", **STAKES}
MEANS = {"arm": "arm", "control": "A", "mean": "m", "count": "n", "variance": "v", **STAKES}
LINE = "stop t.csv --arm arm --control A --successes orders --trials visitors --lift 2% --horizon 1y"
FIGURES = ["belief", "effect", "low", "high", "observed"]


def day(number):
    return date(2026, 3, 1) + timedelta(int(number))


def daily(shares, lift=0.0, seed=0, visitors=40_000):
    rng, rows = np.random.default_rng(seed), []
    for t, share in enumerate(shares):
        treated, rate = rng.binomial(visitors, share), rng.uniform(0.08, 0.12)
        for arm, n, p in (("A", visitors - treated, rate), ("B", treated, rate * (1 + lift))):
            rows += [(day(t), arm, n, rng.binomial(n, p))] * bool(n)
    return pl.DataFrame(rows, ["day", "arm", "visitors", "orders"], orient="row")


def running(frame):
    return frame.with_columns(pl.col("visitors", "orders").cum_sum().over("arm"))


def verdict(frame, **options):
    return bide.stop(frame, **options).row(0, named=True)


def assert_alike(ours, theirs):
    assert ours["decision"] == theirs["decision"]
    assert [ours[name] for name in FIGURES] == pytest.approx([theirs[name] for name in FIGURES], rel=1e-6)


def summaries(values):
    rows = [(day(t), arm, len(x), x.mean(), x.var(ddof=1)) for (t, arm), x in values.items()]
    return pl.DataFrame(rows, ["day", "arm", "n", "m", "v"], orient="row")


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(0, 3), st.integers(0, 5))
def test_running_totals_equal_daily_rows(seed, late, ramp):
    frame = daily([0] * late + [0.1] * ramp + [0.5] * 5, seed=seed)
    assert_alike(verdict(running(frame), cumulative=True, **AB), verdict(frame, cumulative=False, **AB))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(0, 3), st.integers(0, 5))
def test_cumulative_means_equal_daily_means(seed, late, ramp):
    rng, fresh, so_far = np.random.default_rng(seed), {}, {}
    for t, treated in enumerate([0] * late + [40] * ramp + [200] * 5):
        level = rng.uniform(8, 12)
        for arm, n in (("A", 400 - treated), ("B", treated))[: 1 + bool(treated)]:
            fresh[t, arm] = rng.exponential(level, n)
            so_far[t, arm] = np.concatenate([x for (_, whose), x in fresh.items() if whose == arm])
    assert_alike(
        verdict(summaries(so_far), cumulative=True, **MEANS),
        verdict(summaries(fresh), cumulative=False, **MEANS),
    )


def test_a_checkpoint_that_one_arm_lacks_is_skipped_for_both():
    totals = running(daily([0.5] * 9))
    one = totals.filter((pl.col("day") != day(4)) | (pl.col("arm") == "A"))
    both = totals.filter(pl.col("day") != day(4))
    assert_alike(verdict(one, cumulative=True, **AB), verdict(both, cumulative=True, **AB))


def growing(arrivals):
    """Each user goes on spending every day."""
    rng, spent, so_far = np.random.default_rng(1), {"A": np.zeros(0), "B": np.zeros(0)}, {}
    for t, new in enumerate(arrivals):
        for arm, n in zip(spent, new, strict=True):
            users = np.r_[spent[arm], np.zeros(rng.poisson(n))]
            so_far[t, arm] = spent[arm] = users + rng.exponential(1, len(users))
    return summaries(so_far), spent["A"], spent["B"]


@pytest.mark.parametrize("arrivals", [[3000, 1000, 300, 50, 2, 0, 1], [2000] * 8])
def test_growing_outcomes_give_the_plain_last_comparison(arrivals):
    frame, a, b = growing([(n, n) for n in arrivals])
    found = verdict(frame, cumulative=True, **MEANS | {"lift": 100, "absolute": True})
    error = np.sqrt(a.var(ddof=1) / len(a) + b.var(ddof=1) / len(b))
    assert found["observed"] == pytest.approx(b.mean() - a.mean())
    assert found["high"] - found["low"] == pytest.approx(2 * 1.96 * error, rel=0.03)


def test_growing_outcomes_through_a_ramp_get_no_verdict():
    frame, _, _ = growing([(1800, 200)] * 4 + [(1000, 1000)] * 4)
    with pytest.raises(bide.DataError, match="have had longer"):
        verdict(frame, cumulative=True, **MEANS)


def test_version_1_running_totals_keep_their_evidence(answers):
    fixtures = Path(__file__).parent / "fixtures"
    shutil.copy(fixtures / "cumulative-v1.json", "s.json")
    shutil.copy(fixtures / "simulated_totals.csv", "t.csv")
    line = (
        "stop t.csv --arm arm --successes orders --trials visitors --cumulative --lift 5% --horizon 1y "
        "--may-change 50%/y"
    )
    (resumed,), (fresh,) = answers(f"{line} --state s.json"), answers(line)
    assert resumed["size"] == fresh["size"]
    assert resumed["effect"] == pytest.approx(fresh["effect"], abs=(fresh["high"] - fresh["low"]) / 20)


@pytest.mark.parametrize("share", [0.474, 0.4925, 0.235, 0.093])
def test_a_split_that_is_off_waits_for_the_split_that_it_names(answers, share):
    daily([share] * 8, lift=0.1).write_csv("t.csv")
    flag = answers(LINE)[0]["problem"].partition("give ")[2]
    (withheld,) = answers(f"{LINE} --state s.json")
    assert (withheld["decision"], withheld["crossed_at"]) == (None, None)
    (confirmed,) = answers(f"{LINE} {flag} --state s.json")
    assert confirmed["decision"] in ("continue", "adopt")
    assert [confirmed] == answers(f"{LINE} {flag}")


@pytest.mark.parametrize(
    "shares",
    [
        [0.1] * 6,
        [0.25] * 6,
        [1 / 3] * 6,
        [0.1] * 3 + [0.5] * 5,
        np.linspace(0.05, 0.47, 12),
        [0] * 2 + [0.5] * 6,
    ],
)
def test_round_splits_and_ramps_are_not_withheld(shares):
    assert verdict(daily(shares, lift=0.1), cumulative=False, **AB)["problem"] is None


def test_the_split_is_checked_on_users_and_not_their_views():
    rng = np.random.default_rng(0)

    def users(control, treatment, views):
        seen = 1 + rng.poisson(np.repeat(views, [control, treatment]))
        arms = ["A"] * control + ["B"] * treatment
        return pl.DataFrame({"arm": arms, "visitors": seen, "orders": rng.binomial(seen, 0.1)})

    assert verdict(users(5000, 5030, (10, 9)), **AB | {"horizon": 100})["problem"] is None
    withheld = verdict(users(5000, 4500, (8, 9)), **AB | {"horizon": 100})
    assert (withheld["decision"], "47.37%" in withheld["problem"]) == (None, True)
    idle = users(5000, 5030, (10, 9)).with_row_index()
    idle = idle.with_columns(pl.col("visitors", "orders") * (pl.col("index") > 600))
    assert verdict(idle, **AB | {"horizon": 100})["problem"] is None


def test_the_first_period_alone_gives_no_verdict():
    frame = daily([0.5] * 6, lift=0.3)
    first = verdict(frame[:2], **AB)
    assert (first["decision"], first["crossed_at"]) == ("continue", None)
    assert first["belief"] > 0.99
    assert "novelty" in first["warning"]
    assert verdict(frame, **AB)["crossed_at"] > day(0)
    assert verdict(frame[:2], time="none", **AB | {"horizon": 365})["decision"] == "adopt"
    stopper = bide.Stopper(lift=0.02, horizon=365)
    said = [stopper.update(successes=(2000, 2600), trials=20_000).decision for _ in range(4)]
    assert (said[0], said[-1]) == ("continue", "adopt")


def test_young_rows_are_left_out(answers):
    frame = daily([0.5] * 10, lift=0.02)
    found = verdict(frame, matures="7d", **AB)
    assert_alike(found, verdict(frame[:6], **AB))
    assert found["immature"] == 14
    nothing = verdict(frame, matures="2w", **AB)
    assert (nothing["decision"], nothing["belief"], nothing["problem"]) == ("continue", 0.5, None)


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("name", ["s.json", "s.parquet"])
def test_young_rows_are_counted_once_they_mature(answers, whole, name):
    frame = daily([0.5] * 9, lift=0.05)
    for first, stop in ((0, 2), (2, 4), (4, 12), (12, 14), (14, 18)):
        frame[0 if whole else first : stop].write_csv("t.csv")
        nightly = answers(f"{LINE} --matures 3d --state {name}")
        frame[:stop].write_csv("t.csv")
        assert nightly == answers(f"{LINE} --matures 3d")


def test_a_stopper_waits_for_outcomes_too():
    late, prompt = bide.Stopper(lift=0.02, horizon=365, matures=2), bide.Stopper(lift=0.02, horizon=365)
    rows = [(400, 410), (390, 420), (405, 415), (100, 300), (10, 90)]
    ours = [late.update(successes=row, trials=4000).belief for row in rows]
    assert ours == pytest.approx(
        [0.5, 0.5, *(prompt.update(successes=x, trials=4000).belief for x in rows[:3])]
    )


def test_outcomes_filled_in_later_need_the_whole_history(answers, refusal):
    frame = daily([0.5] * 10, lift=0.05)
    early = frame[:16].with_columns(orders=pl.when(pl.col("day") < day(6)).then("orders"))
    line = f"{LINE} --blank skip"
    early.write_csv("t.csv")
    answers(f"{line} --state s.json")
    saved = Path("s.json").read_bytes()
    frame[2:].write_csv("t.csv")
    assert "give all of it" in refusal(f"{line} --state s.json")
    assert Path("s.json").read_bytes() == saved
    frame.write_csv("t.csv")
    assert answers(f"{line} --state s.json") == answers(line)
