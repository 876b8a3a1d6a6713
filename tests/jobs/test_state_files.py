"""State files keep every bit, and survive damage, crashes and runs at once."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import bide
from bide._fields import Gathered, packed
from bide.engine.state.file import Content, key_table, load, saving
from tests.jobs.states import (
    JOBS,
    NILE,
    bits,
    everything,
    write_rows,
)


@given(st.data())
@pytest.mark.parametrize("name", ["s.json", "s.parquet"])
def test_either_format_keeps_every_bit(tmp_path_factory, name, data):
    groups, width = data.draw(st.integers(0, 4)), data.draw(st.integers(0, 2))
    keys = data.draw(st.lists(st.tuples(*[st.none() | st.text()] * width), min_size=groups, max_size=groups))
    shapes = st.lists(st.integers(0, 3), max_size=2).map(lambda rest: (groups, *rest))
    types = st.sampled_from(["<f8", "<i8", "<u8", "<u4", "?"])
    state = data.draw(st.dictionaries(st.sampled_from(["a", "a.b", "c 0.5"]), arrays(types, shapes)))
    lengths = data.draw(arrays(int, groups, elements=st.integers(0, 3)))
    state["uneven"] = packed(data.draw(arrays(float, int(lengths.sum()))), lengths)
    history = {"rows": np.arange(groups)}
    table = key_table((pl.Series([key[i] for key in keys]) for i in range(width)), groups)
    path = tmp_path_factory.mktemp("state") / name
    with saving(path, Content({"job": "sha256:"}, {"unit": "day"}, table, history, state)):
        pass
    assert everything(path) == ({"job": "sha256:"}, {"unit": "day"}, keys, bits(history), bits(state))


@given(st.data())
def test_blocks_gather_to_the_whole_in_any_order(data):
    """Some blocks are uniform, and 0 is not -0. A block that lacks a field has NaN there."""
    whole = data.draw(arrays(float, 9, elements=st.sampled_from([0.0, -0.0, 1.0, np.nan])))
    blocks = data.draw(st.permutations([slice(0, 3), slice(3, 6), slice(6, 8), slice(8, 9)]))
    gathered, some = Gathered(9), np.where(np.arange(9) < 3, whole, np.nan)
    for at in blocks:
        gathered.add(at, {"all": whole[at]} | ({"some": whole[at]} if at.start == 0 else {}))
    assert bits(gathered.whole()) == bits({"all": whole, "some": some})


@pytest.mark.parametrize("name", ["s.json", "s.parquet"])
def test_a_number_that_all_groups_share_is_stored_once(tmp_path, name):
    keys, state = key_table([], 1000), {f"field{i}": np.full(1000, i / 7) for i in range(50)}
    with saving(tmp_path / name, Content({}, None, keys, {}, state)):
        pass
    assert (tmp_path / name).stat().st_size < 20_000
    loaded = load(tmp_path / name).state
    assert bits(loaded) == bits(state)
    assert all(field.strides == (0,) for field in loaded.values())


def test_fields_are_found_by_name(answers):
    """The model that wrote the file may have had its fields in another order, or other members."""
    line = JOBS["auto"][1].format("part.csv") + " --state s.json"
    write_rows("sales.csv", 0, 0.7)
    answers(line)
    whole = json.loads(Path("s.json").read_text())
    del whole["checksum"]
    write_rows("sales.csv", 0.7, 2)
    wanted = answers(line)

    def resume(state):
        content = whole | {"state": state}
        checksum = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
        Path("s.json").write_text(json.dumps(content | {"checksum": checksum}))
        return answers(line)

    state = whole["state"]
    assert resume(dict(reversed(state.items()))) == wanted
    assert resume(state | {"learner.members.retired.level": state["last.held"]}) == wanted
    members = sorted({name.rpartition(".")[0] for name in state if name.startswith("learner.members.")})
    for member in (members[0], members[-1]):
        fewer = resume({name: array for name, array in state.items() if name.rpartition(".")[0] != member})
        for ours, full in zip(fewer, wanted, strict=True):
            assert ours["rows"] == full["rows"]
            assert abs(ours["estimate"] - full["estimate"]) < full["standard_error"]


def test_parquet_has_a_row_a_group_and_any_damage_is_refused(run):
    run("track sales.csv --by sku --switch-cost 400 --model level --state s.parquet")
    table = pd.read_parquet("s.parquet")
    assert table["key.0"].tolist() == ["0412", "0977", "1530"]
    assert table["history.rows"].tolist() == [130] * 3
    sound = Path("s.parquet").read_bytes()
    for at in [*range(0, len(sound), 97), *range(len(sound) - 150, len(sound))]:
        for spoilt in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            Path("s.parquet").write_bytes(spoilt)
            with pytest.raises(bide.StateError, match="damaged"):
                load(Path("s.parquet"))


def test_other_parquet_files_are_refused(run, refusal, monkeypatch):
    line = NILE.replace("s.json", "s.parquet")
    with monkeypatch.context() as patch:
        patch.setattr("bide.engine.state.file.VERSION", 99)
        run(line)
    assert "Upgrade bide" in refusal(line)
    pd.read_csv("nile.csv").to_parquet("s.parquet")
    assert "not a bide state file" in refusal(line)


KILLED = """
import os, signal, sys
from bide.cli import main
from bide.engine.state import file

def die(array):
    os.kill(os.getpid(), signal.SIGKILL)

file._encode = die  # first called once the new file is open
main(sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_run_killed_while_writing_loses_nothing(run, answers):
    write_rows("nile.csv", 0, 0.5)
    run(NILE.replace("nile.csv", "part.csv"))
    before = Path("s.json").read_bytes()
    assert subprocess.run([sys.executable, "-c", KILLED, *NILE.split()]).returncode == -9
    assert Path("s.json").read_bytes() == before
    assert answers(NILE)[0]["estimate"] == answers(NILE.removesuffix(" --state s.json"))[0]["estimate"]


def test_runs_at_once_lose_no_update(run):
    line = "-m bide track sales.csv --by sku --switch-cost 400 --model level --state s.json --where"
    runs = [
        subprocess.Popen([sys.executable, *line.split(), f"sku={sku}"]) for sku in ("0412", "0977", "1530")
    ]
    assert [process.wait() for process in runs] == [0, 0, 0]
    assert sorted(json.loads(Path("s.json").read_text())["keys"]) == [["0412"], ["0977"], ["1530"]]
