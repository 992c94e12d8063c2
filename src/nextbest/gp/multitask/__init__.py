"""Several outputs as mixtures of a few independent Gaussian processes, the components."""
