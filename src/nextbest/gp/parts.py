"""What kernels, means and likelihoods share: fields that are hyperparameters, and marks for them."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial, wraps
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, cast

import numpy as np

from nextbest.gp.priors import LogNormal, Prior
from nextbest.numerics.arrays import Array, fetched, is_foreign, like, namespace, to_numpy
from nextbest.numerics.differentiate import central
from nextbest.support.errors import InvalidInput

# None for the default, a number or an array to start from, or a `Fixed` or `Learnt` mark.
# In a fitted model it is always the number or the array itself.
Hyperparameter: TypeAlias = Any
# A number that shapes a part but is never learnt.
ShapeParameter: TypeAlias = int | float


@dataclass(frozen=True, eq=False)
class Fixed:
    """Marks a hyperparameter that keeps its value."""

    value: Any


@dataclass(frozen=True, eq=False)
class Learnt:
    """Marks a hyperparameter that is fitted. Whatever is left out keeps its default.

    `positive=False` lets it take any sign; `unit` is then the size of a large change in it.
    """

    value: Any = None
    bounds: tuple[Any, Any] | None = None
    prior: Prior | None = None
    positive: bool | None = None
    unit: Any = None

    def __post_init__(self) -> None:
        if self.bounds is not None and not (isinstance(self.bounds, tuple | list) and len(self.bounds) == 2):
            raise InvalidInput(f"bounds must be a pair (low, high), not {self.bounds!r}.")
        if self.prior is not None and not callable(self.prior):
            raise InvalidInput(
                f"prior must be a function from a value to its log density, not {self.prior!r}. "
                "Use LogNormal, Normal or Gamma, or the logpdf of a SciPy distribution."
            )


def from_prior(prior: LogNormal) -> Learnt:
    """A positive hyperparameter that starts at the median of its prior."""
    return Learnt(prior.median, prior=prior)


def unmarked(given: Hyperparameter) -> Any:
    """The value within a `Fixed` or `Learnt` mark, or else `given` itself."""
    return given.value if isinstance(given, Fixed | Learnt) else given


@dataclass(frozen=True, eq=False)
class Scales:
    """The rough size of the data, from which default starts, bounds and priors are taken."""

    low: Array  # (d,) of the inputs
    span: Array  # (d,)
    centre: float  # of the outputs
    spread: float

    @property
    def middle(self) -> Array:
        """(d,) the centre of the inputs' box."""
        return self.low + self.span / 2

    @classmethod
    def of(cls, x: Array, y: Array | None = None) -> Self:
        """The scales of inputs x: (n, d) and outputs y. Constant data get their own size, or else 1."""
        x, y = fetched(x, [0.0] if y is None else y)
        low, span = x.min(axis=0), np.ptp(x, axis=0)
        span = np.where(span > 0, span, np.where(low == 0, 1.0, np.abs(low)))
        centre, spread = float(y.mean()), float(y.std())
        return cls(low, span, centre, spread if spread > 1e-14 * abs(centre) else abs(centre) or 1.0)


class Linearised(NamedTuple):
    """A value with its pullbacks, which take a gradient with respect to that value back to its causes.

    `by_hyperparameters` gives a flat NumPy vector in the order of `Part.hyperparameters`, fixed ones
    included. `by_inputs` gives the gradient with respect to the first array of inputs.
    """

    value: Array
    by_hyperparameters: Callable[[Array], Array]
    by_inputs: Callable[[Array], Array]


# A row-wise function's value at x: (m, d), and the pullback of a gradient with respect to that value.
WithPullback: TypeAlias = tuple[Array, Callable[[Array], Array]]


@dataclass(frozen=True)
class Differentiable:
    """A row-wise function of x: (m, d) that is defined with its pullback."""

    linearise: Callable[[Array], WithPullback]

    def __call__(self, x: Array) -> Array:
        return self.linearise(x)[0]


def linearised(function: Callable[[Array], Array], x: Array) -> WithPullback:
    """A row-wise `function` at x with its pullback: by finite differences, unless it has its own."""
    if own := getattr(function, "linearise", None):
        return cast(WithPullback, own(x))
    return function(x), lambda gradient: differenced_inputs(function, x, gradient, x)


@dataclass(frozen=True)
class Part:
    """A frozen dataclass whose `float` fields are hyperparameters and whose other fields may be parts."""

    # The methods that compute on arrays. Users write theirs in NumPy, whatever device the model is on.
    array_methods: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in cls.array_methods:
            method = inspect.getattr_static(cls, name)
            if hasattr(method, "__get__") and not method.__module__.startswith("nextbest."):
                setattr(cls, name, _hosted_method(method))

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        """How each hyperparameter is treated unless the user says otherwise."""
        return {}

    def for_data(self, scales: Scales) -> Self:
        """This part with any constants that it takes from the size of the data."""
        return self

    def scales_for(self, child: int, scales: Scales) -> Scales:
        """The data as the `child`-th inner part sees them."""
        return scales

    def children(self) -> Iterator[tuple[str, "Part"]]:
        """The inner parts, by field name."""
        for field in dataclasses.fields(self):
            if isinstance(value := getattr(self, field.name), Part):
                yield field.name, value

    def hyperparameters(self) -> dict[str, Any]:
        """Every hyperparameter by its dotted path: this part's own first, then its inner parts'."""
        found = {name: getattr(self, name) for name in hyperparameter_names(self)}
        for name, child in self.children():
            found |= {f"{name}.{path}": value for path, value in child.hyperparameters().items()}
        return found

    @property
    def size(self) -> int:
        """How many numbers those hyperparameters hold."""
        return sum(getattr(value, "size", 1) for value in self.hyperparameters().values())

    def flat_values(self) -> Array:
        """Those hyperparameters in one vector (P,). They must be plain numbers."""
        return flat([], *self.hyperparameters().values())

    def with_values(self, values: Array) -> Self:
        """A copy with other `flat_values`."""
        copy, start = self, 0
        for path, value in self.hyperparameters().items():
            own, start = values[start : start + np.size(value)], start + np.size(value)
            copy = copy.with_hyperparameter(path, plain(own.reshape(np.shape(value))))
        return copy

    def changed(self, values: Mapping[str, Any]) -> Self:
        """A copy with other field values. Unlike `dataclasses.replace`, it is quick and does not validate."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **values)
        return copy

    def with_hyperparameter(self, path: str, value: Any) -> Self:
        """A copy with another value at a dotted path."""
        name, _, rest = path.partition(".")
        return self.changed({name: getattr(self, name).with_hyperparameter(rest, value) if rest else value})


def _hosted_method(method: Any) -> Callable[..., Any]:
    """A user's method, run on the host. One that refuses NumPy was written for the device, and runs there."""
    takes_numpy = True

    @wraps(method, assigned=("__name__", "__doc__"))  # its module stays this one, so it is wrapped only once
    def hosted(part: Part, *arguments: Any, **keywords: Any) -> Any:
        nonlocal takes_numpy
        bound = partial(method.__get__(part, type(part)), **keywords)
        try:
            return _through_host(bound, *arguments) if takes_numpy else bound(*arguments)
        except (TypeError, AttributeError):
            if not any(map(is_foreign, arguments)):
                raise
            result, takes_numpy = bound(*arguments), False
            return result

    return hosted


def _through_host(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a NumPy `function` on arrays of any device. Functions in its result then take such arrays too."""
    if not is_foreign(arguments[0] if arguments else None):
        result = function(*arguments)
        return partial(_through_host, result) if callable(result) else result
    result = function(*fetched(*arguments))
    if isinstance(result, Linearised):
        return Linearised(
            like(result.value, arguments[0]),
            lambda gradient: result.by_hyperparameters(to_numpy(gradient)),
            partial(_through_host, result.by_inputs),
        )
    return like(result, arguments[0]) if isinstance(result, np.ndarray) else result


def hyperparameter_names(part: Part) -> tuple[str, ...]:
    """The fields of a part that are annotated as floats or hyperparameters, or marked as such."""
    kind: type = type(part)
    return _names_in_class(kind)


@cache
def _names_in_class(kind: type) -> tuple[str, ...]:
    if "__dataclass_fields__" not in vars(kind) and inspect.get_annotations(kind):
        raise InvalidInput(f"{kind.__name__} has fields, so it needs @dataclass(frozen=True) above it.")
    return tuple(
        field.name
        for field in dataclasses.fields(kind)
        if field.type in (float, Hyperparameter)
        or re.match(r"(float|Hyperparameter)\b", str(field.type))
        or isinstance(field.default, Fixed | Learnt)
    )


def differenced_hyperparameters(
    part: Part, evaluate: Callable[[Any], Array], gradient: Array, skip: int = 0
) -> Array:
    """Pull `gradient` back through `evaluate(part)` to all but the first `skip` hyperparameters."""
    xp = namespace(gradient)

    def slope(path: str, value: Array, index: int) -> float:
        step = np.zeros(value.shape)
        step.flat[index] = size = abs(value.flat[index]) or 1.0
        change = central(lambda t: evaluate(part.with_hyperparameter(path, plain(value + t * step))))
        return float(xp.sum(change * gradient)) / float(size)

    chosen = list(part.hyperparameters().items())[skip:]
    return np.array(
        [slope(path, np.asarray(value), i) for path, value in chosen for i in range(np.size(value))]
    )


def differenced_inputs(evaluate: Callable[[Array], Array], x: Array, gradient: Array, others: Array) -> Array:
    """Pull `gradient` back through a row-wise `evaluate` to x: (m, d). `others` set the size of a step."""
    xp = namespace(x)
    sizes = Scales.of(np.concatenate(fetched(x, others))).span

    def slope(step: Array) -> Array:
        change = central(lambda t: evaluate(x + like(t * step, x))) * gradient
        summed: Array = xp.sum(xp.reshape(change, (x.shape[0], -1)), axis=1) / float(step.sum())
        return summed

    slopes: Array = xp.stack([slope(step) for step in np.diag(sizes)], axis=1)
    return slopes


def plain(value: Array) -> float | Array:
    """A Python float in place of an array without axes."""
    return value if value.ndim else float(value)


def summed_like(value: Hyperparameter, by_column: Array) -> Array:
    """A gradient for each input column, as one for `value`, which all columns may share."""
    return by_column if np.ndim(value) else namespace(by_column).sum(by_column)


def flat(*gradients: Any) -> Array:
    """Numbers and arrays of any library, joined in one NumPy vector."""
    return np.concatenate(fetched(*gradients), axis=None)
