"""Consoles, descriptors, full disks and other people's settings lose nothing and crash nothing."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/stdout and /dev/full")
LEVEL = "--switch-cost 5 --process-var 1 --noise-var 1"


def shell(line, **environment):
    command = line.replace("bide ", f"{sys.executable} -m bide ")
    return subprocess.run(command, shell=True, capture_output=True, env=os.environ | environment)


def errors(done):
    return [line for line in done.stderr.decode().splitlines() if not line.startswith("Compiling")]


def test_any_key_on_any_console(run):
    Path("k.csv").write_text("shop,t,x\n서울,1,5\n서울,2,6\n東京,1,7\n東京,2,8\n", "utf-8")
    line = f"bide track k.csv --by shop {LEVEL}"
    rows = shell(f"{line} --json", PYTHONIOENCODING="cp1252").stdout.decode().splitlines()
    assert [json.loads(row)["shop"] for row in rows] == ["東京", "서울"]
    assert b"\\u6771" in shell(line, PYTHONIOENCODING="cp1252").stdout


@pytest.mark.parametrize("redirect", ["/dev/stdout >> log", "/dev/fd/5 5>> log"])
def test_an_output_to_a_descriptor_keeps_the_log(run, redirect):
    Path("log").write_text("yesterday\n")
    assert shell(f"bide track nile.csv {LEVEL} --out {redirect}").returncode == 0
    lines = Path("log").read_text().splitlines()
    assert (lines[0], lines[1][:11], lines[101][:5]) == ("yesterday", "year,volume", "1970,")


@pytest.mark.parametrize("target", ["--json > /dev/full", "--out /dev/full"])
def test_a_full_device_gives_one_message(run, target):
    done = shell(f"bide track nile.csv {LEVEL} {target}")
    (message,) = errors(done)
    assert (done.returncode, "No space left" in message) == (2, True)


@pytest.mark.parametrize("output", ["--out o.csv", "--out o.parquet", "--state o.parquet", "--state o.json"])
def test_a_write_that_fails_midway_leaves_nothing(run, output):
    before = set(os.listdir())
    done = shell(f"ulimit -f 1; bide track sales.csv --by sku {LEVEL} {output}")
    (message,) = errors(done)
    assert not done.stdout
    assert (done.returncode, message, set(os.listdir())) == (
        2,
        f"Error: Could not write {output.split()[1]}: File too large.",
        before,
    )


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("ending", ["--json > /dev/full", ">&-", "--json | head -c 1", "--changes /dev/full"])
def test_state_moves_on_only_once_every_output_is_delivered(run, ending, unbuffered):
    rows = (
        f"{shop},{t},{100 * (t > 2)}\n" for t in range(1, 7) for shop in range(1000)
    )  # more than a pipe holds
    Path("k.csv").write_text("shop,t,x\n" + "".join(rows))
    line = f"track k.csv --by shop {LEVEL} --no-pool --state s.json"
    run(f"{line} --where t<3")
    before = Path("s.json").read_bytes()
    assert b"Traceback" not in shell(f"bide {line} {ending}", PYTHONUNBUFFERED=unbuffered).stderr
    assert Path("s.json").read_bytes() == before
    assert run(f"{line} --json").stdout.count('"revise"') == 1000


def test_a_read_only_state_folder_is_named(run, unprivileged):
    Path("kept").mkdir(0o555)
    done = shell(f"{' '.join(unprivileged)} bide track nile.csv {LEVEL} --state kept/s.json")
    assert (done.returncode, errors(done)) == (2, ["Error: Could not write kept/s.json: Permission denied."])


def test_long_names_that_start_alike_do_not_wait_for_each_other(run):
    run(f"track nile.csv {LEVEL} --state {'x' * 60}.json --out {'x' * 60}.csv")
    assert len(list(Path().glob("xx*"))) == 2


def test_what_a_killed_run_left_is_cleared(run):
    left, other = Path(".o[1].csv.0123abcd.tmp"), Path(".other.csv.0123abcd.tmp")
    left.touch()
    other.touch()
    run(f"track nile.csv {LEVEL} --out o[1].csv")
    assert list(Path().glob(".*")) == [other]


def test_a_matplotlibrc_changes_nothing_in_a_report(run):
    line = f"bide track sales.csv --by sku {LEVEL} --report r.html"
    shell(line)
    plain = Path("r.html").read_text()
    settings = "text.usetex: True", "svg.image_inline: False", "figure.facecolor: black", "timezone: Nowhere"
    Path("matplotlibrc").write_text("\n".join([*settings, "backend: module://absent", "figure.dpi: 3"]))
    assert shell(line).returncode == 0
    assert Path("r.html").read_text() == plain
