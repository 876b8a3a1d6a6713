"""When to rebalance two assets whose expected returns are unknown and drift, on simulated data.

With risk aversion g and covariance V, the best weights are (g V)^-1 mu. Holding those for a mu that is off by
e loses e' (2 g V)^-1 e of wealth a year, so that matrix is the error cost.
"""

import numpy as np

import bide

V, aversion, wealth, fee = np.array([[0.04, 0.012], [0.012, 0.02]]), 3, 1_000_000, 200
month = 1 / 12
# A month's return, as a yearly rate, reads the expected return with noise V/month.
model = bide.StateSpace(F=0, A=np.eye(2), Q=0.01**2, R=V / month, mean=[0.06, 0.04], cov=0.03**2)
years = np.arange(240) * month
returns = bide.simulate(model, years, seed=3).readings

Gamma = wealth * np.linalg.inv(2 * aversion * V) * month
out = bide.track(returns, times=years, model=model, switch_cost=fee, error_cost=Gamma)
error = out.estimate - out.held
cost = fee * out.revised.sum() + np.einsum("ti,ij,tj", error, Gamma, error)

print(f"Rebalanced {out.revised.sum()} times in 20 years, at a cost of {cost:,.0f} in fees and drift.")
print(f"Rebalancing every month would have cost {fee * 239:,.0f}.")
print(f"The weights now held are {np.linalg.solve(aversion * V, out.held[-1]).round(2)}.")
print(f"The last decision amounts to a test of size {out.test.size[-1]:.0%}.")
assert cost < fee * 239
