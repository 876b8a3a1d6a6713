"""The jobs and helpers that the tests of saved state share."""

from pathlib import Path

from bide.engine.state.file import load

FIXTURES = Path(__file__).parent / "fixtures"
ORDERS = FIXTURES / "simulated_orders.csv"
MACRO = "track {} --time year,quarter --train 60"
# Each job has a version 1 fixture, which the release wrote from the first 70% of the job's file.
JOBS = {
    "auto": ("sales.csv", "track {} --by sku --switch-cost 400 --train 60"),
    "level": ("nile.csv", "track {} --switch-cost 50000 --model level --train 30"),
    "rate": ("shop.csv", "track {} --successes orders --trials visitors --switch-cost 1e-4"),
    "two-types": ("pnl.csv", "stop {} --good 1 --bad -1 --safe 0 --horizon 50"),
    "control": ("ab.csv", "stop {} --arm group --successes orders --trials visitors --lift 2% --horizon 1y"),
    "waiting": ("nile.csv", "track {} --switch-cost 50000 --model level --train 80"),
    "warming": ("shop.csv", "track {} --value orders --switch-cost 5"),
    "season": ("us_macro.csv", f"{MACRO} --value unemp --switch-cost 1 --season 4,10 --no-trend"),
    "log": (
        "us_macro.csv",
        f"{MACRO} --value cpi --switch-cost 100 --error-cost 2@0.5 --period 1y --log --trend",
    ),
    "given": (
        "nile.csv",
        "track {} --time none --value volume --switch-cost 50000 --noise-var 15099 --process-var 1469",
    ),
    "budget": ("sales.csv", "track {} --by sku --model level --revisions 6/y --train 60"),
    "events": (ORDERS, "stop {} --events at --value amount --good 60/d --bad 30/d --safe 45/d --horizon 1y"),
    "counts": (
        "shop.csv",
        "stop {} --counts orders --exposure visitors --good 0.12 --bad 0.08 --safe 0.1 --horizon 180d "
        "--prior 40% --review 1w",
    ),
    "values": (
        ORDERS,
        "stop {} --arm arm --control A --value amount --lift 2 --absolute --lower-is-better --horizon 1y",
    ),
    "changing": ("pnl.csv", "stop {} --good 1 --bad -1 --safe 0 --sigma 2 --horizon 50 --may-change 1%"),
    "cumulative": (
        FIXTURES / "simulated_totals.csv",
        "stop {} --arm arm --successes orders --trials visitors --cumulative --lift 5% --horizon 1y "
        "--may-change 50%/y --split 50%",
    ),
}
NILE = "track nile.csv --switch-cost 50000 --train 30 --state s.json"
# These depend on what earlier runs published, and one long run had no run before it.
IN_FORCE = ("decision", "previous", "basis", "saving", "critical_value", "test_size")
IN_FORCE += ("held", "half_width", "revisions", "rows_since_revision")


def write_rows(source, first, stop, name="part.csv"):
    """Rows from one share of a file to another, cut so that a day's two arms stay together."""
    header, *lines = Path(source).read_text().splitlines(keepends=True)
    Path(name).write_text(
        header + "".join(lines[2 * int(first * len(lines) / 2) : 2 * int(stop * len(lines) / 2)])
    )


def bits(fields):
    return {
        name: array.tolist() if array.dtype == object else (array.dtype, array.shape, array.tobytes())
        for name, array in fields.items()
    }


def everything(path):
    content = load(Path(path))
    return content.settings, content.reading, content.keys.rows(), bits(content.history), bits(content.state)
