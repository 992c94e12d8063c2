"""Logging a study to MLflow, in a local folder. It needs `pip install mlflow`.

To see the runs: mlflow ui --backend-store-uri sqlite:///mlruns/runs.db
"""

import os
from pathlib import Path

from nextbest import Minimize, Real, Study

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # MLflow reads this as it is imported.

from mlflow import MlflowClient

STATUSES = {"done": "FINISHED", "stopped": "KILLED", "cancelled": "KILLED", "failed": "FAILED"}


def logger(client, experiment):
    """A callback that keeps a run for each trial, which a resumed trial goes on with."""
    runs = {}

    def log(study, event):
        trial = event.trial
        if trial.id not in runs:
            runs[trial.id] = client.create_run(experiment, run_name=f"trial {trial.id}").info.run_id
            for name, value in trial.params.items():
                client.log_param(runs[trial.id], name, value)
        if event.kind == "step":
            for name, value in event.readings.items():
                client.log_metric(runs[trial.id], name, value, step=event.step)
        else:
            client.update_run(runs[trial.id], STATUSES.get(trial.state, "RUNNING"))

    return log


def train(params):
    for epoch in range(1, 11):
        yield {"loss": (params["rate"] - 0.3) ** 2 + 1 / epoch, "seconds": 2.0 * epoch}


def main(folder="mlruns", trials=8):
    (folder := Path(folder).resolve()).mkdir()
    client = MlflowClient(f"sqlite:///{folder / 'runs.db'}")
    experiment = client.create_experiment("tuning", folder.as_uri())
    study = Study(
        {"rate": Real(0, 1)}, Minimize("loss"), steps=10, callbacks=logger(client, experiment), seed=0
    )
    return study.run(train, trials), client, experiment


if __name__ == "__main__":
    print(main()[0].best)
