"""What --help and the page say of each option, and the command that starts the page."""

import re
import sys
from types import SimpleNamespace

import pytest

from bide.jobs.band.spec import BandSpec
from bide.jobs.choose.spec import ChooseSpec
from bide.jobs.learn.spec import LearnSpec
from bide.jobs.stop.spec import PlanSpec, StopSpec
from bide.options.series import BacktestSpec, TrackSpec
from bide.options.spec import flag_of

ON_THE_PAGE = {
    "track": TrackSpec,
    "backtest": BacktestSpec,
    "stop": StopSpec,
    "choose": ChooseSpec,
    "plan": PlanSpec,
}
SPECS = ON_THE_PAGE | {"learn": LearnSpec, "band": BandSpec}


@pytest.mark.parametrize("job", SPECS)
def test_help_lists_each_flag_once_and_the_common_ones_first(run, job):
    options = {flag_of(name): option for name, option in SPECS[job].options().items() if option.flagged}
    listed = [
        flag for flag in re.findall(r"^  (--[\w-]+)", run(f"{job} --help").stdout, re.M) if flag in options
    ]
    assert sorted(listed) == sorted(options)
    common = [options[flag].group.common for flag in listed]
    assert common[0]
    assert common == sorted(common, reverse=True)


@pytest.mark.parametrize("job", ON_THE_PAGE)
def test_each_option_has_a_question_of_its_own_that_names_no_flag(job):
    questions = [option.ask for option in SPECS[job].options().values() if option.flagged]
    assert all(question.endswith("?") and "--" not in question for question in questions)
    assert len(set(questions)) == len(questions)


@pytest.mark.parametrize(
    ("line", "expected"),
    [("app", (None, None, True)), ("app nile.csv --port 8123 --no-browser", ("nile.csv", 8123, False))],
)
def test_app_hands_its_arguments_to_the_page(run, monkeypatch, line, expected):
    calls = []
    monkeypatch.setitem(sys.modules, "bide.app", SimpleNamespace(serve=lambda *given: calls.append(given)))
    run(line)
    assert calls == [expected]


def test_app_says_how_to_install_what_it_lacks(refusal, monkeypatch):
    def serve(*_):
        raise ModuleNotFoundError(name="shiny")

    monkeypatch.setitem(sys.modules, "bide.app", SimpleNamespace(serve=serve))
    assert re.search(r"shiny.*pip install '\.\[app\]'", refusal("app"))
