"""One spec gives the flags and the keywords, and each face names its own."""

import inspect
import re
import warnings

import polars as pl
import pytest

import bide
from bide.cli import main

AB = {"arm": "group", "successes": "orders", "trials": "visitors", "lift": "2%", "horizon": "1y"}
OUTPUTS = {"as_json", "out", "report", "scheduler", "file", "files"}


@pytest.mark.parametrize("job", ["track", "backtest", "stop", "plan"])
def test_every_flag_is_a_keyword_of_a_real_signature(job):
    signature = inspect.signature(getattr(bide, job))
    assert {flag.name for flag in main.commands[job].params} - OUTPUTS <= set(signature.parameters)
    assert all(each.kind != each.VAR_KEYWORD for each in signature.parameters.values())
    assert "Any" not in str(signature.return_annotation).replace("[typing.Any]", "")
    with pytest.raises(TypeError, match="swich_cost"):
        getattr(bide, job)(*["nile.csv"] * (job != "plan"), swich_cost=1)


def test_a_call_on_a_file_is_the_command(answers):
    line = "track sales.csv --by sku --switch-cost 400 --no-trend --season none --error-cost 2@3"
    options = {"by": "sku", "trend": False, "season": "none", "summary": True}
    assert bide.track("sales.csv", 400, "2@3", **options)["held"].to_list() == [
        row["held"] for row in answers(line)
    ]


@pytest.mark.parametrize(
    ("change", "flag", "keyword"),
    [
        ({"lift": "-2%"}, "--lift must be", "lift must be"),
        ({"horizon": "soon"}, '--horizon: "soon"', 'horizon: "soon"'),
        ({"may_change": "200%/y"}, "--may-change is a chance", "may_change is a chance"),
        ({"prior": 0.3}, "--prior goes with", "prior goes with"),
        ({"by": "group"}, "out of --by.", "out of by."),
        ({"arm": "--lift"}, 'no column "--lift"', 'no column "--lift"'),
    ],
)
def test_an_error_names_the_flag_or_the_keyword(refusal, change, flag, keyword):
    options = AB | change
    flags = " ".join(f"--{name.replace('_', '-')}={value}" for name, value in options.items())
    assert flag in refusal(f"stop ab.csv {flags}")
    with pytest.raises(bide.BideError, match=f"(?<!-){re.escape(keyword)}"):
        bide.stop(pl.read_csv("ab.csv"), **options)


def test_advice_on_a_frame_can_be_followed_in_python():
    frame = pl.DataFrame({"date": ["01/02/2024", "03/04/2024", "02/09/2024"], "x": [1.0, 2, 3]})
    with pytest.raises(bide.DataError, match='dates="day-first" or dates="month-first"'):
        bide.track(frame, 1)
    assert bide.track(frame, 1, dates="day-first")["date"].dt.month().to_list() == [2, 4, 9]


def test_a_warning_names_keywords_too():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        bide.stop(pl.DataFrame({"x": [0.1, -0.2, 0.3] * 5}), good=9, bad=5, safe=7, horizon=50)
    assert "types, or lift" in str(caught[0].message)
    assert caught[0].filename == __file__
