"""Many arms and no control: what the rows say of each."""
