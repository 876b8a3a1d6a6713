"""A table reads the same whatever it is kept in."""

import bz2
import contextlib
import datetime
import gzip
import io
import json
import lzma
import random
import uuid
import zipfile

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import feather, parquet

from bide import DataError
from bide.engine.cluster import _from_parts
from bide.tables import Reading, packed, read
from bide.tables.parquet import parts_of


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


PACKINGS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda data: zipped(
        {"d/": "", "d/t": data, "__MACOSX/d/._t": "x", ".DS_Store": "x", "README": "x"}
    ),
}
KINDS = {
    "csv": lambda frame: frame.write_csv().encode(),
    "array": lambda frame: frame.write_json().encode(),
    "indented array": lambda frame: json.dumps(frame.to_dicts(), indent=2).encode("utf-16"),
    "feather": lambda frame: written(lambda file: feather.write_feather(frame.to_arrow(), file)),
    "stream": lambda frame: written(frame.write_ipc_stream),
    "parquet": lambda frame: written(frame.write_parquet),
}
FRAME = pl.DataFrame({"store": ["007", "Köln"] * 20, "sales": [i / 4 for i in range(40)]})


@pytest.fixture
def load(tmp_path):
    def load(data, **flags):
        (tmp_path / "file").write_bytes(data)
        return read(tmp_path / "file", Reading(**flags))

    return load


def put(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pa.table(columns), path)


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.sampled_from(["007", "Köln", "東京"]), st.floats(0, 1e9)), min_size=2, max_size=9),
    st.sampled_from(list(KINDS)),
    st.sampled_from([bytes, *PACKINGS.values()]),
)
def test_every_container_gives_the_same_table(load, rows, kind, pack):
    table = load(pack(KINDS[kind](pl.DataFrame(rows, ["store", "sales"], orient="row"))))
    assert list(zip(table.text("store"), table.numbers("sales"), strict=True)) == rows


def test_an_array_may_be_one_long_line(load):
    assert len(load(json.dumps([{"note": "x" * 100, "sales": 1}] * 30_000).encode())) == 30_000


@pytest.mark.parametrize("packing", PACKINGS)
def test_every_packing_has_the_same_limit(load, monkeypatch, packing):
    monkeypatch.setattr(packed, "MOST_UNPACKED", 1000)
    with pytest.raises(DataError, match="unpacks to over"):
        load(PACKINGS[packing](b"1\n" * 501))


def test_a_zip_of_several_tables_is_a_question(load):
    data = zipped({"a.csv": "x\n1\n2\n", "d/b.csv": "x\n3\n4\n"})
    with pytest.raises(DataError, match=r'"a.csv", "d/b.csv".*--sheet'):
        load(data)
    assert list(load(data, sheet="b.csv").numbers("x")) == [3, 4]


@pytest.mark.parametrize("form", [*PACKINGS, "array", "feather", "parquet"])
def test_a_file_cut_short_gives_one_message(load, capfd, form):
    whole = KINDS[form](FRAME) if form in KINDS else PACKINGS[form](KINDS["csv"](FRAME))
    for end in random.Random(1).sample(range(12, len(whole) - 1), 10):
        with pytest.raises(DataError, match="damaged or cut short"):
            load(whole[:end])
    assert capfd.readouterr().err == ""


def test_a_spoilt_byte_never_shows_a_panic(load, capfd):
    whole = KINDS["parquet"](FRAME)
    for at in range(4, len(whole), 7):
        with contextlib.suppress(DataError):
            table = load(whole[:at] + b"\0" + whole[at + 1 :])
            list(map(table.cells, table.names))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("rows", [2, 300])
@pytest.mark.parametrize(
    ("encoding", "key"),
    [("cp1251", key) for key in ("Москва", "Київ", "Санкт-Петербург")]
    + [("cp1252", key) for key in ("café", "Zürich", "Ísafjörður", "Conceição", "€", "m²", "Øst")],
)
def test_keys_keep_their_letters(load, encoding, key, rows):
    text = "date,store,sales\n" + f"2024-01-01,{key},10.5\n" * rows
    assert load(text.encode(encoding)).text("store")[0] == key


def test_a_folder_reads_as_its_writer_meant_here_and_on_dask(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    top = tmp_path / "above=1" / "_data"
    put(top / "id=007" / "part.10.parquet", x=[3.5], added=["new"])
    put(top / "id=007" / "part.2.parquet", x=[1, 2])
    put(top / "id=__HIVE_DEFAULT_PARTITION__" / "0.parq", x=[4])
    put(top / "id=a%2Fb" / "000000_0", x=[5])
    for name in ("_temporary/0.parquet", "id=007/.part.2.parquet", "_metadata"):
        put(top / name, x=[99])
    (top / "id=007" / "circle").symlink_to(top / "id=007")
    right = {
        "x": [1, 2, 3.5, 4, 5],
        "id": ["007", "007", "007", None, "a/b"],
        "added": [None, None, "new", None, None],
    }
    table = read(top)
    assert {name: table.cells(name).to_list() for name in table.names} == right
    there = _from_parts(dd, "data", parts_of(top)).compute(scheduler="sync")
    assert pl.from_pandas(there).to_dict(as_series=False) == right


def test_a_folder_of_one_file_has_its_keys(tmp_path):
    put(tmp_path / "id=01" / "a.parquet", x=[1, 2])
    assert read(tmp_path).text("id").to_list() == ["01", "01"]
    assert read(tmp_path / "id=01" / "a.parquet").names == ["x"]


def test_uuid_keys_tell_groups_apart(tmp_path):
    put(
        tmp_path / "a.parquet",
        id=pa.array([uuid.UUID(int=i).bytes for i in (1, 2, 1)], pa.uuid()),
        x=[1, 2, 3],
    )
    assert read(tmp_path).text("id").n_unique() == 2


@pytest.mark.parametrize(
    ("index", "name", "first"),
    [
        (pd.date_range("2024-01-01", periods=3)[::-1], "time", datetime.datetime(2024, 1, 3)),
        (pd.RangeIndex(2024, 2021, -1, name="year"), "year", 2024),
        (pd.date_range("2024-01-01", periods=3, tz="+09:30"), "time", "2024-01-01 00:00:00+09:30"),
        (pd.date_range("2024-01-01", periods=3, tz="-03:30"), "time", "2024-01-01 00:00:00-03:30"),
    ],
)
def test_a_stored_pandas_index_is_a_column(load, index, name, first):
    assert load(pd.DataFrame({"x": [1, 2, 3]}, index).to_parquet()).cells(name)[0] == first


def test_row_numbers_are_no_column(load):
    assert load(pd.DataFrame({"x": [1, 2, 3]}, [7, 1, 3]).to_parquet()).names == ["x"]


@pytest.mark.parametrize("start", ["1961-03-08", "2024-03-08"])
@pytest.mark.parametrize("unit", ["h", "D", "W", "M", "Q", "Y"])
def test_pandas_periods_are_the_times_they_start(load, start, unit):
    index = pd.period_range(start, periods=3, freq=unit)
    table = load(pd.DataFrame({"x": [1, 2, 3]}, index).to_parquet())
    assert table.cells("time").to_list() == list(index.to_timestamp())


@pytest.mark.parametrize("kind", [pd.Index, pd.CategoricalIndex])
def test_dates_stored_as_text_are_kept(load, kind):
    frame = pd.DataFrame({"x": [3, 2, 1]}, kind(["2024-01-03", "2024-01-02", "2024-01-01"]))
    assert load(frame.to_parquet()).head("index", 2).to_list() == ["2024-01-03", "2024-01-02"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([gzip.compress, bz2.compress, lzma.compress]),
    st.lists(st.tuples(st.integers(1, 50_000), st.sampled_from([0, 4, 70_000])), min_size=2, max_size=3),
    st.integers(0, 30),
)
def test_every_stream_is_read_or_the_damage_is_reported(load, pack, sizes, at):
    streams = [
        pack(b"x\n" * (i == 0) + b"7\n" * rows) + bytes(padding) for i, (rows, padding) in enumerate(sizes)
    ]
    total = sum(rows for rows, _ in sizes)
    assert len(load(b"".join(streams))) == total
    last = bytearray(streams.pop())
    last[at % len(last)] ^= 0x55
    with contextlib.suppress(DataError):  # some bytes, such as gzip's date, mean nothing
        assert len(load(b"".join([*streams, last]))) == total


def test_a_slice_of_a_pandas_table_is_given_no_years(load):
    table = pa.Table.from_pandas(pd.DataFrame({"x": range(10)}, pd.RangeIndex(2000, 2010, name="year")))
    assert load(written(lambda file: parquet.write_table(table.slice(4), file))).names == ["x"]


def test_a_column_may_start_with_underscores(load):
    assert load(pd.DataFrame({"__time": [1, 2], "x": [3, 4]}, [7, 1]).to_parquet()).names == ["__time", "x"]
