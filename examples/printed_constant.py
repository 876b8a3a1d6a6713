"""Switching Cost Models prints a half-width of (2 lambda Sigma/Gamma)^(1/4). By simulation, 6 is cheaper."""

import numpy as np

constants, dt, steps = np.array([2, 4, 6, 8, 12]), 1e-3, 24_000
# Looking only every dt widens a band by the mean overshoot, which is taken off here.
half_widths = constants[:, None] ** 0.25 - 0.5826 * dt**0.5
rng, error, cost = np.random.default_rng(0), np.zeros((len(constants), 1000)), np.zeros(len(constants))
for step in range(-4000, steps):  # lambda = Sigma = Gamma = 1, after a run-in
    error += rng.normal(0, dt**0.5, 1000)
    error[outside := abs(error) > half_widths] = 0
    cost += (step >= 0) * (outside + error**2 * dt).mean(axis=1) / (steps * dt)

for constant, rate in zip(constants, cost, strict=True):
    exact = constant**-0.5 + constant**0.5 / 6
    print(
        f"constant {constant:2}: cost {rate:.3f} (exactly {exact:.3f}), {rate / cost[2] - 1:+.1%} against 6"
    )
assert cost.argmin() == 2
