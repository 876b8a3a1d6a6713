"""Each job's result in plain sentences."""
