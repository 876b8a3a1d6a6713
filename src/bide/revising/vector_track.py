"""Decisions on a vector, and the tests that they amount to."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from bide._checks import Floats
from bide._fields import Fields
from bide._frames import frame_of
from bide._jit import record
from bide.revising.bands.ellipsoid import Ellipsoid

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes


class EllipsoidTest(NamedTuple):
    """The test that a decision amounts to.

    The statistic is e'We, with e the band's centre less the value in force.

    Attributes:
        critical_value: Always 1.
        size: The chance of a revision, were the value in force the true state. NaN where the band is not
            about the estimate, as when F is not 0.
        matrix: W. The values v with (v - centre)'W(v - centre) <= 1 are the confidence ellipsoid.
    """

    statistic: Any
    critical_value: float
    size: Any
    matrix: Floats


@dataclass(frozen=True, eq=False, repr=False)
class VectorTrack:
    """Decisions on a vector: one row a reading, one column a state. NaN until every state has been seen.

    Attributes:
        estimate: The filter's, of the state at this row.
        half_width: How far each value may stray from the `centre` by itself.
        revised: One a row.
        distance: Of the value that was in force from the `centre`; the band's edge is at 1.
        forecast: Of the state one period on.
        target: What a revision would publish: the mean forecast over the best time to hold it.
        centre: Of the band: the mean forecast over the hold that best suits the value that was in force.
            Where F is 0, these three are the estimate.
        previous: The value that was in force.
    """

    estimate: Floats
    half_width: Floats
    held: Floats
    revised: Any
    distance: Any
    cov: Floats
    band: Ellipsoid
    forecast: Floats
    target: Floats
    centre: Floats
    previous: Floats

    @classmethod
    def of(cls, columns: Fields) -> Self:
        """The reverse of `fields`."""
        own = {field.name: columns[field.name] for field in fields(cls) if field.name != "band"}
        return cls(**own, band=Ellipsoid._make(columns[name] for name in Ellipsoid._fields))

    def fields(self) -> Fields:
        """With those of the band in its place."""
        return {name: x for name, x in vars(self).items() if name != "band"} | self.band._asdict()

    @property
    def standard_error(self) -> Floats:
        """Of each state's estimate."""
        return np.where(np.isnan(self.estimate), np.nan, np.sqrt(np.diagonal(self.cov, 0, -2, -1)))

    @property
    def test(self) -> EllipsoidTest:
        """Each decision as a test."""
        with np.errstate(divide="ignore", invalid="ignore"):
            whiten = self.band.axes / self.band.radii[..., None, :]
            form = whiten.mT @ self.cov @ whiten
            weights, W = np.linalg.eigvalsh(np.nan_to_num(form, posinf=0, neginf=0)), whiten @ whiten.mT
        tests = np.isfinite(form).all(axis=(-2, -1)) & (self.centre == self.estimate).all(axis=-1)
        size = np.where(tests, _chance_outside(weights), np.nan)
        return EllipsoidTest(self.distance**2, 1.0, size[()], W)

    def to_frame(self) -> "pl.DataFrame":
        """With a column for each state, as in `held_0`."""
        return frame_of(self, "estimate", "standard_error", "target", "held", "distance", "revised")

    def plot(self, ax: "Axes | None" = None, column: int = 0) -> "Axes":
        """Draw one state's estimate, its value in force and the revisions."""
        from bide.drawing.revising import draw_held, held_chart

        unread = np.full(len(self.held), np.nan)
        return draw_held(held_chart(None, unread, self, ("row", f"state {column}"), column), ax)

    def __repr__(self) -> str:
        return f"VectorTrack(held={np.atleast_2d(self.held)[-1]}, revisions={np.sum(self.revised)})"


def row_type(n: int) -> np.dtype[np.void]:
    """A record of one row's numbers, and its band's, for n states."""
    vectors = ("estimate", "half_width", "held", "forecast", "target", "centre", "previous", "radii", "s")
    return record("distance", "tau", **dict.fromkeys(vectors, n), cov=(n, n), axes=(n, n))


class Snapshot(VectorTrack):
    """One row of a stream, as the bytes of a `row_type`. A field is made when it is first read."""

    def __getattr__(self, name: str) -> Any:
        if name not in VectorTrack.__dataclass_fields__:
            raise AttributeError(f"'VectorTrack' object has no attribute {name!r}")
        if name == "band":
            value: Any = Ellipsoid._make(map(self._read, Ellipsoid._fields))
        else:
            value = self.distance > 1 if name == "revised" else self._read(name)
        self.__dict__[name] = value
        return value

    def _read(self, name: str) -> Any:
        layout, row = self._taken
        return np.frombuffer(row, layout)[name].copy()[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return VectorTrack, tuple(getattr(self, field.name) for field in fields(self))


def _chance_outside(weights: Floats) -> Floats:
    """P(Sum w_i Z_i^2 > 1), by Talbot's inversion of its Laplace transform."""
    nodes = 32
    theta = (np.arange(nodes // 2) + 0.5) * (2 * np.pi / nodes)
    cot = 1 / np.tan(0.6407 * theta)
    z = nodes * (0.5017 * theta * cot - 0.6122 + 0.2645j * theta)
    dz = nodes * (0.5017 * (cot - 0.6407 * theta * (1 + cot**2)) + 0.2645j)
    total = np.zeros(weights.shape[:-1])
    for point, slope in zip(z, dz, strict=True):
        transform = np.exp(-0.5 * np.log1p(2 * np.maximum(weights, 0) * point).sum(axis=-1))
        total += (np.exp(point) * (1 - transform) / point * slope).imag
    return np.clip(total * 2 / nodes, 0, 1)
