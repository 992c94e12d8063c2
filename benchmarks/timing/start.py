"""A new process, from its start to its first model-based suggestion, written as each library's user would."""

import os
import subprocess
import sys

from benchmarks.timing.jobs import CUBE, HARTMANN, random_points
from benchmarks.timing.measure import Steps

SCRIPTS = {
    "nextbest": """
from nextbest import Minimize, Real, Study
names = "abcdef"
study = Study({name: Real(0, 1) for name in names}, Minimize("y"), seed=0)
for point, value in zip(x, y):
    study.tell(dict(zip(names, point)), value)
study.ask()
""",
    "optuna-gp": """
import optuna
space = {name: optuna.distributions.FloatDistribution(0, 1) for name in "abcdef"}
study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=0))
for point, value in zip(x, y):
    study.add_trial(optuna.create_trial(params=dict(zip(space, point)), distributions=space, value=value))
study.ask(space)
""",
    "botorch": """
import torch
from botorch.acquisition import LogExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from gpytorch.mlls import ExactMarginalLogLikelihood
torch.set_default_dtype(torch.float64)
model = SingleTaskGP(torch.tensor(x), -torch.tensor(y)[:, None])
fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
optimize_acqf(LogExpectedImprovement(model, -min(y)), torch.tensor([[0.0] * 6, [1.0] * 6]), 1, 10, 512)
""",
    "egobox": """
import egobox, numpy
egobox.Egor([[0.0, 1.0]] * 6).suggest(numpy.array(x), numpy.array(y)[:, None], seed=0)
""",
}
PRINT_PEAK = """print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""


def python(*arguments: str) -> str:
    """The output of a new interpreter. It may write bytecode, which an installed package would have."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout


def first_suggestion(adapter: str, size: int, seed: int) -> Steps:
    """In place of a regret, this gives the process's peak memory in MB."""
    x = random_points(CUBE, size, seed)
    script = f"x, y = {x.tolist()}, {HARTMANN(x).tolist()}\n{SCRIPTS[adapter]}\n{PRINT_PEAK}"
    yield None
    while True:
        yield int(python("-c", script).split()[-1]) / 1024
