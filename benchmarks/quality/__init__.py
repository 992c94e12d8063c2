"""How good a result each optimiser reaches on the same budget of evaluations, first design included.

`suite` lists the tasks, `score` holds the rules, and `recorded/` the peers' curves with their versions.
Start with `python -m benchmarks.quality --help`.
"""
