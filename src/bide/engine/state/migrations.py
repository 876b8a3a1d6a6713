"""State files of earlier versions, as those of this one.

Version 1 stored records as they lay in memory, and its layouts are frozen below as that release had them.
In version 2, `stop` and `choose` took every row by itself. Nothing here may follow a change in the models.
"""

import json
import re
from datetime import timedelta
from typing import Any

import numpy as np

from bide._checks import Floats
from bide._fields import Fields
from bide.tables.quantities import Duration, parse_duration, parse_rate

# A layout names a record's numbers in order. "name:2" is two numbers under one name.
_RATE = "successes failures trials steps time"
_TRACK = "origin floor time read_at recent glitch"
_MEMBERS = """
    restarting_mean level_0_0_0.5_0_-1 level_0.03_0.03_0.5_0_-1 level_0.08_0.08_0.5_0_-1
    level_0.16_0.16_0.5_0_-1 level_0.3_0.3_0.5_0_-1 level_0.5_0.5_0.5_0_-1 level_0.75_0.75_0.5_0_-1
    level_1_1_0.5_0_-1 trend_0.05_0.05_0.5_0_0.01 trend_0.2_0.2_0.5_0_0.01 trend_0.45_0.45_0.5_0_0.01
    trend_0.75_0.75_0.5_0_0.01 trend_1_1_0.5_0_0.01 trend_0.3_0.3_0.5_0_0.08 trend_1_1.6_0.5_0_0.01
    trend_1_1.6_0.5_0_-1 trend_0.7_1.5_0.8_0_-1 trend_1_3_0.8_0_-1 trend_0.8_4_0.95_0_0.01
    trend_1_10_0.95_0_0.01 reversion_0.5_0.02_0.5_0_-1 reversion_1_0.02_0.5_0_-1 reversion_0.7_0.2_0.5_0_-1
    reversion_0.35_0.02_0.8_0_-1 reversion_0.7_0.02_0.8_0_-1 reversion_1_0.02_0.8_0_-1
    reversion_1_0.3_0.8_0_-1 reversion_0.5_0_0.95_0_-1 reversion_1_0_0.95_0_-1
    reversion_1_0.02_1.38_-0.72_-1 reversion_1_0.02_1.75_-0.81_-1
"""
_EACH_MEMBER = "level drift passing passing_lag seen score weight aim scatter"
_FILTER = """hold held_error readings unseen fast slow outlier pending outliers lasted shifts shift_rate
    cusum:2 run:2 run_total:2"""
_SEASON = """period knots doubt offset level slope miss wild readings age weight value recent news
    gram:3 cross misses:2"""
_SLOTS = 3

_CLOCK = "clock.first clock.latest clock.period clock.times"
_SCATTER = """scatter.total scatter.level scatter.size scatter.total_squared scatter.total_by_level
    scatter.level_squared scatter.size_squared scatter.periods scatter.last_total scatter.last_size
    scatter.step_squares scatter.step_weight"""
_TWO_TYPES = f"""arm.size arm.total arm.squares arm.df {_CLOCK} log_odds clock.learnt_at longest_gap
    arm.open_size arm.open_total {_SCATTER}"""
_CONTROL = f"""control.size treatment.size control.total treatment.total control.squares treatment.squares
    control.df treatment.df control.open_size treatment.open_size control.open_total treatment.open_total
    control.spread treatment.spread {_CLOCK} mean variance clock.learnt_at {_SCATTER}"""
_CORRELATIONS = (0.0, 0.3, 0.55, 0.75, 0.9)  # as version 2 has them
_MEASURES = ("values", "successes", "counts", "events")

_RENAMED = {
    "held": "last.held",
    "revisions": "last.revisions",
    "waiting": "warming.rows",
    "run_train": "clock.training_rows",
    "run_cost_ratio": "costs.ratio",
    "run_switch_cost": "costs.switch",
    "run_error_cost": "costs.error",
}
_PREFIXES = {"run": "clock", "last": "last", "waiting": "warming"}


def from_version_1(settings: dict[str, Any], state: Fields) -> tuple[dict[str, Any], Fields]:
    """The settings and the state, as version 2 has them."""
    settings, state = dict(settings), dict(state)
    if settings["job"] == "track":
        return _track_settings(settings), _track(state)
    settings["measure"] = _MEASURES[settings.pop("kind")]
    for name, default in {"prior": 0.5, "split": 0.5, "lift": None, "sigma": None}.items():
        settings[name] = settings[name][0] if settings[name] else default  # each was [amount, null]
    if settings["measure"] != "events":
        settings["split"] = None
    if "tally" in state:
        state |= _named(state.pop("tally"), "sums", _TWO_TYPES if settings["lift"] is None else _CONTROL)
        if settings["lift"] is not None:
            state["traffic.compared"] = state["sums.scatter.periods"] + 1  # the last one was still open
        if settings["cumulative"]:
            state |= _running(state, settings)
        if settings["lift"] is not None:
            state |= _comparison(state, settings)
        else:
            state |= _lone_noise(state, settings)
    return settings, state


def _comparison(state: Fields, settings: dict[str, Any]) -> Fields:
    """Only values had their scatter within periods measured."""
    fields = {
        "sums.weight": state["sums.scatter.size"],
        "sums.difference": state["sums.scatter.total"],
        "sums.level": state["sums.scatter.level"],
    }
    for arm in ("sums.control", "sums.treatment") if settings["measure"] == "values" else ():
        fields[f"{arm}.units.squares"] = state[f"{arm}.squares"]
        fields[f"{arm}.units.weight"] = fields[f"{arm}.units.df"] = state[f"{arm}.df"]
        fields[f"{arm}.units.rows"] = state[f"{arm}.size"]
        fields[f"{arm}.units.periods"] = state["sums.scatter.periods"] + 1
    return fields | _periods(state, "sums.periods")


def _lone_noise(state: Fields, settings: dict[str, Any]) -> Fields:
    """Two types measured each period's total from midway between the types. Now it is from zero."""
    size, total = state["sums.scatter.size"], state["sums.arm.total"] - state["sums.arm.open_total"]
    middle = (total - state["sums.scatter.total"]) / np.where(size > 0, size, np.inf)
    prefix = "sums.values" if settings["measure"] == "values" else "sums.noise.periods"
    fields = _periods(state, prefix)
    fields[f"{prefix}.last_total"] += middle * state["sums.scatter.last_size"]
    fields[f"{prefix}.line.slope"] += middle
    fields[f"{prefix}.whitened.slope"] += middle[:, None]
    if settings["measure"] != "values":
        fields |= {"sums.noise.size": size, "sums.noise.total": total}
    if settings["measure"] in ("successes", "counts"):
        fields |= {f"sums.noise.units.{name}": state[f"sums.arm.open_{name}"] for name in ("size", "total")}
    return fields


def _periods(state: Fields, prefix: str) -> Fields:
    """The periods of the old scatter count as equally noisy, and as showing no correlation."""
    old = {name.removeprefix("scatter."): state[f"sums.{name}"] for name in _SCATTER.split()}
    count, size = old["periods"][:, None], old["size"][:, None]
    rho = np.array(_CORRELATIONS)
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = np.nan_to_num(old["total_by_level"] / old["level_squared"])
        squares = np.maximum(old["total_squared"] - slope * old["total_by_level"], 0.0)
        found = {
            "count": old["periods"],
            "variance": old["size"],
            "variance_squared": old["size_squared"],
            "last_total": old["last_total"],
            "last_level": old["last_size"] * old["level"] / old["size"],
            "last_variance": old["last_size"],
            "step_squares": old["step_squares"],
            "step_weight": old["step_weight"],
            "line.weight": old["level_squared"],
            "line.slope": slope,
            "line.squares": squares,
            "whitened.weight": (old["level"][:, None] / count) ** 2
            * (count / size)
            * (1 + (count - 1) * (1 - rho) / (1 + rho)),
            "whitened.slope": np.tile(slope[:, None], len(rho)),
            "whitened.squares": squares[:, None] * count / size * (1 + rho**2) / (1 - rho**2),
            "covariance": 2 * size * rho / (1 - rho) * (1 - (1 - rho**count) / (count * (1 - rho))),
            "carried": np.sqrt(size / count) * rho * (1 - rho**count) / (1 - rho),
        }
    return {f"{prefix}.{name}": np.nan_to_num(column) for name, column in found.items()}


def _running(state: Fields, settings: dict[str, Any]) -> Fields:
    """The sums of running totals were the latest checkpoint, from which the next row now counts."""
    lone = settings["lift"] is None
    fields = {"running.period": state["sums.clock.period"]} | ({} if lone else _open_period(state, settings))
    for arm, old in {"control": "arm"}.items() if lone else (("control",) * 2, ("treatment",) * 2):
        size = state[f"sums.{old}.size"]
        unknown = (state[f"sums.{old}.df"] == 0) & (size > 1) & lone  # two types kept no variance
        squares = np.where(unknown, np.nan, state[f"sums.{old}.squares"])
        fields[f"running.{arm}.started"] = 1.0 * (size > 0)
        fields[f"running.{arm}.heard"] = state["sums.clock.period"]
        for name, column in {"size": size, "total": state[f"sums.{old}.total"], "squares": squares}.items():
            fields[f"running.{arm}.latest.{name}"] = fields[f"running.{arm}.counted.{name}"] = column
    return fields


def _open_period(state: Fields, settings: dict[str, Any]) -> Fields:
    """The period that brings the closed ones' weight U, difference D and level C up to the checkpoint's."""
    a, b = state["sums.control.size"], state["sums.treatment.size"]
    fields: Fields = {}
    with np.errstate(divide="ignore", invalid="ignore"):
        old, new = state["sums.control.total"] / a, state["sums.treatment.total"] / b
        weight = a * b / (a + b)
        U = weight - state["sums.scatter.size"]
        D = weight * (new - old) - state["sums.scatter.total"]
        C = U * (new + old) / 2
        if not settings["absolute"]:
            C = weight * (new + old) / 2 - state["sums.scatter.level"]
        for arm, size, total in (("control", a, C - D / 2), ("treatment", b, C + D / 2)):
            fields[f"sums.{arm}.open_size"] = np.where(U > 0, size * U / weight, 0.0)
            fields[f"sums.{arm}.open_total"] = np.where(U > 0, size * total / weight, 0.0)
    return fields


def _track_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """The period and the budget were kept as they were typed. The costs were fixed, and now may change."""
    del settings["switch_cost"], settings["error_cost"]
    if settings["model"]["kind"] == "LevelRule":
        settings["model"] = settings["model"] | {"kind": "level"}
    for name, parse in {"period": _duration, "revisions": parse_rate}.items():
        if settings[name] is not None:
            settings[name] = json.loads(json.dumps(parse(settings[name])))
    return settings


def _duration(typed: Any) -> Duration:
    """From Python, it may be the repr of a timedelta, or of pandas' Timedelta."""
    if parts := re.findall(r"(\w+)=(\d+)", str(typed)):
        typed = timedelta(**{unit: int(amount) for unit, amount in parts})
    elif clock := re.match(r"Timedelta\('(\d+) days (\d+):(\d+):([\d.]+)", str(typed)):
        days, hours, minutes, seconds = map(float, clock.groups())
        typed = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    return parse_duration(typed)


def _track(state: Fields) -> Fields:
    fields: Fields = {}
    if "counts" in state:
        fields |= _named(state.pop("counts"), "learner", _RATE)
    if "track" in state:
        fields |= _named(state.pop("track"), "learner.track", _TRACK)
        fields |= _filter(state.pop("filter"))
        fields |= _seasons(state.pop("seasons"), state.pop("table"))
    for name, array in state.items():
        prefix, _, rest = name.partition("_")
        usual = f"{_PREFIXES[prefix]}.{rest}" if prefix in _PREFIXES else f"learner.{name}"
        fields[_RENAMED.get(name, usual)] = array
    # The least reading was not kept, but a negative origin or level shows that there was a negative one.
    if (sign := fields.get("learner.track.origin", fields.get("learner.mean"))) is not None:
        fields["last.least_reading"] = np.where(sign < 0, sign, np.nan)
    return fields


def _filter(records: Floats) -> Fields:
    layout = " ".join(
        f"{member}.{quantity}" for quantity in _EACH_MEMBER.split() for member in _MEMBERS.split()
    )
    members = _named(records, "learner.members", layout)
    return members | _named(records[:, len(members) :], "learner.filter", _FILTER)


def _seasons(records: Floats, table: Floats) -> Fields:
    """The seasons shared one table, where each had a value and a count for every knot, from its offset on."""
    fields: Fields = {}
    for slot, record in enumerate(np.hsplit(records, _SLOTS)):
        season = f"learner.seasons.{slot}"
        fields |= _named(record, season, _SEASON)
        knots = np.nan_to_num(fields[f"{season}.knots"])
        used = np.arange(knots.max()) < knots[:, None]
        group, knot = np.nonzero(used)
        place = fields.pop(f"{season}.offset")[group].astype(int) + 2 * knot
        for shift, name in enumerate((f"{season}.values", f"{season}.counts")):
            fields[name] = np.full(used.shape, np.nan)
            fields[name][used] = table[group, place + shift]
    return fields


def _named(records: Floats, prefix: str, layout: str) -> Fields:
    fields, first = {}, 0
    for entry in layout.split():
        name, _, width = entry.partition(":")
        fields[f"{prefix}.{name}"] = records[:, first : first + int(width)] if width else records[:, first]
        first += int(width or 1)
    return fields


def from_version_2(settings: dict[str, Any], history: Fields, state: Fields) -> None:
    """To version 3, in place."""
    if settings["job"] == "track" or not history:
        return
    history["counted"] = history["rows"]
    if settings["job"] != "stop":
        return
    state["rows"] = history["rows"].astype(float)
    if "waiting.times" in state:
        state |= _waiting(state, len(settings.get("guard") or ()), 2 if settings["lift"] else 1)


def _waiting(state: Fields, guards: int, sides: int) -> Fields:
    """Each measure kept its own rows that were not yet final. Now they wait together."""
    prefixes = ["waiting.", *(f"guard{i}.waiting." for i in range(guards))]
    old = [
        {name: state.pop(prefix + name) for name in ("times", "periods", "size", "total", "squares")}
        for prefix in prefixes
    ]
    times = old[0]["times"]
    sums = {
        name: np.stack([own[name].reshape(*times.shape, sides) for own in old], axis=2)
        for name in ("size", "total", "squares")
    }
    sums |= {"negative": np.minimum(sums["total"], 0), "count": np.ones_like(sums["size"])}
    entries = {"time": times, "period": old[0]["periods"], "rows": np.ones_like(times)}
    entries |= {f"sums.{name}": column for name, column in sums.items()}
    return {f"waiting.{name}": column for name, column in entries.items()}
