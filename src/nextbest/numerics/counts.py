"""The check on every count, size and seed that a user gives."""

from numbers import Integral

from nextbest.support.errors import InvalidInput


def checked_count(name: str, count: object, least: int = 1, most: int | None = None) -> int:
    """`count` as an int. It must be a whole number from `least` to `most`, and not a float or a bool."""
    if isinstance(count, Integral) and not isinstance(count, bool):
        number = int(count)
        if least <= number and (most is None or number <= most):
            return number
    allowed = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"
    raise InvalidInput(f"{name} must be a whole number {allowed}, not {count!r}.")
