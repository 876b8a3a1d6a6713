"""Cut-offs where the evidence is in two counts, and the sums of waves that the integral runs on."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from bide import Bandit, Bernoulli, Poisson
from bide.processes.pair import Evidence

chances, rates = st.floats(0.001, 0.999), st.floats(0.001, 4)
KINDS = {
    Bernoulli: lambda counts, p, t: stats.binom.pmf(counts, t, p),
    Poisson: lambda counts, rate, t: stats.poisson.pmf(counts, rate * t),
}


def kappa_by_tables(kinds, good, bad, r, review):
    """From each type's whole table of the two counts, at every review that matters."""
    t, counts = review * np.arange(1, 2 + 26 // (r * review))[:, None], np.arange(260)
    (a1, b1), (a0, b0) = (
        [KINDS[k](counts, x, t) for k, x in zip(kinds, xs, strict=True)] for xs in (good, bad)
    )
    overlaps = [np.minimum(np.outer(a1[n], b1[n]), np.outer(a0[n], b0[n])).sum() for n in range(len(t))]
    return -math.expm1(-r * review) * math.exp(overlaps @ (np.exp(-r * t) * review / t).ravel())


@pytest.mark.parametrize("kinds", [(Bernoulli, Poisson), (Poisson, Poisson), (Bernoulli, Bernoulli)])
@settings(max_examples=8, derandomize=True, deadline=None)
@given(data=st.data(), r=st.floats(0.8, 9), review=st.integers(1, 3))
def test_two_counts_match_their_whole_tables(kinds, data, r, review):
    pair = st.tuples(*(chances if kind is Bernoulli else rates for kind in kinds))
    good, bad = data.draw(pair), data.draw(pair)
    types = [kinds[0](x) + (Poisson(y, -2) if kinds[1] is Poisson else Bernoulli(y)) for x, y in (good, bad)]
    bandit = Bandit(*types, 0.5, r, review, payoffs=(1, 0))
    assert_allclose(bandit.kappa, kappa_by_tables(kinds, good, bad, r, review), rtol=5e-9)


@pytest.mark.parametrize("count", [1, 2, 37, 1025])
@pytest.mark.parametrize("scale", [1, 1e-7])
def test_psi_on_its_line_keeps_its_digits_however_small_the_jumps(count, scale):
    j, nu0 = scale * np.array([-0.7, 0.2, 1.3]), np.array([2.0, 1.0, 0.5])
    u = (0.5 + 1j * (0.3 + 0.7 * np.arange(count)))[:, None]
    plain = np.exp(u * j) - 1 - u * np.expm1(j)
    series = sum((u**k - u) * j**k / math.factorial(k) for k in (2, 3, 4))
    found = Evidence(j=j, nu0=nu0).psi_line(0.3, 0.7, count)
    assert_allclose(found, (plain if scale == 1 else series) @ nu0, rtol=1e-11 if scale == 1 else 1e-7)
