"""Time every feature and interface of nextbest beside its peers, and print a Markdown table."""

import argparse
import os
import re
import warnings

from benchmarks.timing import table
from benchmarks.timing.measure import CLOCKS, OURS, Stopwatch, megabytes_alone
from benchmarks.timing.rows import ROWS

PEERS = ("optuna-gp", "botorch", "botorch-rust", "egobox")


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--rows", default="", metavar="PATTERN", help="a regular expression that the names must hold")
    add("--list", action="store_true", help="print the rows' names, and time nothing")
    add("--peers", nargs="+", choices=[*PEERS, "none"], default=PEERS, help="who runs beside us")
    add("--repeats", type=int, default=3, help="at most; each has its own seed")
    add("--allowance", type=float, default=2.5, help="seconds after which a peer stops, in most rows")
    add("--memory", action="store_true", help="add our peak memory, from a new process for each row")
    add("--threads", type=int, default=1, help="of BLAS and OpenMP")
    add("--clock", choices=CLOCKS, default="wall", help="cpu suits one thread on a busy machine")
    return parser


def main() -> None:
    options = parser().parse_args()
    rows = [row for row in ROWS if re.search(options.rows, row.name, re.IGNORECASE)]
    if not rows:
        raise SystemExit(f"No row matches {options.rows!r}. See --list.")
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return
    # For new processes, and for the libraries that are yet to be loaded.
    os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "RAYON_NUM_THREADS"], str(options.threads)))
    warnings.simplefilter("ignore")
    stopwatch = Stopwatch(CLOCKS[options.clock], options.threads, options.repeats, options.allowance)
    peers = [name for name in options.peers if name != "none"]
    columns = ["Row", OURS, "Quality", *(cell for peer in peers for cell in (peer, "Ratio", "Quality"))]
    print(f"{table.LEGEND} Threads: {options.threads}. Clock: {options.clock}.\n")
    print(table.heading(columns + ["Our peak MB"] * options.memory))
    results, warm = {}, set()
    for row in rows:
        contenders = [name for name in (OURS, *peers) if name in row.adapters]
        for name in contenders:
            if row.warm_up and (row.job, row.adapters[name]) not in warm:
                stopwatch.warm_up(row, name)
                warm.add((row.job, row.adapters[name]))
        results[row.name] = stopwatch.race(row, contenders)
        memory = [round(megabytes_alone(row))] if options.memory else []
        print(table.line([row.name, *table.cells(results[row.name], peers), *memory]), flush=True)
    print("", *(table.summary(results, peer) for peer in peers), sep="\n")
