"""What the speed benchmarks share."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Race:
    """One piece of work, done by bide and by the fastest peer found for it.

    `agree` takes both results and raises unless they are the same answer. `peer` is the peer's recorded
    time in seconds where it cannot be rerun, and `agree` then gets None. Times are divided by `calls`.
    """

    work: str
    ours: Callable[[], object]
    peer_name: str
    peer: Callable[[], object] | float
    agree: Callable[[object, object], None]
    must: float
    aim: float
    calls: int = 1
    bytes_moved: int = 0


def least_seconds(work, budget=1.0, runs=3):
    """The least time of at least `runs` calls, repeated for about `budget` seconds."""
    times = []
    while len(times) < runs or sum(times) < budget:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def in_turns(*works):
    """Each one's least time, taken in turns because a machine's speed drifts."""
    rounds = [[least_seconds(work, 0.3, 1) for work in works] for _ in range(4)]
    return [min(times) for times in zip(*rounds, strict=True)]
