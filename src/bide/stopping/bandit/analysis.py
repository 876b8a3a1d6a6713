"""Which of the paper's assumptions a bandit meets, and how its solution moves with each parameter.

Not every move of a jump's size has a derivative. If both types jump by 1 and one of them moves to 1.001,
every jump gives the type away, and the cut-off leaps. So a size that they share moves in both. Likewise an
end of a law of sizes that they share makes a corner.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bide.processes.jumps import Atom, Jumps, Shaped, Spread, Tempered, gauss_nodes
from bide.processes.laws import Process
from bide.processes.pair import atoms, densities, evidence_of, log_density, small_jump_gap
from bide.stopping.bandit.solved import Solved

Parameter = tuple[str, float, Callable[[float], dict[str, Any]]]
Places = dict[str, list[int]]  # which of each type's parts move

_STATEMENTS = {
    "A1": "finite variance",
    "A2": "equal volatilities",
    "A3": "the jump rates differ finitely",
    "A4": "the jumps' means differ finitely",
    "A5": "safe lies between the types",
    "A6": "no jump is bad news",
}


class Assumptions(NamedTuple):
    """Whether each of "A1" to "A6" `holds`, and what `follows`."""

    holds: dict[str, bool]
    follows: str

    def __repr__(self) -> str:
        verbs = {name: "holds" if holds else "fails" for name, holds in self.holds.items()}
        return "".join(f"{name} {verbs[name]}: {what}\n" for name, what in _STATEMENTS.items()) + self.follows


class Sensitivity(NamedTuple):
    """Derivatives in one parameter."""

    cutoff: float
    value: float


def assumptions(bandit: Solved) -> Assumptions:
    good, bad, evidence = bandit.good, bandit.bad, bandit.evidence
    path = evidence_of(good, bad)  # the assumptions are about the types, whatever a review shows
    gaps = [small_jump_gap(good, bad, side) for side in (1, -1)]
    news = evidence_of(Process(jumps=good.jumps), Process(jumps=bad.jumps)) if path.instant else path
    shifted = any(a.stability >= 1 for a, _ in path.tempered)
    holds = {
        "A1": math.isfinite(good.variance + bad.variance),
        "A2": math.isclose(good.sigma, bad.sigma, rel_tol=1e-12),
        "A3": all(differing < 0 for differing, _ in gaps) and not shifted,
        "A4": all(differing < 1 for differing, _ in gaps),
        "A5": True,  # a Bandit cannot be made without it
        "A6": not (news.bad_news or news.trials or (news.instant and not _dominates(good, bad))),
    }
    if why := evidence.instant:
        follows = f"The type shows at once, because {why}: try the arm at any belief above the cut-off."
    elif evidence.silent:
        follows = "The types cannot be told apart, so the myopic cut-off is best."
    elif all(holds.values()) and not bandit.review:
        follows = "Theorem 6.1 gives the cut-off and the value."
    else:
        follows = (
            f"Theorem 6.1 does not apply as it stands. A cut-off is still best; method: {bandit.method}."
        )
    return Assumptions(holds, follows)


def _dominates(good: Process, bad: Process) -> bool:
    """For tempered parts of unequal intensity, which have no `Evidence` to ask."""
    if any(isinstance(part, Shaped) for part in good.jumps + bad.jumps):
        h = gauss_nodes(np.unique(np.hstack([[], *(part.edges() for part in densities(bad))])))[0]
        return bool((log_density(densities(good), h) >= log_density(densities(bad), h) - 1e-10).all())
    ours, theirs = ([part for part in x.jumps if isinstance(part, Tempered)] for x in (good, bad))

    def covers(a: Tempered, b: Tempered) -> bool:
        alike = a.side == b.side and a.stability == b.stability
        return alike and a.intensity >= b.intensity and a.decay <= b.decay

    return all(any(covers(a, b) for a in ours) for b in theirs)


def sensitivities(bandit: Solved, belief: float) -> dict[str, Sensitivity]:
    """Central differences. Parameters whose least change would give the type away are left out."""
    found, instant = {}, bandit.evidence.instant
    for name, scale, change in _parameters(bandit):
        h = 1e-4 * scale
        less, more = (replace(bandit, **change(x)) for x in (-h, h))
        if less.evidence.instant == more.evidence.instant == instant:
            gaps = more.cutoff - less.cutoff, more.value(belief) - less.value(belief)
            found[name] = Sensitivity._make(float(gap) / (2 * h) for gap in gaps)
    return found


def _parameters(bandit: Solved) -> Iterator[Parameter]:
    """Each parameter's name, its scale, and the bandit's fields with it changed by h."""
    (g1, g0), good, bad = bandit.rates, bandit.good, bandit.bad
    room = min(g1 - bandit.safe, bandit.safe - g0)
    yield "safe", room, lambda h: {"safe": bandit.safe + h}
    yield "discount", bandit.discount, lambda h: {"discount": bandit.discount + h}
    if bandit.review and not good.trials:
        yield "review", bandit.review, lambda h: {"review": bandit.review + h}
    if good.sigma and bad.sigma:
        pair = {"good": good, "bad": bad}
        yield "sigma", good.sigma, lambda h: {role: _with(x, sigma=x.sigma + h) for role, x in pair.items()}
    for role in ("good", "bad"):
        yield from _own_parameters(bandit, role, room)
    for role, other in (("good", "bad"), ("bad", "good")):
        for i, part in enumerate(getattr(bandit, role).jumps):
            if isinstance(part, Atom) and part.rate and part.size:
                yield from _fixed_size(bandit, role, other, i, room)
            elif isinstance(part, Spread) and part.rate:
                yield from _law_of_sizes(bandit, role, other, i, room)
    if bandit.payoffs:
        yield "good.payoff", room, lambda h: {"payoffs": (g1 + h, g0)}
        yield "bad.payoff", room, lambda h: {"payoffs": (g1, g0 + h)}


def _own_parameters(bandit: Solved, role: str, room: float) -> Iterator[Parameter]:
    x: Process = getattr(bandit, role)
    yield f"{role}.drift", room, lambda h: {role: _with(x, drift=x.drift + h)}

    def with_chance(i: int, h: float) -> dict[str, Process]:
        return {role: _with(x, trials=tuple(p + h * (n == i) for n, p in enumerate(x.trials)))}

    for i, p in enumerate(x.trials):
        if 0 < p < 1:
            yield f"{role}.p[{i}]", min(p, 1 - p, room), partial(with_chance, i)
    for i, part in enumerate(x.jumps):
        name = "decay" if isinstance(part, Tempered) else "rate"
        # A function has no parameters to move.
        if not isinstance(part, Shaped) and (size := getattr(part, name)):
            change = partial(_changed, bandit, {role: [i]}, partial(_shifted, name))
            yield f"{role}.{name}[{i}]", size * min(1, 100 * room / max(abs(part.moment(1)), room)), change


def _fixed_size(bandit: Solved, role: str, other: str, i: int, room: float) -> Iterator[Parameter]:
    part = getattr(bandit, role).jumps[i]
    same = {who: _of_size(getattr(bandit, who), part.size) for who in (role, other)}
    sizes = {*atoms(bandit.good), *atoms(bandit.bad)}
    totals = bandit.sees == "totals"
    blurred = totals and bandit.good.sigma and bandit.bad.sigma
    # Bare totals lie on a lattice, which the least move of one size among several would break up.
    lattice = len(sizes) > 1 or bandit.good.drift != bandit.bad.drift or bandit.good.trials
    if same[role][0] != i or (totals and not blurred and lattice):
        return
    gaps = [abs(size - part.size) for size in sizes if not math.isclose(size, part.size, rel_tol=1e-12)]
    scale = min(abs(part.size), 100 * room / part.rate, *gaps)

    move = partial(_shifted, "size")
    if same[other] and role == "good":
        yield f"size[{i}]", scale, partial(_changed, bandit, same, move)
    if blurred or not same[other]:
        yield f"{role}.size[{i}]", scale, partial(_changed, bandit, {role: same[role]}, move)


def _of_size(process: Process, size: float) -> list[int]:
    """Which of its parts make jumps of this size."""
    fixed = {n: part.size for n, part in enumerate(process.jumps) if isinstance(part, Atom) and part.rate}
    return [n for n, own in fixed.items() if math.isclose(own, size, rel_tol=1e-12)]


def _law_of_sizes(bandit: Solved, role: str, other: str, i: int, room: float) -> Iterator[Parameter]:
    part = getattr(bandit, role).jumps[i]
    theirs = {n: x.law for n, x in enumerate(getattr(bandit, other).jumps) if isinstance(x, Spread)}
    their_ends = {end for law in theirs.values() for end in law.support() if math.isfinite(end)}
    twins = [n for n, law in theirs.items() if _arguments(law) and law.dist.name == part.law.dist.name]
    twins = [i] if i in twins else twins[:1]
    arguments = _arguments(part.law)
    for name, value in arguments.items():

        def move(x: Any, h: float, name: str = name) -> Spread:
            before = _arguments(x.law)
            return Spread(x.rate, x.law.dist(**before | {name: before[name] + h}))

        scale = arguments["scale"] if name == "loc" else abs(value) or 1.0
        moved = [move(part, h * scale).law for h in (-1e-4, 1e-4)]
        shift = part.rate * abs(moved[1].mean() - moved[0].mean()) / 2e-4
        if not math.isfinite(shift):  # at the edge of what the law allows
            continue
        scale *= min(1, 100 * room / max(shift, room))
        ends = zip(part.law.support(), moved[1].support(), strict=True)
        if not any(end != after and end in their_ends for end, after in ends):
            yield f"{role}.size[{i}].{name}", scale, partial(_changed, bandit, {role: [i]}, move)
        if role == "good" and twins:
            together = partial(_changed, bandit, {role: [i], other: twins}, move)
            if _shared_ends(together(1e-4 * scale)) == _shared_ends(together(0.0)):
                yield f"size[{i}].{name}", scale, together


def _shared_ends(types: dict[str, Process]) -> int:
    good, bad = (
        {end for part in x.jumps if isinstance(part, Spread) for end in part.law.support()}
        for x in types.values()
    )
    return len(good & bad)


def _arguments(law: Any) -> dict[str, float]:
    """A frozen SciPy distribution's, by name. Other laws do not name theirs."""
    if not hasattr(law, "kwds"):
        return {}
    names = [*(law.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0.0, "scale": 1.0} | dict(zip(names, law.args, strict=False)) | law.kwds
    return {name: float(given[name]) for name in names}


def _changed(bandit: Solved, places: Places, move: Callable[[Any, float], Jumps], h: float) -> dict[str, Any]:
    found = {}
    for role, moving in places.items():
        process = getattr(bandit, role)
        jumps = tuple(move(part, h) if n in moving else part for n, part in enumerate(process.jumps))
        found[role] = _with(process, jumps=jumps)
    return found


def _shifted(name: str, part: Any, h: float) -> Any:
    return part._replace(**{name: getattr(part, name) + h})


def _with(process: Process, **changes: Any) -> Process:
    return Process(**vars(process) | changes)
