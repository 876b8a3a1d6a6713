"""When to revise: bands of inaction, their equivalent tests, and trackers."""
