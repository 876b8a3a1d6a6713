"""Simulated states and readings from a model."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bide._checks import Floats, readonly, timestamps
from bide._errors import ModelError
from bide._frames import frame_of
from bide._jit import kernel
from bide.filtering.level.model import LocalLevel
from bide.filtering.statespace.filter import StateBelief
from bide.filtering.statespace.model import StateSpace, as_state_space
from bide.filtering.statespace.system import Transitions, first_start, sensors_at, steps_between

if TYPE_CHECKING:
    import polars as pl

MOST_NUMBERS = 500_000_000


class Simulated(NamedTuple):
    """One row a time."""

    states: Floats
    readings: Floats

    def to_frame(self) -> "pl.DataFrame":
        """With a column for each state and each sensor."""
        return frame_of(self, "states", "readings")


def simulate(
    model: LocalLevel | StateSpace,
    times: int | ArrayLike,
    seed: int | None = None,
    *,
    integrated: bool = False,
) -> Simulated:
    """An exact draw at the `times`, or at so many rows 1 apart. A diffuse state starts at zero."""
    space, rng = as_state_space(model), np.random.default_rng(seed)
    rows = int(times) if isinstance(times, int | np.integer) else np.size(times)
    if not 0 < rows * sum(space.shape) <= MOST_NUMBERS:
        raise ModelError(f"{rows:,} rows were asked for; a simulation holds 1 to {MOST_NUMBERS:,} numbers.")
    t = timestamps(times, rows) if np.ndim(times) else np.arange(float(rows))
    m, U, d, _ = StateBelief.prior(space, integrated)
    X = rng.standard_normal((rows + 1, len(m)))
    X[0] = m + U @ (np.sqrt(d) * X[0])
    _walk(steps_between(space, first_start(t, integrated), t, integrated), X)
    mix, Z, h, index = sensors_at(space, t, np.zeros((rows, space.shape[0]), bool), integrated)
    index = index if len(Z) > 1 else readonly([0], np.int64)
    noise = np.sqrt(h[index]) * rng.standard_normal((rows, h.shape[1]))
    mixed = Z[index] @ X[1:, :, None] + noise[..., None]
    y, states = (np.linalg.inv(mix)[index] @ mixed)[..., 0], X[1:, : space.shape[1]]
    return Simulated(states[:, 0], y[:, 0]) if isinstance(model, LocalLevel) else Simulated(states, y)


@kernel.without_allocation
def _walk(steps: Transitions, X: Floats) -> None:
    """Rows after the first hold standard normals, which become the path."""
    T, G, q, index = steps
    for t in range(1, len(X)):
        s = index[t - 1]
        for i in range(X.shape[1]):  # G is upper triangular, so draw i is free to be overwritten
            total = 0.0
            for j in range(X.shape[1]):
                shock = G[s, i, j] * np.sqrt(q[s, j]) * X[t, j] if j >= i else 0.0
                total += T[s, i, j] * X[t - 1, j] + shock
            X[t, i] = total
