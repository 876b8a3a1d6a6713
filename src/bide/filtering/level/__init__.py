"""The local level: a random walk, read with noise."""
