"""How to split the traffic among many arms."""
