"""Gittins indices, and choosing among many arms."""
