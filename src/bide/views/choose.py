"""The verdict of `choose`."""

import math
from functools import partial

import polars as pl

from bide._text import belief, count, listed, number, percent
from bide.drawing.chart import Axis
from bide.drawing.stopping import arms_chart
from bide.jobs.choose.job import ChooseResult
from bide.prepare.groups import keys_at, name_of
from bide.views.stakes import (
    Payoff,
    as_given,
    called,
    changed_column,
    label_of,
    lift_of,
    outcomes_assumed,
    unit_of,
)
from bide.views.verdict import SHOWN, Column, Listing, Picture, Verdict, first_groups, named
from bide.views.what_if import close_call

_NAMED = 6  # arms in one sentence
_ROUNDING = 1e-9  # of the largest estimate; a smaller gain is none


def verdict(result: ChooseResult) -> Verdict:
    arms, alone = _ranked(result), result.data.groups == 1
    adjusted = ", adjusted for its units' past" * result.rule.shape.adjusted
    reasons = [
        f'"so far" is what an arm has shown{adjusted}, and "estimate" allows for luck. "best" is a chance.',
        '"index" is the estimate plus what trying the arm may still teach. The traffic follows that.',
    ]
    reasons = [*_changes(result, arms), *_returns(result, arms), *reasons]
    if "pause" in arms["decision"]:
        reasons.append("A paused arm gets nothing now, but may come back if the leaders slip.")
    answered = alone and not arms["problem"][0]
    drops = (
        arms.group_by("_group")
        .agg(n=(pl.col("decision") == "drop").sum())
        .sort("n", "_group", descending=[True, False])
    )
    return Verdict(
        _action(result),
        _worth(result) if answered else "",
        _cause(result, arms) if answered else "Each test's own evidence decides its split." * (not alone),
        [_listing(result, arms)],
        reasons,
        _assumed(result),
        drawn=first_groups(drops["_group"]),
    )


def brief(result: ChooseResult) -> str:
    return f"{_action(result)}."


def picture(result: ChooseResult, test: int | None) -> Picture:
    spec, best = result.spec, _ranked(result).filter(_group=test or 0)[:SHOWN]
    arms = {name: best[name].to_numpy() for name in ("estimate", "standard_error", "index", "share")}
    axis = Axis(" / ".join([*spec.columns.totals, *spec.trials, *spec.exposure]), bool(spec.successes))
    return Picture(
        arms_chart(best["_arm"].to_list(), arms, axis, spec.safe),
        "Each arm's estimate with its 95% interval. Its share of the traffic is in brackets.",
        name_of(result.keys, test or 0),
    )


def _ranked(result: ChooseResult) -> pl.DataFrame:
    """The arms test by test, with the largest share and then the best index first.

    Running totals of the shares are rounded, so that those shown add up.
    """
    worse = pl.col("index") * (1 if result.spec.lower_is_better else -1)
    arms = result.figures.with_columns(_arm=result.figures[:, 0])
    arms = arms.sort("_group", -pl.col("share"), worse, nulls_last=True, maintain_order=True)
    if "elasticity" in arms.columns:  # the figures are as at an even split, and are shown for this one
        scale = ((pl.col("share") * pl.len().over("_group")) ** (pl.col("elasticity") - 1)).replace(
            math.inf, 1
        )
        arms = arms.with_columns(pl.col("estimate", "standard_error", "index") * scale)
    so_far = pl.col("share").cum_sum().round(3)
    return arms.with_columns(share=(so_far - so_far.shift(fill_value=0)).round(3).over("_group"))


def _action(result: ChooseResult) -> str:
    arms, tests = _ranked(result), result.data.groups
    if tests > 1:
        tally = [
            f"{word} {n:,}" for word in ("run", "pause", "drop") if (n := (arms["decision"] == word).sum())
        ]
        failed = arms.drop_nulls("problem")["_group"].n_unique()
        tally += [f"wait for an answer in {count(failed, 'test')}"] * bool(failed)
        return f"Of {arms.height:,} arms in {tests:,} tests, {listed(tally)}"
    if arms["problem"][0]:
        return f"No answer yet: {arms['problem'][0]}"
    running, dropped = (arms.filter(decision=word) for word in ("run", "drop"))
    shares = [f"{percent(share)} to {called(name)}" for name, share in running["_arm", "share"].rows()]
    split = _listed(shares)
    if (rest := round(1 - float(arms["share"].sum()), 3)) > 0:
        split = f"{split}, and " * bool(shares) + f"{percent(rest)} to the safe option"
    drop = f"; and drop {_listed([*map(called, dropped['_arm'])])}" * bool(dropped.height)
    return f"For the next {_length(result, 'review')}, send {split}{drop}"


def _worth(result: ChooseResult) -> str:
    """On today's estimates, against an even split among the arms."""
    spec, arms = result.spec, result.figures
    share, estimate = arms["share"].to_numpy(), arms["estimate"].to_numpy()
    ahead = (
        (share * len(share)) ** _elasticity(arms) @ estimate / len(share)
        + (1 - share.sum()) * (spec.safe or 0.0)
        - estimate.mean()
    )
    ahead *= -1 if spec.lower_is_better else 1
    beats = Payoff.of(spec.columns).beats(ahead * arms["_horizon"][0] * (spec.worth or 1.0), "an even split")
    worth = f"over {_length(result, 'horizon')}, if the estimates hold, this split {beats}"
    return worth if ahead > _ROUNDING * abs(estimate).max() else ""


def _cause(result: ChooseResult, arms: pl.DataFrame) -> str:
    if _elasticity(arms) != 1:
        return (
            "Diminishing returns decide it: each arm gets more until the last of it pays as the others' does."
        )
    name, chance = arms.sort("best", descending=True, maintain_order=True)["_arm", "best"].row(0)
    kept = "" if "drop" in arms["decision"] else ", and none can be dropped for good yet"
    cause = f"The evidence decides it: {called(name)} is the likeliest to be best, at {belief(chance)}{kept}."
    return cause + close_call(result, _leader_and_dropped, "which arm leads or is dropped")


def _changes(result: ChooseResult, arms: pl.DataFrame) -> list[str]:
    changed = arms.drop_nulls("changed_at")
    if result.data.groups > 1 or changed.height > _NAMED:
        since = f"{count(changed.height, 'arm')} changed. Their estimates lean on what they have paid since."
        return [since] * bool(changed.height)
    mean = partial(_mean, bool(result.spec.successes))
    return [
        f"{called(arm['_arm'])} changed at about {label_of(result.rule.shape.clock, arm['changed_at'])}: "
        f"it averaged {mean(arm['before'])} before, and {mean(arm['since'])} since."
        for arm in changed.rows(named=True)
    ]


def _returns(result: ChooseResult, arms: pl.DataFrame) -> list[str]:
    """How returns fall with size, and which arms are kept near the size that they have had."""
    spec, alone = result.spec, result.data.groups == 1
    if not spec.saturates:
        return []
    size, total, lines = spec.columns.sizes[0], spec.columns.totals[0], []
    if falling := arms.filter(pl.col("elasticity") != 1)["_group"].n_unique():
        doubling = f"Doubling an arm's {size} adds about {2 ** _elasticity(arms) - 1:.0%} to its {total}"
        how = doubling if alone else f"In {count(falling, 'test')}, returns diminish as an arm's {size} grows"
        lines.append(f'{how}. "estimate" is for the new share, and "best" for equal shares.')
    if halfway := arms.filter("_halfway")["_group"].n_unique():
        where = "" if alone else f" in {count(halfway, 'test')}"
        lines.append(
            f"More {size} may pay less for each unit, and the shares have not yet varied enough to show it. "
            f"So{where} they move only about halfway from their usual ones."
        )
    if held := [*map(called, arms.filter("_held_back")["_arm"])]:
        who = _listed(held) if alone else count(len(held), "arm")
        lines.append(
            f"No arm gets more than twice the {size} that it has had, since more may pay less. "
            f"That holds back {who}."
        )
    return lines


def _elasticity(arms: pl.DataFrame) -> float:
    """Of the first test."""
    return float(arms["elasticity"][0]) if "elasticity" in arms.columns else 1.0


def _leader_and_dropped(result: ChooseResult) -> object:
    """Any change moves the shares a little, so only these count."""
    arms = _ranked(result)
    return arms.filter(decision="run")["_arm"][:1].to_list(), set(arms.filter(decision="drop")["_arm"])


def _listing(result: ChooseResult, arms: pl.DataFrame) -> Listing:
    mean = partial(_mean, bool(result.spec.successes))
    keys = named(keys_at(result.keys, arms["_group"]))
    columns = [
        Column(str(result.spec.arm), arms["_arm"], str),
        Column("decision", arms["decision"].fill_null("no answer")),
        Column("share", arms["share"], percent),
        Column("estimate", arms["estimate"], mean),
        Column("best", arms["best"], belief),
        Column("index", arms["index"], mean),
        Column("so far", arms["mean"], mean),
        Column(result.spec.columns.sizes[0] if result.spec.saturates else "trials", arms["trials"]),
        *changed_column(result.rule.shape.clock, arms["changed_at"]) * (result.data.groups > 1),
    ]
    return Listing(
        [*keys, *columns], names=len(keys) + 1, groups=arms["_group"] if result.data.groups > 1 else None
    )


def _assumed(result: ChooseResult) -> list[str]:
    spec = result.spec
    horizon = _length(result, "horizon") if result.data.groups == 1 else spec.written["horizon"]
    return [
        f"a horizon of {horizon}, over which payoffs fade",
        f"arms about {lift_of(spec)} apart",
        "who sees which arm left to chance",
        *outcomes_assumed(spec),
        *(as_given(spec, {"may_change": "a {} chance that an arm changes"}) or [_changing(result)]),
        *[f"a safe option that pays {spec.written['safe']}"] * (spec.safe is not None),
        *as_given(spec, {"worth": f"{{}} for each {unit_of(spec.columns)}"}),
    ]


def _changing(result: ChooseResult) -> str:
    hazard = result.rule.learner.hazard * result.rule.shape.clock.length(result.spec.horizon)
    chance = f"a {-math.expm1(-hazard):.0%} chance that an arm changes within the horizon"
    return chance if hazard else "arms that do not change"


def _mean(chance: bool, mean: float) -> str:
    return f"{number(100 * mean, 3)}%" if chance else number(mean)


def _length(result: ChooseResult, name: str) -> str:
    """The review or the horizon: in trials, or in time where the rows have it."""
    clock, given = result.rule.shape.clock, getattr(result.spec, name)
    if not result.data.time_names:
        return count(result.figures[f"_{name}"][0], "trial").removeprefix("1 " * (name == "review"))
    if given and given.days:
        return str(result.spec.written[name])
    words = clock.describe(clock.span(given) if given else result.figures["_period"][0])
    words += f" of {' '.join(result.data.time_names)}" * (not words[-1].isalpha())
    return words if name == "horizon" or " of " in words else words.removeprefix("1 ")


def _listed(parts: list[str]) -> str:
    if len(parts) > _NAMED:
        return f"{', '.join(parts[: _NAMED - 1])} and {len(parts) - _NAMED + 1} more, as below"
    return listed(parts)
