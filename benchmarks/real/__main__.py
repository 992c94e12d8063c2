"""Search the corpus of real problems, and compare with recorded searches."""

import argparse
import json
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.real.runs import corpus, run
from benchmarks.real.searchers import SEARCHERS
from benchmarks.real.tables import FAMILIES, advice_table, search_table

RECORDED = Path(__file__).with_name("recorded")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.real", description=__doc__)
    parser.add_argument("folder", type=Path, help="the corpus, with its corpus.py")
    parser.add_argument("--searcher", choices=SEARCHERS, default="nextbest")
    parser.add_argument("--family", choices=FAMILIES, nargs="+", default=FAMILIES[:3])
    parser.add_argument("--every", type=int, default=1, help="take only every nth problem, for a slow peer")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--advice", action="store_true", help="judge recommendations and ranges too")
    parser.add_argument("--save", type=Path, help="keep the runs in this file, and go on from those in it")
    parser.add_argument("--against", type=Path, nargs="*", help="saved runs; by default, the recorded ones")
    options = parser.parse_args()

    problems = [each for each in corpus(options.folder) if each.family in options.family][:: options.every]
    runs = json.loads(options.save.read_text()) if options.save and options.save.exists() else {}
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        for problem in problems:
            if (key := f"{problem.family} {problem.name} {seed}") in runs:
                continue
            with threadpool_limits(1):
                runs[key] = run(problem, SEARCHERS[options.searcher], seed, options.batch, options.advice)
            if options.save:
                options.save.write_text(json.dumps(runs, separators=(",", ":")))
    against = RECORDED.glob(f"*-batch{options.batch}.json") if options.against is None else options.against
    print(search_table(runs, {path.stem: json.loads(path.read_text()) for path in sorted(against)}))
    print(f"\n{advice_table(runs)}")


if __name__ == "__main__":
    main()
