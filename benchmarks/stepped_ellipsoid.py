"""How far the stepped band in several dimensions is from the best scaling of an ellipsoid, by simulation.

`python -m benchmarks.stepped_ellipsoid`
"""

import numpy as np

import bide

SCALES = np.linspace(0.3, 1.2, 46)


def cost(matrix, spread, step, paths=4000):
    """Of holding while e'Me <= 1, with a switch cost of 1. Every matrix meets the same random numbers."""
    rng, e, total = np.random.default_rng(0), np.zeros((paths, len(spread))), 0.0
    steps = int(60 + 6 / step)
    for t in range(-steps // 3, steps):
        e += rng.standard_normal(e.shape) * spread * step**0.5
        e[outside := ((e @ matrix) * e).sum(axis=1) > 1] = 0
        total += (t >= 0) * (outside.sum() + (e * e).sum() * step)
    return total / (paths * steps * step)


def main():
    steps = (0.02, 0.2, 1, 5)
    print(
        "| Variances | " + " | ".join(f"step {step:g}" for step in steps) + " |\n|---|" + "--:|" * len(steps)
    )
    for variances in ([1, 1], [1, 0.05], [1] * 5, [1, 0.5, 0.2, 0.05, 0.01]):
        cells, spread, continuous = [], np.sqrt(variances), bide.Band(variances, 1).matrix
        for step in steps:
            ours = cost(bide.Band(variances, 1, step=step).matrix, spread, step)
            best = min(cost(continuous / scale**2, spread, step) for scale in SCALES * min(1, step**-0.5))
            cells.append(f"{ours / best - 1:+.1%} ({cost(continuous, spread, step) / best - 1:+.0%})")
        print(f"| {', '.join(map(str, variances))} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
