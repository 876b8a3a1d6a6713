"""Cells of many simulated users must give the summary, or the refusal, that their single rows give."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import bide
from bide.prepare import experiments

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TEST = {"arm": "arm", "control": "A", "lift": "5%", "horizon": "1y"}
ROW = pl.int_range(pl.len())


def users(count=3000, seed=0, arms="AB"):
    rng = np.random.default_rng(seed)
    arm, before = rng.choice(list(arms), count), rng.gamma(2, 3, count)
    return pl.DataFrame(
        {
            "user": rng.permutation(count),
            "date": pl.Series(20_000 + rng.integers(8, size=count)).cast(pl.Date),
            "arm": arm,
            "shop": rng.choice(["north", "south"], count),
            "before": before,
            "spend": before + rng.gamma(2, 3, count) * (1 + 0.2 * (arm == "B")),
            "gain": rng.normal(0.02, 1, count),
            "bought": rng.random(count) < 0.2,
            "visits": rng.negative_binomial(1, 0.3, count),
        }
    )


def outcome(data, options):
    try:
        return bide.stop(data, **TEST | options)
    except bide.BideError as error:
        return str(error)


def check_alike(frame, **options):
    """Whole, in parts, and with a cell for each row."""
    found, layout_of = [outcome(frame, options)], experiments.layout_of
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bide.tables.table.PART_ROWS", 1100)
        found.append(outcome(frame, options))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(experiments, "layout_of", lambda *args: replace(layout_of(*args), single=True))
        expected = outcome(frame, options)
    for own in found:
        if isinstance(expected, str):
            assert own == expected
        else:
            assert_frame_equal(own, expected, rel_tol=1e-7, abs_tol=1e-10)
    return expected


@pytest.mark.parametrize(
    "options",
    [
        {"value": "spend"},
        {"value": "gain"},
        {"value": "spend", "trials": "before"},
        {"successes": "bought", "guard": "spend:-5%"},
        {"counts": "visits", "by": "shop"},
        {"counts": "visits", "exposure": "before", "guard": "gain:-1"},
        {"value": "spend", "covariate": ["before", "visits"], "by": "shop"},
        {"successes": "bought", "covariate": ["before", "shop"], "may_change": "1%/d"},
    ],
    ids=str,
)
def test_sums_give_the_summary_of_the_rows(options):
    check_alike(users(arms="ABC" if "by" in options else "AB"), **options)


def test_blanks_an_offset_and_a_late_variant_are_summed_alike():
    frame = users().filter((pl.col("arm") == "A") | (pl.col("date").to_physical() > 20_001))
    check_alike(frame.with_columns(visits=pl.when(ROW % 9 > 0).then("visits")), counts="visits")
    check_alike(frame.with_columns(pl.col("spend") + 1e6), value="spend")


@pytest.mark.parametrize(
    ("name", "cell"), [("visits", -1), ("spend", np.inf), ("shop", "Total"), ("arm", None), ("date", None)]
)
def test_a_bad_last_row_is_named_or_left_out(name, cell):
    frame = users().with_columns(pl.when(ROW == 2999).then(pl.lit(cell)).otherwise(name).alias(name))
    found = check_alike(frame, counts="visits", guard="spend:-5%")
    assert "row 3000," in found if isinstance(found, str) else name == "shop"


def test_users_who_come_back_late_are_still_asked_about():
    assert 'unit="user"' in check_alike(pl.concat([users(), users()]), value="spend")


def test_a_sample_shows_users_who_come_back(monkeypatch):
    monkeypatch.setattr("bide.prepare.questions._WHOLE", 1000)
    frame = users(50_000)
    assert bide.stop(frame, **TEST, value="spend")["rows"][0] == 50_000
    assert 'unit="user"' in outcome(pl.concat([frame, frame[:10_000]]), {"value": "spend"})


@pytest.fixture
def scanned(tmp_path, monkeypatch):
    monkeypatch.setattr("bide.tables.files._START", 50_000)
    monkeypatch.setattr("bide.tables.table.PART_ROWS", 1100)
    return tmp_path / "users.csv"


def test_a_large_file_is_never_read_whole(scanned, monkeypatch):
    frame, options = users(), TEST | {"value": "spend", "covariate": "before", "summary": False}
    frame.write_csv(scanned)
    monkeypatch.setattr("bide.tables.files.read", None)
    assert_frame_equal(bide.stop(scanned, **options), bide.stop(frame, **options))


@pytest.mark.parametrize(
    ("line", "message"),
    [("2024-10-05,A,oops,x", 'has "oops"'), ("2024-10-05,A,1,234.50,x", "has more fields than the header")],
)
def test_a_scanned_file_still_names_a_bad_line(scanned, line, message):
    scanned.write_text(users()["date", "arm", "spend", "shop"].write_csv() + line + "\n")
    with pytest.raises(bide.DataError, match=f"line 3002, {message}"):
        bide.stop(scanned, **TEST, value="spend")


def test_each_user_gets_the_verdict_at_the_end_of_their_day():
    frame = users()
    path = bide.stop(frame, **TEST, value="spend", summary=False)
    assert path["date"].equals(frame["date"])
    for day in frame["date"].unique().sort()[1:]:
        so_far = bide.stop(frame.filter(pl.col("date") <= day), **TEST, value="spend")
        assert path.filter(date=day)["belief"].unique().to_list() == pytest.approx([so_far["belief"][0]])
