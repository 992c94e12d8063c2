import numpy as np
import pytest
from scipy import stats

from nextbest import Categorical, Real, Space
from nextbest.surrogates import Dataset
from nextbest.surrogates import evidence as evidence_module
from nextbest.surrogates.evidence import Evidence
from nextbest.surrogates.priors import Prior
from nextbest.surrogates.targets import Targets
from nextbest.surrogates.transforms import Frame

SPACE = Space({"a": Real(0, 1), "b": Real(0, 1), "c": Categorical(["x", "y", "z"])})


def evidence_of(kind, count=9):
    rng = np.random.default_rng(1)
    points = SPACE.region().sample(count, rng)
    values = np.exp(np.sin(4 * points[:, 0]) + points[:, 1] + 0.3 * points[:, 2])
    noise, censoring = np.full(count, np.nan), np.zeros(count)
    if kind == "told":
        noise[:6] = rng.uniform(0.05, 0.5, 6)
    if kind == "censored":
        censoring[:3] = 1, -1, -1
    if kind == "binary":
        values = 1.0 * (values > np.median(values))
    data = Dataset(
        "y",
        SPACE,
        np.arange(count),
        points,
        values,
        noise,
        censoring,
        binary=kind == "binary",
        sign=-1,
        warpable=True,
        blocks=np.arange(count) // 3 if kind == "blocks" else None,
    )
    frame = Frame.centred(SPACE.features)
    prior = Prior(tuple(frame.groups), tuple(frame.numeric), data.binary)
    return Evidence(prior, frame(points), Targets.of(data)), 0.7 * rng.standard_normal((2, len(prior.kinds)))


@pytest.mark.parametrize("kind", ["plain", "told", "censored", "binary", "blocks"])
def test_the_gradient_against_finite_differences(kind, monkeypatch):
    monkeypatch.setattr(evidence_module, "FIRST_SWEEPS", 200)
    monkeypatch.setattr(evidence_module, "SETTLED", 1e-9)
    evidence, z = evidence_of(kind)
    steps = 1e-4 * np.eye(z.shape[1])
    slopes = [(evidence.at(z + step).height - evidence.at(z - step).height) / 2e-4 for step in steps]
    np.testing.assert_allclose(evidence.at(z).gradient, np.transpose(slopes), atol=2e-3, rtol=2e-3)


def test_the_height_is_the_normal_density_with_the_jacobian_and_the_prior():
    evidence, z = evidence_of("plain")
    prior, (values, _) = evidence.prior, evidence.prior.values(z)
    warped, _ = evidence.targets.warped(values @ prior.bend)
    covariance = prior.kernel(prior.sizes(values))(evidence.x, evidence.x)[0]
    covariance += np.diag(prior.variances(values, prior.noise(evidence.targets.told))[0])
    expected = (
        stats.multivariate_normal(cov=covariance).logpdf(warped.values[0])
        + warped.jacobian[0]
        - z[0] @ z[0] / 2
    )
    assert evidence.at(z).height[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("others", "is_suspect"), [((0.52, 0.55), True), ((0.52, 0.52), False), ((0.5, 0.5), True)]
)
def test_replicates_of_another_setting_are_one_witness_against_a_reading(others, is_suspect):
    space, x = Space({"a": Real(0, 1)}), np.array([0.5, *others, *np.linspace(0, 0.2, 9)])[:, None]
    ids, values = np.arange(len(x)), np.append(5.0, x[1:, 0])
    data = Dataset("y", space, ids, x, values, np.full(len(x), np.nan), 0 * ids)
    evidence = Evidence(Prior((0,), (True,), False), x - 0.5, Targets.of(data))
    assert (evidence._mistakes[0] > 0) == is_suspect
