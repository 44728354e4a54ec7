"""What MLflow's model registry holds, and which registries czsl uses."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import czsl
from czsl.tracking import database
from czsl.tracking.sync import MlflowSync

DEMO = ["--dataset=demo", "--classes=12", "--tasks=3"]
TEST = ["--top=1", "--seeds=1", "--test-seeds=2"]


def search(work, *flags):
    return work.call("search", *DEMO, "--method=eszsl", "--in-process", "--json", *flags).json["study"]


def best_in_both(work, records):
    """Returns the study that `czsl export` names, and the study that has the alias."""
    from czsl.tracking.upkeep import catch_up

    catch_up(records, records.out)
    exported = work.call("export", "--method=eszsl", "--json").json["config"]["result"]["study"]
    return exported, records.client.get_model_version_by_alias("demo-eszsl", "best").tags["study"]


@pytest.fixture
def registering_here(monkeypatch):
    """Answers a request for a registration in this process, which saves starting MLflow's process."""
    from czsl.tracking.models import register_model
    from czsl.tracking.records import Records

    def ask(out, request, folder):
        database.prepare(out)
        return json.dumps(register_model(Records(out, progress=lambda: None), out / folder))

    monkeypatch.setattr("czsl.workflows.registering.ask_mlflow", ask)


def test_after_a_search_and_a_comparison_export_names_the_holder_of_the_alias(work, records):
    own = search(work, "--trials=2")
    work.call("compare", *DEMO, "--method=eszsl,gp-lda", "--trials=3", "--seeds=2", "--in-process")
    assert best_in_both(work, records) == (own, own)


def test_a_tested_study_that_was_extended_stays_the_best(work, records):
    tested = search(work, "--trials=2", "--confirm", *TEST)
    search(work, "--trials=3")
    for seed in (1, 2):
        search(work, f"--trials={seed}", "--set=lambda_a=1", "--set=seen_offset=past", f"--seed={seed}")
    assert best_in_both(work, records) == (tested, tested)


def test_confirm_does_not_guess_between_two_searches(work):
    for seed in (1, 2):
        search(work, "--trials=2", f"--seed={seed}")
    assert "2 studies match" in work.call("confirm", code=2).err


def test_export_does_not_guess_between_two_methods(work):
    search(work, "--trials=1")
    work.call("search", *DEMO, "--method=gp-lda", "--in-process", "--trials=1")
    assert "2 studies match" in work.call("export", code=2).err


@pytest.mark.slow
def test_a_trained_version_says_what_it_is(work, records, registering_here):
    study = search(work, "--trials=3")
    best = work.studies()[0].best()
    work.call("export", "--to=best.yaml")
    score = work.call("train", "--config=best.yaml", "--save=m.pt", "--json").json["mHA"]
    assert "is version 1," in work.call("register", "--model=m.pt").out
    version = records.client.get_model_version_by_alias("demo-eszsl", "trained")
    assert version.tags == {"dataset": "demo (synthetic)", "study": study, "test_mHA": f"{score:.1f}"}
    assert f"mHA {score:.1f} on test images" in version.description
    assert f"trial {best.trial} of the study {study}" in version.description
    assert f"alpha={best.params['alpha']:.3g}" in version.description

    changed = work.call("train", "--config=best.yaml", "--set=alpha=7", "--register", "--json").json
    assert changed["version"] == 2
    assert "may have been changed" in records.client.get_model_version("demo-eszsl", "2").description


@pytest.mark.slow
def test_the_registry_uri_gets_the_model_whose_server_names_a_row_with_nan(work, monkeypatch, registering_here):
    import mlflow
    from mlflow.pyfunc import scoring_server

    database._create(work.folder / "registry.db")
    uri = f"sqlite:///{work.folder}/registry.db"
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)
    work.call("train", *DEMO, "--method=eszsl", "--register")
    version = mlflow.MlflowClient(uri, uri).get_model_version_by_alias("demo-eszsl", "trained")
    assert "did not come from a study" in version.description

    served = mlflow.pyfunc.load_model(version.source)
    request = json.dumps({"inputs": [[0.5] * 64, [float("nan")] * 64]})
    with pytest.raises(mlflow.MlflowException) as refusal:
        scoring_server.invocations(request, "application/json", served, served.metadata.get_input_schema())
    assert "Row 2 of the features holds NaN" in refusal.value.message


@pytest.mark.parametrize(
    ("variable", "uri", "words"),
    [
        ("MLFLOW_TRACKING_URI", "databricks", "has no aliases"),
        ("MLFLOW_REGISTRY_URI", "databricks-uc://team", "has no aliases"),
        ("MLFLOW_REGISTRY_URI", "./registry", "names a folder"),
        ("MLFLOW_REGISTRY_URI", "http://127.0.0.1:1", "cannot read them"),
    ],
)
def test_a_registry_that_cannot_work_is_refused_before_training(work, monkeypatch, variable, uri, words):
    monkeypatch.setattr(MlflowSync, "_start", lambda self: pytest.fail("MLflow must not be contacted"))
    monkeypatch.setenv(variable, uri)
    assert words in work.call("train", *DEMO, "--method=eszsl", "--register", code=2).err
    assert not (work.folder / "runs" / "train").exists()


def test_a_server_without_aliases_is_refused_before_the_upload(work, monkeypatch, registering_here):
    asked = []

    class WithoutAliases(BaseHTTPRequestHandler):
        def answer(self):
            asked.append(self.path.partition("?")[0].rpartition("/")[2])
            self.send_error(404)

        do_GET = do_POST = answer

    model = czsl.train("demo", "eszsl", classes=12, tasks=3, out=work.folder).model
    with HTTPServer(("127.0.0.1", 0), WithoutAliases) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(czsl.InputError, match="no model registry with aliases"):
            model.register(out=work.folder)
        server.shutdown()
    assert asked == ["alias"]


def test_a_password_of_the_registry_is_kept_out_of_messages(monkeypatch):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "postgresql://me:hunter2@host/registry")
    assert database.without_secrets("hunter2 was refused") == "*** was refused"


@pytest.mark.parametrize(("ending", "status"), [(None, "FINISHED"), (KeyboardInterrupt, "KILLED")])
def test_an_interrupted_search_is_finished_by_a_confirmation_that_ends(work, records, monkeypatch, ending, status):
    from contextlib import suppress

    from czsl.tracking.tracker import Tracker

    def ask(request, folder, status=None):
        if request == "finish":
            Tracker(records, study).finish(status)

    search(work, "--trials=1")
    (study,) = work.studies()
    Tracker(records, study).finish("KILLED")
    sync = MlflowSync(records.out)
    monkeypatch.setattr(sync, "ask", ask)
    with suppress(KeyboardInterrupt), sync.following(study.folder, searching=False):
        if ending:
            raise ending
    (parent,) = records.tagged("search")
    assert parent.info.status == status
