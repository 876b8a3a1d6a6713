"""From costs to a band and a test size, and back."""
