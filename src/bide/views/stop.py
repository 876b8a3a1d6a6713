"""The verdict of `stop`, and what a test against a control has to say: of its variants, guards and costs."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import polars as pl

from bide._errors import BideError
from bide._text import belief, effect, listed
from bide.drawing.chart import Chart
from bide.drawing.stopping import effect_chart
from bide.jobs.stop.job import StopResult
from bide.jobs.stop.stages import PATIENCE
from bide.options.mentions import Sentence, mentions
from bide.views import guards
from bide.views.experiment import OneArm, decisions
from bide.views.stakes import break_even, called, costs_of, label_of, length_of, rough, two_figures
from bide.views.verdict import Column, Picture, Row, Verdict
from bide.views.what_if import affordable, close_call

_NAMED = 6  # more variants than this are counted
_NEGLIGIBLE = 1e-6  # of the largest loss; a smaller amount is far below the error in working it out
_GAIN = pl.col("loss_if_stop").fill_null(0) - pl.col("loss_if_adopt").fill_null(0)


def verdict(result: StopResult) -> Verdict:
    return _words(result).verdict()


def brief(result: StopResult) -> str:
    words = _words(result)
    if result.figures.height > 1 or words.row["decision"] is None:
        return f"{words.action()}."
    return f"{words.row['decision'].capitalize()}: {words.brief()}."


def picture(result: StopResult, group: int | None) -> Picture:
    return _words(result).picture(group or 0)


def _words(result: StopResult) -> OneArm:
    return (_Variants if result.spec.lift else OneArm)(result)


class _Variants(OneArm):
    """A variant's "_gain" is that of adopting it over keeping the control, net of its cost."""

    actions: ClassVar = {
        "adopt": "Adopt {}",
        "stop": "Stop testing {} and keep {}",
        "continue": "Continue testing {}",
    }

    noun = "variants"

    def __post_init__(self) -> None:
        super().__post_init__()
        keys, control = self.result.keys, self.result.rule.shape.control
        names = keys[:, -1].cast(pl.String) if keys.width > len(self.spec.by) else pl.lit(None, pl.String)
        self.figures = self.figures.with_columns(_gain=_GAIN, _name=names)
        self.control = called(control) if control else "the control"
        self.keeping = f"keeping {self.control}"
        self.effect = partial(effect, absolute=self.spec.absolute)

    def verdict(self) -> Verdict:
        verdict = super().verdict()
        if not (self.spec.guard and self.one_experiment and self.figures["decision"].count()):
            return verdict
        variants = self.figures.drop_nulls("decision").rows(named=True)
        return replace(
            verdict,
            scorecard=guards.scorecard(variants, self.spec, self.result.rule.shape.control or "control"),
        )

    def action(self) -> str:
        if self.figures.height == 1 or not (self.one_experiment and self.figures["decision"].count()):
            return super().action()
        adopted, going, stopped = (self._named(decision=word) for word in ("adopt", "continue", "stop"))
        if not (adopted or going):
            kept = "" if self.figures["decision"].has_nulls() else f" and keep {self.control}"
            return f"Stop testing {stopped}{kept}{self.when}"
        first = f"Adopt {adopted}" if adopted else f"Continue testing {going}"
        return first + f", and stop {stopped}" * bool(stopped) + self.when

    def headline(self, decision: str) -> str:
        return self.actions[decision].format(_name(self.row), self.control)

    def worth(self) -> str:
        """Once a verdict is due, to go on testing is not an option."""
        row, worth, adopting = self.row, _worth(self.row), f"adopting {_name(self.row)}"
        if row.get("guard") and row["decision"] != "stop":
            return ""
        if row["decision"] == "continue":
            return self.over("that", worth, f"{adopting if row['if_now'] == 'adopt' else self.keeping} today")
        delay = _clear(row, (row["loss_if_continue"] or 0) - (row[f"loss_if_{row['decision']}"] or 0))
        also = self._also(0 if row["_due"] else delay, f"testing for another {self.review(row)}")
        return self.over("that", worth, (self.keeping if row["decision"] == "adopt" else adopting) + also)

    def cause(self) -> str:
        """A guard, or else a cost or deadline without which it would differ, or else the evidence."""
        rows = self.figures.drop_nulls("decision").sort("_gain", descending=True).rows(named=True)
        # An adoption is explained by the variant that gains most, and any other verdict by the best one left.
        left = sorted(
            rows,
            key=lambda row: (row["decision"] == "stop", row["decision"] == "stop" and bool(row.get("guard"))),
        )
        lead = rows[0] if "adopt" in self.figures["decision"] else left[0]
        if lead.get("guard"):
            guard = guards.deciding(lead)
            shown = "breaks that" if guard["status"] == "broken" else "is not yet shown to keep to that"
            return f"A guard decides it: {guards.limit(guard)}, and {_name(lead)} {shown}."
        terms = {"deadline": "deadline"} if self.spec.deadline else {}
        terms |= costs_of(self.spec)
        for names in [*([name] for name in terms), *[list(terms)] * (len(terms) > 1)]:
            if other := self._without(names):
                what = listed([f"the {terms[name]}" for name in names])
                verb, them = ("decides", "it") if len(names) == 1 else ("decide", "them")
                instead = _Variants(other).action().removesuffix(self.when)
                return f"T{what[1:]} {verb} it: without {them}, you would {instead[0].lower()}{instead[1:]}."
        return self._evidence_cause(
            max(rows, key=lambda row: (row["decision"] == "adopt", row["decision"] != "stop"))
        )

    def evidence(self) -> list[Sentence]:
        row, doubts = self.row, self._guards(self.row)
        lines: list[Sentence] = [
            self._so_far() + self._unlike(),
            *self.change("The effect", self.effect),
            *self._rule(),
        ]
        lines += [*self._ended(), *self._unripe()]
        return [*doubts, *lines] if row.get("guard") else [*lines, *doubts]

    def withheld(self) -> list[str]:
        if not self.result.withheld or self.row["observed"] is None:
            return []
        return [
            self._so_far(),
            f"The rows show {self.effect(self.row['observed'])}, which the split may explain.",
        ]

    def brief(self) -> str:
        row, guard = self.row, guards.cell(self.row) if self.spec.guard else ""
        size, chance = self.effect(row["effect"]), belief(row["belief"])
        figures = f"the effect is {size}, and {chance} likely to be an improvement"
        return figures + f" (guard: {guard})" * bool(guard)

    def several(self) -> Verdict:
        legend = '"worth" is what adopting a variant gains over keeping its control'
        if not self.one_experiment:
            gain = float(self.figures.filter(decision="adopt")["_gain"].sum())
            return self.apart(self.over("adopting those", gain, "keeping their controls"), legend)
        rows = self.figures.drop_nulls("decision").sort("_gain", descending=True).rows(named=True)
        reasons = [
            *self._contest(rows),
            *self.changes(),
            *self._ended(),
            *self._unripe(),
            f"{legend}, in {self.payoff.noun} over {self.horizon}.",
        ]
        cause = self.cause() + close_call(self.result, decisions)
        return Verdict(self.action(), self._contest_worth(rows), cause, (), reasons, self.assumptions())

    def columns(self) -> list[Column]:
        figures, experiments = self.figures, self.result.data.cells.experiment
        columns = (
            [self.answered("best", pl.col("best"), belief)] if experiments[-1] + 1 < len(experiments) else []
        )
        columns += [
            self.answered("better", pl.col("belief"), belief),
            self.answered("effect", pl.col("effect"), self.effect),
            self.answered("95% interval", pl.struct("low", "high"), self._interval),
            self.answered("worth", pl.when(pl.col("_gain") != 0).then("_gain"), rough),
        ]
        gap = pl.col("treatment_mean") - pl.col("control_mean")
        for title, arm in (("control so far", "control"), ("variant so far", "treatment")):
            # A control's figure is no match for a variant that it has outlasted.
            size = pl.when(pl.col("ended_at").is_null() | (arm != "control")).then(f"{arm}_size")
            cells = figures.select(mean=f"{arm}_mean", size=size, gap=gap).to_struct()
            columns.append(Column(title, cells, lambda arm: self.cell(**arm)))
        return columns + (
            [Column("guard", figures["guard", "guards"].to_struct(), guards.cell)] if self.spec.guard else []
        )

    def chart(self, stamps: Any, path: Row, clock: str) -> Chart:
        spec = self.spec
        names = clock, f"effect on {spec.totals[-1] if spec.totals else 'events'}"
        return effect_chart(stamps, path, names, not spec.absolute, spec.lower_is_better)

    def _without(self, names: list[str]) -> StopResult | None:
        """The result without these options, if its verdicts differ."""
        with suppress(BideError):
            if affordable(self.result):
                other = self.result.again(self.spec.changed(**dict.fromkeys(names)))
                return other if decisions(other) != decisions(self.result) else None
        return None

    def _evidence_cause(self, row: Row) -> str:
        if row["lower_edge"] is None:
            return "The lack of evidence decides it."
        chance = f"the chance that {_name(row)} is better than {self.control} is {belief(row['belief'])}"
        if row["decision"] != "continue":
            return f"The evidence{self.since(row)} decides it: {chance}, and more testing would not pay."
        if self.figures.height == 1 and not row["lower_edge"] <= row["effect"] <= row["upper_edge"]:
            return f"The test's youth decides it: {chance}, but it is too early to act on that."
        return f"The evidence{self.since(row)} decides it: {chance}, and more data are worth waiting for."

    def _so_far(self) -> str:
        row = self.row
        gap = (row["treatment_mean"] or 0) - (row["control_mean"] or 0)
        control = self.has(self.control, row["control_size"], row["control_mean"], gap)
        variant = self.has(_name(row), row["treatment_size"], row["treatment_mean"], gap)
        return f"So far, {control}, and {variant}."

    def _unlike(self) -> str:
        """A caution where the plain rates are clearly apart from the fair comparison."""
        spec = self.spec
        old, new, error = (self.row[name] for name in ("control_mean", "treatment_mean", "standard_error"))
        if not old or new is None or error is None or spec.may_change or self.row["since"] is not None:
            return ""
        plain = (new - old) / (1.0 if spec.absolute else abs(old))
        cause = (
            "differed before the test"
            if self.result.rule.shape.adjusted
            else "got their traffic at different times or places"
        )
        return f" Those figures mislead, since the arms {cause}." * (
            abs(plain - self.row["observed"]) > max(error, abs(plain) / 20)
        )

    def _ended(self) -> list[str]:
        lines = []
        for row in self.figures.drop_nulls("ended_at")[:_NAMED].rows(named=True):
            since = f"There have been no rows for {_name(row)} since {label_of(self.clock, row['ended_at'])}"
            again = " To learn more, give it traffic again." * (row["decision"] == "continue")
            lines.append(f"{since}, so it is compared with the control only until then.{again}")
        return lines

    def _unripe(self) -> list[Sentence]:
        if self.spec.matures or self.spec.window or not self.figures["_unripe_at"].count():
            return []
        line = (
            f"From {self.label('_unripe_at')} on, both arms show little or nothing. If those cohorts are "
            "too young to have their outcomes yet, say how long that takes with "
            f"{'--matures' if self.spec.outcomes is None else '--window'}."
        )
        return [mentions(line, type(self.spec))]

    def _rule(self) -> list[str]:
        row, spec = self.row, self.spec
        if row["lower_edge"] is None and row["decision"] == "stop":
            return ["The deadline has come, and the rows are too few to show a gain."]
        if row["lower_edge"] is None:
            return [
                "There is too little to go on yet. It takes outcomes from both arms in the same period, and "
                "enough of them to show their noise."
            ]
        low, high, observed, size = (
            self.effect(row[name]) for name in ("lower_edge", "upper_edge", "observed", "effect")
        )
        below, above = ("adopt", "stop") if spec.lower_is_better else ("stop", "adopt")
        rule = "Guards aside, the rule" if spec.guard else "The rule"
        ended = "The deadline has come" if row["_due"] else "More testing would not pay"
        lines = [
            f"Like for like, the data show {observed}. Allowing for luck, expect about {size} (95% interval "
            f"{self._interval(row)}). The chance that it is an improvement is {belief(row['belief'])}.",
            f"{rule} says {below} if that expected effect is below {low}, {above} above {high}, and continue "
            "between."
            if row["lower_edge"] < row["upper_edge"]
            else f"{ended}, so {rule.lower()} says {below} below {low} and {above} above it.",
            *break_even(spec, row["break_even"]),
        ]
        if row["decision"] != "continue":
            return lines
        if None in (row["time_to_verdict"], row["worth_waiting"]):
            return [*lines, "If you must decide today, keep the control, since a guard is still open."]
        today = "adopt" if row["if_now"] == "adopt" else "keep the control"
        wait = length_of(self.clock, two_figures(row["time_to_verdict"]))
        return [
            *lines,
            f"If you must decide today, {today}. At this pace, half of such tests end within {wait}.",
        ]

    def _guards(self, row: Row) -> list[str]:
        patience = length_of(self.clock, two_figures(PATIENCE * self.clock.length(self.spec.horizon)))
        return guards.sentences(
            row, "until the deadline" if self.spec.deadline else f"until the test has run for {patience}"
        )

    def _contest(self, rows: list[Row]) -> list[str]:
        """What the table of one experiment's variants does not show."""
        going = [row for row in rows if row["decision"] == "continue"]
        told = (row for row in rows if row.get("guard") or row["decision"] != "stop")
        lines = [f"{row['_name']}: {line}" for row in told for line in self._guards(row)]
        if held := [row["_name"] for row in going if row.get("guard")]:
            lines.append(f"Until its guards are shown to hold, {listed(held)} cannot be adopted.")
        if self.figures["_due"].any():
            lines.append("The deadline has come, which forces a verdict on the evidence so far.")
        if len(going) - len(held) > 1:
            lines.append("It is still worth waiting to tell the leader from its rivals.")
        if going:
            today = self._named(if_now="adopt")
            lines.append(f"If you must decide today, {f'adopt {today}' if today else 'keep the control'}.")
        best = self.figures["best"]
        aside = ", leaving out any variant that a guard has stopped" * bool(self.spec.guard)
        control = f"The chance that the control is best is {belief(max(1 - float(best.sum()), 0.0))}{aside}. "
        return [*lines, f'{control * bool(best.count())}"better" and "effect" are against the control.']

    def _contest_worth(self, rows: list[Row]) -> str:
        """The rows are in order of their gains."""
        allowed = [row for row in rows if not row.get("guard")]
        for row in rows:
            if row["decision"] == "adopt":
                rival = next((other for other in allowed if other is not row and other["_gain"] > 0), row)
                also = self._also(_clear(row, row["_gain"] - rival["_gain"]), f"adopting {_name(rival)}")
                return self.over("that", _worth(row), self.keeping + also)
            if row["decision"] == "continue" and row["if_now"] == "adopt":
                return self.over(f"the leader so far, {_name(row)},", _clear(row, row["_gain"]), self.keeping)
        if best := max((row for row in rows if row["decision"] == "continue"), key=_worth, default=None):
            return self.over(f"testing {_name(best)} alone", _worth(best), f"{self.keeping} today")
        return self.over("that", _worth(allowed[0]), f"adopting {_name(allowed[0])}") if allowed else ""

    def _also(self, amount: float, rival: str) -> str:
        return f", and {rough(amount)} {'against' if self.payoff.loss else 'more than'} {rival}" * bool(
            amount
        )

    def _named(self, **where: Any) -> str:
        names = [_name(row) for row in self.figures.filter(**where).rows(named=True)]
        return f"{len(names)} variants" if len(names) > _NAMED else listed(names)

    def _interval(self, row: Row) -> str:
        return f"{self.effect(row['low'])} to {self.effect(row['high'])}"


def _name(row: Row) -> str:
    return called(row["_name"]) if row["_name"] else "the treatment"


def _worth(row: Row) -> float:
    """Of a verdict: adopting against keeping the control, and the reverse; going on against deciding now."""
    worths = {"continue": row["worth_waiting"] or 0, "adopt": row["_gain"], "stop": -row["_gain"]}
    return _clear(row, worths[row["decision"]])


def _clear(row: Row, amount: float) -> float:
    return amount if amount > _NEGLIGIBLE * max(row["loss_if_stop"] or 0, row["loss_if_adopt"] or 0) else 0.0
