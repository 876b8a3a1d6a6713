"""A pool's sums and advice, against plain regressions on simulated series."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.filtering.pool.evidence import advise, blank_readers, gather, total
from bide.filtering.series import Series


def evidence_of(y):
    return gather(Series.from_columns(y), blank_readers(y.shape[1]), 1.0)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.integers(1, 8), st.integers(1, 29))
def test_sums_are_exactly_the_same_however_series_and_rows_are_split(seed, series, row):
    rng = np.random.default_rng(seed)
    y = rng.poisson(rng.uniform(0.2, 9, 9), (30, 9)) * 10 ** rng.uniform(-6, 6, 9)
    y[rng.random(y.shape) < 0.1] = np.nan
    whole, readers, times = evidence_of(y), blank_readers(9), np.arange(30.0)
    by_series = total([evidence_of(y[:, series:]), evidence_of(y[:, :series])])
    by_rows = total(
        gather(Series.from_columns(y[at], times[at]), readers, 1.0) for at in (slice(row), slice(row, 30))
    )
    for split in (by_series, by_rows):
        assert np.array_equal(split.periods, whole.periods)
        assert np.array_equal(split.numbers, whole.numbers)


def test_the_pool_finds_the_smoother_that_suits_its_series():
    noise = np.random.default_rng(0).normal(size=(80, 300))
    walks, levels = (
        advise(evidence_of(100 + y), 1.0).table[-1]["weights"][2, 0] for y in (noise.cumsum(0), noise)
    )
    np.testing.assert_allclose(walks, [0, 1, 0, 0], atol=0.08)  # the last reading
    assert abs(levels[1]) < 0.03
    assert abs(levels[2] + levels[3] - 1) < 0.1  # all the way from the base to the slow levels


def test_steady_sparse_counts_are_not_thought_to_decay():
    y = np.random.default_rng(1).poisson(0.5, (100, 400)).astype(float)
    assert abs(advise(evidence_of(y), 1.0).table[-1]["weights"][1, :, 0]).max() < 0.05


def test_long_series_stop_teaching():
    assert len(evidence_of(np.random.default_rng(2).normal(size=(3000, 2))).periods) == 999
