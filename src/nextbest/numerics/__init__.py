"""Linear algebra, optimisation and special functions that know nothing of models."""
