"""The runs as a Markdown table."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, geometric_mean, median

from benchmarks.timing.measure import OURS, Run

LEGEND = """\
A time is that of one step (ask and tell, refit included), averaged over ten with the cold first one; then the
median over repeats. A slow peer stops early, and its ratio and quality are set against as many steps of ours.
Quality is the regret reached (less is better), as ours / the peer's."""


def line(cells: Iterable[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def heading(cells: Sequence[str]) -> str:
    return line(cells) + "\n" + line(["---"] * len(cells))


def ratio(ours: Sequence[Run], theirs: Sequence[Run]) -> float:
    """How many times faster we are, over the steps and repeats that both took."""
    pairs = zip(ours, theirs, strict=False)
    return median(sum(peer.seconds) / sum(own.seconds[: len(peer.seconds)]) for own, peer in pairs)


def duration(runs: Sequence[Run]) -> str:
    seconds = median(fmean(run.seconds) for run in runs)
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def quality(runs: Sequence[Run], like: Sequence[Run]) -> str:
    """Where the runs stood when those `like` them ended."""
    reached = [run.qualities[len(other.seconds) - 1] for run, other in zip(runs, like, strict=False)]
    return "" if None in reached else f"{median(reached):.3g}"


def cells(runs: Mapping[str, Sequence[Run]], peers: Sequence[str]) -> list[str]:
    """Our time and quality; then each peer's time, ratio and quality."""
    ours = runs[OURS]
    found = [duration(ours), quality(ours, ours)]
    for theirs in map(runs.get, peers):
        if theirs is None:
            found += [""] * 3
            continue
        steps, whole = len(theirs[0].seconds), len(ours[0].seconds)
        found += [
            duration(theirs) + f" ({steps} of {whole})" * (steps < whole),
            f"**{ratio(ours, theirs):.1f}x**",
            " / ".join(filter(None, [quality(ours, theirs), quality(theirs, theirs)])),
        ]
    return found


def summary(table: Mapping[str, Mapping[str, Sequence[Run]]], peer: str) -> str:
    ratios = {name: ratio(runs[OURS], runs[peer]) for name, runs in table.items() if peer in runs}
    if not ratios:
        return f"- {peer}: in none of these rows."
    worst = "; ".join(f"{ratios[name]:.1f}x ({name})" for name in sorted(ratios, key=ratios.get)[:3])
    mean = geometric_mean(ratios.values())
    return f"- {peer}: **{mean:.1f}x**, the geometric mean of {len(ratios)} rows. Least: {worst}."
