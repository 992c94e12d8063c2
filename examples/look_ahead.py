"""A new look-ahead acquisition: measure where the result would tell most about the likely optima."""

from nextbest import Minimize, Real, Study
from nextbest.acquisition import Acquisition, Score, contenders


class VarianceRemoved(Acquisition):
    def score(self, belief, pending, rng):
        model, places = belief.predictive().given(pending), contenders(belief, rng)
        optima = places[model.sample(places, 16, rng).argmax(axis=-1).ravel()]

        def removed(points):
            _, variance = model.moments(points)
            explained = (model.covariance(points, optima) ** 2).mean(axis=-1)
            return (explained / (variance + model.noise)).mean(axis=0)

        return Score(removed)


space = {"x": Real(-3, 3), "z": Real(0.1, 100, log=True)}
study = Study(space, Minimize("y"), acquisition=VarianceRemoved(), seed=0)
study.run(lambda p: (p["x"] - 1) ** 2 + p["z"] / 10 + 10 / p["z"], 20)
print(study.recommend().params)  # near x = 1 and z = 10
