"""A stream equals the batch whenever its verdicts are read, and logs share their cut-offs."""

import copy
import pickle

import numpy as np
import polars as pl
import pytest

import bide
from bide.stopping.experiment.measures import EVENTS
from bide.stopping.experiment.two_types.decider import TypeDecider
from bide.stopping.experiment.two_types.learner import BELIEF

TYPES = {"good": 0.12, "bad": 0.08, "safe": 0.1, "horizon": 60}
CONTROL = {"lift": 0.05, "tails": "normal", "horizon": 60}
TIMES = np.cumsum([1.0, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2])
ORDERS = np.random.default_rng(1).binomial(500, [0.09, 0.11], (len(TIMES), 2))


def updates(stopper, rows):
    pair = stopper._options.lift is not None
    return [
        stopper.update(successes=ORDERS[i] if pair else ORDERS[i, 0], trials=500, time=TIMES[i]) for i in rows
    ]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("stakes", [TYPES, CONTROL])
def test_verdicts_are_the_batchs_whenever_they_are_read(stakes):
    stopper = bide.Stopper(**stakes)
    prompt = [dict(vars(updates(stopper, [i])[0])) for i in range(len(TIMES))]
    late = updates(bide.Stopper(**stakes), range(len(TIMES)))
    for i in (9, 11, 0, 7, 3):
        assert vars(late[i]) == pytest.approx(prompt[i])
    stopper = bide.Stopper(**stakes)
    for i, wanted in enumerate(prompt):
        (verdict,) = updates(stopper, [i])
        assert (verdict.decision, verdict.belief) == pytest.approx((wanted["decision"], wanted["belief"]))
    frame = pl.DataFrame({"t": TIMES, "a": ORDERS[:, 0], "b": ORDERS[:, 1], "n": 500, "m": 500})
    columns = {"successes": ["a", "b"], "trials": ["n", "m"]}
    columns = columns if stakes is CONTROL else {"successes": "a", "trials": "n"}
    whole = bide.stop(frame, time="t", **columns, **stakes).row(0, named=True)
    for name in prompt[-1].keys() - {"crossed_at", "crossed_to"}:  # a batch judges old rows by today's period
        assert prompt[-1][name] == pytest.approx(whole[name]), name


@pytest.mark.parametrize("stakes", [TYPES, CONTROL])
def test_copies_go_on_by_themselves(stakes):
    stopper = bide.Stopper(**stakes)
    verdict = updates(stopper, range(9))[-1]
    copies = [copy.deepcopy(stopper), pickle.loads(pickle.dumps(stopper))]
    wanted = updates(stopper, [9, 10])[-1]
    assert [updates(each, [9, 10])[-1] for each in copies] == [wanted, wanted]
    assert pickle.loads(pickle.dumps(verdict)) == verdict != wanted
    assert "rows=9" in repr(verdict)
    assert not hasattr(verdict, "nonsense")


@pytest.mark.parametrize("row", [(11, 10), (-1, 10), (0.5, 10), (np.inf, np.inf), ("many", 10), ((1, 2), 10)])
def test_a_bad_row_is_refused_at_once_and_leaves_no_trace(row):
    stopper = bide.Stopper(**TYPES)
    stopper.update(successes=1, trials=10)
    with pytest.raises(bide.DataError):
        stopper.update(successes=row[0], trials=row[1])
    assert stopper.update(successes=1, trials=10).rows == 2


def test_a_logs_tabled_cutoff_is_close_to_its_own():
    rng, beliefs = np.random.default_rng(2), np.zeros(5, BELIEF)
    beliefs["pace"] = beliefs["exact"] = 1.0
    beliefs["noise"] = [1, 1, 1, 1.3, 2.7]
    review = rng.uniform(0.5, 1.0, 5)
    (ours, worth), (exact, wanted) = (
        TypeDecider(EVENTS, 1.3, 0.7, 1.0, 200, tabled=tabled).appraise(beliefs, review)
        for tabled in (True, False)
    )
    assert ours.lower == pytest.approx(exact.lower, rel=1e-3)
    assert worth["worth"] == pytest.approx(wanted["worth"], rel=1e-3)
    beliefs["log_odds"] = np.log(exact.lower / (1 - exact.lower)) + 0.1
    near, wanted = (
        TypeDecider(EVENTS, 1.3, 0.7, 1.0, 200, tabled=tabled).appraise(beliefs, review)[1]["worth"]
        for tabled in (True, False)
    )
    assert near == pytest.approx(wanted, rel=0.02)


@pytest.mark.parametrize("effect", [0.0, 0.004, -0.002])
def test_a_long_streams_quick_decisions_are_those_of_the_table(effect):
    orders = np.random.default_rng(1).binomial(1000, [0.1, 0.1 + effect], (900, 2))
    options = {"lift": "2%", "horizon": 20_000}
    stopper = bide.Stopper(**options)
    streamed = [stopper.update(successes=row, trials=1000).decision for row in orders.tolist()]
    frame = pl.DataFrame({"t": range(900), "a": orders[:, 0], "b": orders[:, 1], "n": 1000, "m": 1000})
    rows = bide.stop(frame, time="t", successes=["a", "b"], trials=["n", "m"], summary=False, **options)
    assert streamed[1:] == rows["decision"][1:].to_list()
    assert effect == 0 or len(set(streamed)) > 1
