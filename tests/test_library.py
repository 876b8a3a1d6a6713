"""What an editor, a prompt and a notebook see of the library. All the data are simulated."""

import inspect
import pickle
from datetime import date, timedelta

import jedi
import numpy as np
import pytest
from scipy import stats

import bide
from tests.stubs import STUB, stub

Y = 50 + np.random.default_rng(0).normal(size=70).cumsum() + np.tile([0, 0, 0, 0, 0, 9, 9], 10)
LEVEL, PAIR = (
    bide.LocalLevel(1, 2),
    bide.StateSpace(-0.05, np.eye(2), [[2, 1], [1, 3]], 1, np.zeros(2), np.eye(2)),
)


def test_the_stub_is_current():
    assert STUB.read_text("utf-8") == stub(), "Run `make stubs`."


@pytest.mark.parametrize(
    "name", ["track", "backtest", "stop", "choose", "learn", "plan", "Stopper", "plot_stop"]
)
def test_an_editor_sees_every_keyword(name):
    script = jedi.Script(f"import bide\nbide.{name}(", environment=jedi.InterpreterEnvironment())
    signatures = script.get_signatures()
    assert signatures
    for signature in signatures:
        assert [own.name for own in signature.params] == [*inspect.signature(getattr(bide, name)).parameters]
        assert all(":" in own.to_string() for own in signature.params)


def test_help_names_calls_that_exist():
    assert all(f"bide.{name}(" in bide.__doc__ for name in ("track", "backtest", "stop", "choose"))


def test_a_plan_and_a_streams_verdict_are_named_classes():
    plan = bide.plan(lift="2%", baseline="10%", trials=1000, horizon="1y")
    verdict = bide.Stopper(lift="2%", horizon=100).update(successes=(10, 12), trials=100)
    for result, kind in ((plan, bide.ExperimentPlan), (verdict, bide.StopDecision)):
        assert type(result) is kind
        assert repr(result).startswith(f"{kind.__name__}(decision=")
        assert result.to_frame().row(0, named=True) == vars(result)
        assert pickle.loads(pickle.dumps(result)) == result


def test_a_frame_holds_a_results_fields():
    times = [date(2024, 1, 1) + timedelta(k) for k in range(70)]
    panel = bide.track(np.c_[Y, 2 * Y], 2, times=times)
    second = panel.to_frame().filter(series=1)
    assert (second["time"].to_list(), second["held"].to_list()) == (times, panel.held[:, 1].tolist())
    test = bide.backtest(Y, 2)
    assert dict(test.to_frame()["rule", "total"].rows()) == test.totals
    drawn = bide.simulate(PAIR, 20, seed=1)
    filtered, tracked = bide.kalman(drawn.readings, PAIR), bide.track(drawn.readings, 2, model=PAIR)
    assert drawn.to_frame()["readings_1"].to_list() == drawn.readings[:, 1].tolist()
    assert filtered.to_frame()["standard_error_1"].to_numpy() ** 2 == pytest.approx(filtered.cov[:, 1, 1])
    assert tracked.to_frame()["held_0"].to_list() == tracked.held[:, 0].tolist()
    assert bide.innovations(Y, LEVEL).to_frame()["value"].null_count() == 1


@pytest.mark.parametrize("model", ["level", LEVEL, None])
@pytest.mark.parametrize(
    "times", [None, 2.5 * np.arange(70), np.datetime64("2024-01-01") + 7 * np.arange(70)]
)
def test_a_fitted_model_can_be_used_again(model, times):
    out = bide.track(Y, 2, model=model, times=times)
    again = bide.track(Y, 2, model=out.fitted, times=times)
    assert again.model == out.model
    np.testing.assert_allclose(again.estimate[-20:], out.estimate[-20:], rtol=1e-9 if model else 0.02)


@pytest.mark.parametrize("y", [Y, np.c_[Y, Y]])
@pytest.mark.parametrize("model", ["level", None])
def test_a_tracker_shows_no_nan(y, model):
    out = bide.track(y, 2, model=model)
    assert out.tracker().estimate == pytest.approx(out.estimate[-1])
    assert "nan" not in repr(out.tracker()) + repr(bide.Tracker(LEVEL, 2)) + repr(bide.Tracker(PAIR, 2))


def test_laws_of_jump_sizes_print_apart():
    laws = stats.expon(scale=2), stats.expon(scale=3), stats.gamma(2), stats.gamma(3), stats.Normal(mu=1)
    assert len({repr(bide.Poisson(1, law)) for law in laws}) == len(laws)


@pytest.mark.parametrize("step", [0, 0.01])
def test_a_band_takes_a_path_of_covariances(step):
    path = PAIR.riccati([0.1, 1, 5]).variance
    along, each = bide.Band(path, 2, step=step), [bide.Band(variance, 2, step=step) for variance in path]
    for name in ("half_width", "matrix", "cost_rate", "switch_rate"):
        np.testing.assert_allclose(getattr(along, name), [getattr(band, name) for band in each])
    assert along.holds([1.6, 0]).tolist() == [band.holds([1.6, 0]) for band in each]
    assert repr(each[-1]) == repr(along[-1]) in repr(along)
