"""`nextbest predict`: what to expect of settings of the user's own."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nextbest.advice.forecasts import Forecast, legend
from nextbest.cli.options import FORMAT, Fixed, StudyPath, assigned, context
from nextbest.cli.terminal import emit, emit_csv, show, show_table
from nextbest.front.briefing import forecasts
from nextbest.sheets import Layout, read_sheet
from nextbest.sheets.writing import csv_text
from nextbest.study.summary import breach
from nextbest.studyfile import StudyFile
from nextbest.support.errors import InvalidInput, NotReady


def predict(
    path: StudyPath,
    setting: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="One setting, in full.")
    ] = None,
    sheet: Annotated[Path | None, typer.Option(help="A .csv or .xlsx with a setting in each row.")] = None,
    form: Annotated[Literal["table", "csv", "json"], FORMAT] = "table",
    fixed: Fixed = None,
) -> None:
    file = StudyFile(path)
    if bool(setting) == bool(sheet):
        raise InvalidInput("Give either one setting, as NAME=VALUE for each parameter, or --sheet FILE.")
    held = context(file, fixed) or {}
    given = _settings_in(sheet, file, held) if sheet else [assigned(file, setting, "The setting")]
    settings = [held | each for each in given]
    study = file.read()
    if not (predicted := forecasts(study, settings, held)):
        raise NotReady("There is no result to predict from yet.")
    names = [name for name in file.space.names if any(name in each for each in settings)]
    rows = list(zip(settings, zip(*predicted.values(), strict=True), strict=True))
    if form == "json":
        for params, expected in rows:
            by_name = zip(predicted, expected, strict=True)
            emit({"params": params, "predicted": {name: each._asdict() for name, each in by_name}})
    elif form == "csv":
        header = [*names, *(f"{name} {part}" for name in predicted for part in Forecast._fields)]
        cells = ([*map(params.get, names), *sum(expected, ())] for params, expected in rows)
        emit_csv(csv_text([header, *cells]))
    else:
        show_table(
            [*names, *predicted], [[*map(params.get, names), *map(str, each)] for params, each in rows]
        )
        show(f"\n{legend(rows[0][1])}", "dim")
        for number, params in enumerate(settings, 1):
            if len(params) == len(file.space.names) and (sentence := breach(study.space, params)):
                show(f"Setting {number}: {sentence}", "yellow")


def _settings_in(sheet: Path, file: StudyFile, held: dict[str, Any]) -> list[dict[str, Any]]:
    """Its rows need no column for what is `held`, unless another parameter's `when` reads that."""
    keys, parameters = file.keys, file.space.parameters
    is_conditional = any(each.when for each in parameters.values())
    needed = {name: each for name, each in parameters.items() if is_conditional or name not in held}
    found = read_sheet(sheet, needed, layout=Layout(decimal=keys.decimal), keep_outside=keys.keep_outside)
    if not found.experiments:
        raise InvalidInput(f"{sheet} has no rows with a setting.")
    return [each.params for each in found.experiments]
