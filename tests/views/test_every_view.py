"""Every sentence and figure of a verdict is in the terminal, in the report and on the page."""

import html
import re
import shlex
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

from bide.app.answering import Answerer
from bide.app.dropped import Dropped
from bide.app.recipes import command
from bide.app.screen import screen
from bide.app.tab import Tab
from bide.jobs.learn.job import LearnJob
from bide.jobs.learn.spec import LearnSpec
from bide.options.mentions import spelt
from bide.views import verdict_of

ORDERS = {"successes": "orders", "trials": "visitors", "horizon": "1y"}
AB = ORDERS | {"arm": "group", "control": "A", "lift": "2%", "guard": ["refunds:+5%"], "ship_cost": "20"}
TYPES = ORDERS | {"good": "12%", "bad": "8%", "safe": "10%"}
SERIES = {"value": "units", "switch_cost": "500"}
CASES = {
    "one series": ("track", "sales.csv", SERIES | {"where": ["sku=0412"], "by": [], "current": "30"}),
    "no value in force": ("track", "sales.csv", SERIES | {"by": ["sku"]}),
    "catalogue": ("track", "sales.csv", SERIES | {"by": ["sku"], "current": "now", "at_most": "1"}),
    "one backtest": ("backtest", "nile.csv", {"switch_cost": "500", "over": "1", "under": "3"}),
    "backtests": ("backtest", "sales.csv", SERIES | {"by": ["sku"]}),
    "one variant": ("stop", "ab.csv", AB),
    "variants": ("stop", "abc.csv", AB),
    "tests": ("stop", "sites.csv", AB | {"by": ["site"]}),
    "one arm": ("stop", "shop.csv", TYPES),
    "arms": ("stop", "ab.csv", TYPES | {"by": ["group"]}),
    "one choice": ("choose", "abc.csv", ORDERS | {"arm": "group", "lift": "5%"}),
    "choices": ("choose", "sites.csv", ORDERS | {"arm": "group", "lift": "5%", "by": ["site"]}),
    "plan": ("plan", "ab.csv", {"lift": "2%", "baseline": "10%", "trials": "4000", "horizon": "1y"}),
    "plan of types": ("plan", "ab.csv", TYPES | {"successes": None, "trials": "200"}),
}


@pytest.fixture
def files(run):
    ab, name = pl.read_csv("ab.csv"), pl.lit("C. A long <b>name</b> --lift 3")
    pl.concat([ab, ab.filter(group="B").with_columns(pl.col("orders") - 9, group=name)]).write_csv("abc.csv")
    pl.concat(ab.with_columns(site=pl.lit(site)) for site in "xy").write_csv("sites.csv")
    pl.read_csv("sales.csv", infer_schema=False).with_columns(now=20).write_csv("sales.csv")


def text_of(page):
    page = re.sub(r"</?span[^>]*>", "", page)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split()).lower()


def assert_shown(verdict, text, spelling):
    said = [
        verdict.headline,
        verdict.cause,
        *verdict.notices,
        *verdict.reasons,
        *verdict.assumptions,
        verdict.read,
    ]
    for listing in [*verdict.listings, *(verdict.scorecard or ())[:1]]:
        rows = [[column.title for column in listing.columns], *listing.cells(listing.rows)]
        said += [listing.title, *map(" ".join, rows)]
    for sentence in said:
        assert " ".join(spelt(sentence, spelling).lower().split()) in text


@pytest.mark.parametrize("case", CASES)
def test_each_view_has_the_whole_verdict(case, run, files):
    job, name, options = CASES[case]
    options = {option: x for option, x in options.items() if x is not None}
    with closing(Dropped(name, name)) as file:
        tab, answerer = Tab(file).edit({"job": job, "options": options}), Answerer()
        answer, page = answerer.answer(tab), screen(answerer, tab, None, False)
    printed = run(f"{answer.recipe(command).removeprefix('bide ')} --report r.html").output
    assert_shown(answer.verdict, " ".join(printed.lower().split()), "flag")
    for view in (page, Path("r.html").read_text()):
        assert_shown(answer.verdict, text_of(view), "words")
        assert "<b>name" not in view
    assert re.search(r"decides? it", answer.verdict.cause) or case == "choices"


def test_what_is_learnt_is_whole_in_the_terminal_and_the_report(run):
    options = {"by": "test", "arm": "arm", "successes": "orders", "trials": "visitors"}
    line = shlex.join(word for name, x in options.items() for word in (f"--{name}", x))
    printed, job = run(f"learn past_tests.csv {line} --report r.html").output, LearnJob()
    verdict = verdict_of(job.run(*job.open(LearnSpec(**options), ["past_tests.csv"]), None, False))
    assert verdict.listings
    assert_shown(verdict, " ".join(printed.lower().split()), "flag")
    assert_shown(verdict, text_of(Path("r.html").read_text()), "words")


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("", "The evidence decides it: the chance that B is better than A is 91%"),
        ("--ship-cost 3000", "The cost of 3000 orders to adopt decides it: without it, you would adopt B."),
        ("--horizon 5y --deadline 4w", "The deadline decides it: without it, you would continue testing B."),
        (
            "--guard refunds:+1% --deadline 9w",
            "A guard decides it: refunds may not rise by more than 1%, and B",
        ),
    ],
)
def test_the_second_sentence_names_what_decided(run, more, cause):
    line = "stop ab.csv --arm group --successes orders --trials visitors --lift 2% --horizon 1y"
    assert run(f"{line} {more}").stdout.split(". ", 1)[1].startswith(cause)


def test_a_stronger_variant_is_worth_more_and_shares_add_up(run, files):
    line = "abc.csv --arm group --successes orders --trials visitors --lift 2% --horizon 1y"
    with closing(Dropped("abc.csv", "abc.csv")) as file:
        answer = Answerer().answer(Tab(file).edit({"job": "stop", "options": AB | {"guard": []}}))
    columns = {column.title: column.values for column in answer.verdict.listings[0].columns}
    assert columns["worth"].arg_sort().to_list() == columns["effect"].arg_sort().to_list()
    for lift in ("1%", "2%", "3%", "4%"):
        shares = re.findall(r" (?:run|pause|drop) +([\d.]+)%", run(f"choose {line} --lift {lift}").stdout)
        assert sum(map(float, shares)) == pytest.approx(100)


def test_a_catalogue_says_when_no_review_is_due(run):
    sales = pl.read_csv("sales.csv", infer_schema=False)
    for rows in (-6, -3, None):
        sales[:rows].write_csv("night.csv")
        text = run("track night.csv --by sku --switch-cost 1 --review 1y --state s.json").stdout
    assert "no review is due at this row, and the next is" in text.splitlines()[0]
