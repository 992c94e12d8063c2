"""Early stopping and resuming on training runs that are really made."""
