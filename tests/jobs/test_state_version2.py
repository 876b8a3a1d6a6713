"""State that version 2 wrote carries on as one long run would. All the data are simulated."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from bide.engine.state.file import load
from tests.jobs.states import FIXTURES

AB = "--arm arm --control A --lift 5% --horizon 1y"
# Each has a fixture, which that version wrote from the first `COUNTED` rows of its table.
JOBS = {
    "users": ("users", f"stop t.csv {AB} --value spend --guard views:+30%"),
    "late": ("daily", f"stop t.csv {AB} --successes clicks --trials views --guard spend:-30% --matures 3d"),
    "choose": ("daily", "choose t.csv --arm arm --successes clicks --trials views --lift 25% --horizon 90d"),
}
COUNTED = {"users": 600, "daily": 18}


def table(kind):
    row = np.arange(1000)
    columns = {
        "day": pl.Series(20_000 + row // 100).cast(pl.Date),
        "arm": np.array([*"ABC"])[(row + row // 7) % 3],
    }
    columns |= {"spend": row * 37 % 101 / 4, "views": 20 + row * 11 % 13, "clicks": row * 5 % 7}
    users = pl.DataFrame(columns)
    return users if kind == "users" else users.group_by("day", "arm").sum().sort("day", "arm")


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("again", ["all", 3, 0])
def test_version_2_files_carry_on(answers, run, monkeypatch, job, again):
    """The next run may repeat all the rows, the last few, or none."""
    monkeypatch.setattr("bide.jobs.choose.job._hazard", lambda *_: 0.0)  # as when the sums were made
    (kind, line), frame = JOBS[job], table(JOBS[job][0])
    Path("s.json").write_bytes(gzip.decompress((FIXTURES / f"{job}-v2.json.gz").read_bytes()))
    frame[0 if again == "all" else COUNTED[kind] - again :].write_csv("t.csv")
    assert "afresh" not in run(f"{line} --state s.json").stdout
    resumed = answers(f"{line} --state s.json")
    frame.write_csv("t.csv")
    for ours, whole in zip(resumed, answers(line), strict=True):
        assert list(map(pytest.approx, ours.pop("guards", []))) == whole.pop("guards", [])
        assert ours == pytest.approx(whole)


TRACK = "track t.csv --by sku --value units --train 12"
# Each has a fixture, which that version wrote from the first 20 weeks of `sales`, and any plans for the rest.
SERIES = {
    "pooled": f"{TRACK} --switch-cost 20",
    "joint": f"{TRACK} --where sku<4 --switch-cost 5 --at-most 2 --shared-cost 30",
    "priced": f"{TRACK} --where sku<2 --switch-cost fee --over 1 --under 4 --given deal",
    "early": "track t.csv --by sku --value units --where sku<2 --switch-cost fee",
}


def sales():
    week, sku = np.divmod(np.arange(20 * 24), 20)
    deal = (week + sku) % 5 == 0
    units = 30 + sku + week * (1 + sku % 3) + (week * 37 + sku * 11) % 7 + 20 * deal
    return pl.DataFrame({"week": week, "sku": sku, "units": units, "deal": deal * 1, "fee": 10 + sku})


@pytest.mark.parametrize("job", SERIES)
@pytest.mark.parametrize("whole", [True, False])
def test_version_2_series_carry_on_from_what_was_published(answers, job, whole):
    Path("s.json").write_bytes(gzip.decompress((FIXTURES / f"{job}-v2.json.gz").read_bytes()))
    published = load(Path("s.json")).state["last.held"].tolist()
    sales()[0 if whole else 400 :].write_csv("t.csv")
    resumed = answers(f"{SERIES[job]} --state s.json")
    assert [row["previous"] for row in resumed] == published
    assert {(row["basis"], row["rows"]) for row in resumed} == {("state", 24)}
    assert "revise" in {row["decision"] for row in resumed}
    sales().write_csv("t.csv")
    # The model may have got better since, so what it learns from there need not be exactly the same.
    assert [row["estimate"] for row in resumed] == pytest.approx(
        [row["estimate"] for row in answers(SERIES[job])], rel=0.02
    )
