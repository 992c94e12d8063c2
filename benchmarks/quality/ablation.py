"""What each part of the default recipe contributes: the tuning half, with one part changed at a time."""

from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

from benchmarks.peers.nextbest import Nextbest
from benchmarks.quality import compare, suite
from nextbest import TrustRegion
from nextbest.gp import GP, Averaged, InputWarped, Matern

# A label, the names under nextbest.strategy to replace, and keywords for Study.
VARIANTS = [
    ("Without local steps", {"default.local_turn": lambda request, state: None}, {}),
    ("Without the frame that follows curvature", {"local.ADAPTATION": 0.0}, {}),
    ("Without restarts", {"turns.SPENT_AFTER": 10**6, "default.has_converged": lambda state: False}, {}),
    ("With the full doubt", {"default.GLOBAL_DOUBT": 1.0, "local.LOCAL_DOUBT": 1.0}, {}),
    ("Without bends", {"recipe.BENDS": (0.0,), "local.BENDS": (0.0,)}, {}),
    ("Without the trend form", {"forms.Inputs.forms": ("smooth",)}, {}),
    ("Without the smooth form", {"forms.Inputs.forms": ("trend",)}, {}),
    ("strategy=TrustRegion()", {}, {"strategy": TrustRegion()}),
    ("model=GP()", {}, {"model": GP()}),
    ("model=GP(kernel=InputWarped(Matern()))", {}, {"model": GP(kernel=InputWarped(Matern()))}),
    ("model=Averaged(samples=4)", {}, {"model": Averaged(samples=4)}),
]


def report(seeds: int, jobs: int, only: str = "") -> None:
    tasks = suite.select("tuning", ["continuous"])
    default = compare.run(tasks, Nextbest, seeds, jobs)
    print(
        "| Variant | Regret over the default's | Runs won | Time over the default's |\n" + "| --- " * 4 + "|"
    )
    for label, replaced, options in VARIANTS:
        if only not in label:
            continue
        with ExitStack() as stack:
            for name, value in replaced.items():
                stack.enter_context(patch(f"nextbest.strategy.{name}", value))
            results = compare.run(tasks, partial(Nextbest, **options), seeds, jobs)
        score = compare.score_tasks(tasks, results.curves, default.curves)
        time = sum(results.seconds.values()) / sum(default.seconds.values())
        print(f"| {label} | {score.ratio:.2g}x | {score.won:.0%} | {time:.1f}x |")
