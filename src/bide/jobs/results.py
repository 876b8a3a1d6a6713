"""What every job does with its results."""

from typing import Any, Protocol

import polars as pl

from bide.jobs.groups import Groups
from bide.jobs.state.saved import SavedState
from bide.tables import Table

BLOCK_ROWS = 200_000  # bounds the memory in use, whatever the table's size
_NAMED = 5


class Result(Protocol):
    """What a job returns."""

    @property
    def summary(self) -> pl.DataFrame:
        """One row a group."""

    @property
    def notices(self) -> list[str]:
        """What the user should know besides."""

    @property
    def read(self) -> str:
        """One line on what was read."""

    @property
    def kept(self) -> Any:
        """Which of the input's rows `rows` answers one for one, as an index; or None if it does not."""

    def rows(self) -> pl.DataFrame:
        """The detail that --out writes."""


class Job(Protocol):
    """A recipe that commands, frames and clusters all run alike."""

    @property
    def name(self) -> str: ...

    @property
    def by(self) -> tuple[str, ...]: ...

    def settings(self) -> dict[str, Any]:
        """What saved state depends on."""

    def run(self, table: Table, saved: SavedState | None = None, rows: bool = False) -> Result:
        """`rows` says that the detail will be wanted."""

    def pinned(self, table: Table) -> "Job":
        """This job with the columns that it would guess filled in, for running on parts of a table."""


def beside(theirs: pl.DataFrame, ours: pl.DataFrame) -> pl.DataFrame:
    """The user's columns and then ours. Ours keep their names; one of theirs that clashes gets "input_"."""
    renamed = theirs.rename({name: f"input_{name}" for name in theirs.columns if name in ours.columns})
    return pl.DataFrame([*renamed, *ours])


def failure_notices(groups: Groups, problems: pl.Series, unnamed: str) -> list[str]:
    """Why the first few groups without an answer have none. `unnamed` stands for a group without keys."""
    failed = problems.is_not_null().arg_true()
    notices = [
        f"No answer for {groups.name(i) or unnamed}: {problems[i].rstrip('.')}." for i in failed[:_NAMED]
    ]
    if len(failed) > _NAMED:
        notices.append(f'No answer for {len(failed) - _NAMED:,} more groups: see "problem" in --json.')
    return notices
