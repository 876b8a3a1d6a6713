"""Hold or revise."""
