"""Settings that must hold up: across cases, within tolerances, and against a baseline."""
