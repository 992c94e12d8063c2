"""Bayesian optimisation: what to try next when each evaluation is dear."""
