"""The automatic model: a family of filters, seasons and a scale."""
