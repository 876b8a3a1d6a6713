"""The command, from its start to its exit."""

import shutil
from pathlib import Path

from benchmarks.races import inputs
from benchmarks.races.inputs import LIFT, ORDERS, SERIES, flags
from benchmarks.timing import Command, Row

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
TRACK = "track us_macro.csv --value unemp --switch-cost 2"
STOP = "stop ab.csv --arm group --control A --successes orders --trials visitors --lift 2% --horizon 1y"
OTHERS = [
    "plan --lift 2% --baseline 10% --trials 4000 --horizon 1y",
    "backtest sales.csv --by sku --switch-cost 200 --error-cost 100@10",
    "learn past_tests.csv --by test --time day --arm arm --control A --successes orders --trials visitors",
]


def example(work, line, cold=False):
    def make(_size):
        for name in ("us_macro.csv", "ab.csv", "sales.csv", "past_tests.csv"):
            shutil.copy(EXAMPLES / name, name)
        return Command(line, cold)

    return Row(work, make)


def on_csv(work, table, size, job, options, least=2):
    def make(size):
        table(size).write_csv("table.csv", float_precision=3)
        return Command(f"{job} table.csv {options}")

    return Row(work, make, size, grows=True, least=least)


ROWS = [
    example("`bide --help`", "--help"),
    example("`bide track`, 203 rows, the first run ever", TRACK, cold=True),
    example("`bide track`, 203 rows, warm", TRACK),
    example("`bide track --report`, 203 rows, warm", f"{TRACK} --report report.html"),
    example("`bide stop --lift`, one test, the first run ever", STOP, cold=True),
    example("`bide stop --lift`, one test, warm", STOP),
    *(
        example(f"`bide {line.split()[0]}`, {how}", line, cold=how != "warm")
        for line in OTHERS
        for how in ("the first run ever", "warm")
    ),
    on_csv(
        "`bide track`, a CSV of {} series of 200, lopsided costs and a ladder",
        inputs.panel,
        200,
        "track",
        f"{flags(SERIES)} --switch-cost 5 --over 1 --under 9 --step 1",
    ),
    on_csv(
        "`bide track`, a wide CSV of {} series of 200", inputs.wide, 200, "track", "--by sku --switch-cost 5"
    ),
    on_csv(
        "`bide stop`, a CSV of {} tests with 3 variants and a guard",
        lambda size: inputs.daily(size, arms=4),
        100,
        "stop",
        f"{flags(LIFT | ORDERS)} --guard refunds:+5%",
    ),
]
