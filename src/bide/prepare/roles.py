"""What a job does with a table's columns, as far as that bears on what a row means."""

from typing import NamedTuple

ROW_COUNT = "number of rows"  # a column that --sum-per makes


class Roles(NamedTuple):
    """Columns by name.

    Attributes:
        amounts: Readings, counts or successes.
        sizes: What those are out of: one for all of them, or one for each arm in turn.
        summaries: Means and variances, which do not add up, and where a blank is never zero.
        arm: Which arm each row is in.
        units: Whether a row may be one user, rather than one period.
        events: Whether each row is an event, so that times may repeat and gaps mean that none came.
        others: Columns that say more about a row, and so do not tell series apart.
        ahead: Columns that are known ahead. Rows after the last amount then say what is planned.
        averages: The amounts that are given for one unit of their size, and not as totals.
    """

    amounts: tuple[str, ...] = ()
    sizes: tuple[str, ...] = ()
    summaries: tuple[str, ...] = ()
    arm: str | None = None
    units: bool = False
    events: bool = False
    others: tuple[str, ...] = ()
    averages: tuple[str, ...] = ()
    ahead: tuple[str, ...] = ()

    @property
    def named(self) -> list[str]:
        return [*self.amounts, *self.sizes, *self.summaries, *self.others, *([self.arm] if self.arm else [])]

    def size_of(self, place: int) -> str | None:
        """The size that goes with the amount at this place."""
        return self.sizes[place % len(self.sizes)] if self.sizes else None
