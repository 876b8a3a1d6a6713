"""The Lévy bandit of two types."""
