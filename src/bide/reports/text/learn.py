"""A `learn` result in plain sentences."""

import math
from typing import Any

from bide._normal import Z_95
from bide._words import count, effect, number
from bide.jobs.learn.job import FEWEST, Learnt
from bide.reports.listing import listing
from bide.reports.text.rules import wording
from bide.reports.text.stakes import Payoff, as_typed, rough

TITLES = {
    "bide": "bide",
    "significant": "p < 0.05 at halfway",
    "peeking": "peek at p < 0.05",
    "positive": "positive at halfway",
    "never": "never ship",
}


def sentences(result: Learnt) -> str:
    header, rows = rule_rows(result)
    table = ["", listing(header, rows, len(rows)), "", *premises(result)] if rows else []
    return "\n".join([headline(result), *reasons(result), *table])


def headline(result: Learnt) -> str:
    """The flags to use, and what deciding with bide earned against the best of the other rules."""
    prior, absolute = result.prior, " --absolute" * result.spec.absolute
    action = (
        f"Use --lift {_size(result, prior.lift)} --tails {_tails(prior.tails)}{absolute} for your next tests."
    )
    if not (rules := result.summary.row(0, named=True)["rules"]):
        return action
    spec, rival = result.stakes, max(rules[1:], key=lambda rule: rule["earned"])
    ahead, earned = -rival["against_bide"], Payoff.of(spec).amount(rules[0]["earned"])
    margin = f"{rough(abs(ahead))} {'more' if ahead > 0 else 'less'} than" if ahead else "the same as"
    luck = ", which may be luck" * (0 < abs(ahead) <= Z_95 * rival["against_bide_error"])
    return (
        f"{action} On your past ones, bide would have {'saved' if Payoff.of(spec).loss else 'earned'} about "
        f"{earned} a test over {_horizon(result)}: {margin} the best other rule, "
        f'"{TITLES[rival["rule"]]}"{luck}.'
    )


def _horizon(result: Learnt) -> str:
    spec, times = result.stakes, result.clock
    return as_typed(spec, "horizon", wording(spec, times).length(times.length(spec.horizon)))


def reasons(result: Learnt) -> list[str]:
    prior, row = result.prior, result.summary.row(0, named=True)
    lines = [
        f"Allowing for noise, two in three true effects of these {count(row['tests'], 'test')} are within "
        f"{_size(result, prior.lift)} (95% interval {_size(result, prior.lift_low)} to "
        f"{_size(result, prior.lift_high)})."
    ]
    if prior.tails_low < prior.tails_high:
        lines.append(f"Any --tails from {_tails(prior.tails_low)} to {_tails(prior.tails_high)} fits them.")
    if prior.tails <= 1:
        lines.append("With such tails, effects have no average size. For bide plan, give --tails above 1.")
    needs = "dated rows in both halves of a test" + ", with no unit in two periods" * bool(result.spec.unit)
    if result.clock.format == "rows":
        return [*lines, "The tests are not replayed, since the rows have no times. Name them with --time."]
    if not row["replayed"]:
        return [*lines, f"The tests are not replayed: that takes {needs}, for {FEWEST} tests or more."]
    if skipped := row["tests"] - row["replayed"]:
        lines.append(f"The replay leaves out {count(skipped, 'test')}: it takes {needs}.")
    return [
        *lines,
        _standing(row["rules"][1:]),
        f"bide reached a verdict in {row['verdicts']:,} of {count(row['replayed'], 'test')}, and in "
        f"{row['early_verdicts']:,} by halfway.",
    ]


def _standing(rivals: list[dict[str, Any]]) -> str:
    """Only a difference beyond its 95% interval is called one."""
    standings: dict[str, list[str]] = {"beat": [], "lost to": [], "cannot be told from": []}
    for rule in rivals:
        clear = abs(rule["against_bide"]) > Z_95 * rule["against_bide_error"]
        side = "lost to" if rule["against_bide"] > 0 else "beat"
        standings[side if clear else "cannot be told from"].append(f'"{TITLES[rule["rule"]]}"')
    parts = [f"{side} {', '.join(names)}" for side, names in standings.items() if names]
    return f"Replayed, bide {'; and '.join(parts)}."


def premises(result: Learnt) -> list[str]:
    spec = result.stakes
    if not result.summary["replayed"][0]:
        return ["Effects are centred on zero, and future tests are like these."]
    unit = "money" if spec.worth else f"{spec.totals[-1] if spec.totals else 'events'}"
    lines = [
        f"Earnings are for the average test, in {unit}{' saved' * spec.lower_is_better} over a horizon of "
        f"{spec.written['horizon']}, "
        f"{'net of costs' if spec.ship_cost or spec.run_cost else 'with no costs'}; "
        "+/- is one standard error.",
        "Each rule saw only the first half of a test, had to act by then, and is scored on the second half. "
        "bide's --lift was learnt from the first halves. Never shipping runs no test.",
    ]
    if spec.cumulative:
        lines.append("If earlier units' outcomes kept growing, the halves are not wholly independent.")
    return lines


def rule_rows(result: Learnt) -> tuple[list[str], list[list[Any]]]:
    rows = [
        [
            TITLES[rule["rule"]],
            f"{rule['shipped']:,}",
            number(rule["time"], 2),
            _give_or_take(rule["earned"], rule["standard_error"]),
            _give_or_take(rule["against_bide"], rule["against_bide_error"]) * (rule["rule"] != "bide"),
        ]
        for rule in result.summary.row(0, named=True)["rules"]
    ]
    return ["rule", "shipped", "time tested", "earned", "against bide"], rows


def _give_or_take(mean: float, error: float) -> str:
    return f"{number(mean, 3)} +/- {number(error, 2)}" if error else number(mean, 3)


def _size(result: Learnt, lift: float) -> str:
    return effect(lift, result.spec.absolute).lstrip("+")


def _tails(tails: float) -> str:
    return "normal" if math.isinf(tails) else f"{tails:g}"
