"""Does `track` do what it says? `python -m benchmarks.series [PART...]`. All the series are simulated."""

import sys

import numpy as np

import bide


def table(*titles):
    print("\n| " + " | ".join(titles) + " |\n|---|" + "--:|" * (len(titles) - 1))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def families(rows, count, seed=0):
    """Panels by name. In each, the noise has an SD of about 10."""
    rng, shape, t = np.random.default_rng(seed), (rows, count), np.arange(rows)[:, None]

    def normal(sd):
        return rng.normal(0, sd, shape)

    return {
        "walk": 500 + normal(6).cumsum(0) + normal(8),
        "slow walk": 500 + normal(1.5).cumsum(0) + normal(10),
        "trend": 500 + 1.5 * t + normal(3).cumsum(0) + normal(9),
        "weekly": (500 + normal(2).cumsum(0)) * np.where(t % 7 < 5, 1, 0.8) + normal(9),
        "shifts": 900 + (normal(80) * (rng.random(shape) < 0.02)).cumsum(0) + normal(10),
        "steady": 500 + normal(10),
        "intermittent": rng.poisson(22, shape) * (rng.random(shape) < 0.25) * 1.0,
        "spikes": 200 + normal(3) + rng.normal(70, 3, shape) * (rng.random(shape) < 0.03),
    }


LOSSES = {
    "squared": {"switch_cost": 300},
    "percentage": {"switch_cost": 300, "error_cost": "100@2%"},
    "lopsided": {"switch_cost": 15, "over": 1, "under": 9},
    "ladder": {"switch_cost": 300, "step": 5},
}


def loss(terms, held, y):
    if "over" in terms:
        return np.maximum(terms["over"] * (held - y), terms["under"] * (y - held))
    return (held - y) ** 2 * (100 / (0.02 * y) ** 2 if "error_cost" in terms else 1)


def realised_savings(y, out, terms, first):
    """For each revision, what it claimed; and what it saved against keeping the old value for one more row.

    The other path then follows the same rule. Once the two hold the same value they cost the same.
    """
    t, i = np.nonzero(out.revised[first:-60])
    t += first
    claimed, other, saved = out.saving[t, i], out.held[t - 1, i], np.full(len(t), -1.0 * terms["switch_cost"])
    for _ in range(59):
        saved += loss(terms, other, y[t + 1, i]) - loss(terms, out.held[t, i], y[t + 1, i])
        t += 1
        moves = (other < out.keep_low[t, i]) | (other > out.keep_high[t, i])
        moves = np.where(other == out.held[t - 1, i], out.revised[t, i], moves)
        saved += terms["switch_cost"] * (1.0 * moves - out.revised[t, i])
        other = np.where(moves, out.estimate[t, i], other)
    return claimed, saved


def savings():
    table("Realised over claimed (revisions a series)", *LOSSES)
    panels, totals = families(460, 200), np.zeros((len(LOSSES), 2))
    for name, y in panels.items():
        cells = []
        for total, terms in zip(totals, LOSSES.values(), strict=True):
            if "error_cost" in terms and y.min() <= 0:
                cells.append("")
                continue
            out = bide.track(y, train=100, pool=False, **terms)
            claimed, saved = realised_savings(y, out, terms, 100)
            total += np.nansum(claimed), saved[~np.isnan(claimed)].sum()
            cells.append(f"{saved.mean():.3g} / {np.nanmean(claimed):.3g} ({len(saved) / y.shape[1]:.1f})")
        row(name, *cells)
    row("All", *(f"{saved / claimed:.2f}" for claimed, saved in totals))


def quantiles():
    """The fixed value is the newsvendor's quantile of the training rows, and is never revised."""
    costs = [(9, 4), (9, 40), (3, 15), (99, 200)]
    table("Over a fixed quantile", *(f"Under {under}, revision {cost}" for under, cost in costs))
    panels = families(300, 300, 1) | {"counts": np.random.default_rng(2).poisson(2, (300, 300)) * 5.0}
    for name in ("steady", "intermittent", "counts", "spikes"):
        y, cells = panels[name], []
        for under, cost in costs:
            terms = {"switch_cost": cost, "over": 1, "under": under}
            out = bide.track(y, train=100, **terms)
            fixed = np.quantile(y[:100], under / (1 + under), axis=0, method="inverted_cdf")
            ours = loss(terms, out.held[99:-1], y[100:]).sum() + cost * out.revised[100:].sum()
            cells.append(f"{ours / loss(terms, fixed, y[100:]).sum():.3f}")
        row(name, *cells)


def totals():
    table("Sales a week", "Weeks", "Published over sold", "Each alone")
    rng = np.random.default_rng(3)
    for chance in (0.03, 0.1, 0.3):
        for weeks in (13, 26, 104):
            y = rng.geometric(0.6, (weeks, 1000)) * (rng.random((weeks, 1000)) < chance)
            held = (bide.track(y, switch_cost=0.1, **pool).estimate[-1] for pool in ({}, {"pool": False}))
            row(chance, weeks, *(f"{each.sum() / y.sum(axis=1).mean():.2f}" for each in held))


SIZES = [
    (1, 0.1, 1, 200),
    (1, 0.1, 1, 40),
    (1, 0.1, 0.1, 60),
    (1, 1, 5, 200),
    (1, 1, 1, 40),
    (1, 1, 0.3, 1000),
]
SIZES += [(0.3, 1, 10, 80), (0.1, 1, 3, 40), (0.1, 1, 1, 200), (0.01, 1, 1, 100), (0.01, 1, 10, 600)]


def sizes(count=2000):
    table("Level variance, noise variance, switch cost, rows", "Given", '`model="level"`', "Automatic")
    for q, R, cost, rows in SIZES:
        rng = np.random.default_rng(rows)
        level = 1000 + rng.normal(0, q**0.5, (rows, count)).cumsum(0)
        y, cells = level + rng.normal(0, R**0.5, level.shape), []
        for model in (bide.LocalLevel(q, R), "level", None):
            out = bide.track(y, switch_cost=cost, model=model, current=level[-1], pool=False)
            size = out.test.size[-1]
            shown = ~np.isnan(size)
            cells.append(f"{size[shown].mean():.1%}, {out.revised[-1, shown].mean():.1%}")
        row(f"{q}, {R}, {cost}, {rows}", *cells, *[f"({shown.mean():.0%})"] * int(shown.mean() < 0.995))


PARTS = {part.__name__: part for part in (savings, quantiles, totals, sizes)}

if __name__ == "__main__":
    for asked in sys.argv[1:] or PARTS:
        PARTS[asked]()
