"""The three bandits that Cohen and Solan's Theorem 6.1 unites, each beside its own paper's answer."""

import math

from scipy.optimize import brentq

from bide import Bandit, Brownian, Poisson

r = 0.1
cases = {
    "Bolton and Harris (1999)": (Brownian(2, 3), Brownian(0, 3), (math.sqrt(1 + 8 * r * 9 / 4) - 1) / 2),
    "Keller, Rady and Cripps (2005)": (Poisson(2), Poisson(0), r / 2),
    "Keller and Rady (2010)": (
        Poisson(2),
        Poisson(0.5),
        brentq(lambda a: 0.5 * 0.25**a + 1.5 * a - 0.5 - r, 0, 9),
    ),
}
for name, (good, bad, alpha) in cases.items():
    bandit = Bandit(good, bad, safe=1, discount=r)
    run = bandit.simulate(prior=0.5, paths=200_000, seed=1)
    print(name)
    print(f"  alpha {bandit.alpha:.6f}, and by the closed form {alpha:.6f}")
    print(
        f"  stop at a belief of {bandit.cutoff:.3f}, where the myopic rule stops at "
        f"{bandit.myopic_cutoff:.3f}"
    )
    print(f"  value {bandit.value(0.5):.4f}, and simulated {run.mean:.4f} +/- {run.standard_error:.4f}")
    assert math.isclose(bandit.alpha, alpha)
