"""Measures, learners and deciders, each by itself."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bide
from bide._checks import readonly
from bide._jit import step
from bide.engine.rule import restore, stored
from bide.jobs.python import on_table
from bide.jobs.stop.control import ControlRule
from bide.jobs.stop.job import STOP
from bide.jobs.stop.spec import StopSpec, StreamSpec
from bide.jobs.stop.two_types import TwoTypesRule
from bide.options.spec import COLUMNS, Names, Option
from bide.prepare.cells import Cells, Shape, entry_type
from bide.stopping.experiment import measures
from bide.stopping.experiment.control import decider as effect_decider
from bide.stopping.experiment.control import learner as effect_learner
from bide.stopping.experiment.measures import COUNTS, SUCCESSES, VALUES, Measure
from bide.stopping.experiment.priors.prior import NormalPrior
from bide.stopping.experiment.rows import Rows, single_rows
from bide.stopping.experiment.two_types import learner as type_learner
from bide.stopping.experiment.two_types.decider import TypeDecider
from bide.tables import Times


def rows_of(sizes, totals, first=0):
    sizes, totals = (readonly(x if np.ndim(x) == 2 else np.c_[x]) for x in (sizes, totals))
    times = readonly(first + np.arange(len(sizes)))
    return Rows(times, times, single_rows(sizes, totals), readonly([0, len(sizes)], np.int64))


def learnt(learner, rows):
    return learner.learn(np.zeros(1, learner.sums), rows, np.ones(1))


LOG_LIKELIHOODS = [
    (VALUES, lambda total, size, mean: stats.norm.logpdf(total, size * mean, math.sqrt(size))),
    (SUCCESSES, lambda total, size, mean: stats.binom.logpmf(total, size, mean)),
    (COUNTS, lambda total, size, mean: stats.poisson.logpmf(total, size * mean)),
]


@pytest.mark.parametrize(("measure", "log_likelihood"), LOG_LIKELIHOODS)
@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 50), st.integers(0, 50), st.floats(0.01, 0.99))
def test_a_misfit_is_twice_the_log_likelihood_lost(measure, log_likelihood, total, rest, mean):
    size = max(total + rest, 1)
    lost = log_likelihood(total, size, total / size) - log_likelihood(total, size, mean)
    assert measure.misfit(total, size, mean) == pytest.approx(2 * lost, abs=1e-9)


def test_with_known_noise_the_type_learner_follows_bayes():
    values = np.random.default_rng(0).normal(1, 3, 20)
    learner = type_learner.TypeLearner(VALUES, good=1.0, bad=-0.5, prior=0.3, sigma=3.0)
    news = stats.norm.logpdf(values, 1, 3) - stats.norm.logpdf(values, -0.5, 3)
    assert learnt(learner, rows_of(np.ones(20), values))["log_odds"] == pytest.approx(0.3 + news.cumsum())


def test_with_known_noise_the_effect_learner_is_exact():
    values = np.random.default_rng(1).normal([5, 6], 2, (20, 2))
    learner = effect_learner.EffectLearner(VALUES, lift=0.7, absolute=True, sigma=2.0)
    beliefs = learnt(learner, rows_of(np.ones((20, 2)), values))
    days = np.arange(1, 21)
    assert beliefs["observed_variance"] * beliefs["doubt"] == pytest.approx(8 / days)
    assert beliefs["observed"] == pytest.approx((values[:, 1] - values[:, 0]).cumsum() / days)


def test_the_type_decider_needs_only_beliefs():
    bandit = bide.Bandit(bide.Bernoulli(0.6), bide.Bernoulli(0.4), 0.5, discount=1 / 1000, review=10)
    beliefs = np.zeros(2, type_learner.BELIEF)
    beliefs["log_odds"] = math.log(bandit.cutoff / (1 - bandit.cutoff)) + np.array([-0.01, 0.01])
    beliefs["noise"], beliefs["pace"], beliefs["exact"] = 1, 10, True
    decisions, figures = TypeDecider(SUCCESSES, 0.6, 0.4, 0.5, horizon=100).appraise(beliefs, np.ones(2))
    assert decisions.action.tolist() == [-1, 0]
    assert decisions.lower == pytest.approx(bandit.cutoff)
    assert figures["worth"][0] == 0 < figures["worth"][1]


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_the_effect_decider_needs_only_beliefs(sign):
    exact = bide.ABTest(lift=1.0, noise_var=20.0, horizon=100).outlook(reviews=5)
    beliefs = np.ones(3, effect_learner.BELIEF)
    beliefs["observed"] = sign * np.array([1.05 * exact.lower, 0, 1.05 * exact.upper]) * 25 / 5
    beliefs["observed_variance"], beliefs["watched"] = 20 / 5, 5
    decisions = effect_decider.EffectDecider(NormalPrior(1.0), 100, sign).decide(beliefs, np.ones(3))
    assert decisions.action.tolist() == [-1, 0, 1]
    edges = sorted([sign * exact.lower, sign * exact.upper])
    assert [decisions.lower[0], decisions.upper[0]] == pytest.approx(edges, rel=3e-3)


# A measure that bide does not have: sales that always come in pairs.
@step
def pair_variance(mean):
    return 2 * mean


@step
def pooled_pair_variance(size, total, squares):
    return 2 * total / size


@step
def pair_misfit(total, size, mean):
    return (total * math.log(total / (size * mean)) if total > 0 else 0.0) + size * mean - total


def pair_law(mean):
    return bide.Poisson(mean / 2)


PAIRS = Measure(
    "pairs",
    "pairs",
    pair_law,
    pair_variance,
    pooled_pair_variance,
    pair_misfit,
    lowest=0.0,
    rate=True,
)


def cells_of(rows):
    entries = np.zeros(len(rows.times), entry_type(1, rows.cells.shape[1]))
    entries["time"], entries["period"], entries["rows"] = rows.times, rows.periods, 1
    entries["sums"][:, 0] = rows.cells
    return Cells.apart(entries, rows.starts)


def verdicts(rule, rows):
    return rule.step(rule.start(1), cells_of(rows))


def two_types(measure, good, bad, safe):
    parts = (type_learner.TypeLearner(measure, good, bad), TypeDecider(measure, good, bad, safe, 50))
    spec = StreamSpec(good=good, bad=bad, safe=safe, horizon=50)
    return TwoTypesRule(spec, Shape(Times.rows(1), measure, True), *parts)


def against_control(measure):
    parts = (effect_learner.EffectLearner(measure, 0.1), effect_decider.EffectDecider(NormalPrior(0.1), 50))
    return ControlRule(StreamSpec(lift=0.1, horizon=50), Shape(Times.rows(1), measure, True), *parts)


def test_a_new_measure_runs_through_both_rules():
    """Sales in pairs must say just what the count of pairs says."""
    pairs = np.array([[30.0, 33], [29, 34], [31, 35], [30, 33]])
    ones = np.ones_like(pairs)
    ours = verdicts(two_types(PAIRS, 64.0, 56.0, 61.0), rows_of(ones[:, 0], 2 * pairs[:, 0]))
    theirs = verdicts(two_types(COUNTS, 32.0, 28.0, 30.5), rows_of(ones[:, 0], pairs[:, 0]))
    news = stats.poisson.logpmf(pairs[:, 0], 32) - stats.poisson.logpmf(pairs[:, 0], 28)
    assert ours.path["belief"] == pytest.approx(1 / (1 + np.exp(-news.cumsum())))
    assert ours.path["cutoff"] == pytest.approx(theirs.path["cutoff"])
    assert ours.figures["worth"] == pytest.approx(2 * theirs.figures["worth"])

    ours = verdicts(against_control(PAIRS), rows_of(ones, 2 * pairs))
    theirs = verdicts(against_control(COUNTS), rows_of(ones, pairs))
    for name, column in theirs.path.items():
        assert ours.path[name] == pytest.approx(column)


def test_a_new_measure_needs_only_listing_and_an_option(monkeypatch):
    @dataclass(eq=False, kw_only=True)
    class WithPairs(StopSpec):
        pairs: Names = Option(COLUMNS, "Sales that come in pairs.")

    frame = pl.DataFrame({"day": [1, 2, 3], "sold": [60, 58, 62], "buyers": [30, 29, 31]})
    theirs = bide.stop(frame, time="day", counts="buyers", good=32, bad=28, safe=30, horizon=50)
    monkeypatch.setattr(measures, "MEASURES", [*measures.MEASURES, PAIRS])
    spec = WithPairs(time="day", pairs="sold", good=64, bad=56, safe=60, horizon=50)
    ours = on_table(STOP, spec, frame, False)
    assert ours.select("belief", "cutoff").row(0) == pytest.approx(theirs.select("belief", "cutoff").row(0))


@pytest.mark.parametrize("rule", [two_types(SUCCESSES, 0.3, 0.2, 0.27), against_control(SUCCESSES)])
@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(0, 12))
def test_named_state_carries_everything(rule, seed, cut):
    successes = np.random.default_rng(seed).binomial(100, 0.24, (12, rule.sides))
    trials, state, later = np.full_like(successes, 100), rule.start(1), rule.start(1)
    rule.step(state, cells_of(rows_of(trials[:cut], successes[:cut])))
    saved = {name: np.array(column.tolist()) for name, column in reversed(stored(state).items())}
    restore(later, saved, np.ones(1, bool))
    resumed = rule.step(later, cells_of(rows_of(trials[cut:], successes[cut:], cut)))
    whole = verdicts(rule, rows_of(trials, successes))
    for name in whole.figures.keys() - {"crossed_at", "crossed_to"}:  # a run's last row has a finer cut-off
        np.testing.assert_array_equal(resumed.figures[name], whole.figures[name])
