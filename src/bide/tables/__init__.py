"""Files and frames to clean columns, and back. Knows no mathematics."""
