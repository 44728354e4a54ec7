"""What release 0.2 stored. The archive was written by that release: never rewrite it."""

import json
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import czsl
from czsl.libraries import other_libraries
from czsl.methods.registry import METHODS
from czsl.storage.runs import read_run

SMALL = ["--dataset", "demo", "--classes", "12", "--tasks", "3"]
ROUNDING = 1.5  # another processor rounds otherwise, which moves a trained score
VOUCH = ["--harmless-edit"] if other_libraries({"torch": "2.13.0", "numpy": "2.4.6"}) else []  # those that wrote it


@pytest.fixture
def stored(work):
    """Each JSON file in it is what that release's command printed."""
    with tarfile.open(Path(__file__).with_name("format-2.tar.xz")) as archive:
        archive.extractall(work.folder, filter="data")
    work.printed = {path.stem: json.loads(path.read_text()) for path in work.folder.glob("*.json")}
    work.results = czsl.load(work.folder / "runs")
    return work


def test_it_lists_exports_and_reports_its_scores_and_no_file_changes(stored):
    before = {path: path.read_bytes() for path in (stored.folder / "runs").rglob("*") if path.is_file()}
    assert len(stored.call("list", "--json").json["studies"]) == 6
    study, printed = stored.results.study("confirmed"), stored.printed["confirmed"]
    assert study.best.value == printed["best"]["value"]
    assert study.best.config["params"] == printed["best"]["config"]["params"]
    assert vars(study.confirmation.gain) == printed["confirmation"]["gain"]
    for side, name in (("winner", "test"), ("default", "default")):
        runs = study.record.confirmation_runs(study.record.confirmation(), side)
        scores = [run.metrics["mHA"] for run in runs]
        assert np.mean(scores) == pytest.approx(printed["confirmation"][name]["mHA"]["mean"])
    assert "calibrated on future classes" in study.best.marks
    assert "as given to czsl train" in stored.results.report(stored.folder / "report").read_text()
    assert {path: path.read_bytes() for path in (stored.folder / "runs").rglob("*") if path.is_file()} == before


def test_its_comparison_keeps_its_scores_and_says_what_it_did_not_cover(stored):
    comparison, printed = stored.results.experiment("compare"), stored.printed["compared"]["rows"]
    for row, old, cell in zip(comparison.to_dict()["rows"], printed, comparison.record.cells, strict=True):
        assert row["metrics"] == {**old["metrics"], "parameters": None}
        assert row["set"] == old["set"]
        assert (row["difference"] or {}).get("low") == (old["difference"] or {}).get("low")
        assert "calibrated on future classes" in row["marks"]
        again = [run.metrics["mHA"] for run in comparison.record.results(cell)]
        assert np.mean(again) == pytest.approx(old["metrics"]["mHA"]["mean"])
    assert "does not cover which configuration a search finds" in str(comparison)
    assert "More seeds help" not in str(comparison)


def test_its_export_replays_its_offset_and_a_changed_one_solves_anew(stored):
    replayed, old = stored.call("train", "--config", "best.yaml", "--out", "new", "--json"), stored.printed["trained"]
    assert replayed.json["mHA"] == pytest.approx(old["mHA"], abs=ROUNDING)
    assert replayed.json["config"]["params"] == old["config"]["params"]
    assert "Solving" not in replayed.err
    changed = stored.call("train", "--config", "best.yaml", "--set", "temperature=3", "--json").json
    assert changed["config"]["params"]["seen_offset"] != old["config"]["params"]["seen_offset"]


@pytest.mark.parametrize(("name", "method"), [("model", None), ("variant", "variant.py:Variant")])
def test_its_models_predict_as_they_did(stored, dataset, name, method):
    model = czsl.load(stored.folder / f"{name}.pt", method=method and f"{stored.folder}/{method}")
    expected = np.load(stored.folder / "scores.npz")[name]
    np.testing.assert_allclose(model.scores(dataset.features[:960:20]), expected, atol=1e-5)


def test_the_study_of_a_users_variant_exports_trains_and_goes_on_if_declared_harmless(stored):
    search = ["search", *SMALL, "--set=epochs=2", "--set=hidden=16", "--method=variant.py:Variant", "--in-process"]
    assert "2 trials already" in stored.call(*search, "--trials", 2, "--harmless-edit").err
    stored.call("export", "--study", "variant", "--to", "again.yaml")
    trained = stored.call("train", "--config", "again.yaml", "--method", "variant.py:Variant", "--rerun", "--json")
    assert trained.json["mHA"] == pytest.approx(stored.printed["variant-trained"]["mHA"], abs=ROUNDING)


@pytest.mark.slow
@pytest.mark.mlflow
def test_a_search_that_was_cut_off_resumes_by_its_command_and_mlflow_keeps_its_records(stored, monkeypatch):
    # The correction of ICGZSL left its defaults for the demo as they were.
    monkeypatch.setitem(METHODS, "icgzsl", replace(METHODS["icgzsl"], revision=1))
    before = {run.info.run_id for runs in stored.mlflow()[1:] for run in runs}
    stored.call("search", *SMALL, "--set", "epochs=30", "--set", "hidden=16", "--trials", 3, "--in-process", *VOUCH)
    expected = stored.printed["uninterrupted"]
    trials = stored.results.study(expected["study"]).record.journal.trials()
    assert [trial.state for trial in trials] == ["complete", "complete", "interrupted", "complete"]
    assert trials[3].result.recipe.params == expected["trials"][2]["params"]
    assert trials[3].result.curves["seen"][0] == expected["trials"][2]["curves"]["seen"][0]
    assert read_run(stored.folder / "runs" / "results" / f"{trials[3].run}.npz").evaluation.tasks_done == 3
    client, parents, children = stored.mlflow()
    assert before < {run.info.run_id for run in (*parents, *children)}
    version = client.get_model_version_by_alias("demo-icgzsl", "best")
    assert client.list_artifacts(version.run_id, "best")


def check_teaching(model, dataset):
    """The stored models have learnt the first 12 classes in 3 tasks."""
    new, names = np.isin(dataset.labels, range(12, 16)), np.array(dataset.class_names)
    features, labels = dataset.features[new], names[dataset.labels[new]]
    attributes = dict(zip(names[:16], dataset.attributes, strict=False))
    before = model.evaluate(features, labels, attributes).unseen
    model.learn(features, labels, attributes)
    assert [task["classes"] for task in model.tasks] == names[:16].reshape(4, 4).tolist()
    assert model.evaluate(features, labels).seen > before


def test_its_models_can_be_taught(stored, dataset):
    check_teaching(czsl.load(stored.folder / "model.pt"), dataset)
    check_teaching(czsl.load(stored.folder / "variant.pt", method=f"{stored.folder}/variant.py:Variant"), dataset)
