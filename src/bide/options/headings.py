"""The headings under which --help and the page list a job's options."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Group:
    """Options that belong together. The page folds away those that are not `common`."""

    title: str
    common: bool = False


COSTS = Group("Costs", common=True)
STAKES = Group("What is at stake", common=True)
TRAFFIC = Group("Traffic", common=True)
COLUMNS = Group("Columns", common=True)
TYPES = Group("Two types, with no control")
OTHER_COSTS = Group("Other costs and limits")
TIMING = Group("Timing")
OUTCOMES = Group("Other layouts and outcomes")
MODEL = Group("The model")
READING = Group("Reading the file")
SCHEDULED = Group("Scheduled runs")

IN_ORDER = (COSTS, STAKES, TRAFFIC, COLUMNS, TYPES, OTHER_COSTS, TIMING, OUTCOMES, MODEL, READING, SCHEDULED)
