"""The study file that `nextbest init` writes: short, commented, and meant to be edited."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nextbest.history.kinds import Bounded, Kind
from nextbest.sheets import Layout
from nextbest.sheets.cells import as_text
from nextbest.sheets.guessing import Guess
from nextbest.space import Parameter
from nextbest.studyfile.keys import ParameterKeys, key_path


def draft(guess: Guess, maximized: int, layout: Layout, path: Path) -> str:
    """The text of a study file at `path`. The first `maximized` results are to be high, the others low."""
    grid = guess.tables[0].grid
    settings = {
        "sheet": _seen_from(path.parent, grid.path).as_posix(),
        "worksheet": _one_or_more([name for each in guess.tables if (name := each.grid.worksheet)]),
        "encoding": layout.encoding,
        "decimal": layout.decimal,
        "block": guess.block,
        "maximize": _one_or_more(guess.results[:maximized]),
        "minimize": _one_or_more(guess.results[maximized:]),
    }
    lines = [
        "# In the sheet, a blank result is a pending experiment and 'failed' is one that failed.",
        *(f"{key} = {_value(value)}" for key, value in settings.items() if value),
        "",
        '# constraints = ["a + `b /mL` <= 10"]      # on the parameters; odd names go in backticks',
        '# outcome_constraints = ["impurity <= 2"]  # on other measured columns',
        "# worthwhile = 2                           # the least gain that is worth more runs",
        *(f"# block = {_value(name)}" for name in guess.likely_blocks[: 0 if guess.block else 1]),
        *_outcomes(guess.kinds),
        "",
        "# Ranges are those in the sheet: widen them to explore further.",
        "# If only some values can be set, write { levels = [10, 20, 50] }.",
        "[parameters]",
        *(f"{key_path([name])} = {_table(_keys(parameter))}" for name, parameter in guess.parameters.items()),
    ]
    if guess.mixture:
        lines += [
            "",
            "# These add up to the same total in every row.",
            "[[mixtures]]",
            f"parts = {_value(guess.mixture.names)}",
            f"total = {_value(guess.mixture.total)}",
        ]
    return "\n".join(lines) + "\n"


def _outcomes(kinds: Mapping[str, Kind]) -> Iterator[str]:
    if not kinds:
        yield "# outcomes = { purity = { low = 0, high = 100 }, stable = { binary = true } }"
    if any(isinstance(kind, Bounded) for kind in kinds.values()):
        yield "\n# Forecasts keep to a loose bound until a result in the sheet breaks it."
    for name, kind in kinds.items():
        keys = vars(kind) | {"loose": True} if isinstance(kind, Bounded) else {"binary": True}
        yield f"{key_path(['outcomes', name])} = {_table(keys)}"


def _seen_from(folder: Path, path: Path) -> Path:
    """Links to folders are followed, since ".." leads out of the real one."""
    path = path.parent.resolve() / path.name
    try:
        return Path(os.path.relpath(path, folder.resolve()))
    except ValueError:  # No relative path leads to another drive.
        return path


def _one_or_more(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def _keys(parameter: Parameter) -> dict[str, object]:
    """A study file has the keys of the stored form, but names some types as in `molecule = true`."""
    stored, known = parameter.to_json(), ParameterKeys.model_fields
    return {stored["type"]: stored["type"] in known} | {key: stored[key] for key in known if key in stored}


def _table(keys: Mapping[str, object]) -> str:
    stated = (
        f"{key} = {_value(value)}" for key, value in keys.items() if value is not None and value is not False
    )
    return f"{{ {', '.join(stated)} }}"


def _value(value: object) -> str:
    """JSON writes text and truth values as TOML does, but for one control character."""
    if isinstance(value, Sequence) and not isinstance(value, str):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float):
        return as_text(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
