"""The `band` job: costs to a band and a test size, and a test size back to a cost."""

from bide.jobs.band.spec import EDGE_OPTIONS, BandSpec
from bide.revising.bands.band import Band
from bide.revising.bands.ztest import critical_value, implied_switch_cost, size_of


def band_figures(spec: BandSpec) -> dict[str, float]:
    if spec.variance is not None and spec.asked(*EDGE_OPTIONS):
        from bide.jobs.band.edges import edge_figures

        return edge_figures(spec, spec.variance)
    if spec.variance is not None:
        band, limit = (
            Band(spec.variance, spec.switch_cost, spec.error_cost.gamma, D) for D in (spec.step, 0)
        )
        names = ("switch_cost", "half_width", "cost_rate", "switch_rate", "step")
        return {name: getattr(band, name) for name in names} | {"asymptotic_half_width": limit.half_width}
    Gamma = spec.error_cost.gamma * spec.noise_var
    cost = spec.switch_cost if spec.size is None else implied_switch_cost(spec.size, Gamma)
    exact, limit_value = critical_value(cost, Gamma), critical_value(cost, Gamma, exact=False)
    figures = {"switch_cost": cost, "critical_value": exact, "size": size_of(exact)}
    if spec.size is None:
        figures |= {"asymptotic_critical_value": limit_value, "asymptotic_size": size_of(limit_value)}
    else:
        figures["asymptotic_switch_cost"] = implied_switch_cost(spec.size, Gamma, exact=False)
    return {name: float(value) for name, value in figures.items()}
