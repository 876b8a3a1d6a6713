"""An effect that multiplies is forecast a little low, as far as it is in doubt. The data are simulated."""

import numpy as np
import polars as pl
import pytest

import bide


def best_discount(variance):
    """By brute force, the d for which exp(estimate - d) has the least squared error from exp(truth)."""
    errors, weights = np.polynomial.hermite_e.hermegauss(40)
    tried = np.linspace(-4, 4, 801) * variance
    return tried[((np.exp(variance**0.5 * errors - tried[:, None]) - 1) ** 2 @ weights).argmin()]


def test_a_doubtful_effect_is_discounted_by_what_errs_least():
    rng, rows, far = np.random.default_rng(0), 80, 2.0
    x = rng.uniform(-far, far, rows)
    logs = 5 + x + rng.normal(0, 0.3, rows)

    def log_forecast(planned):
        frame = pl.DataFrame({"t": range(rows + 1), "x": [*x, planned], "y": [*np.exp(logs), None]})
        return np.log(bide.track(frame, 0, time="t", value="y", given="x")["estimate"][rows - 1])

    # The effect itself is a straight line in x, so only the discount bends the forecasts.
    discount = log_forecast(0.0) - (log_forecast(-far) + log_forecast(far)) / 2
    slope_variance = np.polyfit(x, logs, 1, cov=True)[1][0, 0]
    assert discount == pytest.approx(best_discount(slope_variance * far**2), rel=0.2)
