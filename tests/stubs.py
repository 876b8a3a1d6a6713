"""Writes src/bide/_calls.pyi from the options' declarations: `make stubs`."""

import inspect
import re
import textwrap
from pathlib import Path

import bide
from bide._calls import HOMES

STUB = Path(bide.__file__).with_name("_calls.pyi")
HEAD = """# Written by `make stubs` from the options' declarations. Do not edit.
# mypy: disable-error-code="overload-overlap"
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, SupportsFloat, overload

import polars as pl
from matplotlib.axes import Axes

from .jobs.backtest.scoring import Backtest
from .jobs.plan.job import ExperimentPlan
from .jobs.python import Frame
from .jobs.stop import api
from .jobs.track.api import Track
"""
# The type of a call's data, and what it then returns.
TABLES = [("str | os.PathLike[str]", "pl.DataFrame"), ("Frame", "Frame")]
FORMS = {
    "track": [*TABLES, ("object", "Track")],
    "backtest": [*TABLES, ("object", "Backtest")],
    "plot_stop": [("Any", "Axes")],
    "plan": [(None, "ExperimentPlan")],
    "__init__": [(None, "None")],
}


def definitions(call):
    first, *rest = (signature := inspect.signature(call)).parameters.values()
    for data, returns in (forms := FORMS.get(call.__name__, TABLES)):
        own = signature.replace(parameters=[first.replace(annotation=data or first.annotation), *rest])
        text = str(own.replace(return_annotation=returns))
        text = re.sub(
            r"\b(typing|collections\.abc|datetime)\.", "", re.sub(r"(: |-> )'([^']*)'", r"\1\2", text)
        )
        text = re.sub(r", (?=\*|\w+:)", ",\n    ", text).replace("(", "(\n    ", 1).replace(") ->", ",\n) ->")
        words = textwrap.indent(f'"""{inspect.getdoc(call)}\n"""', "    ")
        words = words if data == forms[0][0] else "    ..."
        yield "@overload\n" * (len(forms) > 1) + f"def {call.__name__}{text}:\n{words}\n"


def stub():
    parts = [part for name in sorted(HOMES.keys() - {"Stopper"}) for part in definitions(getattr(bide, name))]
    method = textwrap.indent(next(definitions(bide.Stopper.__init__)), "    ")
    return "\n".join([HEAD, *parts, f"class Stopper(api.Stopper):\n{method}"])


if __name__ == "__main__":
    STUB.write_text(stub(), "utf-8")
