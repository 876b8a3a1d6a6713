"""Linear state-space models in any dimension."""
