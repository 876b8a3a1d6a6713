"""A block of tests from their saved state to their sums after new rows, and back."""

from typing import NamedTuple

import numpy as np

from bide._checks import Bools, Ints, readonly
from bide._fields import Fields, fields_of, fill, pick
from bide._jit import Record
from bide.engine.state.saved import Resumed
from bide.filtering.series import ranges
from bide.jobs.choose.loading import Tests
from bide.jobs.stop.spec import StopSpec
from bide.stopping.experiment.arms.sums import ARM, CLOCK, ArmLearner, ArmRows, Sums
from bide.stopping.experiment.measures import Measure
from bide.stopping.experiment.rows import Rows
from bide.stopping.experiment.running import RUNNING, part_totals


class Block(NamedTuple):
    """For each arm of the `sums`: its place among the `names`, and its last checkpoint if rows have them."""

    sums: Sums
    names: Ints
    running: Record

    @property
    def present(self) -> Bools:
        """By test and slot, whether there is an arm."""
        counts = np.diff(self.sums.starts)
        return np.arange(counts.max()) < counts[:, None]

    @property
    def grew(self) -> Bools:
        """For each arm, whether running totals have shown that earlier units' outcomes still grow."""
        return self.running["grew"] > 0 if len(self.running) else np.zeros(len(self.names), bool)

    def by_test(self, fields: Fields) -> Fields:
        """Fields that have an entry for each arm, with a row for each test."""
        present, padded = self.present, {}
        for name, column in fields.items():
            padded[name] = np.full((*present.shape, *column.shape[1:]), np.nan)
            padded[name][present] = column
        return padded

    def state(self, codes: Ints) -> Fields:
        arms = fields_of(self.sums.arms, "arm") | {"code": codes[self.names], "links": self.sums.links}
        running = fields_of(self.running, "running") if len(self.running) else {}
        return self.by_test(arms | running) | fields_of(self.sums.clocks, "clock")


def learnt(learner: ArmLearner, tests: Tests, at: slice, earlier: Resumed | None, columns: StopSpec) -> Block:
    """The tests `at` these places. An arm of earlier runs takes part, whether or not it has rows now."""
    given, count, width = tests.rows, at.stop - at.start, len(tests.names)
    seen = 0 if earlier is None else earlier.seen
    new, starts = ranges(given.starts[at] + seen, given.starts[at.start + 1 : at.stop + 1])
    # A key numbers an arm of a test, so that sorted keys run test by test and then by name.
    keys = np.repeat(np.arange(count), np.diff(starts)) * width + given.arm[new]
    state, codes = {}, np.empty((count, 0))
    if earlier is not None and earlier.state:
        state = earlier.state
        codes = np.where(earlier.rows[:, None] > 0, state["code"], np.nan)
    test, slot = np.nonzero(~np.isnan(codes))
    old_keys = test * width + np.argsort(tests.codes)[codes[test, slot].astype(np.int64)]
    known = np.union1d(keys, old_keys)
    bounds = np.searchsorted(known, np.arange(count + 1) * width)
    links = np.zeros((len(known), np.diff(bounds).max()))
    sums = Sums(bounds, np.zeros(count, CLOCK), np.zeros(len(known), ARM), links)
    block = Block(sums, known % width, np.zeros(len(known) if columns.cumulative else 0, RUNNING))
    if len(test):
        _restore(block, state, test, slot, np.searchsorted(known, old_keys))
    size, total, squares = given.size[new], given.total[new], given.squares[new]
    rows = ArmRows(
        starts, given.times[new], given.periods[new], np.searchsorted(known, keys), size, total, squares
    )
    if columns.cumulative:
        rows = _fresh(rows, block.running, learner.measure, columns.sized)
    learner.learn(sums, rows)
    return block


def _restore(block: Block, state: Fields, test: Ints, slot: Ints, place: Ints) -> None:
    """The arm that was saved at each test and slot goes to its new place."""
    sums, resumed = block.sums, np.unique(test)
    fill(sums.clocks, "clock", resumed, pick(state, resumed))
    arms = pick({name: column for name, column in state.items() if column.ndim > 1}, (test, slot))
    fill(sums.arms, "arm", place, arms)
    fill(block.running, "running", place, arms)
    moved = np.full(state["code"].shape, -1)
    moved[test, slot] = place - sums.starts[test]
    arm, other = np.nonzero(moved[test] >= 0)
    sums.links[place[arm], moved[test[arm], other]] = arms["links"][arm, other]


def _fresh(rows: ArmRows, running: Record, measure: Measure, sized: bool) -> ArmRows:
    """What each running total adds to its arm's last."""
    order = np.argsort(rows.arm, kind="stable")
    starts = readonly(np.searchsorted(rows.arm[order], np.arange(len(running) + 1)), np.int64)
    size, total, squares = (readonly(column[order, None]) for column in (rows.size, rows.total, rows.squares))
    apart = Rows(readonly(rows.times[order]), readonly(rows.periods[order]), size, total, squares, starts)
    fresh, back = part_totals(running, apart, measure, sized).fresh, np.argsort(order)
    return rows._replace(size=fresh.size[back, 0], total=fresh.total[back, 0], squares=fresh.squares[back, 0])
