"""What MLflow shows of a search."""

import pytest

from tests.commands import SCRIPTED, free_port, listens, wait_for


@pytest.mark.slow
@pytest.mark.mlflow
def test_a_live_search_can_be_watched_in_a_browser(work, page):
    port = free_port()
    work.hold_after(2)
    search = work.start("search", *SCRIPTED, "--trials", 3, "--in-process", "--mlflow-experiment", "my runs")
    ui = work.start("ui", "--port", port)  # at once, before there is anything to show
    work.held()
    wait_for(lambda: listens(port), "the UI")
    running = wait_for(lambda: [run for run in work.mlflow()[2][2:] if "harmonic" in run.data.metrics], "a curve")[0]
    client, (parent,), done = work.mlflow()
    assert client.get_experiment(parent.info.experiment_id).name == "my runs"
    assert {experiment.name for experiment in client.search_experiments()} <= {"my runs", "Default"}
    assert parent.info.status == "RUNNING"
    assert parent.data.metrics["trials_done"] == 2
    assert parent.data.metrics["best_so_far_val_mHA"] == max(run.data.metrics["val_mHA"] for run in done[:2])
    page.set_default_timeout(120_000)
    runs = f"#/experiments/{parent.info.experiment_id}/runs"
    home = ui.logs[0].read_text().partition("will be at ")[2].split()[0]
    page.goto(f"{home}{runs}/{running.info.run_id}")  # in one step: MLflow can miss a change of address as it loads
    page.get_by_text("harmonic").first.wait_for()
    assert all(words in page.inner_text("body") for words in ("Scripted space trial 2", "Running"))

    work.release()
    work.finish(search)
    assert [point.step for point in client.get_metric_history(running.info.run_id, "harmonic")] == [1, 2, 3]
    before = client.get_run(parent.info.run_id)
    assert before.data.tags["outcome"] == "not yet tested"
    found = work.call("confirm", "--in-process", "--top", 1, "--seeds", 1, "--test-seeds", 2, "--json").json
    after = client.get_run(parent.info.run_id)
    assert after.info.status == "FINISHED"
    assert after.info.end_time == before.info.end_time
    assert after.data.tags["outcome"] == ("gain" if found["gain"]["low"] > 0 else "no gain")
    page.goto(f"http://127.0.0.1:{port}/{runs}/{parent.info.run_id}")
    page.reload()  # it would show the parent as it was
    page.get_by_text(found["verdict"]).first.wait_for()
    page.goto(page.get_by_text("Parallel coordinates of its trials").evaluate("link => link.href"))
    page.locator("svg text", has_text="val_mHA").first.wait_for()


@pytest.mark.parametrize("uri", ["./mlruns", "file:///tmp/mlruns"])
@pytest.mark.mlflow
def test_a_folder_as_the_tracking_uri_is_refused_with_the_cure(work, monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert "sqlite:///" in work.call("search", *SCRIPTED, code=2).err
    assert not (work.folder / "runs").exists()


def test_databricks_gets_a_path_for_a_name(monkeypatch):
    from czsl.tracking.database import experiment_name

    monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks")
    assert experiment_name("sun") == "/Shared/czsl-sun"
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Users/someone/zsl")
    assert experiment_name("sun") == "/Users/someone/zsl"


@pytest.mark.slow
@pytest.mark.mlflow
def test_a_server_without_a_registry_gets_the_runs(work):
    port, store = free_port(), f"sqlite:///{work.folder}/server.db"
    (work.folder / "serve.py").write_text(
        "from mlflow.server import app\nfrom flask import abort, request\n"
        "app.before_request(lambda: abort(404) if 'model' in request.path else None)\n"
        f"app.run('127.0.0.1', {port})\n"
    )
    settings = {"_MLFLOW_SERVER_FILE_STORE": store, "_MLFLOW_SERVER_ARTIFACT_ROOT": str(work.folder / "artifacts")}
    work.spawn("python", "serve.py", env=settings)
    wait_for(lambda: listens(port), "the server")
    uri = f"http://127.0.0.1:{port}"
    said = work.run("search", *SCRIPTED, "--trials", 2, "--in-process", env={"MLFLOW_TRACKING_URI": uri}).err
    _, (parent,), trials = work.mlflow(uri=uri)
    assert parent.info.status == "FINISHED"
    assert len(trials) == 2
    assert "registry did not take it" in said
    assert "behind" not in said
