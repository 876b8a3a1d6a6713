"""One module an area, each with a `races()` generator."""
