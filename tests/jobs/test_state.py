"""A run carries on from the last one, or is refused."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bide
from tests.jobs.states import IN_FORCE, JOBS, NILE, everything, write_rows

TRACK_PART = "track part.csv --switch-cost 1 --state s.json"
STOP_PART = "stop part.csv --good 1 --bad -1 --safe 0 --horizon 24 --state s.json"


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("whole", [True, False])
def test_resumed_runs_equal_one_run_in_either_format(answers, job, whole):
    source, line = JOBS[job]
    write_rows(source, 0, 2)
    wanted = answers(line.format("part.csv"))
    for name in ("s.json", "s.parquet"):
        for first, stop in ((0, 0.3), (0.3, 0.7), (0.7, 2)):
            write_rows(source, 0 if whole else first, stop)
            last = answers(line.format("part.csv") + f" --state {name}")
        for ours, single in zip(last, wanted, strict=True):  # without --train, the first run's rows train
            apart = {"training_rows", *(IN_FORCE if line.startswith("track") else ())}
            assert ours | dict.fromkeys(apart) == single | dict.fromkeys(apart)
        saved = Path(name).read_bytes()
        assert answers(line.format("part.csv") + f" --state {name}") == last
        assert Path(name).read_bytes() == saved
    assert everything("s.json") == everything("s.parquet")


def test_arms_may_miss_a_night_or_start_late(answers, refusal):
    rng, nights = np.random.default_rng(0), ["AB", "AC", "A", "BC", "ABC", "ABC"]
    rows = [(f"2026-03-0{i + 1}", arm, rng.normal(10)) for i, arms in enumerate(nights) for arm in arms * 4]
    frame = pd.DataFrame(rows, columns=["day", "arm", "spend"])
    line = "stop part.csv --arm arm --control A --value spend --lift 10% --horizon 1y"
    for _, night in frame.groupby("day"):
        night.to_csv("part.csv", index=False)
        last = answers(f"{line} --state s.json")
    frame.to_csv("part.csv", index=False)
    for ours, wanted in zip(last, answers(line), strict=True):
        assert ours | {"rows": 0} == wanted | {"rows": 0}
    assert "had the control" in refusal(f"{line} --control B --state s.json")


@pytest.mark.parametrize("unit", ["BME", "BMS"])
@pytest.mark.parametrize("first", [2, 4])
def test_working_days_are_monthly_from_the_start(answers, unit, first):
    frame = pd.DataFrame({"date": pd.date_range("2023", periods=12, freq=unit), "x": np.sin(np.arange(12))})
    line = "stop part.csv --good 1 --bad -1 --safe 0 --sigma 3 --horizon 24"
    for rows in range(first, 13):
        frame[:rows].to_csv("part.csv", index=False)
        last = answers(f"{line} --state s.json")
    assert last == answers(line)


@pytest.mark.parametrize(
    ("line", "first", "second", "message"),
    [
        (TRACK_PART, "t,x/1,5%/2,5.2%", "t,x/3,5.1", "earlier runs had %"),
        (TRACK_PART, "t,x/1,5/2,5.2", "t,x/3,5.1%", "earlier runs had no %"),
        (TRACK_PART, "t,x/1,$5/2,$5.2", "t,x/3,€5.1", "earlier runs had $"),
        (TRACK_PART, "t,price/1,5/2,5.2", "t,units/3,500", 'no column "price"'),
        (TRACK_PART, "date,x/30 Dec,5/31 Dec,6", "date,x/1 Jan,7", "no year"),
        (STOP_PART, "x/0.5/", "x/0.5/", "cannot tell"),
        (STOP_PART, "x/1/2/-1/4/0/", "x/2/-1/4/0/3/", "cannot tell"),
        (STOP_PART, "date,x/2024-01-01,5/", "date,x/2024-02-01,6/", "two dates or more"),
    ],
)
def test_a_later_file_that_differs_or_is_unclear_is_refused(run, refusal, line, first, second, message):
    Path("part.csv").write_text(first.replace("/", "\n"), "utf-8")
    run(line)
    Path("part.csv").write_text(second.replace("/", "\n"), "utf-8")
    assert message in refusal(line)


def test_earlier_hundreds_show_that_a_mark_is_for_thousands(answers):
    for rows in ("1;980\n2;990", "3;1,010"):
        Path("part.csv").write_text(f"t;x\n{rows}\n")
        (last,) = answers(TRACK_PART)
    assert last["held"] > 980


def test_the_detail_is_whole_again_and_never_lost(run):
    line = "track {} --switch-cost 50000 --train 30 --out out.csv"
    run(line.format("nile.csv"))
    whole = Path("out.csv").read_text()
    write_rows("nile.csv", 0, 0.5)
    for source in ("part.csv", "nile.csv"):
        run(line.format(source) + " --state s.json")
    again = Path("out.csv").read_text()
    assert again.splitlines()[:-1] == whole.splitlines()[:-1]  # the last row is the run's own decision
    write_rows("nile.csv", 0.9, 1)
    run(line.format("part.csv") + " --state s.json")
    assert Path("out.csv").read_text() == again


def test_state_does_not_grow_and_absent_groups_are_kept(tmp_path):
    path, sizes = tmp_path / "s.json", []
    frame = pd.DataFrame(
        {"t": np.arange(10_000), "id": "a", "x": np.random.default_rng(0).normal(size=10_000)}
    )
    for part in (frame[:200], frame, frame[:50].assign(id="b"), frame[-5:]):
        last = bide.track(part, value="x", by="id", switch_cost=5, train=100, state=path, summary=True)
        sizes.append(path.stat().st_size)
    assert sizes[0] == sizes[1]
    assert last.rows.tolist() == [10_000]


@pytest.mark.parametrize(
    ("spoil", "line", "message"),
    [
        (None, NILE.replace("30", "7"), "--train = 30, and this run has 7"),
        (None, f"{NILE} --model level", "model"),
        (None, "stop pnl.csv --good 1 --bad -1 --safe 0 --horizon 5 --state s.json", "job"),
        (("nile.csv", "1880,1140\n", ""), NILE, "earlier rows were changed"),
        (("s.json", "}\n", ""), NILE, "damaged"),
        (("s.json", '"train": 30', '"train": 31'), NILE, "checksum"),
        (("s.json", '"version": 3', '"version": 4'), NILE, "Upgrade bide"),
    ],
)
def test_a_refusal_leaves_the_state_as_it_was(run, refusal, spoil, line, message):
    run(NILE)
    if spoil:
        Path(spoil[0]).write_text(Path(spoil[0]).read_text().replace(*spoil[1:]))
    before = Path("s.json").read_bytes()
    assert message in refusal(line)
    assert Path("s.json").read_bytes() == before


def test_short_first_runs_wait_and_the_decimal_mark_is_remembered(answers):
    for day, cell in enumerate(("1,1", "1,15", "1,125"), 10):
        Path("part.csv").write_text(f'date,x\n2024-01-{day},"{cell}"\n')
        (last,) = answers("track part.csv --model level --switch-cost 1 --state s.json")
        assert (last["decision"] is None) == (day < 12)
    assert last["estimate"] == pytest.approx(1.125)
