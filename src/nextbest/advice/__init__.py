"""What the models say: estimates, the recommendation, how far to trust them, and when to stop."""
