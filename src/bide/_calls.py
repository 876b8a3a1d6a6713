"""The calls whose keywords come from a spec. Editors cannot follow that, so they read `_calls.pyi`."""

from importlib import import_module
from typing import Any

HOMES = dict.fromkeys(("stop", "plot_stop", "Stopper"), "stop.api") | {"track": "track.api"}
HOMES |= {name: f"{name}.job" for name in ("backtest", "choose", "learn", "plan")}


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"bide.jobs.{HOMES[name]}"), name)
