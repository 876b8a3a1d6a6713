"""What being wrong costs: one decider for each kind of loss."""
