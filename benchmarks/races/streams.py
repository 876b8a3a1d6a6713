"""One update of a stream: late in its life, beside the first ones."""

from functools import partial

import numpy as np

import bide
from benchmarks.races.inputs import TYPES, plane, walks
from benchmarks.timing import Race, Row

BATCH = 100


def aged(start, rows, size):
    """`start()` gives a stream's update. Young streams are each fed a few batches, then replaced."""
    rows = rows(BATCH)

    def feed(update):
        for row in rows:
            update(row)

    old = start()
    for _ in range(size // BATCH):
        feed(old)

    def young():
        update = start()
        for _ in range(10):
            feed(update)

    return Race(
        partial(feed, old), f"bide, a new stream's first {10 * BATCH:,}", young, calls=BATCH, sample=10
    )


def noise(rows):
    return np.random.default_rng(0).normal(0, 5, rows).tolist()


def orders(rows):
    return np.random.default_rng(0).binomial(1000, 0.1, (rows, 2)).tolist()


def two_types():
    return bide.Stopper(**TYPES).update


def against_a_control():
    update = bide.Stopper(lift="2%", horizon=365).update
    return lambda row: update(successes=row, trials=1000)


def decided_against_a_control():
    update = against_a_control()
    return lambda row: update(row).decision


def automatic(size, **costs):
    history = bide.track(walks(200), switch_cost=5, **costs)
    return aged(lambda: history.tracker().update, lambda rows: walks(rows).tolist(), size)


def four_states(size):
    model = plane()
    return aged(lambda: bide.Tracker(model, 5).update, lambda rows: (walks(rows, 2) - 50).tolist(), size)


ROWS = [
    Row("`Stopper.update`, two types, after {} rows", partial(aged, two_types, noise), 10**5),
    Row(
        "`Stopper.update`, against a control, verdict unread, after {} rows",
        partial(aged, against_a_control, orders),
        20_000,
    ),
    Row(
        "`Stopper.update`, against a control, `decision` read, after {} rows",
        partial(aged, decided_against_a_control, orders),
        5000,
    ),
    Row("`Tracker.update`, automatic, after {} rows", automatic, 10**4),
    Row("`Tracker.update`, lopsided costs, after {} rows", partial(automatic, over=1, under=9), 5000),
    Row("`Tracker.update`, 4 states, after {} rows", four_states, 20_000),
]
