"""The backtest of series that are decided together, against plain Python. All data are simulated."""

import dask.dataframe as dd
import numpy as np
import pytest

import bide
from bide.revising.joint_rivals import WIDTHS
from tests.revising.test_smoother import ROWS, TRAIN, holt_winters, long

COUNT, SWITCH = 6, 1.5
TIES = [{"at_most": 2}, {"shared_cost": 60}, {"at_most": 4, "shared_cost": 25}]


def walks(seed):
    rng = np.random.default_rng(seed)
    return (
        50 + (rng.normal(size=(ROWS, COUNT)).cumsum(0) + rng.normal(size=(ROWS, COUNT))) * np.arange(1, 7) / 3
    )


def follow(signal, widths, every=1, in_turn=False, at_most=COUNT, shared_cost=0):
    """The values held from the last training row on."""
    held, last = [list(signal[TRAIN - 1])], [-1] * COUNT
    for t in range(TRAIN, ROWS):
        now, gaps = list(held[-1]), abs(signal[t] - held[-1])
        queue = [i for i in range(COUNT) if gaps[i] > widths[i] and (t - TRAIN + 1) % every == 0]
        for i in sorted(queue, key=last.__getitem__ if in_turn else (-gaps).__getitem__)[:at_most]:
            now[i], last[i] = signal[t, i], t
        held.append(now)
    return np.array(held)


def bill(y, held, at_most=COUNT, shared_cost=0):
    """For each series."""
    moved = np.diff(held, axis=0) != 0
    assert moved.sum(axis=1).max() <= at_most
    shared = sum(shared_cost * row / row.sum() for row in moved if row.any())
    return shared + SWITCH * moved.sum(axis=0) + ((held[1:-1] - y[TRAIN + 1 :]) ** 2).sum(axis=0)


@pytest.mark.parametrize("ties", TIES)
def test_every_rival_keeps_to_the_limit_and_pays_the_shared_cost(ties):
    y = walks(len(str(ties)))
    test = bide.backtest(y, SWITCH, train=TRAIN, model="level", **ties)
    assert test.rules == ("bide", "always revise", "best calendar", "largest errors first")
    level = np.column_stack([bide.kalman(x, bide.LocalLevel.fit(x[:TRAIN])).mean for x in y.T])
    smoothed, sd = map(np.array, zip(*(holt_winters(x, 1, *test.smoother[:3]) for x in y.T), strict=True))

    def totals(**rule):
        return [
            bill(y, follow(signal, width * sd, **rule, **ties), **ties).sum()
            for signal in (level, smoothed.T)
            for width in WIDTHS
        ]

    np.testing.assert_allclose(test.total[:, 1], bill(y, follow(level, 0 * sd, **ties), **ties))
    assert test.totals["largest errors first"] == pytest.approx(min(totals()))
    calendar = test.totals["best calendar"]
    assert calendar == pytest.approx(min(totals(every=test.setting[0, 2], in_turn=True)))
    assert calendar <= min(totals(every=k, in_turn=True)[0] for k in range(1, 9)) + 1e-6


def test_bide_pays_once_for_each_review_that_revises():
    """No review revises two series, so each revision pays it all."""
    test = bide.backtest(walks(0), SWITCH, train=TRAIN, model="level", at_most=1, shared_cost=7)
    assert 0 < test.revisions[:, 0].sum() <= ROWS - TRAIN
    np.testing.assert_allclose(test.revision_cost, (SWITCH + 7) * test.revisions)


def test_a_limit_that_cannot_bind_changes_nothing():
    plain, limited = (bide.backtest(walks(0), SWITCH, model="level", at_most=most) for most in (None, COUNT))
    np.testing.assert_array_equal(plain.total, limited.total)


def test_a_table_gives_the_panels_figures_on_dask_too():
    y, terms = walks(1), {"switch_cost": SWITCH, "model": "level", "shared_cost": 30}
    frame = long(y)
    rules = bide.backtest(frame, by="sku", **terms)
    np.testing.assert_allclose(
        rules["total"], bide.backtest(y, times=frame["month"][:ROWS], **terms).total.ravel()
    )
    spread = bide.backtest(dd.from_pandas(frame.to_pandas(), 2), by="sku", **terms).compute()
    assert spread["total"].tolist() == rules["total"].to_list()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("", "with one setting for all the series"),
        ("--at-most 2", "Every rule keeps to the same limits."),
        ("--shared-cost 60", "Every rule pays 60 at each review"),
    ],
)
def test_the_text_and_the_page_total_the_catalogue(run, answers, flags, said):
    long(walks(2)).write_csv("walks.csv")
    line = f"backtest walks.csv --by sku --switch-cost 40 --noise-var 50 --process-var 0.1 {flags}"
    groups, text = answers(line), run(line + " --report page.html" * (not flags)).stdout
    totals = np.array([[rule["total"] for rule in group["rules"]] for group in groups])
    cells = next(row for row in text.splitlines() if row.startswith("always revise")).split()
    ratio, share = totals[:, 1].sum() / totals[:, 0].sum(), (totals[:, 0] < totals[:, 1]).mean()
    assert (float(cells[-2]), float(cells[-1][:-1])) == (round(ratio, 2), round(100 * share, 1))
    header, worst = text.split("from where bide does worst:\n")[1].splitlines()[:2]
    rival = next(j for j, rule in enumerate(groups[0]["rules"]) if j and rule["rule"] in header)
    assert worst.split()[0] == groups[(totals[:, 0] - totals[:, rival]).argmax()]["sku"]
    assert said in text
    if not flags:
        with open("page.html") as page:
            assert "from where bide does worst</h2>" in page.read()


def test_a_rival_on_the_top_rung_is_within_its_bound():
    """Three steps of 0.1 are a rounding error above 0.3."""
    y, terms = walks(0) / 170, {"model": "level", "step": 0.1, "review": 5, "shared_cost": 0.01}
    exact, roomy = (bide.backtest(y, 0.001, max=top, **terms).total for top in (0.3, 0.300001))
    assert exact == pytest.approx(roomy)
