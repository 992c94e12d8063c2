"""The time of every feature and interface beside the peers: `python -m benchmarks.timing`."""
