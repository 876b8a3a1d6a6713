"""What past tests say of the prior, and what each rule would have earned on them."""
