"""Measurements of nextbest against its peers. Run each as `python -m benchmarks.<name>`."""
