"""Track, backtest, stop and plan: a table in, a result out, with groups and saved state."""

from importlib import import_module
from typing import Any


def job_named(name: str) -> Any:
    """Only that job is imported, since each brings its own mathematics."""
    return getattr(import_module(f"bide.jobs.{name}.job"), name.upper())
