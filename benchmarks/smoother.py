"""Rivals for a panel, in plain NumPy that shares no code with bide. Axis 0 is the row, and 1 the series."""

from itertools import product

import numpy as np

LEVEL_GAINS = (0.01, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9)
TREND_GAINS = (0.0, 0.03, 0.1, 0.3)
SEASON_GAINS = (0.0, 0.1, 0.3)
DAMPING = 0.95
WIDTHS = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1, 1.25, 1.5, 2, 2.5, 3, 4, 6, 10])


def first_season(y, train, period):
    """Each phase's mean distance from a centred moving average, or 0 if training has no two cycles."""
    past = np.where(np.arange(len(y))[:, None] < train, y, np.nan)
    weights = np.convolve(np.ones(period), [0.5, 0.5]) / period
    around = np.apply_along_axis(np.convolve, 0, past, weights, "same")
    around[: period // 2] = np.nan
    season = np.array([np.nanmean((past - around)[phase::period], axis=0) for phase in range(period)])
    return np.nan_to_num(season - season.mean(axis=0))


def holt_winters(y, train, period, gains):
    """Each row's forecast of the next. The level and the season start from the training rows."""
    level_gain, trend_gain, season_gain = gains
    level, slope = np.nanmean(y[: min(period, train.min())], axis=0), np.zeros(y.shape[1])
    season = first_season(y, train, period) * (season_gain > 0)
    forecasts = np.empty_like(y)
    for t, reading in enumerate(y):
        error = np.nan_to_num(reading - level - DAMPING * slope - season[t % period])
        level = level + DAMPING * slope + level_gain * error
        slope = DAMPING * slope + trend_gain * level_gain * error
        season[t % period] += season_gain * (1 - level_gain) * error
        forecasts[t] = level + DAMPING * slope + season[(t + 1) % period]
    return np.maximum(forecasts, 0)


def deadband_costs(y, train, forecasts, error_sd):
    """By width and series, the revisions and the squared errors, scored as `bide backtest` scores them."""
    held, rows = np.zeros((len(WIDTHS), y.shape[1])), np.isfinite(y).sum(axis=0)
    revisions, squares = np.zeros_like(held), np.zeros_like(held)
    for t in range(train.min() - 1, len(y)):
        scored = (t >= train) & (t < rows)
        moves = scored & (abs(forecasts[t] - held) > WIDTHS[:, None] * error_sd)
        held = np.where(moves | (t == train - 1), forecasts[t], held)
        revisions += moves
        if t + 1 < len(y):
            squares += scored * np.nan_to_num(held - y[t + 1]) ** 2
    return revisions, squares


def best_in_hindsight(y, train, candidates, variance, costs):
    """By cost and series, the total of the forecasts and width that do best over the whole panel."""
    best = np.full((len(costs), y.shape[1]), np.inf)
    for forecasts in candidates:
        revisions, squares = deadband_costs(y, train, forecasts, np.sqrt(variance))
        for i, cost in enumerate(costs):
            totals = np.vstack([best[i], cost * variance * revisions + squares])
            best[i] = totals[(totals / variance).sum(axis=1).argmin()]
    return best


def smoothers(y, train, period):
    for gains in product(LEVEL_GAINS, TREND_GAINS, SEASON_GAINS):
        yield holt_winters(y, train, period, gains)
