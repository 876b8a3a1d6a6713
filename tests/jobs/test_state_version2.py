"""State that version 2 wrote of experiments carries on as one long run would. All the data are simulated."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl
import pytest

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
def test_version_2_files_carry_on(answers, run, job, again):
    """The next run may repeat all the rows, the last few, or none."""
    (kind, line), frame = JOBS[job], table(JOBS[job][0])
    Path("s.json").write_bytes(gzip.decompress((FIXTURES / f"{job}-v2.json.gz").read_bytes()))
    frame[0 if again == "all" else COUNTED[kind] - again :].write_csv("t.csv")
    assert "afresh" not in run(f"{line} --state s.json").stdout
    resumed = answers(f"{line} --state s.json")
    frame.write_csv("t.csv")
    for ours, whole in zip(resumed, answers(line), strict=True):
        assert list(map(pytest.approx, ours.pop("guards", []))) == whole.pop("guards", [])
        assert ours == pytest.approx(whole)
