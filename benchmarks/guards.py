"""How often a guard errs, on simulated tests with a clear winner: `python -m benchmarks.guards`."""

import warnings

import numpy as np

import bide
from benchmarks.honesty import table

DAYS, VISITORS, MARGIN = 28, 20_000, 0.05
OPTIONS = {"successes": ["a", "b"], "trials": "n", "lift": "4%", "horizon": 365, "by": "test", "time": "day"}


def verdicts(events, past, runs=1000, **more):
    """The control expects so many `events` in all. The harm is `past` the margin by so many standard errors.

    The error is that of the rates' log ratio, at the true rates. With no `past`, there is no harm.
    """
    rng, ratio = np.random.default_rng(0), 1.0
    for _ in range(0 if past is None else 30):
        ratio = (1 + MARGIN) * np.exp(past * np.sqrt((1 + 1 / ratio) / events))
    a, b = (rng.binomial(VISITORS, rate, (runs, DAYS)) for rate in (0.05, 0.056))
    old, new = (rng.poisson(events / DAYS * x, (runs, DAYS)) for x in (1, ratio))
    frame = table(day=np.arange(DAYS), n=VISITORS, a=a, b=b, old=old, new=new)
    return bide.stop(frame, **OPTIONS, guard=f"old,new:+{MARGIN:.0%}", cumulative=False, **more)


def main():
    print("| The control's events | Unchanged | At the margin | 3 errors past | The same, with no deadline |")
    print("|--:|--:|--:|--:|--:|")
    for events in (0.5, 3, 10, 50, 224, 2000, 20_000, 200_000):
        due = [(verdicts(events, past, deadline=DAYS)["decision"] == "adopt").mean() for past in (None, 0, 3)]
        first = [(verdicts(events, past)["crossed_to"] == "adopt").sum() / 1000 for past in (None, 0, 3)]
        print(
            f"| {events:,} | {' | '.join(f'{x:.1%}' for x in due)} | {', '.join(f'{x:.1%}' for x in first)} |"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
