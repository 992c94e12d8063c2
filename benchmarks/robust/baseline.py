"""Tuning a compressor's time over several files against its default, and measuring the stated gain again.

The compressor is zlib's, and the files are parts of Python's own library. In a second arm the settings are
ignored, so that nothing can beat the baseline.
"""

import argparse
import sysconfig
import time
import zlib
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.real.tables import table
from nextbest import Categorical, Integer, Minimize, Study

FILES = ("argparse.py", "typing.py", "pydoc.py", "tarfile.py")
BASELINE = {"level": 6, "memLevel": 8, "wbits": 15}
BUDGET, AGAIN = 40, 30
CONTENTS = {name: Path(sysconfig.get_path("stdlib"), name).read_bytes() for name in FILES}


def compress(setting: dict[str, Any], *, is_heeded: bool = True) -> dict[str, float]:
    """The milliseconds, and the size as a share of the file's."""
    data, began = CONTENTS[setting.pop("file")], time.perf_counter()
    compressor = zlib.compressobj(**(setting if is_heeded else BASELINE))
    size = len(compressor.compress(data) + compressor.flush())
    return {"ms": 1e3 * (time.perf_counter() - began), "size": size / len(data)}


def tuned(seed: int, *, is_heeded: bool) -> tuple[Any, float]:
    """The stated gain, and that in many more runs."""
    space = {
        "level": Integer(1, 9),
        "memLevel": Integer(1, 9),
        "wbits": Integer(9, 15),
        "file": Categorical(FILES),
    }
    study = Study(space, Minimize("ms"), constraints="size <= 0.27", across="file", seed=seed)
    function = partial(compress, is_heeded=is_heeded)
    gain = study.run(function, BUDGET, progress=False).check_gain(function, BASELINE, progress=False)
    again = [
        function({**BASELINE, "file": name})["ms"] - function({**gain.params, "file": name})["ms"]
        for name in FILES * AGAIN
    ]
    return gain, sum(again) / len(again)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.robust.baseline", description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    seeds = range(parser.parse_args().seeds)
    lines = [["The settings", "Runs", "Gains claimed", "Seen again", "Within the margin", "For example"]]
    for label, is_heeded in (("Matter", True), ("Are ignored", False)):
        runs = [tuned(seed, is_heeded=is_heeded) for seed in seeds]
        claimed = [again for gain, again in runs if gain.is_shown]
        held = sum(abs(gain.gain - again) <= gain.margin for gain, again in runs)
        counts = len(runs), len(claimed), sum(again > 0 for again in claimed), held
        lines.append([label, *map(str, counts), str(runs[0][0])])
    print(table(lines))


if __name__ == "__main__":
    main()
