"""From a table's columns to the rows that a rule takes, with every question on what a row means."""
