"""Benchmarks of speed, memory and the cost of decisions."""
