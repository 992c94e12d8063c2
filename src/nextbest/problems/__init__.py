"""Test functions with known optima. All are minimised."""

from nextbest.problems.classic import (
    beale,
    branin,
    forrester,
    goldstein_price,
    hartmann3,
    hartmann6,
    shekel,
    six_hump_camel,
)
from nextbest.problems.constrained import ConstrainedProblem, gardner, gramacy, tension_spring
from nextbest.problems.multimodal import ackley, griewank, levy, michalewicz, rastrigin, styblinski_tang
from nextbest.problems.multiobjective import MultiObjectiveProblem, dtlz2, zdt1, zdt2, zdt3
from nextbest.problems.problem import Problem
from nextbest.problems.valleys import (
    attractive_sector,
    bent_cigar,
    different_powers,
    dixon_price,
    ellipsoid,
    powell,
    rosenbrock,
    sharp_ridge,
    sphere,
    step_ellipsoid,
    trid,
    zakharov,
)

__all__ = [
    "ConstrainedProblem",
    "MultiObjectiveProblem",
    "Problem",
    "ackley",
    "attractive_sector",
    "beale",
    "bent_cigar",
    "branin",
    "different_powers",
    "dixon_price",
    "dtlz2",
    "ellipsoid",
    "forrester",
    "gardner",
    "goldstein_price",
    "gramacy",
    "griewank",
    "hartmann3",
    "hartmann6",
    "levy",
    "michalewicz",
    "powell",
    "rastrigin",
    "rosenbrock",
    "sharp_ridge",
    "shekel",
    "six_hump_camel",
    "sphere",
    "step_ellipsoid",
    "styblinski_tang",
    "tension_spring",
    "trid",
    "zakharov",
    "zdt1",
    "zdt2",
    "zdt3",
]
