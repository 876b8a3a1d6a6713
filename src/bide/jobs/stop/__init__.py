"""Continue, stop or adopt."""
