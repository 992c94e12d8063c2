"""The keys of a study file, and messages that name the one at fault."""

import json
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from nextbest.errors import InvalidInput, did_you_mean
from nextbest.sheets.grids import read_bytes

Item = TypeVar("Item")
OneOrMore = Annotated[
    list[Item], BeforeValidator(lambda given: given if isinstance(given, list) else [given])
]


class Keys(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError(f"must be a table, with keys among {', '.join(cls.model_fields)}.")
        if unknown := [key for key in given if key not in cls.model_fields]:
            raise ValueError(" ".join(f"has no key {key!r}. {cls._advice(key)}" for key in unknown))
        return given

    @classmethod
    def _advice(cls, key: str) -> str:
        if cls is not StudyKeys and key in StudyKeys.model_fields:
            return "Move it above the first [table] of the file."
        return did_you_mean(key, cls.model_fields)


class ParameterKeys(Keys):
    """A range, `levels` in order, or `choices` in none. With none of these, files supply the values."""

    low: float | None = None
    high: float | None = None
    step: float | None = None
    log: bool = False
    integer: bool = False
    levels: list[Any] | None = None
    choices: list[Any] | None = None
    descriptors: str | None = None
    descriptors_column: str | None = None
    when: str | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        kinds = [{"low", "high", "step", "log", "integer"}, {"levels"}, {"choices", "descriptors"}]
        given = [sorted(keys) for kind in kinds if (keys := kind & self.model_fields_set)]
        if len(given) > 1:
            raise ValueError(
                f"has both `{given[0][0]}` and `{given[1][0]}`. Give a range, levels or choices."
            )
        if kinds[0] & self.model_fields_set and None in (self.low, self.high):
            raise ValueError("needs both `low` and `high`.")
        if self.descriptors_column and not self.descriptors:
            raise ValueError("has `descriptors_column` but no `descriptors` file.")
        return self


class ObjectiveKeys(Keys):
    name: str
    of: str | None = None
    threshold: float | None = None


class MixtureKeys(Keys):
    parts: list[str]
    total: float = 1
    at_most: int | None = None


class PreferenceKeys(Keys):
    outcomes: OneOrMore[str] | None = None
    challenge: bool = False


Objective = Annotated[
    ObjectiveKeys, BeforeValidator(lambda given: {"name": given} if isinstance(given, str) else given)
]


class StudyKeys(Keys):
    sheet: str | None = None
    worksheet: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    keep_outside: bool = False
    storage: str | None = Field(None, repr=False)
    name: str | None = None

    maximize: OneOrMore[Objective] = []
    minimize: OneOrMore[Objective] = []
    outcome_constraints: OneOrMore[str] = []
    preference: Annotated[
        PreferenceKeys | None,
        BeforeValidator(lambda given: ({} if given else None) if isinstance(given, bool) else given),
    ] = None

    parameters: dict[str, ParameterKeys]
    constraints: OneOrMore[str] = []
    mixtures: OneOrMore[MixtureKeys] = []
    candidates: str | None = None

    fixed: dict[str, Any] = {}
    shared: OneOrMore[str] = []
    repeats: bool = False
    seed: int | None = Field(None, ge=0)
    render: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_keys_among_parameters(cls, given: Any) -> Any:
        parameters = given.get("parameters")
        for key, value in parameters.items() if isinstance(parameters, dict) else ():
            if key in cls.model_fields and not isinstance(value, dict):
                raise ValueError(f"has `{key}` among the parameters. Move it above [parameters].")
        return given

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if bool(self.sheet) == bool(self.storage):
            raise ValueError('needs either sheet = "runs.csv" or storage = "study.db", and not both.')
        if "://" in (self.sheet or ""):
            raise ValueError(
                "has a URL as its `sheet`. Name a file, or call it `storage` if it is a database."
            )
        if bool(self.maximize or self.minimize) == bool(self.preference):
            raise ValueError("needs one kind of goal: `maximize` and `minimize`, or `preference = true`.")
        if self.preference and self.sheet:
            raise ValueError(
                'has a `preference`, whose answers need storage = "study.db" in place of `sheet`.'
            )
        return self


def read_keys(path: Path) -> StudyKeys:
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".db"):
        raise InvalidInput(
            f"{path} is not a study file. Name the TOML file; `nextbest init` writes one for a sheet."
        )
    try:
        document = tomllib.loads(read_bytes(path).decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{path} is not in UTF-8, as TOML must be. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InvalidInput(
            f"{path} is not valid TOML: {error}. "
            'Text, and names with spaces or signs, go in "straight quotes". '
            "If the line was pasted, type it again: it may hold odd spaces or quotation marks."
        ) from error
    try:
        return StudyKeys.model_validate(document)
    except ValidationError as error:
        # Not chained: pydantic's own message quotes the document, and so any password in it.
        raise InvalidInput(
            "\n".join(f"{path}: {fault}" for fault in describe_faults(error, "the file"))
        ) from None


def describe_faults(error: ValidationError, whole: str) -> list[str]:
    """A sentence for each fault, which begins with its key, or with `whole` if it has none."""
    sentences = []
    for fault in error.errors():
        given = repr(fault["input"])
        if fault["type"] == "value_error":
            complaint = str(fault["ctx"]["error"])
        elif fault["type"] == "missing":
            complaint = "is missing."
        else:
            complaint = fault["msg"].removeprefix("Input ") + (
                "." if "://" in given else f", not {given[:60]}."
            )
        sentences.append(f"{key_path(fault['loc']) or whole} {complaint}")
    return sentences


def key_path(keys: Sequence[str | int]) -> str:
    """Nested keys as TOML spells them, such as parameters."Temp /°C".low or maximize[1].of."""
    steps = (
        f"[{key}]"
        if isinstance(key, int)
        else f".{key}"
        if re.fullmatch(r"[\w-]+", key, re.ASCII)
        else f".{json.dumps(key, ensure_ascii=False)}"
        for key in keys
    )
    return "".join(steps).removeprefix(".")
