"""Sample paths, on all cores."""

from collections.abc import Callable

import numpy as np

from bide._checks import Floats, whole
from bide._errors import ModelError
from bide._jit import kernel
from bide._threads import in_chunks

MOST_NUMBERS = 1_000_000_000
_CHUNK = 1 << 17


def generator(entropy: int, stream: int) -> np.random.Generator:
    """One of many independent streams, the same whichever thread draws from it."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(entropy, spawn_key=(stream,))))


def entropy_of(seed: int | None) -> int:
    return np.random.SeedSequence(None if seed is None else whole("seed", seed, 0)).entropy  # type: ignore[return-value]


def running_totals(
    fill: Callable[[Floats, np.random.Generator], None], steps: int, width: int, seed: int | None
) -> Floats:
    """Paths from 0, one a column, whose independent increments `fill` draws into a flat array."""
    if steps * width > MOST_NUMBERS:
        raise ModelError(f"{steps:,} steps of {width:,} paths is over the limit of {MOST_NUMBERS:,} numbers.")
    entropy, rows = entropy_of(seed), max(_CHUNK // width, 1)
    X = np.empty((steps + 1, width))
    X[0] = 0

    def draw(a: int, b: int) -> Floats:
        block = X[a + 1 : b + 1]
        fill(block.ravel(), generator(entropy, a))
        _accumulate(block.ravel(), width)
        return block[-1].copy()

    ends = np.cumsum([X[0], *in_chunks(draw, steps, rows, "Sampling")], axis=0)

    def join(a: int, b: int) -> None:
        X[a + 1 : b + 1] += ends[a // rows]

    in_chunks(join, steps, rows, "Sampling")
    return X


@kernel.without_allocation
def normals(rng: np.random.Generator, out: Floats, mean: float, scale: float) -> None:
    for i in range(len(out)):
        out[i] = mean + scale * rng.standard_normal() if scale else mean


@kernel.without_allocation
def _accumulate(flat: Floats, width: int) -> None:
    if width == 1:  # a running total in a register is four times as fast
        total = 0.0
        for i in range(len(flat)):
            flat[i] = total = total + flat[i]
    else:
        for i in range(width, len(flat)):
            flat[i] += flat[i - width]
