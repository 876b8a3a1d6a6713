"""Sample paths, on all cores."""

import math
from typing import Any, Protocol

import numpy as np

from bide._checks import Floats, whole
from bide._errors import ModelError
from bide._jit import kernel
from bide._threads import in_chunks
from bide.processes.jumps import Jumps

MOST_NUMBERS = 1_000_000_000
_CHUNK = 1 << 17


class Law(Protocol):
    """The parts of a `Process`."""

    @property
    def drift(self) -> Any: ...
    @property
    def sigma(self) -> Any: ...
    @property
    def jumps(self) -> tuple[Jumps, ...]: ...
    @property
    def trials(self) -> tuple[Any, ...]: ...


def generator(entropy: int, stream: int) -> np.random.Generator:
    """One of many independent streams, the same whichever thread draws from it."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(entropy, spawn_key=(stream,))))


def entropy_of(seed: int | None) -> int:
    return np.random.SeedSequence(None if seed is None else whole("seed", seed, 0)).entropy  # type: ignore[return-value]


def sample_paths(process: Law, horizon: float, steps: int, paths: int | None, seed: int | None) -> Floats:
    steps, width = whole("steps", steps), 1 if paths is None else whole("paths", paths)
    if steps * width > MOST_NUMBERS:
        raise ModelError(f"{steps:,} steps of {width:,} paths is over the limit of {MOST_NUMBERS:,} numbers.")
    dt, entropy, rows = horizon / steps, entropy_of(seed), max(_CHUNK // width, 1)
    if process.trials and dt % 1:
        raise ModelError(f"Trials come once a unit of time, so a step must be a whole number, not {dt:g}.")
    X = np.empty((steps + 1, width))
    X[0] = 0

    def draw(a: int, b: int) -> Floats:
        rng, block = generator(entropy, a), X[a + 1 : b + 1]
        flat, scale = block.ravel(), process.sigma * math.sqrt(dt)
        _normals(rng, flat, process.drift * dt, scale)
        for part in process.jumps:
            part.add_to(flat, dt, rng)
        for p in process.trials:
            flat += rng.binomial(int(dt), p, len(flat))
        _accumulate(flat, width)
        return block[-1].copy()

    ends = np.cumsum([X[0], *in_chunks(draw, steps, rows, "Sampling")], axis=0)
    in_chunks(
        lambda a, b: np.add(X[a + 1 : b + 1], ends[a // rows], out=X[a + 1 : b + 1]), steps, rows, "Sampling"
    )
    return X[:, 0] if paths is None else X


@kernel.without_allocation
def _normals(rng: np.random.Generator, out: Floats, mean: float, scale: float) -> None:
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
