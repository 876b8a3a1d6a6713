"""The verdict of `learn`."""

import math
from functools import partial

import polars as pl

from bide._normal import Z_95
from bide._text import count, effect, number
from bide.drawing.stopping import past_effects
from bide.jobs.learn.job import FEWEST, LearnResult
from bide.options.mentions import Sentence, mentions
from bide.views.stakes import Payoff, horizon_of, rough
from bide.views.verdict import Column, Listing, Picture, Row, Verdict

TITLES = {
    "bide": "bide",
    "significant": "p < 0.05 at halfway",
    "peeking": "peek at p < 0.05",
    "positive": "positive at halfway",
    "never": "never ship",
}


def verdict(result: LearnResult) -> Verdict:
    """The flags to use, and what deciding with bide earned against the best of the other rules."""
    prior, row, absolute = result.prior, result.summary.row(0, named=True), result.spec.absolute
    lift, low, high = (effect(x, absolute).lstrip("+") for x in (prior.lift, prior.lift_low, prior.lift_high))
    return Verdict(
        f"Use --lift {lift} --tails {_tails(prior.tails)}{' --absolute' * absolute} for your next tests",
        _earned(result, row["rules"]) if row["rules"] else "",
        f"The evidence decides it: allowing for noise, two in three true effects of these "
        f"{count(row['tests'], 'test')} are within {lift} (95% interval {low} to {high}).",
        [_listing(row["rules"])] if row["rules"] else [],
        [*_fit(result), *_replay(result, row)],
        _assumed(result) if row["replayed"] else ["effects centred on zero", "future tests like these"],
    )


def picture(result: LearnResult, group: None) -> Picture:
    tests = result.tests.filter(result.tests["problem"].is_null())
    observed, error = tests["observed"].to_numpy(), tests["standard_error"].to_numpy()
    chart = past_effects(observed, error, result.prior.lift, not result.spec.absolute)
    return Picture(chart, "Each past test. Noise spreads the estimates wider than the true effects.")


def _earned(result: LearnResult, rules: list[Row]) -> str:
    payoff, rival = Payoff.of(result.stakes), max(rules[1:], key=lambda rule: rule["earned"])
    ahead = -rival["against_bide"]
    margin = f"{rough(abs(ahead))} {'more' if ahead > 0 else 'less'} than" if ahead else "the same as"
    luck = ", which may be luck" * (0 < abs(ahead) <= Z_95 * rival["against_bide_error"])
    return (
        f"on your past ones, bide would have {'saved' if payoff.loss else 'earned'} about "
        f"{rough(rules[0]['earned'])}{payoff.unit} a test over {horizon_of(result.stakes, result.clock)}, "
        f'{margin} the best other rule, "{TITLES[rival["rule"]]}"{luck}'
    )


def _fit(result: LearnResult) -> list[str]:
    prior, lines = result.prior, []
    if prior.tails_low < prior.tails_high:
        lines.append(f"Any tails from {_tails(prior.tails_low)} to {_tails(prior.tails_high)} fit them.")
    if prior.tails <= 1:
        lines.append("With such tails, effects have no average size. To plan a test, give tails above 1.")
    return lines


def _replay(result: LearnResult, row: Row) -> list[Sentence]:
    needs = "dated rows in both halves of a test" + ", with no unit in two periods" * bool(result.spec.unit)
    if result.clock.format == "rows":
        undated = "The tests are not replayed, since the rows have no times. Name them with --time."
        return [mentions(undated, type(result.spec))]
    if not row["replayed"]:
        return [f"The tests are not replayed: that takes {needs}, for {FEWEST} tests or more."]
    skipped = row["tests"] - row["replayed"]
    return [
        *[f"The replay leaves out {count(skipped, 'test')}: it takes {needs}."] * bool(skipped),
        _standing(row["rules"][1:]),
        f"bide reached a verdict in {row['verdicts']:,} of {count(row['replayed'], 'test')}, and in "
        f"{row['early_verdicts']:,} by halfway.",
        f"Earnings are for the average test, in {Payoff.of(result.stakes).noun}"
        f"{' saved' * result.stakes.lower_is_better}; +/- is one standard error.",
        "Each rule saw only the first half of a test, had to act by then, and is scored on the second half. "
        "bide's lift was learnt from the first halves. Never shipping runs no test.",
    ]


def _standing(rivals: list[Row]) -> str:
    """Only a difference beyond its 95% interval is called one."""
    standings: dict[str, list[str]] = {"beat": [], "lost to": [], "cannot be told from": []}
    for rule in rivals:
        clear = abs(rule["against_bide"]) > Z_95 * rule["against_bide_error"]
        side = "lost to" if rule["against_bide"] > 0 else "beat"
        standings[side if clear else "cannot be told from"].append(f'"{TITLES[rule["rule"]]}"')
    parts = [f"{side} {', '.join(names)}" for side, names in standings.items() if names]
    return f"Replayed, bide {'; and '.join(parts)}."


def _assumed(result: LearnResult) -> list[str]:
    spec = result.stakes
    return [
        f"a horizon of {horizon_of(spec, result.clock)}",
        "earnings net of costs" if spec.ship_cost or spec.run_cost else "no costs",
        *["independent halves, which they are not if earlier units' outcomes kept growing"]
        * bool(spec.cumulative),
    ]


def _listing(rules: list[Row]) -> Listing:
    table = pl.DataFrame(rules)
    against = pl.when(pl.col("rule") != "bide").then(pl.struct("against_bide", "against_bide_error"))
    columns = [
        Column("rule", table["rule"].replace(TITLES)),
        Column("shipped", table["shipped"]),
        Column("time tested", table["time"], partial(number, digits=2)),
        Column("earned", table["earned", "standard_error"].to_struct(), _give_or_take),
        Column("against bide", table.select(against).to_series(), _give_or_take),
    ]
    return Listing(columns)


def _give_or_take(figures: Row) -> str:
    mean, error = figures.values()
    return f"{number(mean, 3)} +/- {number(error, 2)}" if error else number(mean, 3)


def _tails(tails: float) -> str:
    return "normal" if math.isinf(tails) else f"{tails:g}"
