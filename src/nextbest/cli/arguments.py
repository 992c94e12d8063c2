"""Putting a trial's parameters into the arguments of a command."""

import re
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches

from nextbest.support.errors import InvalidInput


def _placeholders(names: Collection[str]) -> re.Pattern[str]:
    return re.compile(r"\{(" + "|".join(map(re.escape, names)) + r")\}")


def unused_names(command: Sequence[str], names: Collection[str]) -> list[str]:
    """The parameters that `command` lacks. Braces that look like a misspelling of one are refused."""
    pattern = _placeholders(names)
    used = {name for argument in command for name in pattern.findall(argument)}
    unused = {name.casefold(): name for name in names if name not in used}
    for argument in command:
        for word in re.findall(r"\{([^{}\"]+)\}", pattern.sub("", argument)):
            if close := get_close_matches(word.casefold(), unused, n=1):
                meant = unused[close[0]]
                raise InvalidInput(f"{{{word}}} in the command is no parameter. Did you mean {{{meant}}}?")
    return list(unused.values())


def fill(command: Sequence[str], names: Collection[str], params: Mapping[str, object]) -> list[str]:
    """`command` with each {name} replaced by its value. Other braces stay as they are.

    An argument that names an inactive parameter is left out, and so is the option that it is the value of.
    """
    pattern = _placeholders(names)
    arguments: list[str] = []
    for previous, argument in zip(["", *command], command, strict=False):
        if all(name in params for name in pattern.findall(argument)):
            arguments.append(pattern.sub(lambda match: str(params[match[1]]), argument))
        elif pattern.fullmatch(argument) and re.fullmatch(r"--?\w[\w.-]*", previous):
            arguments.pop()
    return arguments
