"""Any numbers, such as spend. Their noise is normal, and counted in units of its own variance."""

from bide._jit import step
from bide.processes.laws import Brownian
from bide.stopping.experiment.measures.measure import Measure


@step
def _variance(mean: float) -> float:
    return 1.0


@step
def _pooled_variance(size: float, total: float, squares: float) -> float:
    return 1.0


@step
def _misfit(total: float, size: float, mean: float) -> float:
    return (total - size * mean) ** 2 / size


VALUES = Measure(
    "values", "value", Brownian, "within-period", _variance, _pooled_variance, _misfit, free_noise=True
)
