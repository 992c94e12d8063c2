"""The keys of a study file, strictly checked, and messages that name the one at fault."""

import json
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from nextbest.sheets.grids import read_bytes
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.files import is_address, refuse_address


def _listed(given: object) -> object:
    return given if isinstance(given, list) else [given]


Item = TypeVar("Item")
OneOrMore = Annotated[list[Item], BeforeValidator(_listed)]


class Keys(BaseModel):
    """Converts no value, and refuses a key that it does not know."""

    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)
    KIND: ClassVar[str] = "an object"

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError(f"must be {cls.KIND}, with keys among {', '.join(cls.model_fields)}.")
        if unknown := [key for key in given if key not in cls.model_fields]:
            raise ValueError(" ".join(f"has no key {key!r}. {cls._advice(key)}" for key in unknown))
        return given

    @classmethod
    def _advice(cls, key: str) -> str:
        return did_you_mean(key, cls.model_fields)


def describe_faults(error: ValidationError, whole: str) -> list[str]:
    """A sentence for each fault, which begins with its key, or with `whole` if it has none."""
    sentences = []
    for fault in error.errors():
        if fault["type"] == "value_error":
            complaint = str(fault["ctx"]["error"])
        elif fault["type"] == "missing":
            complaint = "is missing."
        else:
            given = repr(fault["input"])
            ending = "." if is_address(given) else f", not {given[:60]}."
            complaint = fault["msg"].removeprefix("Input ") + ending
        sentences.append(f"{key_path(fault['loc']) or whole} {complaint}")
    return sentences


def key_path(keys: Sequence[str | int]) -> str:
    """Nested keys as TOML writes them, such as parameters."Temp /°C".low or maximize[1].of."""
    return "".join(map(_step, keys)).removeprefix(".")


def _step(key: str | int) -> str:
    if isinstance(key, int):
        return f"[{key}]"
    is_bare = re.fullmatch(r"[\w-]+", key, re.ASCII)
    return f".{key if is_bare else json.dumps(key, ensure_ascii=False)}"


class TableKeys(Keys):
    """A table inside a study file."""

    KIND: ClassVar[str] = "a table"

    @classmethod
    def _advice(cls, key: str) -> str:
        if key in StudyKeys.model_fields:
            return "Move it above the first [table] of the file."
        return super()._advice(key)


class ParameterKeys(TableKeys):
    """A range, `levels` in order, or `choices` in none. With none of these, files supply the values."""

    low: float | None = None
    high: float | None = None
    step: float | None = None
    log: bool = False
    zero: bool = False
    periodic: bool = False
    fidelity: bool = False
    integer: bool = False
    levels: list[Any] | None = None
    choices: list[Any] | dict[str, str] | None = None
    descriptors: str | list[str] | None = None
    descriptors_column: str | None = None
    molecule: bool = False
    when: str | None = None
    guess: Any = None
    earlier: Any = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        kinds = [
            {"low", "high", "step", "log", "zero", "periodic", "integer"},
            {"levels"},
            {"choices", "descriptors", "molecule"},
        ]
        given = [sorted(keys) for kind in kinds if (keys := kind & self.model_fields_set)]
        if len(given) > 1:
            raise ValueError(
                f"has both `{given[0][0]}` and `{given[1][0]}`. Give a range, levels or choices."
            )
        if kinds[0] & self.model_fields_set and None in (self.low, self.high):
            raise ValueError("needs both `low` and `high`.")
        if self.integer and (self.zero or self.periodic):
            raise ValueError(
                "cannot be `integer` as well as `zero` or `periodic`. For whole angles, say step = 1."
            )
        if self.fidelity and self.low is None and self.levels is None:
            raise ValueError("needs `low` and `high`, or `levels`, to be a `fidelity`.")
        if isinstance(self.choices, dict) and not self.molecule:
            raise ValueError(
                "has a table of `choices`. Give a list, or add `molecule = true` if they are SMILES."
            )
        if self.descriptors_column and not isinstance(self.descriptors, str):
            raise ValueError("has `descriptors_column` but no `descriptors` file.")
        return self


class ObjectiveKeys(TableKeys):
    name: str
    of: str | None = None
    threshold: float | None = None
    worst: float | None = None


class OutcomeKeys(TableKeys):
    low: float | None = None
    high: float | None = None
    binary: bool = False
    loose: bool = False

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.binary == (self.low is not None or self.high is not None):
            raise ValueError("needs either bounds, `low` or `high` or both, or `binary = true`.")
        if self.binary and self.loose:
            raise ValueError("is `binary`, and only bounds can be `loose`.")
        return self


class MixtureKeys(TableKeys):
    parts: list[str]
    total: float = 1
    at_most: int | None = None


class PreferenceKeys(TableKeys):
    outcomes: OneOrMore[str] | None = None
    challenge: bool = False


def _name_as_table(given: object) -> object:
    return {"name": given} if isinstance(given, str) else given


def _switch_as_table(given: object) -> object:
    return ({} if given else None) if isinstance(given, bool) else given


Objective = Annotated[ObjectiveKeys, BeforeValidator(_name_as_table)]


class StudyKeys(Keys):
    sheet: str | None = None
    worksheet: OneOrMore[str] | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    keep_outside: bool = False
    block: str | None = None
    run_name: str | None = None
    details: OneOrMore[str] = Field([])
    storage: str | None = Field(None, repr=False)
    name: str | None = None

    maximize: OneOrMore[Objective] = Field([])
    minimize: OneOrMore[Objective] = Field([])
    outcome_constraints: OneOrMore[str] = Field([])
    outcomes: dict[str, OutcomeKeys] | None = None
    steps: int | None = None
    resumable: bool = False
    cost: str | None = None
    stand_ins: dict[str, str] = Field({})
    across: OneOrMore[str] = Field([])
    tolerances: dict[str, float] = Field({})
    baseline: dict[str, Any] | None = None
    worthwhile: float | dict[str, float] | None = None
    preference: Annotated[PreferenceKeys | None, BeforeValidator(_switch_as_table)] = None

    parameters: dict[str, ParameterKeys]
    constraints: OneOrMore[str] = Field([])
    mixtures: OneOrMore[MixtureKeys] = Field([])
    candidates: str | None = None
    learn_from: OneOrMore[str] = Field([])

    fixed: dict[str, Any] = Field({})
    shared: OneOrMore[str] = Field([])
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
        if is_address(self.sheet or ""):
            raise ValueError(
                "has a URL as its `sheet`. Name a file, or call it `storage` if it is a database."
            )
        kinds = bool(self.maximize or self.minimize) + bool(self.preference)
        if kinds > 1 or not (kinds or self.outcome_constraints):
            raise ValueError(
                "needs one kind of goal: `maximize` and `minimize`, or `preference = true`, or "
                "`outcome_constraints` alone."
            )
        if self.baseline and self.sheet:
            raise ValueError(
                'has a `baseline`, which is for `nextbest run` and so needs storage = "study.db".'
            )
        if self.storage and any(each.loose for each in (self.outcomes or {}).values()):
            raise ValueError(
                "has `loose` bounds, which need a sheet. With a storage, widen them or drop `loose`."
            )
        if self.steps and self.sheet:
            raise ValueError('has `steps`, whose reports need storage = "study.db" in place of `sheet`.')
        if self.block and not self.sheet:
            raise ValueError(
                "has a `block`, which is a column of a sheet. With a storage, tell it with each result."
            )
        if (self.run_name or self.details) and not self.sheet:
            raise ValueError("has a `run_name` or `details`, which are columns of a sheet.")
        if self.preference and self.sheet:
            raise ValueError(
                'has a `preference`, whose answers need storage = "study.db" in place of `sheet`.'
            )
        return self


def read_keys(path: Path) -> StudyKeys:
    refuse_address(path)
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
        faults = describe_faults(error, "the file")
        raise InvalidInput("\n".join(f"{path}: {fault}" for fault in faults)) from None
