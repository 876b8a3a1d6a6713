"""Every rule on series gives one answer through every interface. All the data are simulated."""

from datetime import date, timedelta

import dask
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import bide

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DAYS, FIRST = 42, date(2024, 1, 1)
PAIR = bide.StateSpace(F=-0.02, A=np.eye(2), Q=[[2, 1], [1, 3]], R=4)
LEVEL = {"process_var": 2, "noise_var": 4}
# By name: how many series there are, the options, and whether an array can take them.
RULES = {
    "pooled": (21, {}, True),
    "fitted": (3, {"model": "level"}, True),
    "exact": (3, {"exact": True}, True),
    "rate": (3, {"value": None, "successes": "won", "trials": "tried", "switch_cost": 1e-4}, False),
    "relative": (3, {"error_cost": "10@5%", **LEVEL}, True),
    "lopsided": (3, {"over": 1, "under": 5, "step": 2, "min": 10, **LEVEL}, True),
    "budget": (3, {"switch_cost": None, "revisions": "1/w", **LEVEL}, True),
    "columns": (3, {"switch_cost": "fee", "lead": "delay", **LEVEL}, False),
    "given": (21, {"given": "deal"}, False),
    "at most": (5, {"at_most": 2, **LEVEL}, True),
    "shared cost": (5, {"shared_cost": 40, **LEVEL}, True),
    "summed": (3, {"sum_per": "1w", "train": 3, **LEVEL}, False),
    "summed and given": (3, {"sum_per": "1w", "given": "deal", "train": 3, **LEVEL}, False),
    "forecast": (3, {"forecast": "other"}, False),
    "cover": (3, {"cover": "3d", "over": 1, "under": 5, **LEVEL}, True),
    "states": (3, {"model": PAIR, "value": ["units", "other"]}, False),
}
few, seeds = settings(max_examples=2), st.integers(1, 10**6)


def sales(seed, count):
    rng = np.random.default_rng(seed)
    day, sku = np.divmod(np.arange(DAYS * count), count)
    deal = rng.random(len(day)) < 0.2
    units = 100 + rng.normal(0, 2, (DAYS, count)).cumsum(axis=0).ravel() + rng.normal(0, 2, len(day))
    columns = {"day": [FIRST + timedelta(int(d)) for d in day], "sku": [f"s{i:02}" for i in sku]}
    columns |= {"units": units + 30 * deal, "other": units + rng.normal(0, 2, len(day)), "deal": deal * 1}
    columns |= {"won": rng.binomial(50, 0.3, len(day)), "tried": 50, "fee": 10 + sku, "delay": sku % 3}
    return pl.DataFrame(columns).with_columns(now=95.0)


def case(name, seed):
    count, options, _ = RULES[name]
    usual = {"value": "units", "time": "day", "by": "sku", "switch_cost": 20, "train": 14}
    return sales(seed, count), usual | options


def spread(frame):
    return dd.from_pandas(frame.to_pandas(), 3)


def answer(job, data, **options):
    with dask.config.set(scheduler="sync"):
        frame = job(data, **options)
        frame = frame.compute() if hasattr(frame, "dask") else frame
    frame = frame if isinstance(frame, pl.DataFrame) else pl.from_pandas(frame)
    frame = frame.cast({pl.Datetime: pl.Date, pl.Int64: pl.Float64}).fill_nan(None)
    return frame.sort(*(name for name in ("sku", "day", "rule") if name in frame.columns))


def assert_same(one, other):
    assert_frame_equal(one, other, check_dtypes=False, rel_tol=1e-9)


def in_force(options):
    return {"current": ["now", "now"] if options.get("model") is PAIR else "now"}


@pytest.mark.parametrize("name", RULES)
@few
@given(seed=seeds)
def test_every_table_gives_one_answer(name, seed, tmp_path_factory):
    (frame, options), folder = case(name, seed), tmp_path_factory.mktemp("tables")
    frame.write_csv(folder / "t.csv")
    frame.write_parquet(folder / "t.parquet")
    shuffled = frame.sample(fraction=1, shuffle=True, seed=seed)
    for asked in (options | {"summary": True}, options | in_force(options)):
        wanted = answer(bide.track, frame, **asked)
        for data in (folder / "t.csv", folder / "t.parquet", frame.to_pandas(), shuffled, spread(frame)):
            assert_same(answer(bide.track, data, **asked), wanted)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("bide.engine.run.BLOCK_ROWS", 2 * DAYS)
            assert_same(answer(bide.track, frame, **asked), wanted)


@pytest.mark.parametrize("name", RULES)
def test_every_table_gives_one_backtest(name):
    frame, options = case(name, 1)
    options |= {"sum_per": "2d", "train": 7} if "sum_per" in options else {}
    # On Dask, each partition has its own setting of this rival.
    ours, theirs = (
        answer(bide.backtest, data, **options).filter(pl.col("rule") != "hindsight smoother")
        for data in (spread(frame), frame)
    )
    assert ours["total"].null_count() == 0
    assert_same(ours, theirs)


@pytest.mark.parametrize("name", [name for name, (*_, arrays) in RULES.items() if arrays])
@few
@given(seed=seeds)
def test_an_array_is_a_table(name, seed):
    frame, options = case(name, seed)
    y, days = frame["units"].to_numpy().reshape(DAYS, -1), frame["day"].unique(maintain_order=True)
    plain = {option: x for option, x in options.items() if option not in ("value", "time", "by")}
    rows, out = bide.track(frame, **options, current="now"), bide.track(y, **plain, times=days, current=95)
    for field in ("estimate", "held", "revised", "keep_low", "keep_high", "saving"):
        np.testing.assert_array_equal(getattr(out, field).ravel(), rows[field].to_numpy())
    totals = bide.backtest(frame, **options)["total"]
    np.testing.assert_array_equal(bide.backtest(y, **plain, times=days).total.ravel(), totals)


def test_an_array_pools_unless_it_is_told_not_to():
    y = sales(1, 21)["units"].to_numpy().reshape(DAYS, -1)
    usual, asked, apart = (bide.track(y, 20, pool=pool).estimate for pool in (None, True, False))
    np.testing.assert_array_equal(usual, asked)
    np.testing.assert_array_equal(apart[:, 0], bide.track(y[:, 0], 20).estimate)
    assert (usual[-1] != apart[-1]).any()


@pytest.mark.parametrize("name", ["fitted", "exact", "relative", "lopsided", "budget"])
def test_a_stream_carries_on_a_tables_replay(name):
    frame, options = case(name, 2)
    y, days = frame["units"].to_numpy().reshape(DAYS, -1), frame["day"].unique(maintain_order=True)
    plain = {option: x for option, x in options.items() if option not in ("value", "time", "by")}
    tracker = bide.track(y[:20], **plain, times=days[:20]).tracker()
    held = [tracker.update(row, day).held for row, day in zip(y[20:], days[20:], strict=True)]
    np.testing.assert_allclose(np.ravel(held), bide.track(frame, **options)["held"][20 * y.shape[1] :])


@pytest.mark.parametrize("name", RULES)
@few
@given(seed=seeds)
def test_with_nothing_in_force_the_best_value_now_is_published(name, seed, tmp_path_factory):
    (frame, options), folder = case(name, seed), tmp_path_factory.mktemp("first")
    last = answer(bide.track, frame, **options, summary=True)
    best = "^target_.*$" if name == "states" else "estimate"
    replayed = answer(bide.track, frame, **options).group_by("sku", maintain_order=True).last()
    assert set(last["decision"]) == {"publish"}
    np.testing.assert_allclose(last.select("^held.*$"), replayed.select(best), rtol=1e-9)
    saved = answer(
        bide.track, frame, **options, summary=True, state=folder / "s.json", changes=folder / "c.csv"
    )
    assert_same(saved, last)
    np.testing.assert_allclose(pl.read_csv(folder / "c.csv").select("^to.*$"), last.select("^held.*$"))


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("how", ["whole", "new", "dask"])
@few
@given(seed=seeds)
def test_a_later_run_decides_once_from_what_was_published(name, how, seed, tmp_path_factory):
    (frame, options), folder = case(name, seed), tmp_path_factory.mktemp("nights")
    old, files = (
        pl.col("day") < FIRST + timedelta(28),
        {"state": folder / "s.json", "changes": folder / "c.csv"},
    )
    table = spread if how == "dask" else pl.DataFrame
    early = frame.with_columns(units=pl.when(old).then("units")) if "given" in options else frame.filter(old)
    if "forecast" in options:  # with the one that the last decision needs
        early = frame.with_columns(units=pl.when(old).then("units")).filter(
            pl.col("day") <= FIRST + timedelta(28)
        )
    first = answer(bide.track, table(early), **options, **files, summary=True)
    rest = frame.filter(~old) if how == "new" and "sum_per" not in options else frame
    later = answer(bide.track, table(rest), **options, **files, summary=True)

    published = first.select("sku", "^held.*$")
    told = options | {"current": published.columns[1:] if name == "states" else "held"}
    wanted = answer(bide.track, frame.join(published, "sku"), **told, summary=True)
    apart = "basis", "revisions", "rows_since_revision"
    assert_same(later.drop(apart), wanted.drop(apart))
    assert_same(answer(bide.track, table(rest), **options, **files, summary=True), later)

    listed, revised = pl.read_csv(folder / "c.csv").sort("sku"), later.filter(decision="revise")
    assert listed["sku"].to_list() == revised["sku"].to_list()
    if listed.height and name != "states":
        assert listed["to"].to_list() == pytest.approx(revised["estimate"].to_list())
        assert listed["saving"].min() > 0


@pytest.mark.parametrize("name", ["pooled", "fitted", "given", "states"])
def test_a_correction_in_an_extract_affects_only_its_series(name, tmp_path):
    frame, options = case(name, 3)
    day, changed = pl.col("day") - FIRST, (pl.col("sku") == "s01") & (pl.col("day") == FIRST + timedelta(33))
    corrected = frame.with_columns(units=pl.col("units") + changed)
    for file in ("clean.json", "s.json"):
        bide.track(frame.filter(day < timedelta(35)), **options, state=tmp_path / file)
    options |= {"summary": True, "pool": False} if name != "pooled" else {"summary": True}
    clean = bide.track(frame.filter(day >= timedelta(30)), **options, state=tmp_path / "clean.json")
    with pytest.warns(
        UserWarning, match="No answer for sku=s01: rows that an earlier run counted have changed"
    ):
        last = bide.track(corrected.filter(day >= timedelta(30)), **options, state=tmp_path / "s.json")
    assert last.filter(pl.col("decision").is_null())["sku"].to_list() == ["s01"]
    if name != "pooled":  # a pool misses that series' new rows
        assert_frame_equal(last.filter(pl.col("sku") != "s01"), clean.filter(pl.col("sku") != "s01"))
    whole = bide.track(corrected, **options, state=tmp_path / "s.json")
    assert (whole["problem"].count(), set(whole["rows"])) == (0, {DAYS})


def test_a_lead_in_a_column_is_that_lead():
    frame, options = case("pooled", 4)
    frame = frame.with_columns(units=pl.col("units") + 3 * (pl.col("day") - FIRST).dt.total_days())
    options |= {"summary": True, "pool": False}
    wanted = [
        bide.track(frame, **options, lead=lead)["estimate"][i] for i, lead in enumerate([None, "1d", "2d"])
    ]
    delay = pl.col("delay")
    for column in (delay, (24 * delay).cast(pl.String) + "h", pl.duration(days=delay)):
        found = bide.track(frame.with_columns(delay=column), **options, lead="delay")["estimate"]
        assert found[:3].to_list() == pytest.approx(wanted)
    with pytest.raises(bide.DataError, match=r"row 1.*soon.*not a length"):
        bide.track(frame.with_columns(delay=pl.lit("3 soon")), **options, lead="delay")


def test_what_is_given_is_averaged_over_a_period_and_later_lines_are_plans():
    frame, options = case("summed and given", 5)
    planned = pl.col("day") >= FIRST + timedelta(31)  # so the fifth week is not yet complete
    frame = frame.with_columns(units=pl.when(~planned).then("units"))
    weeks = frame.group_by(pl.col("day").dt.truncate("1w"), "sku").agg(
        pl.when(pl.col("units").count() == 7).then(pl.col("units").sum()), pl.col("deal").mean()
    )
    wanted = answer(bide.track, weeks, **options | {"sum_per": None})
    assert wanted["units"].null_count() == 6
    for data in (frame, spread(frame)):
        assert_same(answer(bide.track, data, **options), wanted)


@pytest.mark.parametrize("name", ["pooled", "fitted", "exact", "lopsided"])
@few
@given(seed=seeds, blanks=st.integers(1, 60))
def test_blanks_before_a_launch_change_nothing(name, seed, blanks):
    frame, options = case(name, seed)
    first = frame.filter(sku="s00", day=FIRST).drop("day").with_columns(units=None)
    before = first.join(pl.DataFrame({"day": [FIRST - timedelta(d + 1) for d in range(blanks)]}), how="cross")
    options |= {"train": None, "summary": True, "blank": "skip"}
    padded = pl.concat([frame, before], how="diagonal_relaxed")
    figures = ["held", "keep_low", "keep_high", "model"]
    assert_same(answer(bide.track, padded, **options)[figures], answer(bide.track, frame, **options)[figures])


def test_last_rows_that_were_blank_may_be_filled_in(tmp_path):
    frame, options = case("exact", 1)
    options |= {"summary": True, "blank": "skip"}
    day = pl.col("day").rank("dense")
    early = frame.with_columns(units=pl.when(day < 31).then("units")).filter(day <= 32)
    for name, nights in {
        "blank": (early, frame.filter(day >= 31)),
        "plain": (early.drop_nulls(), frame),
    }.items():
        for night in nights:
            answer(bide.track, night, **options, state=tmp_path / name).write_csv(tmp_path / f"{name}.csv")
    assert_same(pl.read_csv(tmp_path / "blank.csv"), pl.read_csv(tmp_path / "plain.csv"))


@pytest.mark.parametrize("name", ["at most", "shared cost"])
@pytest.mark.parametrize("other", [{"at_most": 1}, {"at_most": 3}, {"where": "sku!=s01"}])
def test_a_review_that_is_taken_again_takes_nothing_back(name, other, tmp_path):
    frame, options = case(name, 2)
    options |= {"summary": True, "state": tmp_path / "state", "switch_cost": 1}
    held = dict(answer(bide.track, frame[:100], **options)["sku", "held"].rows())
    for asked in (options, options | other, options):
        for row in answer(bide.track, frame, **asked).rows(named=True):
            assert row["decision"] == "revise" or row["held"] == held[row["sku"]]
            held[row["sku"]] = row["held"]


def test_a_series_with_no_value_in_force_ends_its_rows_at_the_value_to_publish():
    frame, options = case("fitted", 1)
    frame = frame.with_columns(now=pl.when(pl.col("sku") != "s01").then("now"))
    rows, summary = (answer(bide.track, frame, **options, current="now", summary=s) for s in (False, True))
    assert rows.filter(day=frame["day"].max())["held"].to_list() == summary["held"].to_list()


def test_a_refused_series_stays_refused_until_its_rows_join_up(tmp_path):
    frame, options = case("exact", 1)
    options |= {"summary": True, "state": tmp_path / "state"}
    day = pl.col("day").rank("dense")
    fixed = frame.with_columns(pl.col("units") + ((day == 29) & (pl.col("sku") == "s01")))
    nights = frame.filter(day <= 30), fixed.filter(day.is_between(28, 35)), fixed.filter(day > 35), fixed
    refused = [answer(bide.track, night, **options)["problem"].is_not_null().to_list() for night in nights]
    assert refused == [[False] * 3, [False, True, False], [False, True, False], [False] * 3]
