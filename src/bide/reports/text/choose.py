"""A `choose` result in plain sentences."""

from typing import Any

import polars as pl

from bide._text import printable
from bide._words import belief, count, listed, number, percent
from bide.jobs.choose.job import ChooseResult
from bide.jobs.choose.spec import ChooseSpec
from bide.reports.listing import SHOWN, listing
from bide.reports.text.stakes import Payoff, unit_of
from bide.reports.what_if import flips

_NAMED = 6  # arms in one sentence
_ROUNDING = 1e-9  # shares that add up to within this of 1 leave nothing for the safe option


def tests_in(result: ChooseResult) -> int:
    return result.data.cells.groups


def sentences(result: ChooseResult) -> str:
    """The split and what to drop, then each arm's figures."""
    header, rows = group_rows(result, SHOWN)
    table = listing(header, rows, result.summary.height, len(header) - 6)
    return "\n".join([headline(result), "", table, "", *reasons(result)])


def headline(result: ChooseResult) -> str:
    """The split, what it is worth, and any input on which it leans."""
    if tests_in(result) > 1 or result.summary["problem"][0]:
        return brief(result)
    changes = flips(result, _verdict)
    leaning = f" It is a close call: {listed(changes, 'or')} would change which arm leads or is dropped."
    return brief(result) + _worth(result) + leaning * bool(changes)


def _verdict(result: ChooseResult) -> object:
    """Any change moves the shares a little, so only the leader and what is dropped count."""
    arms = ranked(result, result.summary)
    return names(result, arms.filter(decision="run")[:1]), set(names(result, arms.filter(decision="drop")))


def _worth(result: ChooseResult) -> str:
    """On today's estimates, against an even split among the arms."""
    spec, arms = result.spec, result.summary
    share, estimate = arms["share"].to_numpy(), arms["estimate"].to_numpy()
    ahead = share @ estimate + (1 - share.sum()) * (spec.safe or 0.0) - estimate.mean()
    ahead *= -1 if spec.lower_is_better else 1
    if not ahead > _ROUNDING * abs(estimate).max():
        return ""
    worth = ahead * result.figures["_horizon"][0] * (spec.worth or 1.0)
    beats = Payoff.of(spec.columns).beats(worth, "an even split")
    return f" Over {_length(result, 'horizon')}, if the estimates hold, this split {beats}."


def brief(result: ChooseResult) -> str:
    summary = result.summary
    if (tests := tests_in(result)) > 1:
        tally = ", ".join(
            f"{word} {(summary['decision'] == word).sum():,}" for word in ("run", "pause", "drop")
        )
        failed = result.figures.drop_nulls("problem")["_group"].n_unique()
        unanswered = f" No answer for {count(failed, 'test')}." * bool(failed)
        return f"Of {summary.height:,} arms in {tests:,} tests: {tally}.{unanswered}"
    if summary["problem"][0]:
        return f"No answer yet: {summary['problem'][0]}."
    arms = ranked(result, result.summary)
    running, dropped = (arms.filter(decision=word) for word in ("run", "drop"))
    shares = [
        f"{percent(share)} to {_quoted(name)}"
        for name, share in zip(names(result, running), running["share"], strict=True)
    ]
    split = _listed(shares)
    if (rest := 1 - float(arms["share"].sum())) > _ROUNDING:
        split = f"{split}, and " * bool(shares) + f"{percent(rest)} to the safe option"
    drop = (
        f"Drop {_listed([*map(_quoted, names(result, dropped))])}."
        if dropped.height
        else "Drop none for good yet."
    )
    return f"For the next {_length(result, 'review')}, send {split}. {drop}"


def reasons(result: ChooseResult) -> list[str]:
    """What the table's words mean, and for one test what was assumed."""
    lines = [
        '"so far" is what an arm has shown, and "estimate" allows for luck. "best" is a chance.',
        '"index" is the estimate plus what trying the arm may still teach. The traffic follows that.',
    ]
    if (result.summary["decision"] == "pause").any():
        lines.append("A paused arm gets nothing now, but may come back if the leaders slip.")
    if tests_in(result) == 1:
        spec = result.spec
        change = [f"a {spec.written['may_change']} chance that an arm changes"] if spec.may_change else []
        assumed = [f"a horizon of {_length(result, 'horizon')}", f"arms about {_lift(spec)} apart", *change]
        if spec.safe is not None:
            assumed.append(f"a safe option that pays {spec.written['safe']}")
        if spec.worth:
            assumed.append(f"{spec.written['worth']} for each {unit_of(spec.columns)}")
        lines.append(f"Assumed: {'; '.join(assumed)}.")
    return lines


def premises(spec: ChooseSpec) -> list[str]:
    """What the user said, and what the method takes for granted."""
    chance = spec.written["may_change"]
    return [
        f"Before any data, the arms are alike, and usually about {_lift(spec)} from their average.",
        "Within a period, who sees which arm is left to chance.",
        f"An arm has a {chance} chance of changing." if chance else "The arms do not change or wear out.",
        f"The choice matters for about {spec.written['horizon']}; payoffs fade at that pace.",
    ]


def ranked(result: ChooseResult, arms: pl.DataFrame) -> pl.DataFrame:
    """Rows of the summary, test by test, and in each the largest share and then the best index first."""
    keys = result.summary.columns[: result.keys.width]
    worse = pl.col("index") * (1 if result.spec.lower_is_better else -1)
    return arms.sort(*keys, -pl.col("share"), worse, nulls_last=True, maintain_order=True)


def names(result: ChooseResult, arms: pl.DataFrame) -> list[str]:
    return list(map(printable, arms.to_series(result.keys.width)))


def group_rows(result: ChooseResult, most: int) -> tuple[list[str], list[list[Any]]]:
    """A header and the first arms."""
    keys, rows = result.summary.columns[: result.keys.width + 1], []
    for row in ranked(result, result.summary)[:most].iter_rows(named=True):
        cells = ["no answer", "", "", "", ""]
        if row["decision"]:
            estimate, index = (_mean(result.spec, row[name]) for name in ("estimate", "index"))
            cells = [row["decision"], percent(row["share"]), estimate, belief(row["best"]), index]
        so_far = "" if row["mean"] is None else _mean(result.spec, row["mean"])
        rows.append([*(row[key] for key in keys), *cells, so_far, number(row["trials"])])
    return [*keys, "decision", "share", "estimate", "best", "index", "so far", "trials"], rows


def _mean(spec: ChooseSpec, mean: float) -> str:
    return f"{number(100 * mean, 3)}%" if spec.successes else number(mean)


def _quoted(name: str) -> str:
    """A name of several words, such as a headline, would run into the sentence."""
    return f'"{name}"' if " " in name else name


def _lift(spec: ChooseSpec) -> str:
    return str(spec.written["lift"])


def _length(result: ChooseResult, name: str) -> str:
    """The review or the horizon: in trials, or in time where the rows have it."""
    clock, given = result.rule.shape.clock, getattr(result.spec, name)
    if not result.data.time_names:
        return count(result.figures[f"_{name}"][0], "trial").removeprefix("1 " * (name == "review"))
    if given and given.days:
        return str(result.spec.written[name])
    span = clock.span(given) if given else result.figures["_period"][0]
    words = clock.describe(span)
    words += f" of {' '.join(result.data.time_names)}" * (not words[-1].isalpha())
    return words if name == "horizon" or " of " in words else words.removeprefix("1 ")


def _listed(parts: list[str]) -> str:
    if len(parts) > _NAMED:
        return f"{', '.join(parts[: _NAMED - 1])} and {len(parts) - _NAMED + 1} more, as below"
    return listed(parts)
