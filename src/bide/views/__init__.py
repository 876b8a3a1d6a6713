"""A result as a `Verdict`, which the terminal, the report and the page each show whole."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from bide.options.mentions import mentions
from bide.views.verdict import Verdict
from bide.views.what_if import sensitivity


def verdict_of(result: Any) -> Verdict:
    view, kind = import_module(f"bide.views.{result.name}"), type(result.spec)  # each loads its own job
    return replace(
        view.verdict(result),
        notices=[mentions(notice, kind) for notice in result.notices],
        read=mentions(result.read, kind) if result.read else "",
        picture=partial(view.picture, result),
        what_if=partial(sensitivity, result, view),
    )
