"""`bide.choose`."""

from bide._errors import ModelError
from bide.jobs.choose.job import CHOOSE
from bide.jobs.choose.spec import ChooseSpec
from bide.jobs.python import Frame, is_table, on_table, table_call


@table_call(ChooseSpec, type(None))
def choose(frame: Frame | str, spec: ChooseSpec) -> Frame:
    """Each arm's share of the traffic until the next review, from a file or a pandas, Polars, Arrow or Dask
    frame.
    """
    if not is_table(frame):
        raise ModelError(f"choose takes a frame or a file, not a {type(frame).__name__}.")
    return on_table(CHOOSE, spec, frame, False)
