import base64
import html
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import bide

HOSTILE = "<script>document.title='x'</script>$\\bad{$"
BANDIT = bide.Bandit(bide.Brownian(1, 2), bide.Brownian(-1, 2), 0, 0.02)
PLANE = bide.StateSpace(0, np.eye(2), 0.1, 1)
Y = np.random.default_rng(0).normal(size=120).cumsum()
THINGS = {
    "track": (lambda: bide.track(Y, switch_cost=5), "held"),
    "vector": (lambda: bide.track(np.c_[Y, -Y], switch_cost=5, model=PLANE), "held"),
    "backtest": (lambda: bide.backtest(Y, switch_cost=5), "revisions"),
    "filtered": (lambda: bide.kalman(np.c_[Y, Y], PLANE), "95% interval"),
    "band": (lambda: bide.Band(1, 10, step=1), "total"),
    "continuous band": (lambda: bide.Band(1, 10), "best"),
    "ellipse": (lambda: bide.Band([1, 0.2], 1), "hold"),
    "exact": (lambda: bide.solve_band(1, 1, horizon=5), "hold"),
    "bandit": (lambda: BANDIT, "cut-off"),
    "posterior": (lambda: BANDIT.posterior(np.arange(1, 121), Y), "belief"),
    "test": (lambda: bide.ABTest(1, 25, 180), "adopt above"),
}


@pytest.mark.parametrize("name", THINGS)
def test_results_draw_and_print(name):
    make, label = THINGS[name]
    ax = Figure().add_subplot()
    assert make().plot(ax) is ax
    ax.figure.draw_without_rendering()
    assert label in ax.get_legend_handles_labels()[1]
    assert ax.get_xlabel()
    assert repr(make()).count("\n") < 10
    assert max(map(len, repr(make()).splitlines())) < 500


def test_a_million_rows_are_thinned_but_keep_their_extremes():
    y = pd.Series(np.zeros(10**6), pd.date_range("2020-01-01", periods=10**6, freq="min"))
    y.iloc[123_457] = 9
    ax = bide.track(y, switch_cost=5, model=bide.LocalLevel(1, 1)).plot(Figure().add_subplot())
    times, readings = ax.lines[0].get_data()
    assert (len(readings) < 5000, readings.max(), times.dtype.kind) == (True, 9, "M")


def test_the_cost_curve_is_lowest_at_the_band():
    band = bide.Band(2, 10, step=1)
    widths, costs = band.plot(Figure().add_subplot()).lines[0].get_data()
    assert (widths[costs.argmin()], costs.min()) == pytest.approx((band.half_width, band.cost_rate), rel=0.02)


@pytest.mark.parametrize(
    "line",
    [
        "track nile.csv --revisions 1/10y",
        "backtest nile.csv --switch-cost 50000",
        "stop pnl.csv --good 1 --bad -1 --safe 0 --horizon 50",
        "stop ab.csv --arm group --successes orders --trials visitors --lift 2% --horizon 1y",
        "plan --lift 2% --baseline 10% --trials 4000 --horizon 1y",
        "plan --good 1/y --bad 3/y --safe 2/y --horizon 20y --period 1mo",
    ],
)
def test_a_report_holds_the_verdict_and_needs_nothing_else(run, line):
    verdict = run(f"{line} --report r.html").stdout.splitlines()[0]
    page = Path("r.html").read_text()
    assert verdict in " ".join(html.unescape(re.sub("<[^>]*>", "", page)).split())
    assert "doubled" in page
    assert "http" not in page.replace("http-equiv", "")
    assert b"<svg" in base64.b64decode(re.search(r'src="data:image/svg\+xml;base64,(.*?)"', page)[1])


@pytest.fixture
def hostile(run):
    sales = pd.read_csv("sales.csv").rename(columns={"units": HOSTILE})
    sales.loc[sales.index[-1], HOSTILE] = 5000
    sales = sales.assign(sku=sales.sku.map({412: "first", 977: "second", 1530: HOSTILE * 3}))
    for night in (sales[:-1], sales):
        night.to_csv("h.csv", index=False)
        run("track h.csv --by sku --switch-cost 4000 --model level --state s.json --report r.html")
    return Path("r.html")


def test_users_text_stays_text_and_action_comes_first(hostile):
    page = hostile.read_text()
    assert "<script" not in page
    assert re.search(r"<tbody>\s*<tr><td>&lt;script.*?<td>revise", page)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
@pytest.mark.parametrize("width", [1200, 375])
def test_a_browser_shows_the_report_without_spilling(hostile, width):
    # A frame sets the width exactly, and lets the outer page measure what is inside it.
    Path("probe.html").write_text(f"""<iframe src="r.html" width="{width}" style="border: 0" onload="
        const page = this.contentDocument, root = page.documentElement;
        document.body.textContent = [page.images[0].naturalWidth > 0, root.scrollWidth <= {width}, page.title]
    "></iframe>""")
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    )
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={Path('profile').resolve()}",
        Path("probe.html").resolve().as_uri(),
    ]
    assert (
        "true,true,Revise 1 of 3 series"
        in subprocess.run(command, capture_output=True, text=True, timeout=90).stdout
    )


@pytest.mark.parametrize(
    ("line", "title", "given", "halved", "doubled"),
    [
        ("track nile.csv --switch-cost {} --model level", "Cost of a revision", "5e4", "2.5e4", "1e5"),
        ("track nile.csv --switch-cost 5 --error-cost {}@100", "Cost of an error", "2", "1", "4"),
        ("track nile.csv --revisions {}/10y", "Budget", "1", "0.5", "2"),
        ("stop pnl.csv --good 1 --bad -1 --safe 0 --horizon {}", "Horizon", "50", "25", "100"),
        (
            "stop pnl.csv --good 1 --bad -1 --safe 0 --horizon 50 --sigma 6 --prior {}",
            "Prior odds",
            0.5,
            1 / 3,
            2 / 3,
        ),
        ("plan --lift {} --baseline 10% --trials 4000 --horizon 1y", "Usual difference", "2%", "1%", "4%"),
    ],
)
def test_each_variation_in_a_report_is_the_run_that_it_names(run, line, title, given, halved, doubled):
    def variations(value):
        run(f"{line.format(value)} --report r.html")
        return dict(re.findall(r"<tr><th>([^<]*)</th><td>([^<]*)</td>", Path("r.html").read_text()))

    shown = variations(given)
    assert shown[f"{title} halved"] == variations(halved)["As above"]
    assert shown[f"{title} doubled"] == variations(doubled)["As above"] != shown[f"{title} halved"]
