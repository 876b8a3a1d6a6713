"""Regret of `stop` on simulated experiments: `python -m benchmarks.experiments`.

Regret is the discounted payoff lost against knowing the effect, which is drawn from N(0, 1).
"""

import math

import numpy as np
from scipy import stats

import bide

SETTINGS = ((4, 180), (25, 180), (100, 365))  # a period's noise variance, and the horizon


def regrets(noise_var, horizon, paths=20_000):
    """Each rule's mean regret, on the same effects and the same noise."""
    rng, periods, delta = np.random.default_rng(0), 8 * horizon, math.exp(-1 / horizon)
    effect = stats.norm.ppf((np.arange(paths) + 0.5) / paths)
    n = np.arange(1, periods + 1)[:, None]
    total = (effect + noise_var**0.5 * rng.standard_normal((periods, paths), np.float32)).cumsum(
        axis=0, dtype=np.float32
    )
    z, best = total / np.sqrt(noise_var * n, dtype=np.float32), np.maximum(effect, 0)

    def regret(length, adopts):
        return np.mean(best - effect * ((1 - delta**length) / 2 + delta**length * adopts))

    def sequential(done):
        at = np.where(done.any(axis=0), done.argmax(axis=0), periods - 1)
        return regret(at + 1, total[at, np.arange(paths)] > 0)

    def ours(lift):
        upper = bide.ABTest(lift, noise_var, horizon).edges(n[:, 0])[1][:, None]
        return sequential(abs(total) >= upper * (n + noise_var / lift**2))

    fixed = math.ceil(noise_var * (stats.norm.isf(0.025) + stats.norm.isf(0.2)) ** 2)
    mixture = np.sqrt((1 + noise_var / n) * (2 * math.log(20) + np.log1p(n / noise_var)))
    return {
        "bide": ours(1),
        "5% test, 80% power": regret(fixed, z[fixed - 1] > 1.96),
        "5% mixture SPRT": sequential(abs(z) > mixture),
        "best test-then-roll": min(regret(k, total[k - 1] > 0) for k in range(1, horizon)),
        "peeking at 1.96": sequential(abs(z) > 1.96),
        "Thompson sampling": thompson(effect, noise_var, delta, periods, rng),
        "bide, --lift a third": ours(1 / 3),
        "bide, --lift tripled": ours(3),
    }


def thompson(effect, noise_var, delta, periods, rng):
    """The treatment's share of each period is the chance that it is better; an uneven split teaches less."""
    weighted, precision, lost = np.zeros(len(effect)), np.ones(len(effect)), 0.0
    for t in range(periods):
        share = stats.norm.cdf(weighted / np.sqrt(precision))
        lost += (1 - delta) * delta**t * np.mean(np.maximum(effect, 0) - share * effect)
        gained = 4 * share * (1 - share) / noise_var
        weighted, precision = (
            weighted + gained * effect + np.sqrt(gained) * rng.standard_normal(len(effect)),
            precision + gained,
        )
    return lost


def many_arms(arms=5, factor=0.98, paths=4000, pulls=250):
    """Discounted regret a pull, on Bernoulli arms with uniform priors."""
    rng, rows = np.random.default_rng(1), np.arange(paths)
    chances, luck = rng.random((paths, arms)), rng.random((pulls, paths))
    a, b = np.ogrid[1 : pulls + 2, 1 : pulls + 2]
    table = bide.gittins.beta(a, b, factor)
    rules = {
        "Gittins index": lambda won, lost, t: table[won, lost],
        "Thompson sampling": lambda won, lost, t: rng.beta(won + 1, lost + 1),
        "UCB1": lambda won, lost, t: (
            (won + np.sqrt(2 * math.log(t + 2) * (won + lost + 1e-9))) / (won + lost + 1e-9)
        ),
    }
    results = {}
    for name, score in rules.items():
        won, lost, results[name] = np.zeros((paths, arms), int), np.zeros((paths, arms), int), 0.0
        for t in range(pulls):
            arm = score(won, lost, t).argmax(axis=1)
            won[rows, arm] += (wins := luck[t] < chances[rows, arm])
            lost[rows, arm] += ~wins
            results[name] += (1 - factor) * factor**t * np.mean(chances.max(axis=1) - chances[rows, arm])
    return results


def main():
    results = [regrets(*setting) for setting in SETTINGS]
    print(
        f"| Regret over bide's | {' | '.join(f'noise {v}, horizon {h}' for v, h in SETTINGS)} "
        "|\n|---|--:|--:|--:|"
    )
    for rule in list(results[0])[1:]:
        print(
            f"| {rule} | {' | '.join(format(result[rule] / result['bide'], '.2f') for result in results)} |"
        )
    print("\n| Five arms | Regret a pull |\n|---|--:|")
    for rule, regret in many_arms().items():
        print(f"| {rule} | {regret:.4f} |")


if __name__ == "__main__":
    main()
