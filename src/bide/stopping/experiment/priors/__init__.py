"""What effects are like before any data, and what follows: the posterior, and when to stop."""
