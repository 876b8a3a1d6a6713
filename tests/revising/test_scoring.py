"""The backtest under real costs, against a plain loop. All data are simulated."""

import itertools
import math

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import bide
from bide.revising.rivals import HEADROOMS, TOLERANCES, WINDOWS

TRAIN = 15
CASES = [
    {"over": 1, "under": 9},
    {"over": 2, "under": 5, "move_cost": 0.7, "lead": 2},
    {"over": 1, "under": 9, "min": 17.5, "max": 24, "step": 2, "review": 3, "lead": 1},
    {"move_cost": 1.5, "min": 18, "max": 23, "review": 2},
    {"error_cost": 3, "step": 0.5, "lead": 3},
]


def load(seed, rows=40):
    rng = np.random.default_rng(seed)
    y = 20 + rng.normal(size=rows).cumsum() + rng.normal(size=rows)
    y[[5, 22, 23]] = np.nan
    return y


def bill(y, held, terms):
    """The revisions, the total and the share short, for the values ordered at each row."""
    moves = [abs(held[t] - held[t - 1]) for t in range(TRAIN, len(y)) if held[t] != held[t - 1]]
    total = sum(4 + terms.get("move_cost", 0) * move for move in moves)
    gaps = [
        reading - value
        for value, reading in zip(held[TRAIN:], y[TRAIN + terms.get("lead", 0) + 1 :], strict=False)
    ]
    gaps = [gap for gap in gaps if not math.isnan(gap)]
    for gap in gaps:
        if "over" in terms:
            total += terms["under"] * gap if gap > 0 else -terms["over"] * gap
        else:
            total += terms.get("error_cost", 1) * gap**2
    return len(moves), total, sum(gap > 1e-7 for gap in gaps) / len(gaps)


def follow(wanted, terms, width, upwards=False):
    low, high = terms.get("min", -math.inf), terms.get("max", math.inf)
    ladder = [terms.get("min", 0) + terms["step"] * k for k in range(200)] if "step" in terms else []
    ladder = [rung for rung in ladder if rung <= high]
    held = [None] * (TRAIN - 1)
    for t in range(TRAIN - 1, len(wanted)):
        value, want = held[-1], wanted[t]
        if value is None or (t % terms.get("review", 1) == 0 and abs(want - value) > width(value)):
            if not ladder:
                value = min(max(want, low), high)
            elif upwards:
                value = next((rung for rung in ladder if rung >= want), ladder[-1])
            else:
                value = min(ladder, key=lambda rung: abs(rung - want))
        held.append(value)
    return held


def backtest(y, terms):
    return bide.backtest(y, switch_cost=4, train=TRAIN, model="level", **terms)


@pytest.mark.parametrize("terms", CASES)
def test_bide_is_charged_for_what_track_holds(terms):
    y = load(0)
    held = bide.track(y, switch_cost=4, train=TRAIN, model="level", **terms).held
    revisions, total, short = bill(y, list(held), terms)
    test = backtest(y, terms)
    assert (test.revisions[0, 0], test.total[0, 0]) == pytest.approx((revisions, total))
    assert test.short[0, 0] == pytest.approx(short if "over" in terms else math.nan, nan_ok=True)
    assert ("hindsight autoscaler" in test.rules) == ("over" in terms)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("terms", CASES)
def test_a_rival_keeps_to_the_terms_and_pays_the_same(terms, seed):
    y, margin = load(seed), 0
    if "over" in terms:
        ahead = terms.get("lead", 0) + 1
        reviewed = [t - t % terms.get("review", 1) for t in range(TRAIN)]
        errors = sorted(e for t in range(ahead, TRAIN) if not math.isnan(e := y[t] - y[reviewed[t - ahead]]))
        margin = errors[math.ceil(len(errors) * terms["under"] / (terms["over"] + terms["under"])) - 1]
    test = backtest(y, terms)
    j = test.rules.index("raw deadband")
    revisions, total, _ = bill(y, follow(y + margin, terms, lambda _: test.setting[0, j]), terms)
    assert (test.revisions[0, j], test.total[0, j]) == pytest.approx((revisions, total))


@pytest.mark.parametrize("terms", CASES[1:3])
def test_the_autoscaler_is_the_best_of_its_settings(terms):
    y = load(5, 30).tolist()
    seen = [[x for x in y[: t + 1] if not math.isnan(x)] for t in range(len(y))]
    bills = {}
    for window in (w for w in WINDOWS if w <= 36):
        peaks = [max(readings[-window:]) for readings in seen]
        for headroom, tolerance in itertools.product(HEADROOMS, TOLERANCES):
            held = follow([headroom * x for x in peaks], terms, lambda x, share=tolerance: share * x, True)
            bills[window, headroom, tolerance] = bill(y, held, terms)
    test = backtest(y, terms)
    j = test.rules.index("hindsight autoscaler")
    chosen = bills[test.window[0, j], test.headroom[0, j], test.setting[0, j]]
    assert (test.revisions[0, j], test.total[0, j], test.short[0, j]) == pytest.approx(chosen)
    assert chosen[1] == pytest.approx(min(total for _, total, _ in bills.values()))


def test_a_series_scores_the_same_beside_others():
    panel = np.column_stack([load(1) + 50, load(2), load(3)])
    panel[:2, 1] = np.nan
    together = backtest(panel, CASES[1])
    for i in range(3):
        own = np.array(together.rules) != "hindsight smoother"  # which has one setting for them all
        np.testing.assert_allclose(together.total[i, own], backtest(panel[:, i], CASES[1]).total[0, own])


def test_a_table_has_the_autoscaler_and_the_share_short():
    rules = backtest(pl.DataFrame({"cpu": load(0)}).fill_nan(None), CASES[0])
    assert "hindsight autoscaler" in rules["rule"]
    np.testing.assert_allclose(rules["short"], backtest(load(0), CASES[0]).short[0])


@pytest.mark.parametrize(
    ("blank", "cause"),
    [
        (slice(14, None), "readings end at row 14 of 51, which leaves none to score after the 17 training"),
        (slice(0, 16), "needs 3 readings to train on, and the training rows have 1"),
        (slice(2, None), "the series has 2"),
    ],
)
def test_too_little_data_names_the_part_that_lacks_it(blank, cause):
    y = np.arange(51.0)
    y[blank] = np.nan
    with pytest.raises(bide.DataError, match=cause):
        bide.backtest(y, switch_cost=3)


def test_costs_and_bounds_from_columns_apply_from_their_row_on():
    y, late = load(0), np.arange(40) >= 28
    fee, dear, cap = np.where(late, 9.0, 2.0), np.where(late, 3.0, 8.0), np.where(late, 10.0, 50.0)
    frame = pl.DataFrame({"cpu": y, "fee": fee, "dear": dear, "cap": cap}).fill_nan(None)
    terms = {
        "value": "cpu",
        "switch_cost": "fee",
        "over": 1,
        "under": "dear",
        "max": "cap",
        "train": TRAIN,
        "model": "level",
    }
    held, rules = bide.track(frame, **terms)["held"], bide.backtest(frame, **terms)
    paid = sum(fee[t] for t in range(TRAIN, 40) if held[t] != held[t - 1])
    lost = np.nansum([max(held[t] - y[t + 1], dear[t] * (y[t + 1] - held[t])) for t in range(TRAIN, 39)])
    assert (rules["revision_cost"][0], rules["error_cost"][0]) == pytest.approx((paid, lost))
    # The cap falls below every reading, so each rival is short from then on.
    assert y[29:].min() > 10
    assert rules["error_cost"][1:].min() >= 3 * (y[29:] - 10).sum()


def test_a_lead_that_outlasts_the_rows_is_refused():
    with pytest.raises(bide.DataError, match="no reading comes late enough"):
        backtest(load(0), {"lead": 30})


def test_a_plot_shades_the_keep_range_within_the_bounds():
    track = bide.track(load(0), switch_cost=4, model="level", min=18, max=1000)
    ax = track.plot(Figure().add_subplot())
    drawn = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert set(drawn) == {*np.maximum(track.keep_low, 18), *track.keep_high}
    labels = ax.get_legend_handles_labels()[1]
    assert "min" in labels
    assert "max" not in labels
