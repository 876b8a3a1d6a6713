import base64
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator

import bide
from bide.drawing.canvas import draw
from bide.drawing.chart import BLUE, Axis, Chart, Layer
from bide.drawing.ticks import Plain


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.floats(-1e5, 1e5), st.floats(1, 9), st.integers(-10, 8))
def test_a_tick_label_is_its_value_in_full(start, width, power):
    ticks = AutoLocator().tick_values(start * 10.0**power, (start + width) * 10.0**power)
    labels = Plain().format_ticks(list(ticks))
    assert all(re.fullmatch(r"-?[\d,]+(\.\d+)?", label) for label in labels)
    read = [float(label.replace(",", "")) for label in labels]
    assert read == pytest.approx(ticks, rel=0, abs=(ticks[1] - ticks[0]) / 500)


def test_axes_have_no_offset_and_names_stay_text():
    days = np.arange("2020-03-02", "2020-03-09", dtype="M8[D]")
    line = Layer("line", "x", BLUE, days, np.r_[np.nan, 1e6 + np.arange(6) / 100])
    chart = Chart([line], Axis("$\\bad{$"), Axis("$5 or $6"))
    ax = draw(chart, Figure().add_subplot())
    ax.figure.draw_without_rendering()
    assert ax.xaxis.get_offset_text().get_text() == ax.yaxis.get_offset_text().get_text() == ""
    assert "2020" in ax.get_xticklabels()[0].get_text()


def test_a_long_series_opens_where_its_band_can_be_seen():
    y = np.random.default_rng(0).normal(size=10_000).cumsum()
    track = bide.track(y, switch_cost=5, model=bide.LocalLevel(1, 1))
    ax = track.plot(Figure().add_subplot())
    (first, last), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    assert 9_700 <= first < 9_999 < last
    assert bottom < y[int(first) :].min() < y[int(first) :].max() < top
    assert track.keep_high[-1] - track.keep_low[-1] > (top - bottom) / 15
    assert ax.lines[0].get_xdata()[0] == 0


def test_a_report_plots_the_groups_at_the_top_of_its_table(run):
    y = np.random.default_rng(0).normal(size=(8, 30)).cumsum(axis=1)
    pd.DataFrame({"shop": np.repeat(list("abcdefgh"), 30), "sold": y.ravel()}).to_csv("g.csv", index=False)
    run("track g.csv --by shop --switch-cost 5 --model level --report r.html")
    page = Path("r.html").read_text()
    assert re.findall(r"<h3>shop=(.)", page) == re.findall(r"<tr><td>(.)</td>", page)[:6]
    assert len({base64.b64decode(svg) for svg in re.findall(r'base64,(.*?)"', page)}) == 6
