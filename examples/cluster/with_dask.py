"""One process searches, and eight Slurm jobs train: python with_dask.py"""

from pathlib import Path

from dask.distributed import Client
from dask_jobqueue import SLURMCluster
from train import EPOCHS, train

from nextbest import Minimize, Real, Study


def resume(trial):
    (folder := Path("checkpoints", str(trial.id))).mkdir(parents=True, exist_ok=True)
    yield from trial.curve.values()
    yield from train(folder, len(trial.curve), **trial.params)


if __name__ == "__main__":
    space = {"rate": Real(1e-3, 0.4, log=True), "momentum": Real(0, 0.95)}
    study = Study(space, Minimize("loss"), steps=EPOCHS, resumable=True, storage="tune.db")
    with SLURMCluster(cores=1, memory="1GB", walltime="04:00:00") as cluster, Client(cluster) as client:
        cluster.adapt(minimum_jobs=8, maximum_jobs=8)  # A job that ends is replaced.
        study.run(resume, budget=200, workers=8, executor=client.get_executor(), pass_trial=True)
    print(study.best)
