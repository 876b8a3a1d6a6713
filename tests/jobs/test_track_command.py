import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import bide

NILE = "track nile.csv --switch-cost 50000"


def test_the_command_is_the_array_call(run, answers):
    (last,) = answers(f"{NILE} --model level --out out.csv")
    out = bide.track(pd.read_csv("nile.csv").volume.to_numpy(), switch_cost=50000, model="level")
    assert_allclose(pd.read_csv("out.csv").held, out.held)
    wanted = {
        "decision": "publish",
        "held": out.estimate[-1],
        "estimate": out.estimate[-1],
        "half_width": out.half_width[-1],
    }
    assert {key: last[key] for key in (*wanted, "revisions", "rows")} == wanted | {
        "revisions": 6,
        "rows": 100,
    }
    text = run(f"{NILE} --model level").stdout
    assert text.startswith(f"Publish volume at {out.estimate[-1]:.1f} as of 1970.")
    assert f"z-test of size {out.test.size[-1]:.1%}" in text
    assert "Read 100 rows of volume from nile.csv; 1871 to 1970, usually 1 year apart; none missing." in text


def test_standard_input_and_the_module(run):
    assert (
        run("track - --switch-cost 50000 --json", stdin=Path("nile.csv").read_bytes()).stdout
        == run(f"{NILE} --json").stdout
    )
    probe = (
        "import sys, runpy; sys.argv[1:] = ['track', '--help']\ntry: runpy.run_module('bide', "
        "run_name='__main__')\nfinally: print({'numpy', 'numba', 'polars'} & set(sys.modules))"
    )
    text = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True).stdout
    assert "bide track gas.csv" in text
    assert text.endswith("set()\n")


def test_costs_in_other_words(answers):
    plain = answers("track us_macro.csv --value cpi --switch-cost 5 --error-cost 400")
    assert answers("track us_macro.csv --value cpi --switch-cost 5 --error-cost 100@0.5") == plain
    yearly = answers("track us_macro.csv --value cpi --switch-cost 5 --error-cost 1600 --period 1y")
    assert yearly[0]["half_width"] == pytest.approx(plain[0]["half_width"])
    assert 40 <= answers("track us_macro.csv --value cpi --revisions 1/y")[0]["revisions"] <= 51


def test_the_value_really_in_force(answers):
    (far,), (near,) = answers(f"{NILE} --current 2000"), answers(f"{NILE} --current 830")
    assert (far["decision"], far["held"], far["previous"]) == ("revise", far["estimate"], 2000)
    assert (near["decision"], near["held"]) == ("hold", 830)


def test_flags_fix_parts_of_the_model(answers):
    assert (
        answers(f"{NILE} --trend --log --season 5")[0]["model"]
        == "damped trend with a season of 5 steps, on the log scale"
    )


def test_groups_are_decided_alone_and_one_failure_stops_none(run, answers):
    with open("sales.csv", "a") as file:
        file.write("2024-01-01,\x1b[2Jnew,5\n")
    line = "track sales.csv --value units --switch-cost 400 --model level"
    rows = answers(f"{line} --by sku")
    assert [row["sku"] for row in rows] == ["\x1b[2Jnew", "0412", "0977", "1530"]
    assert "needs 3 readings" in rows[0]["problem"]
    assert rows[2] == {"sku": "0977"} | answers(f"{line} --where sku=0977")[0]
    assert "\x1b" not in run(f"{line} --by sku").output
    assert answers(f"{line} --where sku=0977 --where week>=2026-01-01")[0]["rows"] == 25


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_in_and_out(run, kind):
    data = pd.read_csv("sales.csv", parse_dates=["week"]).sample(frac=1, random_state=0)
    given = kind(data)
    out = bide.track(given, value="units", time="week", by="sku", switch_cost=400)
    assert type(out) is type(given)
    one = data[data.sku == 977].set_index("week").units.sort_index()
    held = pd.Series(np.asarray(out["held"]), data.week)[data.sku.to_numpy() == 977].sort_index()
    pd.testing.assert_series_equal(held, bide.track(one, switch_cost=400).held)
    assert kind is not pd.DataFrame or out.index.equals(data.index)
    assert len(bide.backtest(given, value="units", by="sku", switch_cost=400)) == 3 * 8


def test_a_success_rate(answers):
    (last,) = answers("track shop.csv --successes orders --trials visitors --switch-cost 1 --error-cost 1@1%")
    shop = pd.read_csv("shop.csv")
    assert last["estimate"] == pytest.approx((shop.orders.sum() + 0.5) / (shop.visitors.sum() + 1))


def test_a_backtest_says_when_a_simple_rule_wins(run, answers):
    Path("steps.csv").write_text("x\n" + "".join(f"{i // 10 % 2 * 10 + i // 10}\n" for i in range(90)))
    line = "backtest steps.csv --switch-cost 1 --noise-var 5 --process-var 0.1"
    assert run(line).stdout.startswith("Use a simple rule (")
    (row,) = answers(line)
    assert (
        row["total"] == row["revision_cost"] + row["error_cost"] > min(rule["total"] for rule in row["rules"])
    )


def test_band(run):
    assert json.loads(run("band --size 5% --json").stdout)["switch_cost"] == pytest.approx(2.9595258)
    assert "critical value 1)" in run("band --switch-cost 0.1774235").stdout
    assert "more than 2.166" in run("band --switch-cost 10 --variance 1").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("track absent.csv --switch-cost 1", "no file absent.csv"),
        ("track nile.csv", "--switch-cost"),
        ("track nile.csv --switch-cost -5", "is -5"),
        ("track nile.csv --switch-cost 1 --error-cost 1@0", "above 0"),
        ("track us_macro.csv --switch-cost 1", "--value"),
        ("track nile.csv --revisions 5", "needs a time"),
        ("track nile.csv --switch-cost 1 --min 5%", "not a share"),
        ("track nile.csv --switch-cost 1 --model level --train 2", "No answer for nile.csv: the model needs"),
        ("track pnl.csv --revisions 12/y", "no time column"),
        ("track sales.csv --switch-cost 1 --value units --where sku=9", "No row"),
        ("track shop.csv --switch-cost 1 --successes visitors --trials orders", "line 2, has"),
        ("track nile.csv --switch-cost 1 --state s.json --report ./nile.csv", "overwrite the input"),
        ("track nile.csv --switch-cost 1 --state out.csv", "overwrite --out"),
    ],
)
def test_a_refusal_is_one_message_and_touches_nothing(refusal, line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    text = refusal(f"{line} --out out.csv")
    assert message in text
    assert text.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "rows",
    [
        "date,x 30.12,1 31.12,1 01.01,2 02.01,2",
        "week,x 51,1 52,1 1,2 2,2",
        "week,x 2,2 1,2 52,1 51,1",
        "quarter,x 3,1 4,1 1,2 2,2 3,2 4,2",
    ],
)
def test_times_that_start_again_are_not_sorted(run, refusal, rows):
    Path("turn.csv").write_text(rows.replace(" ", "\n"))
    assert "seems to start again" in refusal("track turn.csv --switch-cost 1")


def test_each_group_may_count_its_own_quarters(answers):
    Path("q.csv").write_text("sku,quarter,x\n" + "".join(f"{k},{q},5\n" for k in "ab" for q in range(1, 5)))
    assert [row["rows"] for row in answers("track q.csv --by sku --switch-cost 1")] == [4, 4]


def test_a_name_given_once_for_its_rows(answers, refusal):
    frame = pd.DataFrame({"sku": list("aaabbb"), "t": [1, 2, 3] * 2, "x": [5, 5, 5, 50, 50, 50]})
    frame.set_index(["sku", "t"]).to_excel("merged.xlsx")
    assert [row["held"] for row in answers("track merged.xlsx --by sku --switch-cost 1")] == [5, 50]
    frame.assign(sku=frame.sku.drop_duplicates()).to_csv("pivot.csv", index=False)
    assert "Repeat it" in refusal("track pivot.csv --by sku --switch-cost 1")


@pytest.mark.parametrize("code", [-99, -999])
def test_a_missing_code_among_ratings(refusal, code):
    pd.DataFrame({"x": [4, 5, code, 3, 4, code, 5]}).to_csv("stars.csv", index=False)
    assert f"--missing {code}" in refusal("track stars.csv --switch-cost 1")


def test_the_parts_of_a_time_in_any_order(answers):
    Path("dmy.csv").write_text("day,month,year,x\n31,12,2023,1\n1,1,2024,1\n2,1,2024,1\n")
    assert answers("track dmy.csv --time day,month,year --switch-cost 1")[0]["time"] == "2024-01-02"


def test_an_output_never_replaces_standard_input(run):
    before, line = Path("nile.csv").read_text(), "-m bide track - --switch-cost 5 --out nile.csv"
    with open("nile.csv") as stdin:
        done = subprocess.run([sys.executable, *line.split()], stdin=stdin, capture_output=True)
    assert (done.returncode, Path("nile.csv").read_text()) == (2, before)


def test_a_backtest_leads_with_the_strongest_rival_too(run):
    Path("wave.csv").write_text("x\n" + "".join(f"{3 * i + i * i % 7}\n" for i in range(90)))
    lead = run("backtest wave.csv --switch-cost 1 --noise-var 5 --process-var 0.1").stdout.split("\n\n")[0]
    assert "is tuned in hindsight, and it would have cost" in " ".join(lead.split())
