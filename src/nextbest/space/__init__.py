"""Search spaces: parameters, constraints, their encoding as points, and where to look first."""

from nextbest.space.constraints import Mixture
from nextbest.space.design import Design
from nextbest.space.expression import Expression
from nextbest.space.features import Features
from nextbest.space.parameters import Categorical, Integer, Molecule, Ordinal, Parameter, Real
from nextbest.space.space import Region, Space

__all__ = [
    "Categorical",
    "Design",
    "Expression",
    "Features",
    "Integer",
    "Mixture",
    "Molecule",
    "Ordinal",
    "Parameter",
    "Real",
    "Region",
    "Space",
]
