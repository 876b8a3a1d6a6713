"""--at-most, --shared-cost and --changes, on a simulated catalogue."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import bide

LEVEL = {"process_var": 4, "noise_var": 1, "by": "sku", "time": "day", "value": "units"}
TRACK = "track shop.csv --by sku --time day --value units --process-var 4 --noise-var 1 --switch-cost 3"
JOINT = [{"at_most": 2}, {"shared_cost": 150}, {"at_most": 3, "shared_cost": 60}]


def catalogue(days=30, count=8):
    y = 100 + np.cumsum(np.random.default_rng(0).normal(0, 2, (days, count)), axis=0)
    day, sku = np.divmod(np.arange(y.size), count)
    return pl.DataFrame({"sku": [f"s{i}" for i in sku], "day": day, "units": y.ravel()})


@pytest.fixture
def shop(run):
    frame = catalogue().with_columns(now=pl.lit(100.5))
    frame.write_csv("shop.csv")
    return frame


@pytest.mark.parametrize("joint", JOINT)
@pytest.mark.parametrize(("review", "whole"), [(None, True), (3, False)])
def test_a_run_each_night_follows_the_replay_and_repeats_itself(tmp_path, joint, review, whole):
    frame, options = catalogue(16), LEVEL | joint | {"switch_cost": 3, "review": review}
    if "shared_cost" in joint:  # its shares come from the training rows
        options["train"] = 1
    long = bide.track(frame, **options)
    assert long.filter(pl.col("day") > 8)["revised"].any()
    for day in range(16):
        rows = frame.filter(pl.col("day") <= day if whole else pl.col("day") == day)
        night = bide.track(rows, **options, state=tmp_path / "s.json", summary=True)
        so_far = long.filter(pl.col("day") <= day).group_by("sku", maintain_order=True)
        assert night["held"].equals(so_far.last()["held"])
        assert night["revisions"].to_list() == so_far.sum()["revised"].to_list()
        assert_frame_equal(night, bide.track(rows, **options, state=tmp_path / "s.json", summary=True))


def test_a_run_is_one_review_however_many_rows_are_new(tmp_path):
    frame, options = catalogue(), LEVEL | {"switch_cost": 1, "at_most": 2, "state": tmp_path / "s.json"}
    first = bide.track(frame.filter(pl.col("day") < 10), **options, summary=True)
    later = bide.track(frame, **options, summary=True)
    assert later["previous"].equals(first["held"])
    assert (later["held"] != first["held"]).sum() == (later["decision"] == "revise").sum() == 2


def test_ragged_unaligned_and_ended_series_keep_to_the_limit():
    number = pl.col("sku").str.slice(1).cast(int)
    frame = catalogue().filter(pl.col("day") >= number, (number > 0) | (pl.col("day") < 12))
    frame = frame.with_columns(step=pl.col("day"), day=pl.col("day") + number / 50)
    rows = bide.track(frame, 0, **LEVEL, at_most=2).with_columns(frame["step"])
    assert rows.group_by("step").agg(pl.col("revised").sum())["revised"].max() == 2
    moved = rows.select((pl.col("held").diff() != 0).over("sku").fill_null(False))
    assert moved["held"].equals(rows["revised"])
    last = bide.track(frame.with_columns(now=0), 0, **LEVEL, at_most=2, current="now", summary=True)[
        "decision"
    ].to_list()
    assert (last[0], last.count("revise")) == ("ended", 2)


def test_a_panel_agrees_with_its_table():
    frame = catalogue()
    options = {"switch_cost": 3, "process_var": 4, "noise_var": 1, "shared_cost": 150}
    panel = bide.track(frame["units"].to_numpy().reshape(30, 8), **options)
    assert np.array_equal(panel.held.ravel(), bide.track(frame, **LEVEL | options)["held"])
    assert (panel.switch_cost == 3).all()


def test_the_changes_are_the_revisions_by_saving(shop, run, answers):
    text = run(f"{TRACK} --current now --at-most 3 --changes todo.csv").stdout
    todo, rows = pl.read_csv("todo.csv"), answers(f"{TRACK} --current now --at-most 3")
    best = sorted(rows, key=lambda row: -row["saving"])[:3]
    assert todo.columns == ["sku", "time", "from", "to", "saving"]
    assert todo.rows() == [(row["sku"], 29, 100.5, row["held"], row["saving"]) for row in best]
    assert f"leaves {sum(row['waiting_cost'] is not None for row in rows)} waiting" in text


def test_a_cost_that_is_not_repaid_leaves_only_a_header(shop, run):
    assert "not worth paying" in run(f"{TRACK} --current now --shared-cost 1e9 --changes todo.csv").stdout
    assert Path("todo.csv").read_text() == "sku,time,from,to,saving\n"


def test_a_value_that_is_not_allowed_forces_the_cost_but_not_the_limit(shop, run):
    text = run(f"{TRACK} --current now --max 100 --shared-cost 1e9 --at-most 3").stdout
    assert "Revise 3 of 8" in text
    assert "has to be paid now" in text
    assert "not allowed for 5" in text


def test_first_values_are_listed(shop):
    last = bide.track(shop, 3, **LEVEL, state="s.json", changes="todo.csv", summary=True)
    todo = pl.read_csv("todo.csv")
    assert todo["to"].equals(last["held"])
    assert todo["from"].null_count() == 8


def test_a_budget_is_said_to_be_for_each_series(shop, run):
    assert "is for each series" in run(TRACK.replace("--switch-cost 3", "--revisions 1/10")).stdout


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--changes shop.csv", "would overwrite the input"),
        ("--changes s.parquet --state s.parquet", "would overwrite --state"),
        ("--changes todo.xlsx", "--changes cannot write"),
        ("--at-most 0", "--at-most"),
        ("--at-most 2 --move-cost 1", "cannot go with --at-most"),
    ],
)
def test_refusals(shop, refusal, flags, said):
    assert said in refusal(f"{TRACK} {flags}")


def test_python_refusals(shop):
    with pytest.raises(bide.BideError, match="overwrite the input"):
        bide.track("shop.csv", 3, **LEVEL, changes="shop.csv")
    with pytest.raises(bide.BideError, match="goes with a frame"):
        bide.track(np.ones((9, 2)), 3, changes="todo.csv")


def test_a_report_varies_the_costs_that_are_not_zero_from_one_start(run, shop):
    def variations(options):
        run(f"{TRACK.removesuffix('3')}0 --at-most 2 --shared-cost 40 --report r.html {options}")
        return dict(re.findall(r"<tr><th>([^<]*)</th><td>([^<]*)</td>", Path("r.html").read_text()))

    fresh = variations("")
    assert {"Shared cost halved", "Shared cost doubled"} <= set(fresh)
    assert "Cost of a revision halved" not in fresh
    doubled = variations("--state other.json --shared-cost 80")["As above"]
    assert variations("--state s.json")["Shared cost doubled"] == doubled
