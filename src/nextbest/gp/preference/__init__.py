"""A Gaussian process on a utility that is seen only through comparisons."""
