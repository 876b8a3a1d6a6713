"""Fits the automatic model's constants: `python -m benchmarks.constants FOLDER`.

It minimises the mean logarithm of bide's cost over a rival's, on the tuning half of each catalogue, the 22
real series and simulated ones. Each constant in turn is moved up and down, and a move is kept if it gains
more than `WORTH`. The seasons and the scale of each series are chosen once, before the search.
"""

import argparse
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bide
from benchmarks import catalogues, real_series
from benchmarks.real_series import COSTS, error_variance, geometric_mean
from bide._checks import readonly
from bide.filtering.auto.family import FITTED, Fitted, family
from bide.filtering.series import Series
from bide.options.series import BacktestSpec
from bide.prepare.series import from_array
from bide.revising.loop import Rule, State
from bide.revising.losses.squared import Squared
from bide.revising.rivals import RULES
from bide.revising.run import Costs, begin, in_steps

DEADBAND = RULES.index("hindsight deadband")
WORTH = 2e-4  # a smaller gain is taken for noise
MONTH = 30.436875
ROWS = 40_000  # about so many of each catalogue
LONGEST = 3000  # rows of a real series, to keep the search quick


@dataclass(frozen=True)
class Trying(bide.Auto):
    members: np.ndarray = field(default_factory=lambda: family(None, None))

    @property
    def constants(self):
        return self.members


class Cases(NamedTuple):
    """Series that are ready to run, and a rival's totals by cost and series."""

    series: Series
    state: State
    variance: np.ndarray
    rival: np.ndarray

    @classmethod
    def of(cls, raw, variance, rival):
        state = begin(Rule(bide.Auto(), Squared()), raw, raw.lengths // 3, Costs(1.0))
        return cls(in_steps(raw, state.runs["clock"]), state, variance, rival)

    def run(self, members, cost):
        """The decisions, whether each row is scored, and the reading that follows it."""
        series, train, state = self.series, self.series.lengths // 3, self.state.copy()
        state.runs["costs"]["switch"] = state.runs["costs"]["ratio"] = cost
        row = np.arange(len(series.values)) - np.repeat(series.starts[:-1], series.lengths)
        following = np.where(np.roll(row, -1) > 0, np.roll(series.values, -1), np.nan)
        out = Rule(Trying(members=members), Squared()).run(state, series, readonly(train))
        return out, row >= np.repeat(train, series.lengths), following

    def ratios(self, members):
        series, totals = self.series, []
        for cost in np.outer(COSTS, self.variance):
            out, scored, following = self.run(members, cost)
            errors = series.reduce(np.add, scored * np.nan_to_num(out.held - following) ** 2)
            totals.append(errors + cost * series.reduce(np.add, scored & out.revised))
        least = 0.01 * self.variance  # a series that stays at zero can cost nothing, which has no logarithm
        return np.maximum(totals, least) / np.maximum(self.rival, least)


def joined(values, times, step_days):
    starts = readonly(np.cumsum([0, *map(len, values)]), np.int64)
    return Series(
        readonly(np.concatenate(values)), readonly(np.concatenate(times)), starts, readonly(step_days)
    )


def catalogue(name, folder):
    frame = catalogues.panel(name, folder, "tuning")
    rival = catalogues.rival_totals("smoother", frame, catalogues.PANELS[name].period)
    every = max(round(frame.height / ROWS), 1)
    parts, monthly = frame.partition_by("sku")[::every], frame["time"].dtype.is_temporal()
    values = [part["units"].to_numpy() for part in parts]
    times = [np.arange(len(part)) if monthly else part["time"].to_numpy() for part in parts]
    raw = joined(values, times, np.full(len(parts), MONTH if monthly else np.nan))
    return Cases.of(raw, np.array([part["variance"][0] for part in parts]), rival[:, ::every])


def against_deadband(pairs):
    """From each series' values and times."""
    each = [from_array(y, BacktestSpec(switch_cost=1, times=times))[0].series for y, times in pairs]
    raw = joined([s.values for s in each], [s.times for s in each], [s.step_days[0] for s in each])
    variance = np.array([error_variance(y) for y, _ in pairs])
    rival = [
        bide.backtest(np.tile(y[:, None], len(COSTS)), times=times, switch_cost=np.multiply(COSTS, v)).total[
            :, DEADBAND
        ]
        for (y, times), v in zip(pairs, variance, strict=True)
    ]
    return Cases.of(raw, variance, np.transpose(rival))


def real(folder, longest=LONGEST):
    files = real_series.SERIES.items()
    loaded = (real_series.load(Path(folder, name), column) for name, columns in files for column in columns)
    return against_deadband([(y[:longest], times[:longest]) for y, times in loaded])


def simulated(count=8, rows=300):
    """Local levels; noise with shifts, or with blips of one or two rows; a launch; and sparse demand."""
    rng, made = np.random.default_rng(0), []
    for _ in range(count):
        made += [rng.normal(0, q**0.5, rows).cumsum() + rng.normal(size=rows) for q in (0.001, 0.03, 1)]
        events = (rng.random(rows) < 0.02) * rng.normal(0, 6, rows)
        shapes = events.cumsum(), events, events + np.roll(events, 1)
        made += [shape + rng.normal(size=rows) for shape in shapes]
        rate = np.where(np.arange(rows) > rng.uniform(30, 200), 4, 0.3)
        made += [1.0 * rng.poisson(rate), rng.geometric(0.4, rows) * 1.0 * (rng.random(rows) < 0.25)]
    return against_deadband([(y, None) for y in made])


def steady_sparse(count=150, rows=51):
    """Short and unchanging, so that the fit does not suit only a catalogue in decline."""
    rng = np.random.default_rng(0)
    y = rng.geometric(0.4, (count, rows)) * (rng.random((count, rows)) < rng.uniform(0.2, 0.9, (count, 1)))
    return against_deadband([(1.0 * each, None) for each in y if each[: rows // 3].any()])


def gather(folder):
    panels = {name: catalogue(name, folder) for name in ("car_parts", "hospital", "orange_juice", "m3")}
    return panels | {"real": real(folder), "simulated": simulated(), "steady_sparse": steady_sparse()}


def measure(sets, members):
    """The loss, in which a case above 1.3 counts double, and a line that reports each set."""
    ratios = {name: cases.ratios(members) for name, cases in sets.items()}
    loss = np.mean([np.log(x * np.maximum(x / 1.3, 1)).mean() for x in ratios.values()])
    cells = (f"{name} {geometric_mean(x):.3f} ({(x > 1.3).mean():.1%})" for name, x in ratios.items())
    return loss, f"{loss:.4f}  " + "  ".join(cells)


def fit(sets, fitted, factors):
    least, line = measure(sets, family(None, None, fitted))
    print(line)
    for factor in factors:
        for name in Fitted._fields:
            for move in (factor, 1 / factor):
                tried = fitted._replace(**{name: float(f"{getattr(fitted, name) * move:.2g}")})
                loss, line = measure(sets, family(None, None, tried))
                if loss < least - WORTH:
                    fitted, least = tried, loss
                    print(f"{line}  {name} = {getattr(fitted, name):g}", flush=True)
                    break
    return fitted


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--factors", type=float, nargs="*", default=[1.5, 1.2], help="One for each sweep.")
    asked = parser.parse_args()
    print(fit(gather(asked.folder), FITTED, asked.factors))


if __name__ == "__main__":
    main()
