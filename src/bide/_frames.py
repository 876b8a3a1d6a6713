"""Results as Polars frames."""

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import polars as pl


def frame_of(result: Any, *names: str) -> "pl.DataFrame":
    """Those of a result's fields that it has. One with several columns gives `name_0`, `name_1` and so on."""
    import polars as pl

    columns: dict[str, Any] = {}
    for name in names:
        if np.ndim(x := getattr(result, name)) > 1:
            columns |= {f"{name}_{j}": column for j, column in enumerate(np.asarray(x).T)}
        elif x is not None:
            columns[name] = np.atleast_1d(x)
    return pl.DataFrame(columns, nan_to_null=True)


class Figures(SimpleNamespace):
    """The fields of `--json`, by name."""

    def to_frame(self) -> "pl.DataFrame":
        """As one row."""
        import polars as pl

        return pl.DataFrame([vars(self)])
