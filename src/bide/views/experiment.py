"""The words for an experiment: all that an arm of two types needs, and much that `stop.py` builds on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl

from bide._fields import pick
from bide._text import belief, listed, number, percent
from bide.drawing.chart import Chart
from bide.drawing.stopping import belief_chart, with_change
from bide.jobs.experiments import MOST_KEPT
from bide.jobs.stop.job import StopResult
from bide.options.mentions import Sentence, mentions
from bide.prepare.groups import name_of
from bide.views.stakes import (
    Payoff,
    as_given,
    assumed,
    changed_column,
    horizon_of,
    label_of,
    length_of,
    mean_of,
    outcomes_assumed,
    rough,
    unit_of,
)
from bide.views.verdict import Column, Listing, Picture, Row, Verdict, first_groups, named
from bide.views.what_if import alternatives, close_call

_UNSOLD = (
    "No row looks like a sale. Sales may be rare and large, so the evidence is only how long it has gone "
    "without one. If they are not, give the noise of a row with --sigma."
)
_ALIKE = "Equal values alone cannot tell rare large losses from none. With --sigma, they can."
_NOTHING = 0.4  # of the earlier mean: so sudden a fall is as often the record's fault
_VANISHED = (
    "Check first that the latest rows are complete. If outcomes take time to come in, say how long with "
    "--matures."
)
_ONE_ROW = "One row shows no noise, so it is no evidence yet. With --sigma, it is."


@dataclass
class OneArm:
    """The words for an arm of two types. A method that takes a row of the figures is about that group."""

    result: StopResult

    actions: ClassVar = {"stop": "Stop and fall back", "continue": "Continue"}
    noun = "arms"

    def __post_init__(self) -> None:
        result = self.result
        self.spec, self.figures, self.clock = result.spec, result.figures, result.rule.shape.clock
        self.payoff, self.horizon = Payoff.of(self.spec), horizon_of(self.spec, self.clock)

    @cached_property
    def row(self) -> Row:
        return self.figures.row(0, named=True)

    def verdict(self) -> Verdict:
        if self.figures.height > 1:
            listing = self.listing()
            several = self.several() if self.figures["decision"].count() else Verdict(self.action())
            return replace(several, listings=[listing], drawn=first_groups(listing.rows))
        if self.row["decision"] is None:
            return Verdict(self.action(), reasons=self.withheld(), assumptions=self.assumptions())
        cause = self.cause() + close_call(self.result, decisions)
        return Verdict(self.action(), self.worth(), cause, (), self.reasons(), self.assumptions())

    def action(self) -> str:
        verdicts = self.figures["decision"]
        if len(verdicts) > 1:
            tally = [f"{word} {n:,}" for word in self.actions if (n := (verdicts == word).sum())]
            tally += [f"wait for an answer on {verdicts.null_count():,}"] * verdicts.has_nulls()
            return f"Of {len(verdicts):,} {self.noun}, {listed(tally)}"
        if self.row["decision"] is None:
            return f"No {'verdict' if self.result.withheld else 'answer'} yet: {self.row['problem']}"
        return self.headline(self.row["decision"]) + self.when

    def headline(self, decision: str) -> str:
        return self.actions[decision]

    def worth(self) -> str:
        if self.row["decision"] == "continue":
            return self.over("that", self.row["worth"], "falling back now")
        return self.over("that", self.row["worth_stopping"], "keeping it for good")

    def cause(self) -> str:
        row, typed = self.row, self.spec.written
        return (
            f"The evidence{self.since(row)} decides it: the chance that it pays {typed['good']} rather than "
            f"{typed['bad']} is {belief(row['belief'])}, which is "
            f"{'' if row['decision'] == 'continue' else 'not '}above the cut-off of {percent(row['cutoff'])}."
        )

    def reasons(self) -> list[Sentence]:
        row = self.row
        if row.get("immature") == row["rows"]:
            return [f"No outcome is final yet: every row is younger than {self.spec.written['matures']}."]
        lines = self.evidence()
        # Undated rows that name their arms are users, segments or totals, and their order tells no story.
        if row["crossed_at"] is not None and (self.result.data.time_names or not self.spec.arm):
            since = "" if row["crossed_to"] == row["decision"] else ", but later rows changed that"
            lines.append(f"The rule first said {row['crossed_to']} at {self.label('crossed_at')}{since}.")
        return lines

    def evidence(self) -> list[Sentence]:
        row = self.row
        lines: list[Sentence] = [f"So far, {self.has('it', row['size'], row['mean'])}."]
        lines += self.change("It", self._rate)
        if row.get("since") is not None and abs(row["since"]) < _NOTHING * abs(row["before"]):
            lines += [mentions(_VANISHED, type(self.spec))] * (
                self.spec.measure.lowest >= 0 and not self.spec.events
            )
        if row["mean"] is not None and row["mean_to_flip"] is not None:
            flip = f"about {self._rate(row['mean_to_flip'])} would have flipped the verdict."
            so_far = f"It has averaged {self._rate(row['mean'])}, and"
            lines.append(f"{so_far if row['changed_at'] is None else 'Since then,'} {flip}")
        if row.get("_unsold") or (row["noise"] is None and row["mean"] is not None):
            why = _UNSOLD if row["_unsold"] else _ALIKE if row["rows"] > 1 else _ONE_ROW
            lines.append(mentions(why, type(self.spec)))
        return lines

    def since(self, row: Row) -> str:
        """For the evidence that counts."""
        return (
            ""
            if row["changed_at"] is None
            else f" since a change at {label_of(self.clock, row['changed_at'])}"
        )

    def change(self, subject: str, form: Callable[[float], str]) -> list[str]:
        row = self.row
        if row["changed_at"] is None:
            return []
        return [
            f"{subject} changed at about {self.label('changed_at')}, by far more than luck explains: it "
            f"averaged {form(row['before'])} before, and {form(row['since'])} since. Only later rows count."
        ]

    def withheld(self) -> list[str]:
        return []

    def brief(self) -> str:
        return f"the belief is {belief(self.row['belief'])}, and the cut-off {percent(self.row['cutoff'])}"

    def several(self) -> Verdict:
        worth = self.figures.filter(decision="stop")["worth_stopping"].sum()
        legend = '"worth" is what the verdict gains over its opposite'
        return self.apart(self.over("stopping those", float(worth), "keeping them for good"), legend)

    def apart(self, worth: str, legend: str) -> Verdict:
        """For groups that are each decided alone."""
        cause, changed = "Each one's own evidence decides it", np.zeros(self.figures.height, bool)
        if guarded := self.figures.get_column("guard", default=pl.Series()).count():
            cause += f", but for {guarded:,} that a guard decides"
        for other in alternatives(self.result).values() if len(changed) <= MOST_KEPT else ():
            changed |= other.figures["decision"].ne_missing(self.figures["decision"]).to_numpy()
        leaning = f" Halving or doubling an input would change {changed.sum()} of the verdicts."
        reasons = [*self.changes(), f"{legend}, in {self.payoff.noun} over {self.horizon}."]
        return Verdict(
            self.action(), worth, f"{cause}.{leaning * bool(changed.any())}", (), reasons, self.assumptions()
        )

    def changes(self) -> list[str]:
        changed = self.figures["changed_at"].count()
        line = f"Of the {self.noun}, {changed:,} changed at the times shown, so only their later rows count."
        return [line] * bool(changed)

    def listing(self) -> Listing:
        """Adoptions and stops come first, the surest of them first; then failures; then the rest."""
        figures, keys = self.figures, named(self.result.keys)
        rank = pl.col("decision").fill_null("").replace_strict({"adopt": 0, "stop": 1, "": 2, "continue": 3})
        doubt = -(pl.col("belief") - 0.5).abs() if self.spec.lift else pl.col("belief")
        order = figures.select(pl.arg_sort_by(rank, doubt, maintain_order=True)).to_series()
        decision = Column("decision", figures["decision"].fill_null("no answer"))
        columns = [
            *keys,
            decision,
            *self.columns(),
            *changed_column(self.clock, figures["changed_at"]),
            Column("rows", figures["rows"]),
        ]
        return Listing(columns, names=len(keys), order=order, groups=figures["_group"])

    def columns(self) -> list[Column]:
        worth = pl.when(decision="continue").then("worth").otherwise("worth_stopping")
        return [
            self.answered("good", pl.col("belief"), belief),
            self.answered("cut-off", pl.col("cutoff"), percent),
            self.answered("worth", pl.when(worth > 0).then(worth), rough),
            Column("so far", self.figures["mean", "size"].to_struct(), lambda arm: self.cell(**arm)),
        ]

    def answered(self, title: str, figure: pl.Expr, form: Any) -> Column:
        """A column that is blank for the groups with no answer."""
        return Column(
            title, self.figures.select(pl.when(pl.col("decision").is_not_null()).then(figure))[:, 0], form
        )

    def assumptions(self) -> list[str]:
        spec, row = self.spec, self.figures.sort("noise", descending=True, nulls_last=True).row(0, named=True)
        deadline = (
            length_of(self.clock, self.clock.length(spec.deadline), spec, "deadline") if spec.deadline else ""
        )
        change = {"may_change": "a {} chance of change, for which the threshold is approximate"}
        watched = getattr(self.result.rule.learner, "in_order", False)
        steady = "no change over time" + " but what the rows show" * watched
        once = follow_up.at_once if (follow_up := self.result.rule.shape.follow_up) else 0.0
        # Groups that are decided apart each have their own period and noise.
        own = [f"a review every {self.review(row)}", *self.noise(row)] if self.one_experiment else []
        return [
            *assumed(spec, self.clock, unit_of(spec)),
            *[f"a deadline of {deadline}"] * bool(deadline),
            *outcomes_assumed(spec),
            *([f"as many units again every {self.clock.describe(once)}"] if once else []),
            *own,
            *(as_given(spec, change) if spec.hazard(self.clock) else [steady]),
        ]

    def noise(self, row: Row) -> list[str]:
        measure = self.spec.measure
        if measure.free_noise and not self.spec.lift:
            each = ("a trial" if measure.opaque else "a reading") + " (estimated)" * (not self.spec.sigma)
            return [] if row["noise"] is None else [f"noise of {number(row['noise'] ** 0.5, 3)} {each}"]
        if row["noise"] is None:
            return ["noise as seen between periods"]
        if row["noise"] > 1.25:
            return [f"{number(row['noise'], 2)} times the variance that chance alone makes, as the rows show"]
        unchecked = not measure.free_noise and row["rows"] < 4
        return ["no more noise than chance alone makes, which so few rows cannot check"] * unchecked

    def picture(self, group: int) -> Picture:
        result, title = self.result, name_of(self.result.keys, group)
        changed_at = self.figures["changed_at"][group : group + 1].drop_nulls().to_numpy()
        title = title and f"{title}: {self.figures['decision'][group] or 'no answer'}"
        if not result.path:
            result, group = result.only(group), group - result.data.bounds[group]
        at = slice(*result.data.starts[group : group + 2])
        times = result.data.cells.entries["time"][at]
        ends = np.diff(times, append=np.inf) > 0  # it is drawn as it stood at the end of each time
        stamps, path = self.clock.at(times[ends]).stamps.to_numpy(), pick(pick(result.path, at), ends)
        chart = self.chart(stamps, path, " ".join(result.data.time_names) or "row")
        return Picture(
            with_change(chart, changed_at),
            f"The evidence as it came in, and where the rule acts{', guards aside' * bool(self.spec.guard)}.",
            title,
        )

    def chart(self, stamps: Any, path: Row, clock: str) -> Chart:
        return belief_chart(stamps, path["belief"], path["cutoff"], clock)

    @property
    def one_experiment(self) -> bool:
        return bool(self.result.data.cells.experiment[-1] == 0)

    @property
    def when(self) -> str:
        return f" as of {self.label('as_of')}" if self.result.data.time_names else ""

    def label(self, name: str) -> str:
        return label_of(self.clock, self.figures[name].max())

    def review(self, row: Row) -> str:
        words = length_of(self.clock, row["review"], self.spec, "review")
        return words if self.spec.review and self.spec.review.days else words.removeprefix("1 ")

    def over(self, subject: str, worth: float | None, rival: str) -> str:
        return (
            f"over {self.horizon}, {subject} {self.payoff.beats(worth, rival)}" if worth and worth > 0 else ""
        )

    def cell(self, size: float | None, mean: float | None, gap: float | None = None) -> str:
        """As in "10.2% of 56,000", with enough figures to show the `gap` to another arm."""
        spec = self.spec
        if not size or mean is None:
            return ""
        if spec.events:
            return f"{number(round(size * mean, 6))} in all" if spec.value else number(round(size * mean))
        if spec.per_time:
            return f"{number(round(size * mean, 6))} in {self.clock.describe(size)}"
        how_many = number(size) if size >= 1000 or size % 1 == 0 else rough(size)
        return f"{mean_of(mean, bool(spec.successes), gap)} {'of' if spec.successes else 'over'} {how_many}"

    def has(self, name: str, size: float | None, mean: float | None, gap: float | None = None) -> str:
        """As in "A has a rate of 10% from 500 visitors"."""
        spec = self.spec
        if not (cell := self.cell(size, mean, gap)):
            return f"{name} has no outcomes"
        if spec.events or spec.per_time:
            return f"{name} has {cell}" + " events" * bool(spec.events and not spec.value)
        if len(spec.totals) == len(spec.sizes) == 1 and not spec.sum_per:
            noun = spec.sizes[0] if spec.sizes[0].endswith("s") else f"({spec.sizes[0]})"
        elif spec.sizes or spec.outcomes is not None or (spec.unit_column and not spec.successes):
            noun = "trials" if spec.trials else "units"
        else:
            noun = "periods" if spec.sum_per else "rows"
        kind = "a rate" if spec.successes else "an average"
        return f"{name} has {kind} of {cell.replace('% of', '% from')} {noun}"

    def _rate(self, mean: float) -> str:
        """In the form in which the user gave the types."""
        typed = str(self.spec.written["good"])
        if self.spec.good and self.spec.good.per:
            return f"{number(mean * self.clock.span(self.spec.good.per), 3)}/{typed.partition('/')[2]}"
        return f"{number(100 * mean, 3)}%" if "%" in typed else number(mean, 3)


def decisions(result: StopResult) -> list[str | None]:
    return result.figures["decision"].to_list()
