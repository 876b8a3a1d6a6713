"""Bands of inaction, and the tests that they amount to."""
