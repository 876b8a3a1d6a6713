"""Who was assigned in one table, and what happened in another. All the data are simulated."""

import re
from datetime import datetime, timedelta

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import bide

START, WEEK = datetime(2026, 3, 2), timedelta(7)
STAKES = {"arm": "arm", "lift": "20%", "horizon": "1y"}
JOINED = STAKES | {"unit": "user", "window": "7d", "value": "amount"}
FLAGS = "--outcomes orders.csv --unit user_id --arm arm --lift 5% --horizon 1y"
FIGURES = ["decision", "observed", "standard_error", "control_size", "treatment_mean"]


def tables(seed=0, users=600, early=5, delay=1.0):
    """With repeated assignments, orders of nobody assigned, and ties. `delay` stretches B's orders' lags."""
    rng = np.random.default_rng(seed)
    entry, arm = rng.integers(0, 28 * 24, users), rng.choice(["A", "B"], users)
    rows = np.r_[:users, rng.integers(0, users, 30)]
    hours = entry[rows] + rng.integers(1, 50, len(rows)) * (np.arange(len(rows)) >= users)
    buyer = rng.integers(0, users, 3 * users)
    lag = rng.integers(-24 * early, 24 * 9, len(buyer)) * np.where(arm[buyer] == "B", delay, 1)

    def at(hours):
        return [START + timedelta(hours=float(x)) for x in hours]

    orders = {"user": buyer + users * (rng.random(len(buyer)) < 0.03), "placed": at(entry[buyer] + lag)}
    orders |= {"amount": rng.lognormal(3, 0.5, len(buyer)), "refunds": rng.binomial(1, 0.2, len(buyer))}
    orders = pl.DataFrame(orders).filter(pl.col("placed") < START + timedelta(30))
    return pl.DataFrame({"user": rows, "arm": arm[rows], "at": at(hours)}), orders


def by_hand(assigned, orders):
    end, units = max(assigned["at"].max(), orders["placed"].max()), {}
    for user, arm, at in assigned.sort("at").rows():
        units.setdefault(user, {"arm": arm, "at": at, "amount": 0.0, "refunds": 0, "n": 0, "earlier": 0.0})
    for user, placed, amount, refunds in orders.rows():
        if (unit := units.get(user)) and unit["at"] <= placed < unit["at"] + WEEK:
            unit.update(amount=unit["amount"] + amount, refunds=unit["refunds"] + refunds, n=unit["n"] + 1)
        elif unit and unit["at"] - WEEK <= placed < unit["at"]:
            unit["earlier"] += amount
    return pl.DataFrame([unit for unit in units.values() if unit["at"] + WEEK <= end])


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([0, 9]))
def test_the_answer_is_that_of_a_join_by_hand(seed, early):
    assigned, orders = tables(seed, early=early)
    ours = bide.stop(assigned, outcomes=orders, **JOINED, guard="refunds/events:+10%")
    plain = {"value": "amount", "covariate": "earlier" if early else None, "guard": "refunds/n:+10%"}
    theirs = bide.stop(by_hand(assigned, orders), **STAKES, **plain)
    assert_frame_equal(ours[FIGURES[1:]], theirs[FIGURES[1:]], check_exact=False)
    for name in ("effect", "high", "control_mean"):
        assert ours["guards"][0][0][name] == pytest.approx(theirs["guards"][0][0][name])


def in_zone(name, zone):
    return pl.col(name).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)


@pytest.mark.parametrize(
    "restyled",
    [
        lambda a, o: (a.sample(fraction=1, shuffle=True, seed=0), o.reverse()),
        lambda a, o: (a, o.cast({"user": pl.String})),
        lambda a, o: (a.with_columns(pl.col("user").cast(pl.String).str.zfill(6)), o.cast({"user": float})),
        lambda a, o: (x.with_columns(user=pl.format(u, "user")) for x, u in ((a, "u{}"), (o, "U{}"))),
        lambda a, o: (a, o.with_columns(in_zone("placed", "UTC"))),
        lambda a, o: (
            a.with_columns(in_zone("at", "UTC")),
            o.with_columns(in_zone("placed", "America/Denver")),
        ),
        lambda a, o: (a.to_pandas(), o.to_arrow()),
        lambda a, o: (dd.from_pandas(x.to_pandas(), npartitions=3) for x in (a, o)),
    ],
)
def test_every_spelling_of_the_same_facts_agrees(monkeypatch, restyled):
    expected = bide.stop((both := tables())[0], outcomes=both[1], **JOINED)[FIGURES]
    monkeypatch.setattr("bide.tables.table.PART_ROWS", 500)
    monkeypatch.setattr("bide.engine.cluster._FIRST_ROWS", 100)
    assigned, orders = restyled(*both)
    found = bide.stop(assigned, outcomes=orders, **JOINED)
    found = found.compute() if hasattr(found, "compute") else found
    assert [found[name][0] for name in FIGURES] == pytest.approx(expected.row(0))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("more", ["--window 7d", "", "--window 7d --where refunds=0"])
def test_every_row_of_both_tables_is_counted_or_reported(run, seed, more):
    assigned, orders = tables(seed)
    assigned.write_csv("a.csv")
    orders.write_csv("o.csv")
    line = f"stop a.csv --outcomes o.csv --unit user --arm arm --value amount --lift 9% --horizon 1y {more}"
    read = run(line).stdout.splitlines()[-1].replace(",", "")
    assert sum(map(int, re.findall(r"(\d+) (?:events?|rows that)", read))) == orders.height
    assert sum(map(int, re.findall(r"(\d+) (?:rows of|units? wait|repeated)", read))) == assigned.height


def test_an_arm_that_only_converts_sooner_does_not_win():
    assigned, orders = tables(users=30_000, early=0, delay=0.2)
    options = STAKES | {"unit": "user", "successes": "events", "outcomes": orders}
    assert bide.stop(assigned, **options)["belief"][0] > 0.999
    found = bide.stop(assigned, **options, window="9d").row(0, named=True)
    assert abs(found["observed"]) < 3 * found["standard_error"]
    assert found["treatment_mean"] < 1


def test_dates_beside_timestamps_count_the_day_of_entry():
    assigned, orders = tables(early=0)
    dated = orders.with_columns(pl.col("placed").dt.date())
    both = assigned.with_columns(pl.col("at").dt.date())
    options = JOINED | {"window": None, "outcomes": dated}
    assert_frame_equal(*(bide.stop(x, **options)[FIGURES] for x in (assigned, both)), check_exact=False)


def test_state_follows_tables_that_grow(tmp_path):
    assigned, orders = tables(early=0)
    for days in (15, 22, 40):
        now = START + timedelta(days)
        so_far = assigned.filter(pl.col("at") < now), orders.filter(pl.col("placed") < now)
        for job in (bide.stop, bide.choose):
            resumed = job(so_far[0], outcomes=so_far[1], **JOINED, state=tmp_path / f"{job.__name__}.json")
            assert_frame_equal(resumed, job(so_far[0], outcomes=so_far[1], **JOINED), check_exact=False)
    late = assigned.filter(pl.col("at") > START + timedelta(15))
    with pytest.raises(bide.BideError, match="whole history"):
        bide.stop(late, outcomes=orders, **JOINED, state=tmp_path / "stop.json")


def test_tests_that_number_their_own_units_are_kept_apart_and_can_be_learnt_from():
    each = [[x.with_columns(test=seed) for x in tables(seed)] for seed in range(6)]
    for seed, (assigned, orders) in enumerate(each):
        treated = pl.col("user").is_in(assigned.filter(arm="B")["user"].implode())
        after = pl.col("placed") >= pl.col("user").replace_strict(
            *assigned.unique("user", keep="first")["user", "at"], default=None
        )
        each[seed][1] = orders.with_columns(
            pl.col("amount") * pl.when(treated & after).then(0.5 + seed / 5).otherwise(1)
        )
    assigned, orders = map(pl.concat, zip(*each, strict=True))
    together = bide.stop(assigned, outcomes=orders, by="test", **JOINED)
    learnt = bide.learn(
        assigned,
        outcomes=orders,
        by="test",
        summary=False,
        **{name: x for name, x in JOINED.items() if name != "lift"},
    )
    over_control = learnt["observed"] / (1 - learnt["observed"] / 2)
    assert over_control.to_list() == pytest.approx(together["observed"].to_list())
    last = int(assigned["test"][assigned["at"].arg_max()])
    alone = bide.stop(each[last][0].drop("test"), outcomes=each[last][1], **JOINED)
    assert together["observed"][last] == pytest.approx(alone["observed"][0], abs=0.01)


def test_units_who_all_came_at_once_get_a_verdict_and_a_deadline_counts_the_wait():
    assigned, orders = tables(users=3000, early=0)
    orders = orders.join(assigned.unique("user")["user", "arm"], "user")
    orders = orders.with_columns(pl.col("amount") * pl.when(arm="B").then(2).otherwise(1)).drop("arm")
    assert bide.stop(assigned.with_columns(at=START), outcomes=orders, **JOINED)["decision"][0] == "adopt"
    found = bide.stop(assigned, outcomes=orders, **JOINED, deadline="28d")
    assert found["lower_edge"][0] == found["upper_edge"][0]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("users.csv orders.csv --arm arm --value amount --lift 5% --horizon 1y", "--outcomes"),
        ("users.csv orders.csv --lift 5% --horizon 1y", "--outcomes"),
        ("users.csv --outcomes orders.csv --arm arm --lift 5% --horizon 1y", "--unit"),
        (f"users.csv {FLAGS} --value amont", 'Did you mean "amount"'),
        (f"users.csv {FLAGS} --value amount --window 1y", "all of them wait"),
        (f"users.csv {FLAGS} --value amount --matures 7d", "--window"),
        (f"users.csv {FLAGS} --value amount --out orders.csv", "overwrite"),
        ("users.csv --arm arm --value pages --lift 5% --horizon 1y --window 7d", "--window needs --outcomes"),
    ],
)
def test_a_refusal_names_the_cause(refusal, line, said):
    assert said in refusal(f"stop {line}")


@pytest.mark.parametrize(
    ("changed", "said"),
    [(pl.format("x{}", "user").alias("user"), "same ids"), (in_zone("placed", "Asia/Tokyo"), "time zone")],
)
def test_tables_that_do_not_fit_together_are_refused(changed, said):
    assigned, orders = tables()
    with pytest.raises(bide.BideError, match=said):
        bide.stop(assigned, outcomes=orders.with_columns(changed), **JOINED)


def test_neither_a_mistyped_date_nor_an_old_export_closes_a_window():
    assigned, orders = tables()
    stray = pl.concat([orders, orders[:1].with_columns(placed=START + timedelta(300))])
    assert_frame_equal(
        *(bide.stop(assigned, outcomes=x, **JOINED)[FIGURES] for x in (orders, stray)), check_exact=False
    )
    old = orders.filter(pl.col("placed") < START + timedelta(18))
    both = assigned, assigned.filter(pl.col("at") <= old["placed"].max())
    assert_frame_equal(*(bide.stop(x, outcomes=old, **JOINED)[FIGURES] for x in both), check_exact=False)


def test_a_kind_of_event_is_counted_as_a_column_of_ones_would_be():
    assigned, orders = tables()
    kinds = orders.with_columns(kind=pl.when(refunds=1).then(pl.lit("refund")).otherwise(pl.lit("sale")))
    found = bide.stop(assigned, outcomes=kinds, **JOINED, guard=["refund/events", "refunds/events"])
    by_kind, by_column = found["guards"][0]
    assert by_kind["effect"] == pytest.approx(by_column["effect"])


def test_a_guard_on_amounts_that_are_all_negative_must_say_which_way_is_worse():
    assigned, orders = tables()
    options = JOINED | {"outcomes": orders.with_columns(lost=-pl.col("amount") * pl.col("refunds"))}
    with pytest.raises(bide.BideError, match="lost:-10%"):
        bide.stop(assigned, **options, guard="lost:+10%")
    assert bide.stop(assigned, **options, guard="lost:-10%")["guards"][0][0]["status"]


@settings(max_examples=5, deadline=None)
@given(st.integers(0, 1000), st.integers(12, 25), st.sampled_from(["7d", None]))
def test_a_condition_on_the_events_times_is_the_same_as_cutting_their_table(seed, day, window):
    (assigned, orders), end, asked = tables(seed), START + timedelta(day), JOINED | {"window": window}
    picked = bide.stop(assigned, outcomes=orders, where=f"placed<{end:%Y-%m-%d}", **asked)
    cut = bide.stop(assigned, outcomes=orders.filter(pl.col("placed") < end), **asked)
    assert_frame_equal(picked[FIGURES], cut[FIGURES])
