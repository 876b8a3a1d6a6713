"""Any choice that a question offers gets past it, and a suggestion is a place to start."""

import pickle
from datetime import date, timedelta
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import openpyxl
import polars as pl
import pytest

import bide
from bide._errors import DataError
from bide.app.examples import EXAMPLES
from bide.app.form import SPECS, written
from bide.app.guessing import JOBS, fresh, guesses, likeliest
from bide.app.survey import Survey
from bide.tables import from_frame, read

TRACK = "track", {"switch_cost": 1}
STOP = "stop", {"arm": "arm", "successes": "won", "lift": "2%", "horizon": "1000"}
TOTALS = "stop", STOP[1] | {"trials": "n"}
N = 40


def days(count, step=1):
    return [date(2024, 1, 1) + timedelta(int(step * i)) for i in range(count)]


def load(job, options, data):
    kind, spec = JOBS[job], SPECS[job](**options)
    spec, table = (spec, from_frame(data)) if isinstance(data, pl.DataFrame) else kind.open(spec, [str(data)])
    return kind.prepare(spec, table, None)[1]


def suggest(table, job=None):
    survey = Survey(fresh(table))
    job = job or likeliest(survey)
    return SimpleNamespace(job=job, options=guesses(survey, job, {}))


def with_cells(rng, *odd):
    cells = [f"{x:.1f}" for x in rng.normal(50, 5, N)]
    for place, cell in zip(rng.choice(np.arange(5, N // 2), len(odd), replace=False), odd, strict=True):
        cells[place] = cell
    return "day,y\n" + "".join(f"{day},{cell}\n" for day, cell in zip(days(N), cells, strict=True))


def totals(rng, arms=("A", "B")):
    n = rng.poisson(1000, len(arms) * 10)
    return pl.DataFrame(
        {"day": sorted(days(10) * len(arms)), "arm": arms * 10, "n": n, "won": rng.binomial(n, 0.1)}
    )


def ambiguous(rng):
    """Files by the option that their question is about."""
    y, counts = rng.normal(50, 5, N), 1 + rng.poisson(0.5, N)
    series = pl.DataFrame({"day": days(N), "y": y})
    stacked = pl.concat([series.with_columns(shop=pl.lit(name)) for name in ("north", "south")])
    small = series.with_columns(y=counts)
    users = rng.integers(0, 60, 300)
    segments = [
        totals(rng).with_columns(pl.col("n") * pl.when(arm="B").then(times).otherwise(1), land=pl.lit(land))
        for land, times in (("fr", 1), ("de", 4))
    ]
    return [
        (
            "dates",
            TRACK,
            "day,y\n" + "".join(f"0{d}/0{m}/2024,{rng.integers(99)}\n" for d, m in ("12", "35", "96")),
        ),
        (
            "decimal",
            TRACK,
            "t;y\n" + "".join(f"{t};{rng.integers(1, 9)}.{rng.integers(100, 999)}\n" for t in range(9)),
        ),
        ("missing", TRACK, with_cells(rng, "-999", "-999")),
        ("missing", TRACK, with_cells(rng, rng.choice(["Closed", "#REF!", "n.b."]))),
        ("lines", TRACK, with_cells(rng) + "\nregion,total\n" + "north,4\nsouth,5\neast,7\nwest,9\n"),
        ("value", TRACK, series.with_columns(z=y**2)),
        ("time", TRACK, series.with_columns(sent=pl.Series(days(N, 2)))),
        ("by", TRACK, stacked),
        (
            "sum_per",
            ("track", TRACK[1] | {"value": "y"}),
            stacked.with_columns(order_id=pl.Series(rng.permutation(2 * N))),
        ),
        (
            "by",
            ("track", TRACK[1] | {"sum_per": "1w"}),
            series.with_columns(paid=rng.choice(["USD", "EUR"], N)),
        ),
        ("blank", TRACK, small.with_columns(y=pl.when(pl.int_range(N) % 5 != 2).then("y"))),
        ("sum_per", TRACK, small.filter(rng.random(N) < 0.6)),
        ("sum_per", TRACK, small.with_columns(day=pl.Series(days(N, 7))).filter(rng.random(N) < 0.6)),
        ("control", TOTALS, totals(rng, ("red", "green", "blue"))),
        ("control", ("stop", TOTALS[1] | {"control": "old"}), totals(rng)),
        ("cumulative", TOTALS, totals(rng).with_columns(pl.col("n", "won").cum_sum().over("arm"))),
        (
            "cumulative",
            ("stop", TOTALS[1] | {"cumulative": True}),
            totals(rng).with_columns(n=pl.Series([2000] * 10 + [900] * 10)),
        ),
        (
            "unit",
            STOP,
            pl.DataFrame(
                {"user": users, "arm": np.where(users % 2, "A", "B"), "won": rng.integers(0, 2, 300)}
            ),
        ),
        ("by", ("stop", TOTALS[1] | {"by": "none"}), pl.concat(segments)),
    ]


def check_choices(about, job, options, path):
    with pytest.raises(DataError) as asked:
        load(job, options, path)
    choices = asked.value.choices
    assert any(about in choice.options for choice in choices), asked.value
    assert len({choice.label for choice in choices}) == len(choices)
    assert pickle.loads(pickle.dumps(asked.value)).choices == choices
    for choice in choices:
        assert load(job, options | choice.options, path).read


def test_any_choice_gets_past_its_question(tmp_path):
    path = tmp_path / "unclear.csv"
    for about, (job, options), content in ambiguous(np.random.default_rng(0)):
        path.write_text(content if isinstance(content, str) else content.write_csv())
        check_choices(about, job, options, path)


def test_each_sheet_or_packed_file_is_a_choice(tmp_path):
    book = openpyxl.Workbook()
    with ZipFile(tmp_path / "two.zip", "w") as packed:
        for sheet in (book.active, book.create_sheet("Other")):
            packed.writestr(f"{sheet.title}.csv", "y\n1\n2\n")
            for row in (["y"], [1], [2]):
                sheet.append(row)
    book.save(tmp_path / "two.xlsx")
    for name in ("two.zip", "two.xlsx"):
        check_choices("sheet", *TRACK, tmp_path / name)


def test_choices_survive_the_respelling_for_python():
    with pytest.raises(DataError, match="with value") as asked:
        bide.track(pl.DataFrame({"y": [1.0, 2], "z": [3.0, 4]}), switch_cost=1)
    assert [choice.options for choice in asked.value.choices] == [{"value": "y"}, {"value": "z"}]


@pytest.mark.parametrize("seed", range(3))
def test_a_gap_is_judged_by_its_own_series_period(seed):
    rng = np.random.default_rng(seed)
    months = [date(2020 + i // 12, 1 + i % 12, 1) for i in range(N)]
    clocks = {
        "daily": days(N),
        "mondays": days(N, 7),
        "fridays": [day + timedelta(4) for day in days(N, 7)],
        "monthly": months,
    }
    mixed = pl.concat(
        pl.DataFrame({"sku": name, "day": t, "y": 1 + rng.poisson(0.5, N)}) for name, t in clocks.items()
    )
    options = {"by": "sku", "switch_cost": 1}
    assert load("track", options, mixed).groups == 4
    with pytest.raises(DataError, match="never has a 0"):
        load("track", options, mixed.filter(rng.random(len(mixed)) < 0.6))


def layouts(rng):
    daily, flip = totals(rng), rng.integers(0, 2, 400)
    rates = {"successes": "won", "trials": "n"}
    series = pl.DataFrame({"day": days(N), "price": rng.normal(9, 1, N), "units": rng.normal(500, 50, N)})
    paired = daily.pivot("arm", index="day").rename(str.lower)
    users = pl.DataFrame(
        {
            "user_id": range(400),
            "variant": rng.choice(["control", "new"], 400),
            "visits": 1 + rng.poisson(3, 400),
        }
    )
    return [
        (series, "track", {"value": "units"}),
        (pl.concat(series.with_columns(sku=pl.lit(name)) for name in "ABC"), "track", {"by": ["sku"]}),
        (daily, "stop", rates | {"arm": "arm", "control": "A"}),
        (paired, "stop", {"successes": ["won_a", "won_b"], "trials": ["n_a", "n_b"]}),
        (users.with_columns(converted=flip), "stop", {"successes": "converted", "trials": None}),
        (
            users.drop("visits").with_columns(margin=rng.normal(0, 40, 400)),
            "stop",
            {"absolute": True, "lift": "2"},
        ),
        (totals(rng, ("red", "green", "blue")), "choose", rates | {"arm": "arm"}),
    ]


def test_a_suggestion_names_the_job_and_loads_as_it_stands():
    for frame, job, expected in layouts(np.random.default_rng(0)):
        table = from_frame(frame)
        found = suggest(table)
        data = load(job, found.options, frame)
        found.options["control"] = data.shape.control if job == "stop" else None
        assert (found.job, {name: found.options.get(name) for name in expected}) == (job, expected)
        assert set(found.options) >= (
            {"switch_cost", "error_cost"} if job == "track" else {"lift", "horizon"}
        )
        assert (table.notes, table.learnt) == ([], {})
        assert data.read


def test_suggested_costs_follow_the_unit_of_the_data():
    y = np.random.default_rng(0).normal(0, 2, 200)
    costs = [
        suggest(from_frame(pl.DataFrame({"y": y * unit}))).options["error_cost"] for unit in (1e-3, 1, 1e6)
    ]
    assert costs == ["10@0.002", "10@2", "10@2000000"]


def test_each_job_has_an_example_and_a_suggestion():
    assert {example.job for example in EXAMPLES} == set(SPECS)
    for example in EXAMPLES:
        options = written(example.job, example.options, {}) | dict(
            zip(["outcomes"], example.paths[1:], strict=False)
        )
        assert SPECS[example.job](**options).written
        assert example.job == "plan" or load(example.job, options, example.paths[0]).read
    table = read(EXAMPLES[0].paths[0])
    for job, spec in SPECS.items():
        found = suggest(table, job)
        assert found.job == job
        assert spec(**({"arm": "quarter"} if job == "choose" else {}) | found.options).written


def test_a_doubt_that_only_the_figures_raise_has_its_choices_too():
    rng = np.random.default_rng(0)
    uneven = totals(rng).with_columns(pl.col("n", "won") * pl.when(arm="B").then(4).otherwise(1))
    noise = pl.DataFrame(
        {"arm": ["A", "B"] * 100, "y": np.repeat([-1, 1] * 50, 2) * rng.normal(1, 0.01, 200)}
    )
    values = {"arm": "arm", "value": "y", "lift": "0.1", "horizon": "5000"}

    def choices(job, options, frame):
        try:
            return JOBS[job].run(SPECS[job](**options), from_frame(frame), None, False).choices
        except DataError as error:
            return error.choices or pytest.fail(str(error))

    for job, options, frame, settled in (
        (*TOTALS, uneven, {"split": "80%"}),
        ("stop", values, noise, {"absolute": True}),
        ("choose", values, noise, {"absolute": True}),
    ):
        assert [choice.options for choice in choices(job, options, frame)] == [settled]
        assert not choices(job, options | settled, frame)
