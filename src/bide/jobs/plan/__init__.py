"""An experiment's worth and length, before any data."""
