"""Any sequence of runs gives instructions that one can follow. The data are simulated."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bide

LEVEL = {"noise_var": 1, "process_var": 1}


def walk(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = 100 + rng.normal(size=rows).cumsum() + rng.normal(size=rows)
    return pl.DataFrame({"t": np.arange(rows), "x": x})


def tonight(frame, **options):
    return bide.track(frame, value="x", time="t", summary=True, **options).row(0, named=True)


@given(
    st.integers(0, 99),
    st.sampled_from([LEVEL, {"model": "level"}]),
    st.lists(
        st.tuples(
            st.integers(0, 70),
            st.sampled_from(["whole", "new", "corrected", "blanks"]),
            st.sampled_from([2, 30]),
        ),
        min_size=1,
        max_size=6,
    ),
)
def test_a_reader_who_follows_every_run_holds_what_bide_does(seed, model, nights):
    data, rows, in_force, counted = walk(500, seed), 10, None, 0
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder) / "s.json"
        for more, kind, cost in nights:
            rows += more + (kind != "corrected")
            if kind == "corrected":
                data = data.with_columns(x=pl.col("x") + (pl.col("t") == 3))
            frame = data[max(rows - more - 1, counted) * (kind == "new" and counted > 0) : rows]
            if kind == "blanks" or counted > rows:
                blanks = data[rows : max(rows + 3, counted)].with_columns(x=pl.lit(None, float))
                frame = pl.concat([data[:rows], blanks])
            elif counted > rows - more - 1:  # blanks that are filled in need the whole history
                frame = data[:rows]
            counted = frame["t"][-1] + 1
            row = tonight(frame, switch_cost=cost, state=state, blank="skip", **model)
            assert (row["time"], row["switch_cost"]) == (rows - 1, cost)
            assert row["basis"] == ("replay" if in_force is None else "state")
            if in_force is not None:
                assert row["previous"] == in_force
                assert (row["decision"] == "hold") == (row["held"] == in_force)
            assert row["keep_low"] <= row["held"] <= row["keep_high"]
            saved = state.read_bytes()
            assert tonight(frame, switch_cost=cost, state=state, blank="skip", **model) == row
            assert state.read_bytes() == saved
            in_force = row["held"]


@pytest.mark.parametrize(("ending", "said"), [(50.0, "Revise x from 10 to 50 "), (10.5, "Hold x at 10 ")])
def test_rows_between_runs_only_teach(run, ending, said):
    frame = pl.DataFrame({"t": range(40), "x": [10.0] * 33 + [70.0] * 5 + [ending] * 2})
    line = "track x.csv --switch-cost 5 --noise-var 0 --process-var 1 --state s.json"
    frame[:30].write_csv("x.csv")
    assert run(line).stdout.startswith("Publish x at 10 ")
    frame.write_csv("x.csv")
    text = run(line).stdout
    assert text.startswith(said)
    assert f"makes {int(ending > 11)} revision" in text
    assert ("against keeping 10 for now" in text) == (ending > 11)


@pytest.mark.parametrize("model", [LEVEL, LEVEL | {"review": 199}])
def test_a_changed_cost_needs_no_new_row(tmp_path, model):
    state = tmp_path / "s.json"
    tonight(walk(150), switch_cost=1e9, state=state, **model)
    dear = tonight(walk(200), switch_cost=1e9, state=state, **model)
    cheap = tonight(walk(200), switch_cost=0.01, state=state, **model)
    fresh = tonight(walk(200), switch_cost=0.01, current=dear["held"], **model)
    assert (cheap["decision"], cheap["previous"]) == ("revise", dear["held"])
    for name in ("held", "keep_low", "keep_high", "saving"):
        assert cheap[name] == pytest.approx(fresh[name])


@pytest.mark.parametrize("model", ["auto", "level"])
def test_deciding_again_lets_no_time_pass(tmp_path, model):
    first = tonight(walk(200), switch_cost=50, state=tmp_path / "s.json", model=model)
    again = tonight(walk(200), switch_cost=50 + 1e-8, state=tmp_path / "s.json", model=model)
    assert (again["decision"], again["held"]) == ("hold", first["held"])
    for name in ("estimate", "keep_low", "keep_high"):
        assert again[name] == pytest.approx(first[name])


@pytest.mark.parametrize("edge", ["keep_low", "keep_high"])
@pytest.mark.parametrize("nudge", [-1e-6, 1e-6])
def test_the_current_value_is_judged_by_both_edges(edge, nudge):
    frame = walk(80).with_columns(x=pl.col("x") + 5 * np.sin(np.arange(80) * np.pi / 4) + 2 * pl.col("t"))
    band = tonight(frame, switch_cost=300)
    row = tonight(frame, switch_cost=300, current=band[edge] + nudge)
    inside = (nudge > 0) == (edge == "keep_low")
    assert (row["decision"], row["basis"]) == ("hold" if inside else "revise", "current")
    assert (row["saving"] <= 0) == inside


def test_trailing_blanks_change_nothing():
    frame = walk(60).with_columns(x=pl.col("x") + 3 * pl.col("t"))
    padded = pl.concat([frame, pl.DataFrame({"t": range(60, 200), "x": [None] * 140}, frame.schema)])
    row = tonight(frame, switch_cost=20)
    assert tonight(padded, switch_cost=20) == row | {"rows": 200}
    rows = bide.track(padded, value="x", time="t", switch_cost=20)[60:]
    assert set(rows["held"]) == {row["held"]}
    assert not rows["revised"].any()


def test_a_series_that_has_ended_is_not_revised_but_a_sparse_one_is():
    parts = {"gone": walk(100)[:50], "late": walk(100)[:98], "live": walk(100), "sparse": walk(100)[::20]}
    frame = pl.concat([part.with_columns(id=pl.lit(name), now=0.0) for name, part in parts.items()])
    rows = bide.track(frame, value="x", by="id", current="now", switch_cost=5, summary=True, **LEVEL)
    assert rows["decision"].to_list() == ["ended", "revise", "revise", "revise"]
    assert (rows["held"][0], rows["time"][0]) == (0, 49)


@pytest.mark.parametrize(("silence", "decision"), [(24, "publish"), (25, "ended")])
def test_a_series_may_be_silent_for_twice_its_longest_gap(tmp_path, silence, decision):
    seldom = walk(100 - silence).filter(~pl.col("t").is_between(10, 20))  # a gap of 12 steps
    frame = pl.concat([seldom.with_columns(id=pl.lit("a")), walk(100).with_columns(id=pl.lit("b"))])
    options = {"value": "x", "by": "id", "switch_cost": 5, "summary": True, **LEVEL}
    assert bide.track(frame, **options)["decision"][0] == decision
    for night in (pl.col("t") < 50, pl.col("t") >= 50):  # the gap is remembered
        last = bide.track(frame.filter(night), **options, state=tmp_path / "s.json")
    assert (last["decision"][0] == "ended") == (decision == "ended")


def test_a_corrected_cell_relearns_the_series_and_keeps_what_was_published(tmp_path):
    options = {"switch_cost": 500, "model": "level"}
    first = tonight(walk(200), state=tmp_path / "s.json", **options)
    fixed = walk(200).with_columns(x=pl.col("x") + (pl.col("t") == 198))
    second = tonight(fixed, state=tmp_path / "s.json", **options)
    assert second["estimate"] == tonight(fixed, **options)["estimate"] != first["estimate"]
    assert (second["decision"], second["held"]) == ("hold", first["held"])
    assert second["revisions"] == first["revisions"]
    with pytest.raises(bide.StateError, match="give all of it"):
        tonight(walk(201)[190:], state=tmp_path / "s.json", **options)


@pytest.mark.parametrize(("whole", "stops"), [(False, (24, 40, 72)), (True, (24, 130, 170))])
def test_a_saved_model_is_fitted_again(tmp_path, whole, stops):
    frame = walk(170).with_columns(x=pl.col("x") + 20 * np.sin(np.arange(170) * np.pi / 6))
    for first, stop in zip((0, *stops), stops, strict=False):
        row = tonight(frame[0 if whole else first : stop], switch_cost=50, state=tmp_path / "s.json")
    fresh = tonight(frame[:stop], switch_cost=50)
    assert "season of 12" in row["model"]
    assert (row["training_rows"], row["estimate"]) == (stop, fresh["estimate"])


def test_the_text_claims_nothing_that_it_was_not_told(run):
    for line in ("track nile.csv --switch-cost 50000", "track sales.csv --by sku --switch-cost 1000"):
        text = run(line).stdout
        assert text.startswith("Publish ")
        assert "Hold" not in text
        assert "Revise" not in text


def test_the_text_states_bounds_and_claims_no_z_test(run):
    text = run("track nile.csv --switch-cost 50000 --min 500 --max 2000 --current 1500").stdout
    assert "The value is at least 500, at most 2,000." in text
    assert "that should save about" in text
    assert "z-test" not in text


@pytest.mark.parametrize("rows", range(40, 44))
def test_a_run_that_asks_about_the_current_value_is_a_review(rows):
    row = tonight(walk(rows), switch_cost=5, review=4, current=500, **LEVEL)
    assert (row["decision"], row["previous"]) == ("revise", 500)


def test_a_run_that_is_repeated_says_the_same(run):
    frame, line = walk(60), "track {} --value x --time t --switch-cost 2 --state state.json"
    frame[:40].write_csv("early.csv")
    frame.with_columns(pl.col("x") + 30 * (pl.col("t") > 50)).write_csv("all.csv")
    run(line.format("early.csv"))
    first, again = (run(line.format("all.csv")).stdout.splitlines()[0] for _ in range(2))
    assert first.startswith("Revise")
    assert again == first
