"""Payoff laws and their sampling; the likelihood ratio and exponent of a good and a bad type."""
