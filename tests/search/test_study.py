"""The journal and MLflow's copy of it, with the real libraries and without Ray."""

import sys
from dataclasses import replace

import pytest

from czsl.data.source import Source
from czsl.search.mirror import mirrored
from czsl.search.planning import Request, draft_plans, with_data
from czsl.search.study import open_study
from tests.builders import new_run
from tests.commands import free_port, listens, wait_for


def plan_of(**request):
    return with_data(draft_plans(Request(**{"protocol": {}, "fixed": {}, **request}), [Source()], ["eszsl"]), None)[0]


@pytest.fixture(scope="module")
def summary(dataset):
    return new_run(dataset, "eszsl").finish().summary()


@pytest.fixture
def fill(summary):
    def fill(study, scores, sampler="tpe"):
        study.journal.begin(sampler)
        for score in scores:
            number, params = study.journal.ask()
            value = score(params) if callable(score) else score
            study.journal.complete(number, {**summary, "mHA": value, "config": study.plan.recipe(params)})

    return fill


def test_a_studys_name_never_changes():
    """A release that changed it would not resume the studies that users have stored."""
    assert plan_of().name == "demo-eszsl-eb46eada"


def test_what_makes_scores_incomparable_makes_a_new_study():
    plan = plan_of()
    changes = [{"protocol": {"tasks": 4}}, {"fixed": {"alpha": 1}}, {"seed": 1}, {"quick": True}, {"objective": "top1"}]
    moved, changed = (
        {**plan.default, "data": {**plan.default["data"], key: "other"}} for key in ("folder", "fingerprint")
    )
    assert len({plan.id, replace(plan, default=changed).id, *(plan_of(**change).id for change in changes)}) == 7
    assert replace(plan, default=moved, space_name="renamed").id == plan.id


@pytest.mark.parametrize("sampler", ["tpe", "gp", "random"])
def test_a_sampler_starts_with_the_default_and_repeats_nothing_on_resuming(tmp_path, fill, sampler):
    for count in (4, 4, 5):
        with open_study(tmp_path, plan_of()) as study:
            fill(study, [lambda params: -abs(params["alpha"] - 1)] * count, sampler)
    params = [trial.params for trial in study.journal.trials()]
    assert params[0] == {"alpha": 100, "lambda_a": 1}
    assert len({tuple(each.values()) for each in params[:10]}) == 10
    assert len(params) == 13


def test_a_grid_ends_when_it_is_exhausted(tmp_path, fill):
    for count in (3, 7):
        with open_study(tmp_path, plan_of()) as study:
            fill(study, [1] * count, "grid")
    assert study.journal.ask() is None
    assert len({tuple(trial.params.values()) for trial in study.journal.trials()}) == 10


def test_a_torn_last_line_loses_no_finished_trial(tmp_path, fill):
    with open_study(tmp_path, plan_of()) as study:
        fill(study, [5, 6])
        _, params = study.journal.ask()
    with study.journal.path.open("a") as file:
        file.write('{"op_code": 8, "wor')
    with open_study(tmp_path, plan_of()) as study:
        fill(study, [7])
    assert [trial.state for trial in study.journal.trials()] == ["complete", "complete", "interrupted", "complete"]
    assert study.leaders()[0].params == params


def test_the_alias_goes_to_the_best_full_search_even_after_its_experiment_is_deleted(work, fill):
    for plan, score in ((plan_of(seed=1), 20), (plan_of(seed=2), 30), (plan_of(seed=3), 25), (plan_of(quick=True), 99)):
        with open_study(work.folder / "runs", plan) as study, mirrored(study):
            fill(study, [score])
        client, parents, _ = work.mlflow()
        client.delete_experiment(parents[0].info.experiment_id)
    assert len(parents) == 4
    assert client.get_model_version_by_alias("demo-eszsl", "best").tags["study"] == plan_of(seed=2).name
    assert work.call("export", code=2).err.count("--study") == 3
    assert work.call("export", "--seed", 3, "--json").json["config"]["result"]["validation"] == 25
    assert work.call("export", "--quick", "--json").json["config"]["result"]["validation"] == 99
    assert len(work.call("export", "--all", "--to", "all", "--json").json["files"]) == 3


def test_mlflow_catches_up_once_its_server_is_back(work, fill, monkeypatch, capsys):
    from czsl.cli.output import show_log

    show_log()
    port = free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://me:hunter2@127.0.0.1:{port}")
    with open_study(work.folder / "runs", plan_of()) as study, mirrored(study) as changed:
        fill(study, [1, 3, 2])
        changed()
    assert "MLflow is behind" in (said := capsys.readouterr().err)

    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_TRACKING_URI": ""}
    work.spawn(
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--port",
        port,
        "--workers",
        1,
        "--backend-store-uri",
        "sqlite:///server.db",
        env=quiet,
    )
    wait_for(lambda: listens(port), "the MLflow server")
    for _ in range(2):
        with open_study(work.folder / "runs", plan_of()) as study, mirrored(study):
            pass
    client, (parent,), children = work.mlflow(uri=uri)
    assert [run.data.metrics["val_mHA"] for run in children] == [1, 3, 2]
    assert client.get_model_version_by_alias("demo-eszsl", "best").version == "1"
    assert "best" in [artifact.path for artifact in client.list_artifacts(parent.info.run_id)]
    assert "hunter2" not in said + str(parent) + str(children)
    assert not (work.folder / "runs" / "mlflow.db").exists()
