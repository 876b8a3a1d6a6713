"""State that the first release wrote still opens."""

import base64
import json
import shutil
from collections import Counter
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bide._fields import unpacked
from bide.engine.state.file import load
from bide.engine.state.migrations import from_version_1
from tests.jobs.states import (
    FIXTURES,
    JOBS,
    bits,
    write_rows,
)

SWITCHES = ("--log", "--trend", "--no-trend", "--absolute", "--lower-is-better")
NUMBERS = (
    "--revisions",
    "--train",
    "--season",
    "--noise-var",
    "--period",
    "--horizon",
    "--review",
)


def released(job):
    """A version 1 fixture, decoded without bide."""
    content = json.loads((FIXTURES / f"{job}-v1.json").read_text())
    for part in ("history", "state"):
        content[part] = {
            name: np.frombuffer(base64.b64decode(array["base64"]), array["type"]).reshape(array["shape"])
            for name, array in content[part].items()
        }
    return content


def numbers(field, group):
    return unpacked(field[group : group + 1]) if field.dtype == object else field[group].flat


@pytest.mark.parametrize("job", JOBS)
def test_nothing_in_a_version_1_file_is_lost(job):
    old, new = released(job), load(FIXTURES / f"{job}-v1.json")
    assert new.reading == old["reading"]
    assert list(map(list, new.keys.rows())) == old["keys"]
    assert bits(new.history).items() >= bits(old["history"]).items()
    if "seasons" in old["state"]:  # less each one's offset, which only said where its table lay
        old["state"]["seasons"] = np.delete(old["state"]["seasons"], [3, 23, 43], axis=1)
    for group in range(len(old["keys"])):
        before, after = (
            Counter(
                float(x).hex() for array in state.values() for x in numbers(array, group) if not np.isnan(x)
            )
            for state in (old["state"], new.state)
        )
        assert not before - after


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("name", ["s.json", "s.parquet"])
def test_version_1_files_carry_on(answers, job, name):
    """What is decided next is not compared with a fresh run, because the model may have got better."""
    (source, line), old = JOBS[job], released(job)
    shutil.copy(FIXTURES / f"{job}-v1.json", name)
    write_rows(source, 0, 0.7)
    same = answers(line.format("part.csv") + f" --state {name}")
    assert [group["rows"] for group in same] == old["history"]["rows"].tolist()
    if "held" in old["state"] and not old["state"]["waiting"].any():  # waiting rows are fitted anew
        assert [group["held"] for group in same] == old["state"]["held"].tolist()
    write_rows(source, 0.7, 2)
    later = answers(line.format("part.csv") + f" --state {name}")
    assert sum(group["rows"] for group in later) == len(pd.read_csv(source))
    assert all(group["decision"] and not group["problem"] for group in later)
    assert Path(name).read_bytes().startswith(b"PAR1" if name == "s.parquet" else b"{")


@pytest.mark.parametrize("job", JOBS)
def test_a_version_1_file_refuses_any_other_setting(refusal, job):
    source, line = JOBS[job]
    shutil.copy(FIXTURES / f"{job}-v1.json", "s.json")
    write_rows(source, 0, 2)
    line = line.format("part.csv") + " --state s.json"
    # Leave out a switch, or put a digit in front of a number.
    changed = [line.replace(f" {flag}", "") for flag in SWITCHES if flag in line.split()]
    changed += [line.replace(f"{flag} ", f"{flag} 1") for flag in NUMBERS if flag in line.split()]
    assert changed or line.startswith("track")  # its costs may change
    for other in changed:
        assert "was made with" in refusal(other)
    assert Path("s.json").read_bytes() == (FIXTURES / f"{job}-v1.json").read_bytes()


@pytest.mark.parametrize("period", ["36h", timedelta(hours=36), pd.Timedelta(hours=36)])
def test_a_version_1_period_means_what_it_did(period):
    """That version stored the text that was typed, or an object's repr."""
    settings = released("level")["settings"] | {"period": period if isinstance(period, str) else repr(period)}
    amount, days = from_version_1(settings, {})[0]["period"]
    assert amount * days == pytest.approx(1.5)
