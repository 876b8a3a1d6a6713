"""Beliefs and log-odds. Evidence is added up in log-odds, where it cannot underflow."""

from typing import Any

import numpy as np


def log_odds_of(belief: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.log(belief) - np.log1p(-belief)


def belief_of(log_odds: Any) -> Any:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-log_odds))
