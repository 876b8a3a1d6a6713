"""`track` under --at-most or --shared-cost: one decision for all the series, after each has had its own.

Where the values in force are known, a run is one review, however many rows have come since the last: nobody
made the revisions that would have fallen between. Where they are not, the rule is replayed from the start.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bide._checks import Bools, Floats, Ints
from bide._errors import ModelError
from bide._fields import Fields, fields_of, fill
from bide._jit import Record
from bide.engine.state.saved import Resumed
from bide.filtering.series import Series, ranges
from bide.jobs.track.block import Plan
from bide.jobs.track.spec import SeriesSpec
from bide.options.spec import flag_of
from bide.prepare.source import Source
from bide.revising.loop import Decisions
from bide.revising.run import prices_by_row
from bide.revising.together.replay import Calendar, Catalogue
from bide.revising.together.review import Joint
from bide.revising.together.shares import CHARGED, OWN, charged, moves_of, shares_of
from bide.revising.together.stakes import blank_paces

_DECIDED = ("held", "previous", "revised", "saving", "revisions", "rows_since_revision")


def joint_of(spec: SeriesSpec) -> Joint:
    return Joint(spec.at_most, spec.shared_cost or 0.0)


def refuse_on_dask(spec: SeriesSpec, source: Source, *others: str) -> None:
    """The joint options need all the series at once, as do the `others`."""
    asked = [name for name in ("at_most", "shared_cost", *others) if getattr(spec, name)]
    if asked and source.table.partial:
        raise ModelError(
            f"{flag_of(asked[0])} compares all the series, and on Dask no partition has them all. "
            "Run it locally."
        )


def moves_seen(spec: SeriesSpec, plan: Plan, series: Series, earlier: Resumed | None = None) -> Floats:
    """How much each series moves in its training rows. Without its whole history, that is on record."""
    moves = moves_of(series, np.minimum(spec.train or series.lengths, series.lengths), plan.costs)
    if earlier is None or (saved := earlier.state.get("together.moves")) is None:
        return moves
    return np.where((earlier.seen == earlier.rows) | np.isnan(saved), moves, saved)


def shares_for(spec: SeriesSpec, plan: Plan, series: Series, moves: Floats) -> Floats:
    return shares_of(spec.shared_cost or 0.0, moves, plan.costs.at(series, series.starts[:-1]))


def with_shares(plan: Plan, series: Series, shares: Floats) -> tuple[Plan, Series]:
    series, costs = charged(series, plan.costs, shares)
    return plan._replace(costs=costs), series


def planned(spec: SeriesSpec, plan: Plan, series: Series) -> tuple[Plan, Series]:
    """What the loop is to run on, given all the series, each with its whole history."""
    if not spec.shared_cost:
        return plan, series
    return with_shares(plan, series, shares_for(spec, plan, series, moves_seen(spec, plan, series)))


def on_array(
    spec: SeriesSpec, plan: Plan, series: Series, runs: Record, decisions: Decisions, current: Floats | float
) -> Decisions:
    """A panel's decisions under the joint rule, if there is one. `runs` is brought into line."""
    if not joint_of(spec).binds(len(runs)):
        return decisions
    in_force, ended = np.broadcast_to(current, len(runs)), np.zeros(len(runs), bool)
    return Sitting(joint_of(spec), plan, series, runs, series.lengths, in_force, ended).decide(decisions)[0]


def on_table(sitting: "Sitting", figures: Fields, detail: Fields, state: Fields) -> None:
    """Put the joint rule's figures, detail and state in place of each series' own."""
    decisions, shown, kept = sitting.decide(Decisions(**{name: detail[name] for name in Decisions._fields}))
    decided = {f"last.{name}": sitting.runs["last"][name].copy() for name in _DECIDED}
    figures.update(decided | shown | {"costs.switch": sitting.runs["costs"]["switch"]})
    detail.update(decisions._asdict())
    if sitting.earlier is not None:
        state.update(decided | kept)


@dataclass(frozen=True, eq=False)
class Sitting:
    """All the series in one run.

    Attributes:
        runs: Each series' clock, costs and own last decision, which the joint one replaces.
        read: How many rows each series has, up to its last reading.
        in_force: The value known to be in force before this run's review, or NaN.
    """

    joint: Joint
    plan: Plan
    series: Series
    runs: Record
    read: Ints
    in_force: Floats
    ended: Bools
    earlier: Resumed | None = None

    def decide(self, decisions: Decisions) -> tuple[Decisions, Fields, Fields]:
        """Each row's decision, written over the loop's; the last review's figures; and what to save."""
        series, count = self.series, len(self.runs)
        read = np.ones(len(series.times), bool)
        read[ranges(series.starts[:-1] + self.read, series.starts[1:])[0]] = False
        open_rows, paces = read & ~np.isnan(decisions.estimate), self._paces()
        shown = {"together.waiting": np.full(count, np.nan), "together.chosen": np.zeros(count, bool)}
        now = np.fmax.reduce(
            self._saved("told.read_at"), initial=series.times.max(where=open_rows, initial=-np.inf)
        )
        if not (np.isfinite(now) and (self.runs["clock"]["step"] > 0).any()):
            return decisions, shown | {"together.due": np.zeros(count, bool)}, {}

        if OWN in series.columns:
            self.runs["costs"]["switch"] = (
                series.columns[OWN][self._last_rows] + 0 * self.runs["clock"]["step"]
            )
        prices = prices_by_row(self.plan.costs, series, self.runs) if self._priced_by_row else None
        catalogue = Catalogue(series, decisions, self.runs, self.joint, prices, read, paces)
        calendar = Calendar.of(self.runs)
        calendar = calendar._replace(
            origin=np.fmin.reduce(self._saved("together.origin"), initial=calendar.origin)
        )
        calendar = catalogue.run(open_rows, calendar, stop=calendar.tick(now))
        due = self._is_due(calendar, now)
        self._hand_over(catalogue)
        previous, record = catalogue.held.copy(), self._record(catalogue.decisions.revised & read)
        at, review = catalogue.review(calendar, due)

        last = self.runs["last"]
        last["held"], last["previous"], last["revised"], last["saving"] = catalogue.held, previous, 0, np.nan
        last["revised"][at], last["saving"][at] = review.revised, review.saving
        last["revisions"] = record["together.revisions"] + last["revised"]
        last["rows_since_revision"] = np.where(last["revised"] == 1, 0, record["together.since"])
        shown["together.waiting"][at], shown["together.chosen"][at] = review.waiting, review.chosen
        shown["together.due"] = np.full(count, due)
        self._fill_blanks(catalogue.decisions, ~read)

        reviewed_at = now if due else self._last_review(calendar)
        shared = {"origin": calendar.origin, "reviewed_at": reviewed_at, "due": float(due)}
        kept = {f"together.{name}": np.full(count, value) for name, value in shared.items()}
        return catalogue.decisions, shown, kept | record | fields_of(paces, "together.pace")

    def _saved(self, name: str) -> Floats:
        """NaN for a new series, or from a run that did not keep it."""
        return (self.earlier.state if self.earlier else {}).get(name, np.full(len(self.runs), np.nan))

    @cached_property
    def _last_rows(self) -> Ints:
        return self.series.starts[:-1] + np.maximum(self.read, 1) - 1

    @cached_property
    def _new_rows(self) -> Bools:
        """Those later than what an earlier run read of their series."""
        return self.series.times > np.repeat(self._saved("told.read_at"), self.series.lengths)

    @property
    def _replayed(self) -> bool:
        """Whether the last review is a replay's too. Only with --train is a replay's value ever saved."""
        return bool(np.isnan(self.in_force).all()) and (self.earlier is None or self.plan.train_given)

    @property
    def _priced_by_row(self) -> bool:
        return any(isinstance(cost, str) and cost != CHARGED for cost in vars(self.plan.costs).values())

    def _paces(self) -> Record:
        """As they were saved, but blank for a series whose whole history is here."""
        paces = blank_paces(len(self.runs))
        if self.earlier is not None:
            fill(paces, "together.pace", slice(None), self.earlier.state)
            paces[self.earlier.seen == self.earlier.rows] = blank_paces(1)
        return paces

    def _last_review(self, calendar: Calendar) -> float:
        """When it was: on record, or else in the replay."""
        saved = float(np.fmax.reduce(self._saved("together.reviewed_at")))
        return calendar.origin + calendar.reviewed_at * calendar.step if np.isnan(saved) else saved

    def _is_due(self, calendar: Calendar, now: float) -> bool:
        """A run with nothing new repeats the last. With no review on record, this run is one."""
        was_due = np.fmax.reduce(self._saved("together.due"))
        if np.isnan(was_due):
            return not self._replayed or calendar.due(calendar.tick(now))
        if self.earlier is not None and self.earlier.repeat:
            return bool(was_due)
        return calendar._replace(reviewed_at=calendar.tick(self._last_review(calendar))).due(
            calendar.tick(now)
        )

    def _hand_over(self, catalogue: Catalogue) -> None:
        """Put what is really in force in place of the replay's values. A first value takes no slot."""
        if not self._replayed:
            out, rows, known = catalogue.decisions, self._last_rows, ~np.isnan(self.in_force)
            new = self._new_rows
            out.held[new] = np.repeat(self._saved("last.held"), self.series.lengths)[new]
            out.revised[new], out.saving[new] = False, np.nan
            catalogue.held[:] = np.where(known, self.in_force, self.runs["last"]["held"])
            catalogue.pending[:] = np.where(known, rows, -1)
            out.held[rows], out.revised[rows], out.saving[rows] = catalogue.held, False, np.nan
        catalogue.pending[self.ended] = -1

    def _record(self, revised: Bools) -> Fields:
        """Each series' count of revisions, and its rows since the last, if this review holds it."""
        first, stop = self.series.starts[:-1], self.series.starts[1:]
        rows = np.append(-1, np.flatnonzero(revised))
        before = np.searchsorted(rows, stop)
        revisions = before - np.searchsorted(rows, first)
        since = self._last_rows - np.maximum(rows[before - 1], first - 1)
        # A series' new rows are its last ones.
        new = np.maximum(self.series.reduce(np.add, self._new_rows) - (stop - 1 - self._last_rows), 0)
        saved = ~np.isnan(self._saved("last.held"))
        revisions = np.where(saved, self._saved("last.revisions"), revisions)
        since = np.where(saved, self._saved("last.rows_since_revision") + new, since)
        # A repeated run takes its review again, from where that began.
        same = np.isnan(self.in_force) | (self.in_force == self._saved("last.previous"))
        again = same & (self._saved("together.since") >= 0)
        again &= self.earlier is not None and self.earlier.repeat
        record = {"together.revisions": revisions, "together.since": since}
        return {name: np.where(again, self._saved(name), column) for name, column in record.items()}

    def _fill_blanks(self, out: Decisions, blank: Bools) -> None:
        """A row after a series' last reading repeats its decision, and revises nothing."""
        blank[self._last_rows] = False
        source = self._last_rows[np.searchsorted(self.series.starts, np.flatnonzero(blank), "right") - 1]
        out.held[blank], out.revised[blank], out.saving[blank] = out.held[source], False, out.saving[source]
