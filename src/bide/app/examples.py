"""A worked example for each job, for someone who has no file to hand."""

from pathlib import Path
from typing import Any, NamedTuple

# A wheel has the checkout's examples copied into it. An editable install reads them where they are.
_PACKED = Path(__file__).with_name("example_files")
_FOLDER = _PACKED if _PACKED.is_dir() else Path(__file__).parents[3] / "examples"
_SIMULATED = "Simulated data."


class Example(NamedTuple):
    """`paths` are its file and any outcomes. `credit` says where the data is from."""

    title: str
    paths: list[Path]
    job: str
    options: dict[str, Any]
    credit: str


EXAMPLES = (
    Example(
        "When to revise a forecast of US unemployment",
        [_FOLDER / "us_macro.csv"],
        "track",
        {"value": "unemp", "switch_cost": "2", "error_cost": "1@0.5", "current": "8"},
        "US Bureau of Labor Statistics, by way of FRED and statsmodels; public domain.",
    ),
    Example(
        "Which products' forecasts to revise (simulated)",
        [_FOLDER / "sales.csv"],
        "track",
        {"by": ["sku"], "value": "units", "switch_cost": "1000", "error_cost": "100@10"},
        _SIMULATED,
    ),
    Example(
        "Whether bide would have beaten simple rules on the Nile's flow",
        [_FOLDER / "nile.csv"],
        "backtest",
        {"value": "volume", "switch_cost": "50", "error_cost": "10@100"},
        "Cobb (1978), by way of statsmodels; public domain.",
    ),
    Example(
        "Whether to end an A/B test (simulated)",
        [_FOLDER / "ab.csv"],
        "stop",
        {
            "arm": "group",
            "control": "A",
            "successes": "orders",
            "trials": "visitors",
            "lift": "2%",
            "horizon": "1y",
            "worth": "30",
        },
        _SIMULATED,
    ),
    Example(
        "A test's scorecard, from its users and their orders (simulated)",
        [_FOLDER / "users.csv", _FOLDER / "orders.csv"],
        "stop",
        {
            "arm": "arm",
            "control": "A",
            "unit": "user_id",
            "window": "7d",
            "value": "amount",
            "lift": "5%",
            "horizon": "1y",
            "guard": ["refunds\t/orders:+10%", "pages:=%"],
        },
        _SIMULATED,
    ),
    Example(
        "Which of five headlines to show next (simulated)",
        [_FOLDER / "ads.csv"],
        "choose",
        {
            "arm": "headline",
            "successes": "clicks",
            "trials": "impressions",
            "lift": "25%",
            "horizon": "100000",
            "review": "2000",
        },
        _SIMULATED,
    ),
    Example(
        "How long an A/B test will take",
        [],
        "plan",
        {"lift": "2%", "baseline": "10%", "trials": "4000", "horizon": "1y", "worth": "30"},
        "Made-up figures.",
    ),
)
