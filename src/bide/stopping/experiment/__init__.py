"""Experiments on real rows: measures, learners and rules."""
