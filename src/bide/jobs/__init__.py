"""Track, backtest, stop and plan: a table in, a result out, with groups and saved state."""
