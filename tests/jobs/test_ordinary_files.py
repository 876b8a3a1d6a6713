"""An ordinary export is read right or asked about, and each answer leads to the right result.

Every file is generated, and is held to a clean file of the same facts.
"""

import io
import json
import shlex
import zipfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from babel.dates import format_date
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import bide

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
few = settings(max_examples=3, suppress_health_check=[*HealthCheck], phases=[Phase.generate])
seeds = st.integers(0, 10**6)
LANGUAGES = ["en", "de", "fr", "es", "pt", "it", "nl", "sv", "fi", "pl", "cs", "hr", "hu", "ru", "tr", "el"]
FIRST = date(2024, 1, 1)
TESTED = {"arm": "key", "lift": "20%", "horizon": "300"}
# By name: the call, its options, and the figure that stands for its answer.
JOBS = {
    "track": (bide.track, {"by": "key", "switch_cost": 20, "summary": True}, "held"),
    "stop": (bide.stop, TESTED | {"control": "A"}, "effect"),
    "choose": (bide.choose, TESTED, "estimate"),
}
jobs = pytest.mark.parametrize("job", JOBS)


@pytest.fixture
def answer(tmp_path):
    def of(job, content, **options):
        call, usual, figure = JOBS[job]
        path = tmp_path / "export.csv"
        path.write_text(content if isinstance(content, str) else content.write_csv(), "utf-8")
        return pytest.approx(call(path, **usual | options)[figure].to_list(), rel=1e-6)

    return of


@pytest.fixture
def question(answer):
    def of(job, content, words, **options):
        with pytest.raises(bide.DataError, match=words) as asked:
            answer(job, content, **options)
        return [options | choice.options for choice in asked.value.choices]

    return of


def same(one, other):
    return one.expected == other


def long(seed, times):
    rng = np.random.default_rng(seed)
    units = rng.poisson([50, 55], (len(times), 2)).ravel()
    return pl.DataFrame(
        {"time": [t for t in times for _ in "AB"], "key": [*"AB"] * len(times), "units": units}
    )


def wide(frame, names):
    rows = [[key, *frame.filter(key=key)["units"]] for key in "AB"]
    return "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in [["key", *names], *rows])


def days(count, step=1):
    return [FIRST + timedelta(step * k) for k in range(count)]


def months(count):
    return [date(2024 + k // 12, k % 12 + 1, 1) for k in range(count)]


# Nothing that looks like its neighbours is dropped quietly.


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("pattern", ["LLL", "LLLL", "MMM yy", "LLLL y"])
def test_months_across_the_header_in_any_language(answer, language, pattern):
    frame = long(1, months(14 if "y" in pattern else 12))
    names = [format_date(month, pattern, language) for month in frame["time"][::2]]
    assert same(answer("track", wide(frame, names)), answer("track", frame))


@jobs
@pytest.mark.parametrize("language", LANGUAGES)
def test_dates_down_a_column_in_any_language(answer, job, language):
    frame = long(2, days(30, 11))
    for pattern in ("d MMM y", "d MMMM y", "EEEE, d. MMMM y", "y MMM d"):
        written = pl.Series([format_date(day, pattern, language) for day in frame["time"]])
        assert same(answer(job, frame.with_columns(time=written)), answer(job, frame)), pattern


@pytest.mark.parametrize(
    "written", ["{0.year}年{0.month}月", "{0.year}년 {0.month}월 1일", "{0:%b %Y}*", "{0:%Y-%m} [{0:%b}]"]
)
def test_other_ways_to_head_a_month(answer, written):
    frame = long(3, months(14))
    assert same(answer("track", wide(frame, map(written.format, months(14)))), answer("track", frame))


@jobs
@pytest.mark.parametrize("form", ["W{}", "Week {}", "KW{:02}", "d_{}", "P{}", "Semana {}", "{}", "V{}"])
@few
@given(seed=seeds, count=st.integers(5, 30))
def test_numbered_headers_are_periods(answer, job, form, seed, count):
    frame = long(seed, list(range(1, count + 1)))
    assert same(answer(job, wide(frame, map(form.format, range(1, count + 1)))), answer(job, frame))


def test_months_in_chinese_are_months(answer):
    frame = long(3, months(12))
    assert same(answer("track", wide(frame, [f"{k + 1}月" for k in range(12)])), answer("track", frame))


def test_weeks_that_start_again_keep_their_order(answer):
    frame = long(4, list(range(1, 21)))
    names = [f"W{(week - 1) % 52 + 1}" for week in range(45, 65)]
    assert same(answer("track", wide(frame, names)), answer("track", frame))
    assert same(answer("track", wide(frame.reverse(), names[::-1])), answer("track", frame))


def test_numbered_things_are_no_periods(question):
    frame = long(5, list(range(8)))
    assert question("track", wide(frame, [f"store {k}" for k in range(8)]), "several columns")


@jobs
@few
@given(seed=seeds, place=st.integers(1, 11), slip=st.sampled_from(["Mrach", "Juin 24?", "2024 (est)", "x"]))
def test_a_misnamed_column_among_the_times_is_asked_about(answer, question, job, seed, place, slip):
    frame, names = long(seed, months(12)), [f"{month:%b}" for month in months(12)]
    question(job, wide(frame, [*names[:place], slip, *names[place + 1 :]]), "looks like")


def test_totals_and_changes_among_the_times_are_left_out(answer):
    frame = long(6, months(6))
    rows = [
        (key, *x[:3], sum(x[:3]) / 3, 0.02, *x[3:], sum(x))
        for key in "AB"
        for x in [frame.filter(key=key)["units"].to_list()]
    ]
    header = "key,Jan,Feb,Mar,Q1,change,Apr,May,Jun,Total\n"
    content = header + "".join(",".join(map(str, row)) + "\n" for row in rows)
    assert same(answer("track", content), answer("track", frame))


@jobs
@pytest.mark.parametrize(
    ("above", "under"),
    [
        ("#group,false,true\n#datatype,string,long\n#default,,\n", ""),
        ("Zeit,Gruppe,Menge\n", ""),
        ("", "Zeit,Gruppe,Menge\n"),
        ("Report,of,sales\n\n", "date,text,count\n"),
    ],
)
def test_the_header_is_the_row_with_the_names_asked_for(answer, job, above, under):
    frame = long(7, days(20))
    header, rows = frame.write_csv().split("\n", 1)
    assert same(answer(job, f"{above}{header}\n{under}{rows}", value="units"), answer(job, frame))


@pytest.mark.parametrize("pattern", ["%b", "%d %b"])
def test_no_year_is_invented(run, pattern):
    Path("m.csv").write_text(wide(long(8, months(12)), [f"{month:{pattern}}" for month in months(12)]))
    for flags in ("", "--json --out o.csv --report r.html"):
        assert "200" not in run(f"track m.csv --switch-cost 5 {flags}").stdout.replace("1200", "")[-220:]
    assert set(pl.read_csv("o.csv")["time"].str.contains(r"\d{4}")) == {False}
    assert "Dec" in json.loads(run("track m.csv --switch-cost 5 --json").stdout.splitlines()[0])["time"]


# A guess must be plausible.


def lines(seed):
    """A row for each sale."""
    sold = long(seed, days(28)).with_columns(pl.col("units") // 10 + 1)
    return sold, sold.select(pl.col("time", "key").repeat_by("units").explode())


@jobs
@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("Transaction", lambda n, rng: 1001 + np.arange(n) // 2),
        ("Beleg", lambda n, rng: 7 + rng.permutation(n)),
        ("artikel", lambda n, rng: rng.choice([40123, 55871, 90217], n)),
        ("Kunde", lambda n, rng: [f"{x:06}" for x in rng.integers(1, 9999, n)]),
        ("zip", lambda n, rng: rng.integers(10000, 99999, n)),
    ],
)
def test_an_id_is_no_amount(answer, question, job, name, numbers):
    sold, rows = lines(9)
    rows = rows.with_columns(pl.Series(name, numbers(len(rows), np.random.default_rng(0))))
    counting, adding = question(job, rows, "no column of amounts", sum_per="1d")
    assert same(answer(job, rows, **counting), answer(job, rows.drop(name), sum_per="1d"))
    sums = rows.group_by("time", "key").agg(pl.col(name).cast(int).sum()).sort("time", "key")
    fresh = {"cumulative": False}
    assert same(answer(job, rows, **adding, **fresh), answer(job, sums, value=name, **fresh))
    assert job != "track" or same(answer(job, rows, **counting), answer(job, sold))


@few
@given(seed=seeds, level=st.sampled_from([1, 30, 5000, 10**7]), step=st.sampled_from([1, 50]))
def test_amounts_raise_no_question(answer, seed, level, step):
    frame = long(seed, days(40)).with_columns(units=step * np.random.default_rng(seed).poisson(level, 80))
    assert same(answer("track", frame), answer("track", frame, value="units"))


@jobs
@few
@given(seed=seeds, start=st.sampled_from([0, 10**6]), reset=st.booleans())
def test_a_column_that_only_climbs_is_a_running_total(answer, question, job, seed, start, reset):
    frame, tracked = long(seed, days(40)), job == "track"
    spell = (pl.col("time") > FIRST + timedelta(25)) & (reset and tracked)
    running = frame.with_columns(pl.col("units").cum_sum().over("key", spell) + start * tracked * ~spell)
    totals, fresh = question(job, running, "running total")
    assert same(answer(job, running, **totals), answer(job, frame[2:] if tracked else frame))
    assert not same(answer(job, running, **fresh), answer(job, frame))


def test_a_running_total_is_shared_over_days_with_no_row_and_adds_up_by_period(answer):
    frame = long(1, days(71)).with_columns(units=pl.when(key="A").then(40).otherwise(70))
    running = frame.with_columns(pl.col("units").cum_sum().over("key")).filter(pl.col("time").dt.day() != 9)
    assert answer("track", running, cumulative=True) == [40, 70]
    assert answer("track", running, cumulative=True, sum_per="1w") == [280, 490]


def test_nightly_runs_on_a_running_total_must_join_up(answer, tmp_path):
    running = long(2, days(40)).with_columns(pl.col("units").cum_sum().over("key"))
    options = {"cumulative": True, "train": 10, "switch_cost": 1e-9}
    answer("track", running[:60], **options, state=tmp_path / "state")
    with pytest.raises(bide.StateError, match="last row of the run before"):
        answer("track", running[60:], **options, state=tmp_path / "state")
    assert same(
        answer("track", running[58:], **options, state=tmp_path / "state"),
        answer("track", running, **options),
    )


def test_a_population_is_no_running_total(answer):
    people = long(3, months(40)).with_columns(pl.col("units").cum_sum().over("key") + 10**5)
    assert same(answer("track", people), answer("track", people, cumulative=False))


@few
@given(seed=seeds, mean=st.sampled_from([2, 6, 80.5]), name=st.sampled_from(["units", "Menge"]))
def test_amounts_that_are_never_zero_on_days_with_gaps_may_be_a_log(answer, question, seed, mean, name):
    rng = np.random.default_rng(seed)
    sold = np.ceil(rng.exponential(mean, 240)) * np.r_[1, 1, rng.random(236) < 0.3, 1, 1]
    frame = long(seed, days(120)).drop("units").with_columns(pl.Series(name, sold))
    log = frame.filter(pl.col(name) > 0)
    none, unknown = question("track", log, "never has a 0")
    assert same(answer("track", log, **none), answer("track", frame))
    assert sum(answer("track", log, **unknown).expected) > sum(answer("track", frame).expected)


def test_a_level_that_is_read_now_and_then_is_no_log(answer):
    frame = long(4, days(120)).select("time", "key", weight=pl.col("units") / 50 + 80).sample(80, seed=1)
    assert same(answer("track", frame), answer("track", frame, blank="skip"))


# One row cannot decide the answer unseen.


@jobs
@pytest.mark.parametrize("summed", [{}, {"sum_per": "2d"}])
@few
@given(seed=seeds, row=st.integers(0, 119), years=st.sampled_from([1, 10, -1]))
def test_a_stray_date_is_a_question_that_names_its_line(answer, question, job, summed, seed, row, years):
    frame = long(seed, days(60))
    stray = frame[row].with_columns(pl.col("time").dt.offset_by(f"{years if summed else abs(years)}y"))
    typed = pl.concat([frame[:row], stray, frame[row:]])
    without, within = question(job, typed, f"line {row + 2},", **summed)
    assert same(answer(job, typed, **without), answer(job, frame, **summed))
    assert job != "track" or years < 0 or not same(answer(job, typed, **within), answer(job, frame, **summed))


@few
@given(seed=seeds, holiday=st.integers(2, 14))
def test_a_first_row_after_a_holiday_is_no_stray(answer, seed, holiday):
    assert answer("track", long(seed, [*days(90), FIRST + timedelta(89 + holiday)])).expected


@jobs
@pytest.mark.parametrize("newest_first", [False, True])
def test_a_week_with_the_wrong_year_is_a_question(question, job, newest_first):
    mondays = [date(2024, 1, 8) + timedelta(7 * k) for k in range(104)]
    weeks = pl.col("time").dt.year().alias("year"), pl.col("time").dt.week().alias("week")
    frame = long(5, mondays).select(*weeks, "key", "units")
    question(job, frame.reverse() if newest_first else frame, "a year behind")


@jobs
@pytest.mark.parametrize("label", ["Totaal", "Итого", "Suma", "Whole range", "A"])
@few
@given(seed=seeds, first=st.booleans())
def test_a_total_is_left_out_whatever_it_is_called(answer, job, label, seed, first):
    frame = long(seed, days(20))
    total = pl.DataFrame({"time": [FIRST + timedelta(20)], "key": [label], "units": [frame["units"].sum()]})
    assert same(answer(job, pl.concat([total, frame] if first else [frame, total])), answer(job, frame))


# Following a message's advice leads to the right answer.


@jobs
@pytest.mark.parametrize("mark", ["+Inf", "-inf", "Infinity", "closed", "#DIV/0!"])
def test_a_mark_that_is_offered_as_missing_is_then_missing(answer, question, job, mark):
    frame = long(6, days(30))
    marked = pl.when(pl.int_range(60).is_in([21, 40]))
    typed = frame.with_columns(units=marked.then(pl.lit(mark)).otherwise("units"))
    options = question(job, typed, "missing")[0]
    assert same(
        answer(job, typed, **options),
        answer(job, frame.with_columns(units=marked.then(None).otherwise("units"))),
    )


def test_a_figure_is_never_offered_as_missing(question):
    typed = long(7, days(30)).with_columns(
        units=pl.when(pl.int_range(60) == 9).then(pl.lit("1.2k")).otherwise("units")
    )
    assert not question("track", typed, "Write it as one")


@jobs
@pytest.mark.parametrize("unit", ["m", "Mi", "k", " bn"])
def test_one_suffix_on_every_cell_is_a_unit(answer, job, unit):
    frame = long(8, days(30))
    assert same(answer(job, frame.with_columns(pl.col("units").cast(str) + unit)), answer(job, frame))


@jobs
@pytest.mark.parametrize("name", ["*", "^.*$", "^key$"])
@pytest.mark.parametrize("column", ["time", "key", "units"])
def test_a_name_is_never_a_pattern(answer, job, name, column):
    frame = long(9, days(20))
    total = f"{FIRST + timedelta(19)},Total,{frame['units'].sum()}\n"
    content = frame.write_csv().replace(column, name, 1) + total
    option = {"time": "time", "key": "by" if job == "track" else "arm", "units": "value"}[column]
    assert same(answer(job, content, **{option: name}), answer(job, frame))


@jobs
def test_nor_is_the_name_of_a_column_that_nobody_asked_for(job):
    call, options, _ = JOBS[job]
    frame, options = long(9, days(20)), options | {"where": "units>=0"}
    assert call(frame.with_columns(pl.lit("x").alias("^x$")), **options).equals(call(frame, **options))


def test_a_negative_lead_is_quoted_as_it_was_written():
    frame = long(9, days(20)).with_columns(wait=-2)
    with pytest.raises(bide.BideError, match='has -2 under "wait"'):
        bide.track(frame, **JOBS["track"][1], value="units", lead="wait")


def test_a_very_long_cell_does_not_hide_the_delimiter(answer):
    frame = long(1, days(20))
    notes = frame.with_columns(note=pl.Series(["x" * 140_000, *[""] * 39]))
    assert same(answer("track", notes.write_csv(separator=";")), answer("track", frame))


def document():
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in ("[Content_Types].xml", "word/document.xml", "word/styles.xml"):
            archive.writestr(name, "<x/>")
    return packed.getvalue()


@pytest.mark.parametrize(
    "content", [b"%PDF-1.7\n\xe2\xe3\0", document(), b"\x89PNG\r\n", b"<!DOCTYPE html>\n<p>"]
)
def test_a_document_is_said_to_be_no_table(refusal, content):
    Path("report").write_bytes(content)
    assert "not a table" in refusal("track report --switch-cost 1")


def test_the_flags_in_a_message_work_as_typed(run, refusal):
    frame = long(2, days(40))
    pl.concat([frame, frame[-1].with_columns(time=date(2042, 2, 9))]).rename({"time": "order day"}).write_csv(
        "o.csv"
    )
    line = "track o.csv --by key --switch-cost 5"
    advice = refusal(line).split("or add ")[1].split(". If")[0]
    assert shlex.split(advice)[0] == "--where"
    assert "as of 2024-02-09" in run(f"{line} {advice}").stdout


# Near relatives of the above.


def test_a_column_that_starts_late_is_still_a_candidate(question):
    frame = long(1, days(200)).with_columns(
        sales=pl.when(pl.int_range(400) < 300).then(pl.lit("#N/A")).otherwise("units")
    )
    assert {"value": "sales"} in question("track", frame, "several columns")


def test_a_reading_that_is_named_like_a_time_is_asked_about(answer, question):
    frame = long(2, days(100)).sort("key").drop("time")
    warm = frame.with_columns(t=np.round(10 + 8 * np.sin(np.arange(200) / 9), 1))
    *_, in_order = question("track", warm, "like a reading", value="units")
    assert same(answer("track", warm, **in_order), answer("track", frame))


@pytest.mark.parametrize("form", ["{q}. Quartal {y}", "{y}T{q}", "KW {q} {y}", "Jul {q} {y} - Jul 9 {y}"])
def test_unreadable_periods_are_never_taken_backward(answer, question, form):
    frame = long(3, [form.format(y=2020 + k // 4, q=k % 4 + 1) for k in range(16)]).filter(key="A")
    question("track", frame.rename({"time": "when"}).reverse(), "runs back in time")


def test_fiscal_years_are_a_year_apart(answer):
    years = list(range(2001, 2016))
    for count in (10, 15):
        fiscal = long(4, [f"{year}-{(year + 1) % 100:02}" for year in years[:count]])
        assert same(answer("track", fiscal, lead="1y"), answer("track", long(4, years[:count]), lead="1y"))


def test_every_total_of_a_footer_is_left_out(answer):
    frame = long(5, days(1)).drop("time").with_columns(seen=5000)
    footer = "Total: Search,300,20000\nTotal: Account,900,70000\n"
    options = {"successes": "units", "trials": "seen", "horizon": 100_000}
    assert same(answer("choose", frame.write_csv() + footer, **options), answer("choose", frame, **options))


@pytest.mark.parametrize("job", ["stop", "choose"])
def test_an_experiments_running_total_with_a_reset_is_a_question(question, job):
    frame = long(6, days(30)).with_columns(seen=1000)
    running = frame.with_columns(pl.col("units", "seen").cum_sum().over("key", pl.col("time").dt.day() > 18))
    totals, _ = question(job, running, "running totals", successes="units", trials="seen")
    question(job, running, "was reset", **totals)


def test_a_meter_that_drops_out_once_adds_nothing_for_it(answer):
    frame = long(7, days(30)).with_columns(units=40)
    running = frame.with_columns(pl.col("units").cum_sum().over("key") * (pl.col("time").dt.day() != 29))
    assert answer("track", running, cumulative=True, exact=True) == [40, 40]


def test_nights_are_no_stock_outs(answer):
    frame = long(8, list(range(24 * 10 - 3))).with_columns(pl.col("units") * (pl.col("time") % 24 < 15))
    assert None not in answer("track", frame).expected


def test_full_width_digits_are_digits(answer):
    frame = long(9, days(20))
    typed = frame["units"].cast(str).str.replace_many([*"0123456789"], [chr(0xFF10 + k) for k in range(10)])
    assert same(answer("track", frame.with_columns(typed)), answer("track", frame))
