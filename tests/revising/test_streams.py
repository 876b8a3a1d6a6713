"""A stream gives the batch's answers, whatever its rows are like and whatever is done to it between them."""

import copy
import pickle

import numba  # noqa: F401 - a tracker streams through compiled code only once this has started
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bide

FIELDS = ("estimate", "half_width", "held", "revised", "distance", "cov", "target", "centre", "previous")
PLANE = bide.StateSpace(-0.1 * np.tri(4).T, np.eye(2, 4), 0.1, [[1, 0.3], [0.3, 2]], mean=0, cov=1)
SLOPE = bide.StateSpace([[0, 1], [0, 0]], [[1, 0], [1, 1]], [1e-3, 1e-7], 1)
WALKS = bide.StateSpace(0, np.eye(2), 0.5, 1)


def rows(seed):
    """Gaps and uneven times, a stretch long enough for the filter to settle, and then more of both."""
    rng = np.random.default_rng(seed)
    y, gaps = rng.normal(size=(120, 2)).cumsum(axis=0), np.ones(120)
    for rough in (slice(0, 20), slice(100, 120)):
        y[rough][rng.random((20, 2)) < 0.3] = np.nan
        gaps[rough] = rng.choice([0.25, 1, 1, 7.5], 20)
    gaps[:2] = 1
    return y, gaps.cumsum()


@pytest.mark.parametrize(
    ("model", "cost", "integrated"),
    [(PLANE, 5, False), (PLANE, 5, True), (SLOPE, 500, False), (WALKS, 5, False)],
)
def test_a_stream_equals_the_batch(model, cost, integrated):
    y, times = rows(0)
    batch = bide.Tracker(model, cost, integrated=integrated).run(y, times)
    tracker, decisions = bide.Tracker(model, cost, integrated=integrated), []
    for t, (row, time) in enumerate(zip(y, times, strict=True)):
        decisions.append(tracker.update((row, row.tolist(), np.ma.masked_invalid(row))[t % 3], time))
        if t in (10, 110):
            tracker = pickle.loads(pickle.dumps(tracker))
    # Read only now, so each decision must have kept its own row.
    for name in FIELDS:
        assert_allclose([getattr(one, name) for one in decisions], getattr(batch, name), 1e-8, 1e-10)
    assert_allclose(decisions[-1].test.size, batch.test.size[-1], 1e-6, 1e-10)


@pytest.mark.parametrize(
    "bad", [([1, np.inf],), ([1],), (1.0,), (np.ones(3),), (["a", 1],), ([1, 1], -1), ([1, 1], np.nan)]
)
def test_a_refused_row_leaves_no_trace(bad):
    tracker = bide.Tracker(PLANE, 5)
    for row in rows(1)[0][:5]:
        tracker.update(row)
    twin = copy.deepcopy(tracker)
    with pytest.raises((bide.DataError, bide.ModelError)):
        tracker.update(*bad)
    assert_allclose(tracker.update([3, 4]).target, twin.update([3, 4]).target, 1e-12)


def test_a_copy_of_a_running_tracker_goes_its_own_way():
    tracker = bide.Tracker(bide.LocalLevel([0.1, 0.2], 1), 5)
    first = tracker.update([1, 2])
    twin = copy.deepcopy(tracker)
    assert_allclose(tracker.update([5, 9]).estimate, twin.update([5, 9]).estimate)
    assert_allclose(first.estimate, [1, 2])


@pytest.mark.parametrize("error_cost", ["100@0.1", "100@10%"])
def test_a_tracker_takes_an_error_cost_as_track_does(error_cost):
    model = bide.LocalLevel(0.1, 1)
    y, tracker = 50 + bide.simulate(model, 80, seed=1).readings, bide.Tracker(model, 5, error_cost)
    batch = bide.track(y, 5, error_cost, model=model)
    assert batch.revisions > 0
    assert [tracker.update(x).held for x in y] == pytest.approx(batch.held)
