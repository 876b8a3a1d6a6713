"""The `band` job: costs to a band and a test size, and a test size back to a cost."""

from bide._checks import positive
from bide._errors import ModelError
from bide.jobs.track.spec import parse_error_cost
from bide.revising.bands.band import Band
from bide.revising.bands.ztest import critical_value, implied_switch_cost, size_of
from bide.tables.quantities import parse_number


def band_figures(
    switch_cost: str | None,
    size: str | None,
    error_cost: str | None,
    variance: str | None,
    step: str | None,
    noise_var: str | None,
) -> dict[str, float]:
    if (switch_cost is None) == (size is None):
        raise ModelError("Give either --switch-cost, or the test size that you use: --size 5%.")
    Gamma = positive("The error cost", parse_error_cost(error_cost or "1"))
    if variance is not None:
        if switch_cost is None or noise_var is not None:
            raise ModelError("--variance goes with --switch-cost. --size and --noise-var are for a constant.")
        Sigma, cost = (
            positive("--variance", parse_number(variance)),
            positive("--switch-cost", parse_number(switch_cost)),
        )
        band, limit = (Band(Sigma, cost, Gamma, D) for D in (parse_number(step or 1), 0))
        figures = {
            name: getattr(band, name)
            for name in ("switch_cost", "half_width", "cost_rate", "switch_rate", "step")
        }
        return figures | {"asymptotic_half_width": limit.half_width}
    if step is not None:
        raise ModelError("--step goes with --variance.")
    Gamma *= positive("--noise-var", parse_number(noise_var or 1))
    cost = implied_switch_cost(parse_number(size), Gamma) if size else parse_number(switch_cost or "")
    exact, limit_value = critical_value(cost, Gamma), critical_value(cost, Gamma, exact=False)
    figures = {"switch_cost": cost, "critical_value": exact, "size": size_of(exact)}
    if size:
        figures["asymptotic_switch_cost"] = implied_switch_cost(parse_number(size), Gamma, exact=False)
    else:
        figures |= {"asymptotic_critical_value": limit_value, "asymptotic_size": size_of(limit_value)}
    return {name: float(value) for name, value in figures.items()}
