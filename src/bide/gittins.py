"""Gittins indices for Beta, Normal and Gamma-Poisson priors, and arms that use them."""

from bide.stopping.indices.gittins import BetaArm, GammaPoissonArm, NormalArm, beta, gamma_poisson, normal

__all__ = ["BetaArm", "GammaPoissonArm", "NormalArm", "beta", "gamma_poisson", "normal"]
