"""How good a result each optimiser reaches on the same budget of evaluations."""

import argparse
import os
from pathlib import Path

from benchmarks import peers
from benchmarks.quality import arylation, compare, curves, suite
from benchmarks.quality.record import record

DATA_HELP = "the folder of published tables; benchmarks/quality/tables.py names their sources"


def run_command(args: argparse.Namespace) -> None:
    tasks = suite.select(args.half, args.family, args.data)
    adapter = peers.load(args.optimiser)
    rivals = curves.recorded(args.half) | {path.stem: curves.load(path)[0] for path in args.against}
    results = compare.run(tasks, adapter, args.seeds or suite.SEEDS[args.half], args.jobs)
    print(compare.report(tasks, results, rivals))
    if args.save:
        curves.save(args.save, results.curves, curves.versions_of(adapter))
    if args.plot:
        from benchmarks.quality.plot import plot

        plot(tasks, {args.optimiser: results.curves} | rivals, args.plot)


def record_command(args: argparse.Namespace) -> None:
    os.environ["RAYON_NUM_THREADS"] = "1"  # egobox's pool is beyond threadpoolctl's reach.
    tasks = suite.select(args.half, args.family, args.data)
    record(tasks, args.peer, args.seeds or suite.SEEDS[args.half], curves.RECORDED / args.half)


def arylation_command(args: argparse.Namespace) -> None:
    print(arylation.report(peers.load(args.optimiser), args.data, args.seeds, args.jobs))


def coverage_command(args: argparse.Namespace) -> None:
    from benchmarks.quality import coverage

    print(coverage.report(args.data, args.seeds))


def parser() -> argparse.ArgumentParser:
    tasks = argparse.ArgumentParser(add_help=False)
    tasks.add_argument("--half", choices=suite.HALVES, required=True)
    tasks.add_argument("--family", choices=suite.FAMILIES, nargs="+", default=suite.FAMILIES)
    tasks.add_argument("--seeds", type=int, help=f"by default {suite.SEEDS}")
    tasks.add_argument("--data", type=Path, help=f"{DATA_HELP}. Without it, they are left out")
    runner = argparse.ArgumentParser(add_help=False)
    runner.add_argument("--optimiser", choices=peers.ADAPTERS, default="nextbest")
    runner.add_argument("--jobs", type=int, default=1)
    data = argparse.ArgumentParser(add_help=False)
    data.add_argument("--data", type=Path, required=True, help=DATA_HELP)

    main = argparse.ArgumentParser("python -m benchmarks.quality", description=__doc__)
    commands = main.add_subparsers(required=True)

    command = commands.add_parser("run", parents=[tasks, runner], help="compare with the recorded peers")
    command.add_argument("--save", type=Path, help="write the curves to this JSON file")
    command.add_argument(
        "--against", type=Path, nargs="+", default=[], help="saved curves to compare with too"
    )
    command.add_argument("--plot", type=Path, help="draw the regrets in this image file")
    command.set_defaults(command=run_command)

    command = commands.add_parser("record", parents=[tasks], help="record the peers' curves that are missing")
    command.add_argument(
        "--peer", choices=peers.ADAPTERS, nargs="+", default=["random", "optuna-tpe", "optuna-gp"]
    )
    command.set_defaults(command=record_command)

    command = commands.add_parser(
        "arylation", parents=[data, runner], help="best yields, beside the published"
    )
    command.add_argument("--seeds", type=int, default=50)
    command.set_defaults(command=arylation_command)

    command = commands.add_parser("coverage", parents=[data], help="check predicted intervals on real tables")
    command.add_argument("--seeds", type=int, default=10)
    command.set_defaults(command=coverage_command)

    return main


if __name__ == "__main__":
    arguments = parser().parse_args()
    arguments.command(arguments)
