"""State-space models, the Riccati equation, Kalman filtering and fitting."""
