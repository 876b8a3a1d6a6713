"""Runs any rule: blocks, threads, saved state and Dask."""
