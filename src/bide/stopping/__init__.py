"""When to stop: bandits, indices and rules for tests against a control."""
