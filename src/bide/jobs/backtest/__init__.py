"""What bide and simple rules would have cost."""
