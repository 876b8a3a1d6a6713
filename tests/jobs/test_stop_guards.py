"""Guards, on simulated tests."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import bide
from benchmarks.guards import verdicts
from bide.cli import main
from bide.stopping.experiment.control.guards import GuardEffect, GuardStanding

STAKES = {"lift": "5%", "horizon": 200, "tails": "normal"}
COLUMNS = {"time": "day", "arm": "arm", "control": "A", "successes": "orders", "trials": "visitors"}
ASKED = STAKES | COLUMNS | {"guard": ["refunds:+5%", "pages:-1%"]}


def simulated(refunds=0.0, gain=0.1, days=20, tests=1, visitors=100_000, seed=0):
    rng, treated = np.random.default_rng(seed), np.tile([0, 1], days * tests)
    n = rng.poisson(visitors, len(treated))
    return pl.DataFrame(
        {
            "test": np.repeat(np.arange(tests), 2 * days),
            "day": np.tile(np.repeat(np.arange(days), 2), tests),
            "arm": np.array(["A", "B"])[treated],
            "visitors": n,
            "orders": rng.binomial(n, 0.05 * (1 + gain * treated)),
            "refunds": rng.binomial(n, 0.02 * (1 + refunds * treated)),
            "pages": rng.poisson(3 * n),
        }
    )


def last(frame, **options):
    return bide.stop(frame, **ASKED | options).row(0, named=True)


def assert_same(one, other):
    assert one["decision"] == other["decision"]
    for a, b in zip(one["guards"], other["guards"], strict=True):
        assert (a["name"] == one["guard"]) == (b["name"] == other["guard"])
        for name in ("effect", "low", "high", "holds"):
            assert a[name] == pytest.approx(b[name], rel=1e-6, abs=1e-12)


@pytest.mark.parametrize(
    ("refunds", "decision", "guard"),
    [(0, "adopt", None), (0.05, "continue", "refunds"), (0.2, "stop", "refunds")],
)
def test_the_guard_that_decides_is_named(refunds, decision, guard):
    frame = simulated(refunds)
    row = last(frame)
    assert (row["decision"], row["guard"]) == (decision, guard)
    assert row["guards"][0]["low"] < refunds < row["guards"][0]["high"]
    path = bide.stop(frame, **ASKED, summary=False).filter(pl.col("decision") != "continue")
    assert set(path["decision"]) == {decision} - {"continue"}
    assert row["crossed_at"] == path["day"].min()


def test_whoever_must_decide_with_a_guard_open_keeps_the_control():
    frame = simulated(0.05)
    assert last(frame, guard=None)["if_now"] == "adopt"
    assert last(frame)["if_now"] == "stop"
    due = last(frame, deadline=15)
    assert (due["decision"], due["guard"], due["crossed_at"]) == ("stop", "refunds", 14)


def test_a_guard_on_users_is_not_shrunk_and_its_chance_is_that_of_quadrature():
    rng = np.random.default_rng(1)
    old, new = rng.normal(10, 2, 3000), rng.normal(10.5, 2, 3000)
    frame = pl.DataFrame(
        {"arm": ["A"] * 3000 + ["B"] * 3000, "x": rng.normal(5, 1, 6000), "wait": np.r_[old, new]}
    )
    asked = STAKES | {"lift": "0.1%", "arm": "arm", "value": "x"}
    plain, relative = bide.stop(frame, **asked, guard=["wait:+0.55", "wait:+5.5%"])["guards"][0]
    assert plain["effect"] == pytest.approx(new.mean() - old.mean())
    assert relative["effect"] == pytest.approx(new.mean() / old.mean() - 1)
    # Two in three effects are within half of the margin.
    scale = optimize.brentq(lambda s: 2 * stats.t.cdf(0.5 / s, 1.5) - 1 - 0.6827, 0.01, 10)
    for guard, margin in ((plain, 0.55), (relative, old.mean() * 0.055)):
        seen = stats.norm(
            (new.mean() - old.mean()) / margin, np.sqrt((old.var() + new.var()) / 3000) / margin
        )
        below, above = (
            integrate.quad(lambda x, seen=seen: stats.t.pdf(x / scale, 1.5) * seen.pdf(x), *ends)[0]
            for ends in ((0, 1), (1, 2))
        )
        assert guard["holds"] == pytest.approx(below / (below + above), abs=0.01)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_daily_looks_seldom_stop_a_sound_variant_or_pass_a_guard_at_its_margin():
    def first_verdicts(refunds, visitors):
        frame = simulated(refunds, gain=0.5, days=28, tests=400, visitors=visitors)
        return bide.stop(frame, **ASKED | {"guard": "refunds:+5%"}, by="test")["crossed_to"]

    assert (first_verdicts(0, 2000) == "stop").sum() < 0.02 * 400
    assert (first_verdicts(0.05, 100_000) == "adopt").sum() < 0.1 * 400


@pytest.mark.parametrize("options", [{}, {"matures": 3}, {"cumulative": True}, {"may_change": "1%"}])
def test_resuming_and_streaming_equal_one_run(tmp_path, options):
    frame = simulated(0.03)
    if options.get("cumulative"):
        frame = frame.with_columns(pl.col("visitors", "orders", "refunds", "pages").cum_sum().over("arm"))
    whole, state = last(frame, **options), tmp_path / "state.json"
    last(frame[:14], **options, state=state)
    assert_same(last(frame[14:], **options, state=state), whole)
    stopper = bide.Stopper(**STAKES, **options, guard=ASKED["guard"])
    for day in frame.partition_by("day"):
        guards = {name: day[name].to_list() for name in ("refunds", "pages")}
        row = stopper.update(
            successes=day["orders"].to_list(), trials=day["visitors"].to_list(), guards=guards
        )
    assert_same(vars(row), whole)


def test_corrected_guards_are_learnt_afresh_and_margins_may_change(tmp_path):
    frame, state = simulated(), tmp_path / "state.json"
    last(frame, state=state)
    assert last(frame, state=state, guard=["refunds:+0.001%", "pages:-1%"])["decision"] == "continue"
    corrected = frame.with_columns(refunds=simulated(0.2)["refunds"])
    assert last(corrected, state=state)["decision"] == "stop"


def test_every_layout_gives_the_same_guards(tmp_path):
    frame = simulated(0.03).drop("test")
    whole = last(frame)
    paired = {"successes": "orders_A,orders_B", "trials": "visitors_A,visitors_B", "time": "day"}
    guard = ["refunds_A,refunds_B:+5%", "pages_A,pages_B:-1%"]
    wide = frame.pivot("arm", index="day")
    assert_same(bide.stop(wide, **STAKES, **paired, guard=guard).row(0, named=True), whole)
    assert_same(last(frame, sum_per=1), whole)
    for arm in "AB":
        frame.filter(arm=arm).drop("arm").write_csv(tmp_path / f"{arm}.csv")
    flags = "--successes orders --trials visitors --time day --lift 5% --tails normal --horizon 200"
    files = [str(tmp_path / f"{arm}.csv") for arm in "AB"]
    command = ["stop", *files, *flags.split(), "--guard", "refunds:+5%", "--guard", "pages:-1%"]
    assert_same(json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout), whole)
    said = CliRunner().invoke(main, [*command, "--report", str(tmp_path / "r.html")]).stdout
    assert "may not fall by more than 1%  holds" in said
    assert "<td>may not fall by more than 1%</td><td>holds</td>" in (tmp_path / "r.html").read_text()


def test_a_units_rows_are_added_up():
    rng, user = np.random.default_rng(2), np.repeat(np.arange(400), 3)
    rows = pl.DataFrame(
        {"user": user, "arm": user % 2, "x": rng.gamma(2, size=1200), "wait": rng.gamma(2, size=400)[user]}
    )
    asked = STAKES | {"arm": "arm", "control": 0, "value": "x", "guard": "wait:+10%", "time": "none"}
    users = rows.group_by("user", "arm", maintain_order=True).sum()
    assert_same(
        bide.stop(rows, **asked, unit="user").row(0, named=True), bide.stop(users, **asked).row(0, named=True)
    )


def test_dask_agrees():
    dd = pytest.importorskip("dask.dataframe")
    frame = simulated(0.08, tests=3)
    spread = bide.stop(dd.from_pandas(frame.to_pandas(), npartitions=2), **ASKED, by="test").compute()
    local = bide.stop(frame, **ASKED, by="test")
    assert (
        pl.from_pandas(spread).sort("test").select("guard", "guards").equals(local.select("guard", "guards"))
    )


@pytest.mark.parametrize("margin", ["+5%", "+0.001"])
def test_a_guard_that_has_shown_nothing_passes_only_when_waiting_is_over(margin):
    frame, guard = simulated().with_columns(refunds=0), f"refunds:{margin}"
    row = last(frame, guard=guard, deadline=30)
    assert (row["decision"], row["guard"], row["guards"][0]["status"]) == ("continue", "refunds", "likely")
    assert (
        last(frame, guard=guard, deadline=20)["decision"] == last(frame, guard=guard)["decision"] == "adopt"
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("events", [0.5, 3, 30, 224, 20_000])
def test_a_sound_winner_is_adopted_however_rare_the_guard_and_a_harmful_one_is_not(events):
    sound, harmful = (verdicts(events, past, deadline=28)["decision"] == "adopt" for past in (None, 3))
    assert sound.mean() >= 0.85
    assert harmful.mean() <= 0.05


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.integers(0, 3), min_size=2, max_size=4), st.sampled_from([-1.0, 0.0, 1.0]), st.booleans())
def test_one_more_guard_never_helps_a_variant(statuses, own, final):
    def verdict(statuses):
        guards = GuardEffect(*[np.array([statuses], float)] * 5)
        return GuardStanding.of(guards, np.array([final])).verdicts(np.array([own]), np.array([final]))[0]

    assert verdict(statuses) <= verdict(statuses[1:]) <= own


def test_a_ratio_is_the_main_measure_over_those_trials_in_every_layout():
    frame, ratio = simulated(0.2).drop("test"), "refunds/orders:+5%"
    whole = last(frame, guard=ratio)
    alone = last(frame, guard=None, successes=None, value="refunds", trials="orders", split="52.4%")
    assert whole["guards"][0]["effect"] == pytest.approx(alone["observed"])
    assert whole["guards"][0]["treatment_mean"] == pytest.approx(alone["treatment_mean"])
    assert_same(last(frame, guard=ratio, sum_per=1), whole)
    paired = {"successes": "orders_A,orders_B", "trials": "visitors_A,visitors_B", "time": "day"}
    guard = "refunds_A/orders_A,refunds_B/orders_B:+5%"
    assert_same(
        bide.stop(frame.pivot("arm", index="day"), **STAKES, **paired, guard=guard).row(0, named=True), whole
    )
    stopper = bide.Stopper(**STAKES, guard=ratio)
    for day in frame.partition_by("day"):
        pairs = day.to_dict(as_series=False)
        guards = {name: pairs[name] for name in ("refunds", "orders")}
        row = stopper.update(successes=pairs["orders"], trials=pairs["visitors"], guards=guards)
    assert_same(vars(row), whole)


def test_a_slash_may_be_part_of_a_name():
    frame = simulated(0.2)
    assert_same(
        last(frame.rename({"refunds": "refunds/day"}), guard="refunds/day:+5%"),
        last(frame, guard="refunds:+5%"),
    )


def test_a_guard_with_no_margin_is_reported_and_decides_nothing():
    row = last(simulated(0.5), guard="refunds")
    (guard,) = row["guards"]
    assert (row["decision"], guard["margin"], guard["status"], guard["holds"]) == ("adopt", None, None, None)
    assert guard["low"] < 0.5 < guard["high"]


@pytest.mark.parametrize("days", [1, 6])
def test_summaries_give_the_guards_of_their_users(days):
    rng, n = np.random.default_rng(3), 6000
    users = pl.DataFrame({"day": np.arange(n) * days // n, "arm": np.arange(n) % 2, "x": rng.normal(5, 1, n)})
    users = users.with_columns(wait=rng.gamma(4, size=n))
    figures = (getattr(pl.col("x", "wait"), name)().name.suffix(f"_{name}") for name in ("mean", "var"))
    summary = users.group_by("day", "arm", maintain_order=True).agg(*figures, n=pl.len())
    asked = STAKES | {"arm": "arm", "control": 0, "time": "day" if days > 1 else "none"}
    columns = {"mean": "x_mean", "variance": "x_var", "count": "n", "guard": "wait_mean:+3%"}
    (ours,), (theirs,) = (
        bide.stop(frame.drop(["day"] * (days == 1)), **asked, **own)["guards"][0]
        for frame, own in ((summary, columns), (users, {"value": "x", "guard": "wait:+3%"}))
    )
    for name in ("effect", "low", "high", "holds", "control_mean"):
        assert ours[name] == pytest.approx(theirs[name], rel=1e-6)


@pytest.mark.parametrize(
    ("guard", "message"),
    [
        ("refunds:5%", "sign"),
        ("refunds:", "sign"),
        ("refunds/nothing", "no column"),
        ("refunds:+0%", "zero"),
        ("refunds:-100%", "100%"),
        ("x:+1", "no column"),
    ],
)
def test_bad_guards_are_refused(guard, message):
    with pytest.raises(bide.BideError, match=message):
        last(simulated(), guard=guard)


def test_a_plan_and_a_bare_update_are_refused():
    with pytest.raises(TypeError, match="guard"):
        bide.plan(**STAKES, guard="refunds:+5%")
    with pytest.raises(bide.BideError, match="refunds"):
        bide.Stopper(**STAKES, guard="refunds:+5%").update((1, 2))


def test_a_guard_that_is_a_running_total_is_refused():
    frame = simulated().with_columns(pl.col("refunds").cum_sum().over("arm"))
    with pytest.raises(bide.DataError, match=r"refunds.* looks cumulative"):
        last(frame)


def test_a_guard_that_must_hold_is_refused():
    with pytest.raises(bide.DataError, match=r"mean \+5%"):
        last(simulated(), guard="refunds:+5")
    with pytest.raises(bide.ModelError, match="always hold"):
        last(simulated(), guard="visitors:-5%")


def with_a_rival(refunds):
    rival = simulated(gain=0.05, seed=1).filter(arm="B").with_columns(arm=pl.lit("C"))
    return pl.concat([simulated(refunds), rival]).sort("day", "arm")


def test_a_barred_variant_is_not_best():
    found = bide.stop(with_a_rival(0.3), **ASKED)
    assert found["best"].to_list() == pytest.approx([0, 1], abs=0.01)


def test_break_even_is_in_proportion_to_the_cost():
    frame = simulated()
    control = frame.filter(arm="A")
    stake = control["orders"].sum() / control["visitors"].sum() * frame["visitors"].sum() / 20 * 200
    for cost in (1e6, 5e6):
        assert last(frame, ship_cost=cost)["break_even"] == pytest.approx(cost / stake, rel=0.01)


def test_several_variants_keep_their_context(tmp_path):
    with_a_rival(0.05).write_csv(path := tmp_path / "test.csv")
    flags = [f"--{name}={value}" for name, value in (STAKES | COLUMNS).items()]
    command = ["stop", str(path), *flags, "--guard=refunds:+5%"]
    text = " ".join(CliRunner().invoke(main, command).output.split())
    assert "B: The guard that refunds" in text
    assert "shown to hold, B cannot be adopted" in text
    assert "rivals" not in text
    assert "Assumed:" in text
    assert "deadline has come" in CliRunner().invoke(main, [*command, "--deadline=3"]).output


def test_a_deadline_is_not_a_date():
    with pytest.raises(bide.ModelError, match="from the test's start"):
        last(simulated(), deadline="2026-03-20")


@pytest.mark.parametrize("share", [0.05, 0.1, 0.5])
def test_a_small_arm_that_has_had_no_events_by_luck_proves_no_guard(share):
    rng, tests, users = np.random.default_rng(1), 150, 2000
    treated = rng.random(tests * users) < share
    frame = pl.DataFrame(
        {
            "test": np.arange(tests).repeat(users),
            "day": rng.integers(7, size=len(treated)),
            "arm": np.where(treated, "B", "A"),
            "orders": rng.binomial(1, 0.2, len(treated)),
            "refunds": rng.binomial(1, 0.01 * (1 + 0.05 * treated)),
        }
    )
    found = bide.stop(frame, by="test", split=share, **ASKED | {"trials": None, "guard": "refunds:+5%"})
    assert (found["guards"].list.first().struct["status"] == "holds").mean() <= 0.02
