"""Results as sentences, plots and HTML."""
