"""The cases that Optuna ships for samplers. None is expected to fail.

`SingleOnlySamplerTestCase` is for samplers that refuse several objectives, so it does not apply.
"""

import pytest
from optuna.testing import pytest_samplers

from nextbest.integrations.optuna import NextbestSampler


class TestShippedCases(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        # The cases run only a few trials, which a full first design would keep from the model.
        return lambda: NextbestSampler(seed=0, n_startup_trials=2)
