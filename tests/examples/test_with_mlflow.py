from examples.with_mlflow import main


def test_each_trial_is_a_run_with_its_curves_and_nothing_is_sent_away(tmp_path, monkeypatch):
    from mlflow.environment_variables import MLFLOW_DISABLE_TELEMETRY

    monkeypatch.chdir(tmp_path)
    study, client, experiment = main(trials=3)
    runs = sorted(client.search_runs([experiment]), key=lambda run: run.info.run_name)
    for trial, run in zip(study.trials, runs, strict=True):
        logged = {each.step: each.value for each in client.get_metric_history(run.info.run_id, "seconds")}
        assert (logged, float(run.data.params["rate"])) == (trial.curves["seconds"], trial.params["rate"])
        assert run.info.status == ("FINISHED" if trial.state == "done" else "KILLED")
    assert MLFLOW_DISABLE_TELEMETRY.get() and [each.name for each in tmp_path.iterdir()] == ["mlruns"]
